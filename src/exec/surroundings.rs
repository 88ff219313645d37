//! What a run's jobs are given besides their files: the machine's other paths, tools' caches, variables and network.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::Result;
use futures_util::FutureExt;

use super::{
    copy::copied_top,
    exposure::{Exposed, Exposure},
    needs::{CacheUse, Needs, PoolPaths},
    network::{Admission, Gateway, Outbound, Reach},
    registries::Registries,
    run_dir::RunDir,
    stand_in::{StandIn, move_in},
    supervisor::{Confinement, Keeper, Rule},
    tool_layers::{ToolLayers, ToolOverlays},
    tool_stores::ToolStores,
    view::View,
};
use crate::{
    config::{Credentials, Environment, Grant, Home, Settings, ecosystems},
    model::{Bytes, HostPattern, Secrets},
    store::locked,
    workspace::{Stamp, Workspace, entries, remove_tree, unlock},
};

pub struct Surroundings {
    settings: Settings,
    grants: BTreeSet<Grant>,
    exposure: Exposure,
    layers: Mutex<ToolLayers>,
    stores: ToolStores,
    registries: Arc<Registries>,
    outbound: OnceLock<Arc<Outbound>>,
    has_secrets: bool,
}

impl Surroundings {
    /// A run whose commands may be given secrets has a `private_dir`, so that not even a kill leaves them to a later run.
    pub fn new(
        settings: &Settings,
        grants: BTreeSet<Grant>,
        exposure: Exposure,
        workspace: &Workspace,
        pools: &[PoolPaths],
        private_dir: Option<PathBuf>,
    ) -> Self {
        let credentials = Grant::credentials(&grants).map(|tool| tool.name.clone()).collect();
        let registries = Registries::new(settings, workspace, pools, credentials).into();
        let (has_secrets, shared_dir) = (private_dir.is_some(), workspace.store().workspace_dir(workspace.root()));
        let (stores, (layers, outbound)) =
            (ToolStores::new(private_dir.unwrap_or(shared_dir).join("tools")), Default::default());
        Self { settings: settings.clone(), grants, exposure, layers, stores, registries, outbound, has_secrets }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn has_secrets(&self) -> bool {
        self.has_secrets
    }

    pub fn home(&self) -> &Home {
        self.exposure.home()
    }

    pub fn registries(&self) -> &Registries {
        &self.registries
    }

    /// With what every job of the run is granted.
    pub fn widen(&self, needs: &Needs) -> Needs {
        let mut needs = needs.clone();
        for grant in &self.grants {
            match grant {
                Grant::Host(host) => needs.reach.add_host(host.clone()),
                Grant::Service(service) => needs.reach.services.push(service.clone()),
                Grant::NetworkForAll => needs.reach.is_open = true,
                _ => {}
            }
        }
        self.registries.add_local(&mut needs.reach);
        needs
    }

    pub fn exposed(&self, needs: &Needs) -> Exposed {
        self.exposure.exposed(needs)
    }

    /// With the caches that it has mounted.
    pub fn confine_overlay(
        &self,
        view: &View,
        workspace: &Workspace,
        needs: &Needs,
        exposed: &Exposed,
    ) -> Result<(Confinement, ToolOverlays)> {
        let tools = locked(&self.layers).overlays(self.exposure.caches(), needs.caches, view.dir())?;
        let overlays = [view.overlays(workspace), tools.overlays.clone()].concat();
        let mut rules =
            self.exposure.for_mounts(exposed, &Vec::from_iter(overlays.iter().map(|it| it.target.as_path())));
        let mut substitutes = self.exposure.substitutes(exposed);
        if view.is_flattened() {
            // The copy beneath it lacks them already.
            rules.retain(|(path, _)| !path.as_path().starts_with(workspace.root()));
            substitutes.retain(|(path, _)| !path.as_path().starts_with(workspace.root()));
        }
        let (services, nested_sandbox) = (needs.reach.closed_but_for(), needs.nested_sandbox);
        Ok((Confinement::Namespaces { rules, substitutes, overlays, services, nested_sandbox }, tools))
    }

    /// Also makes its home folder, and gives the variables that lead past that.
    pub fn confine_copy(
        &self,
        view: &View,
        workspace: &Workspace,
        needs: &Needs,
        exposed: &Exposed,
    ) -> Result<(Confinement, Environment)> {
        let (home, mut rules) = (self.exposure.home(), self.exposure.for_landlock(exposed));
        let mut stand_in = StandIn::new(home, exposed);
        let store = self.stores.link(&mut stand_in, home, needs.caches, workspace)?;
        let tool_homes = view.home().map(|dir| stand_in.build(home, &dir)).transpose()?.unwrap_or_default();
        // Otherwise an editable install would lead a test to the real checkout.
        let real = copied_top(workspace);
        let is_service = |(path, rule): &(PathBuf, Rule)| *rule == Rule::Writable && !path.is_dir();
        rules.retain(|it| !it.0.starts_with(&real) || is_service(it));
        rules.extend([(real, Rule::Hidden), (self.stores.gates(), Rule::ReadOnly)].into_iter().chain(view.rules()));
        rules.extend(tool_homes.into_iter().chain([store]).map(|path| (path, Rule::Writable)));
        let rules = rules.into_iter().map(|(path, rule)| (Bytes::from_os(path), rule)).collect();
        Ok((Confinement::Landlock { rules, services: needs.reach.closed_but_for() }, stand_in.users_homes(home)))
    }

    /// For a job that ended by itself, and wrote to the caches of its overlay.
    pub fn keep_caches(&self, usage: CacheUse, view: &View, dir: &RunDir) -> Result<()> {
        locked(&self.layers).keep(usage, view.dir(), dir)
    }

    /// Removes each file that the job in `view` wrote to the caches, and that holds a secret.
    pub fn scrub_caches(&self, view: &View, secrets: &Secrets) -> Result<()> {
        let written = if view.is_copy() { self.stores.dir().to_owned() } else { view.dir().join("tools") };
        scrub(&written, secrets, &view.composed().opened.precedes())
    }

    pub fn note_setup(&self) {
        self.stores.note_setup();
    }

    /// None for a job with the machine's own network.
    pub fn gateway(&self, keeper: &mut Keeper, reach: &Reach, is_shared: bool) -> Result<Option<Gateway>> {
        let (hosts, registries) = (reach.hosts.clone(), reach.registries.then(|| self.registries.clone()));
        let judge = move |host: HostPattern, may_be_public: bool| {
            let (is_named, registries) = (hosts.contains(&host), registries.clone());
            let fits_wildcard = may_be_public && hosts.iter().any(|it| it.includes(&host));
            let admission = async move {
                match registries {
                    _ if is_named => Admission::Granted,
                    _ if fits_wildcard => Admission::IfPublic,
                    Some(registries) if registries.includes(&host).await => Admission::Granted,
                    _ => Admission::Refused,
                }
            };
            admission.boxed()
        };
        let outbound = self.outbound.get_or_init(|| Outbound::new(&self.settings.environment).into());
        Gateway::open(keeper.take_listeners(), is_shared, outbound.clone(), judge)
    }

    pub fn environment(&self, view: &View, needs: &Needs, gateway: Option<&Gateway>) -> Environment {
        let (settings, temp, mut env) = (&self.settings, view.temp(), self.settings.job_environment());
        let granted =
            self.grants.iter().filter_map(|grant| if let Grant::Env(name) = grant { Some(name) } else { None });
        env.merge(settings.environment.only(&granted.collect::<Vec<_>>()));
        for tool in ecosystems().filter(|tool| needs.credentials.contains(&tool.name)) {
            env.merge(Credentials::of(tool, settings).variables);
        }
        env.set("TMPDIR", &temp);
        if let Some(home) = view.home() {
            view.relocate(&mut env);
            move_in(&mut env, &home, &temp);
        }
        match gateway {
            Some(gateway) => gateway.announce(&mut env),
            None if needs.reach != Reach::default() => env.merge(settings.environment.proxies()),
            None => {}
        }
        if gateway.is_some() && !needs.reach.hosts.is_empty() {
            // Node uses a proxy only when it is told to, and then warns of that at each start.
            ["NODE_USE_ENV_PROXY", "NODE_NO_WARNINGS"].into_iter().for_each(|name| env.set(name, "1"));
        }
        // A view is a file system of its own, and git would not look above it for the repository.
        env.set("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
        env.set("TERM", "dumb");
        if settings.depth() + 1 < settings.max_depth() {
            env.set("SWARM_HOME", temp.join("swarm"));
            env.set("SWARM_MAX_DEPTH", settings.max_depth().to_string());
        }
        env
    }
}

fn scrub(folder: &Path, secrets: &Secrets, is_new: &dyn Fn(i64) -> bool) -> Result<()> {
    for entry in entries(folder)? {
        let (place, Ok(meta)) = (entry.path(), entry.metadata()) else { continue };
        // File times lag by a tick.
        let is_suspect = meta.is_file() && is_new(Stamp::of(&meta).changed + 1_000_000_000);
        if meta.is_dir() {
            scrub(&place, secrets, is_new)?;
        } else if is_suspect && std::fs::File::open(&place).and_then(|file| secrets.appear_in(file)).unwrap_or(true) {
            unlock(folder, &fs_err::metadata(folder)?);
            remove_tree(&place);
        }
    }
    Ok(())
}
