//! A workflow's run under test, with a workspace and a store of its own.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::mpsc,
    time::Instant,
};

use anyhow::Result;
use mlua::{Lua, LuaString, Table};

use super::{
    cast::{Cast, Parts},
    files::{Files, make_history, read_all},
};
use crate::{
    authoring::{Found, checked_family, new_run},
    config::{Config, Dirs, Grant, Grants, Settings},
    engine::{self, Host, Resume, clock::simulate},
    exec::PoolPaths,
    lua::{Options, Setting, json, lua_error, read_limits, router},
    model::{Bytes, Failure, Kind, Report, plain_text},
    router::Router,
    store::{Lock, RunRecord},
    workspace::{Temporary, Workspace},
};

pub const OPTIONS: &[&str] =
    &["inputs", "files", "agent", "pools", "answers", "external", "secrets", "limits", "shuffle"];

pub struct Sandbox {
    host: Host,
    /// The real one, where workflows and libraries are found by name.
    project: PathBuf,
    /// The state of the user's agent CLIs, which jobs must not see.
    real_pools: Vec<PoolPaths>,
    record: RefCell<RunRecord>,
    parts: RefCell<Parts>,
    _owner: Lock,
    _dir: Temporary,
}

/// The user's toolchains and grants to commands, with none of their pools, secrets or state.
fn settings_in(home: PathBuf, user: &Settings) -> Settings {
    let (Settings { environment, dirs, config }, mut kept) = (user, user.job_environment());
    kept.merge(environment.proxies());
    kept.merge(environment.only(&["SWARM_VIEWS", "SWARM_DEPTH", "SWARM_MAX_DEPTH", "XDG_RUNTIME_DIR"]));
    let mut views = config.views.clone();
    views.hide.extend([&dirs.config, &dirs.state].map(|dir| dir.display().to_string()));
    let allow = config
        .allow
        .iter()
        .filter(|grant| matches!(grant, Grant::Network | Grant::Unconfined | Grant::Host(_) | Grant::Service(_)))
        .cloned();
    Settings {
        environment: kept,
        dirs: Dirs { config: home.clone(), state: home, ..dirs.clone() },
        // Stubs are free, so a header may ask for any number.
        config: Config { allow: allow.collect(), max_agents: Some(u64::MAX), views, ..Config::default() },
    }
}

impl Sandbox {
    /// A workflow that is only text finds its modules `beside` that file.
    pub fn new(outer: &Host, project: &Path, found: Found, beside: Option<Bytes>, options: &Options) -> Result<Self> {
        let dir = Temporary(tempfile::Builder::new().prefix("swarm-test-").tempdir()?.keep());
        fs_err::create_dir(dir.0.join("workspace"))?;
        let workspace = Workspace::locate(&dir.0.join("workspace"))?;
        make_history(&workspace, options.or_default("commits")?, &outer.settings.environment)?;
        let mut host = Host::new(settings_in(dir.0.join("home"), &outer.settings))?;
        host.observer = outer.observer.clone();
        let mut program = found.source.store_in(project, BTreeMap::new(), &host.store)?;
        (program.script.path, program.ceiling) = (program.script.path.or(beside), found.ceiling);
        let (record, _owner) = new_run(&host, workspace, program)?;
        let (record, parts) = (RunRecord { name: "test".into(), ..record }.into(), Parts::usual().into());
        let real_pools = router(&outer.settings, &host.store)?.state;
        Ok(Self { host, project: project.into(), real_pools, record, parts, _owner, _dir: dir })
    }

    /// Starts or resumes the run. Gives it as the test sees it, with its report and its output.
    pub fn play(&self, lua: &Lua, options: &Options, deadline: Instant) -> Result<(Table, Report, String)> {
        let (mut record, parts) = (self.record.borrow().clone(), self.parts.borrow().clone().updated(options)?);
        self.parts.replace(parts.clone());
        options.or_default::<Files>("files")?.write(&record.workspace)?;
        record.program.values.extend(options.or_default::<BTreeMap<_, _>>("inputs")?);
        let secrets = parts.secrets.keys().cloned().map(Grant::Secret);
        record.grants.extend(&Grants { allow: secrets.collect(), limits: read_limits(&options.raw("limits"))? });
        let retry_failed = options.or_default("retry_failed")?;
        let resume = (record.generation > 0).then(|| Resume { retry_failed, ..Resume::default() });

        let (mut host, shuffle) = (self.host.for_one_run(), parts.shuffle);
        host.halt = Default::default();
        host.settings.environment.0.extend(parts.secrets.clone());
        host.settings.config.pools.extend(parts.pools.clone());
        let cast = Rc::new(Cast::new(lua, parts, options, &host, &record.id)?);
        host.observer = cast.observer();
        let mut router = Router::new(&cast.connectors(), &host.settings, &host.store)?;
        router.state.clone_from(&self.real_pools);

        let ((_running, ended), halt) = (mpsc::channel::<()>(), host.halt.clone());
        std::thread::spawn(move || {
            let _ = ended.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            halt.cancel();
        });
        let (report, elapsed) = simulate(shuffle, cast.outside(), |clock| {
            host.clock = clock;
            let family = checked_family(Setting::new(&host, &self.project), &record.program);
            let report = family.and_then(|mut family| engine::run(&host, router, record.clone(), resume, &mut family));
            let report = report.unwrap_or_else(|error| Report::refused(Failure::from_error(error, Kind::INVALID)));
            (report, host.clock.skipped().as_secs())
        });
        if let Some(run) = &report.run {
            self.record.replace(host.store.find_run(&run.0, Path::new(""))?);
            // The journal does not keep inputs that were given as values.
            self.record.borrow_mut().program.values = record.program.values;
        }
        let (mut seen, files) = (cast.account(&report)?, read_all(&record.workspace)?);
        seen["elapsed"] = elapsed.into();
        let build = || {
            let run: Table = lua.unpack(json::to_lua(lua, &seen)?)?;
            let files = files.into_iter().map(|(path, content)| (LuaString::wrap(path.0), LuaString::wrap(content)));
            run.raw_set("files", lua.create_table_from(files)?).map(|()| run)
        };
        Ok((build().map_err(lua_error)?, report, plain_text(&seen["output"])))
    }
}
