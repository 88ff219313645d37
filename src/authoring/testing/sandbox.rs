//! A workflow's run under test, with a workspace and a store of its own.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::mpsc,
    time::Instant,
};

use anyhow::{Result, bail};
use mlua::{Lua, LuaString, Table};
use serde_json::json;

use super::{
    cast::{Cast, Parts},
    files::{Commit, Files, make_history, read_all},
    stub::Data,
};
use crate::{
    authoring::{ScriptSource, check::before_run, children::family, launch::new_run},
    config::{Config, Dirs, Grant, Grants, Settings},
    engine::{self, Host, Resume, clock::simulate},
    lua::{Setting, errors::lua_error, header::read_limits, json, options::Options, router},
    model::{Allow, Bytes, Failure, Kind, Report, RunId, tail},
    router::Router,
    store::{Lock, RunRecord},
    workspace::{PoolPaths, Workspace, remove_tree},
};

pub const OPTIONS: &[&str] =
    &["inputs", "files", "agent", "pools", "answers", "external", "secrets", "limits", "shuffle"];

pub struct Workflow {
    pub source: ScriptSource,
    pub ceiling: Option<Allow>,
    /// For text, the file beside which its modules are.
    pub beside: Option<Bytes>,
}

pub struct Sandbox {
    host: Host,
    /// The real one, where workflows and libraries are found by name.
    project: PathBuf,
    ceiling: Option<Allow>,
    /// The state of the user's agent CLIs, which jobs must not see.
    real_pools: Vec<PoolPaths>,
    record: RefCell<RunRecord>,
    parts: RefCell<Parts>,
    _owner: Lock,
    _dir: Temporary,
}

/// Views leave folders that a plain removal cannot enter.
struct Temporary(PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        remove_tree(&self.0);
    }
}

/// The user's toolchains and grants to commands, with none of their pools, secrets or state.
fn settings_in(home: PathBuf, user: &Settings) -> Settings {
    let (Settings { environment, dirs, config }, mut kept) = (user, user.job_environment());
    kept.merge(environment.proxies());
    kept.merge(environment.only(&["SWARM_VIEWS", "SWARM_DEPTH", "SWARM_MAX_DEPTH", "XDG_RUNTIME_DIR"]));
    let mut views = config.views.clone();
    views.hide.extend([&dirs.config, &dirs.state].map(|dir| dir.display().to_string()));
    let allow = config.allow.iter().filter(|grant| matches!(grant, Grant::Network | Grant::Unconfined)).cloned();
    Settings {
        environment: kept,
        dirs: Dirs { config: home.clone(), state: home, ..dirs.clone() },
        // Stubs are free, so a header may ask for any number.
        config: Config { allow: allow.collect(), max_agents: Some(u64::MAX), views, ..Config::default() },
    }
}

impl Sandbox {
    pub fn new(outer: &Host, project: &Path, workflow: &Workflow, options: &Options) -> Result<Self> {
        let dir = Temporary(tempfile::Builder::new().prefix("swarm-test-").tempdir()?.keep());
        fs_err::create_dir(dir.0.join("workspace"))?;
        let workspace = Workspace::locate(&dir.0.join("workspace"))?;
        make_history(&workspace, &options.or_default::<Vec<Commit>>("commits")?, &outer.settings.environment)?;
        let mut host = Host::new(settings_in(dir.0.join("home"), &outer.settings))?;
        host.observer = outer.observer.clone();
        let mut program = workflow.source.store_in(project, BTreeMap::new(), &host.store)?;
        program.script.path = program.script.path.or_else(|| workflow.beside.clone());
        let (record, owner) = new_run(&host, workspace, program)?;
        let record = RunRecord { name: "test".into(), ..record };
        Ok(Self {
            real_pools: router(&outer.settings, &host.store)?.state,
            project: project.into(),
            ceiling: workflow.ceiling.clone(),
            record: RefCell::new(record),
            parts: RefCell::default(),
            host,
            _owner: owner,
            _dir: dir,
        })
    }

    /// Starts or resumes the run. Gives it as the test sees it, and as an account for people.
    pub fn play(&self, lua: &Lua, options: &Options, deadline: Instant) -> Result<(Table, String)> {
        let (mut record, parts) = (self.record.borrow().clone(), self.parts.borrow().clone().updated(options)?);
        self.parts.replace(parts.clone());
        options.or_default::<Files>("files")?.write(&record.workspace)?;
        record.program.values.extend(Data::by_name(options, "inputs")?);
        let secrets = parts.secrets.keys().cloned().map(Grant::Secret);
        record.grants.extend(&Grants { allow: secrets.collect(), limits: read_limits(&options.raw("limits"))? });
        let retry_failed = options.or_default("retry_failed")?;
        let resume = (record.generation > 0).then(|| Resume { retry_failed, ..Resume::default() });

        let mut host = self.host.for_one_run();
        host.halt = Default::default();
        host.settings.environment.0.extend(parts.secrets.clone());
        host.settings.config.pools.extend(parts.pools());
        let cast = Rc::new(Cast::new(lua, parts, options, &host, &record.id)?);
        host.observer = cast.observer();
        let mut router = Router::new(&cast.connectors(), &host.settings, &host.store)?;
        router.state.clone_from(&self.real_pools);

        let ((_running, ended), halt) = (mpsc::channel::<()>(), host.halt.clone());
        std::thread::spawn(move || {
            let _ = ended.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            halt.cancel();
        });
        let (report, elapsed) = simulate(cast.shuffle(), cast.outside(), |clock| {
            host.clock = clock;
            let report = self.launch(&host, router, record.clone(), resume);
            let report = report.unwrap_or_else(|error| Report::refused(Failure::from_error(error, Kind::INVALID)));
            (report, host.clock.skipped().as_secs())
        });
        if let Some(run) = &report.run {
            self.remember(run, record)?;
        }
        if let Some(fault) = cast.fault() {
            bail!(fault);
        }
        let mut seen = json!(report);
        (seen["calls"], seen["externals"], seen["output"], seen["elapsed"]) =
            (cast.calls(), cast.externals(), cast.output().into(), elapsed.into());
        let files = read_all(&self.record.borrow().workspace)?;
        let build = || {
            let run: Table = lua.unpack(json::to_lua(lua, &seen)?)?;
            let files = files.into_iter().map(|(path, content)| (LuaString::wrap(path.0), LuaString::wrap(content)));
            run.raw_set("files", lua.create_table_from(files)?).map(|()| run)
        };
        Ok((build().map_err(lua_error)?, account(&report, &cast.output())))
    }

    fn launch(&self, host: &Host, router: Router, record: RunRecord, resume: Option<Resume>) -> Result<Report> {
        let setting = Setting { ceiling: self.ceiling.clone(), ..Setting::new(host, &self.project) };
        before_run(&setting, &record.program)?;
        let mut family = family(setting, &record.program)?;
        engine::run(host, router, record, resume, &mut family)
    }

    /// The journal does not keep inputs that were given as values.
    fn remember(&self, run: &RunId, begun: RunRecord) -> Result<()> {
        let mut record = self.host.store.find_run(&run.0, Path::new(""))?;
        record.program.values = begun.program.values;
        self.record.replace(record);
        Ok(())
    }
}

fn account(report: &Report, output: &str) -> String {
    let mut lines = vec![format!("The last run ended as `{}`.", report.status.name())];
    lines.extend(report.error.iter().map(|error| format!("{}: {error}", error.kind.0)));
    lines.extend(report.waiting.iter().map(|wait| format!("waiting: {}", wait.message)));
    lines.extend((!output.is_empty()).then(|| tail(output.as_bytes())));
    lines.join("\n") + "\n"
}
