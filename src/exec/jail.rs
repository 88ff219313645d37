//! Runs a program that belongs to no run, such as the probe of an agent CLI.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{
    exposure::Exposure,
    needs::{Needs, PoolPaths},
    stand_in::{StandIn, move_in},
    supervisor::{Confinement, Keeper, Overlay, Rule},
};
use crate::{
    config::{Environment, Settings},
    model::Bytes,
    store::Store,
    workspace::Temporary,
};

/// A keeper with an empty folder for a workspace, confined as well as this machine allows.
pub struct Jail {
    dir: Temporary,
    keeper: Keeper,
    /// Why overlay views, and then copy views, cannot be had.
    refusals: Vec<String>,
}

impl Jail {
    pub async fn open(settings: &Settings, store: &Store, pools: &[PoolPaths], needs: &Needs) -> Result<Self> {
        let dir = store.dir().join("probes").join(format!("{:016x}", fastrand::u64(..)));
        let [cwd, upper, work] = ["cwd", "upper", "work"].map(|name| Bytes::from_os(dir.join(name)));
        [&cwd, &upper, &work].iter().try_for_each(|folder| fs_err::create_dir_all(folder.as_path()))?;
        let exposure = Exposure::new(settings, cwd.as_path(), pools);
        let (exposed, services) = (exposure.exposed(needs), needs.reach.closed_but_for());
        if needs.reach.registries {
            let mut home = StandIn::new(exposure.home(), &exposed);
            home.own_caches(exposure.home(), &cwd.as_path().join("caches"), &|_| false)?;
            home.build(exposure.home(), &cwd.as_path().join("home"))?;
        }
        let readable =
            |(path, rule)| (Bytes::from_os(path), if rule == Rule::Throwaway { Rule::ReadOnly } else { rule });
        let rules = exposure.for_landlock(&exposed).into_iter().map(readable).chain([(cwd.clone(), Rule::Writable)]);
        let landlock = Confinement::Landlock { rules: rules.collect(), services: services.clone() };
        let (rules, substitutes) = (exposure.for_mounts(&exposed, &[cwd.as_path()]), exposure.substitutes(&exposed));
        let overlays = vec![Overlay { target: cwd.clone(), lowers: vec![cwd], upper, work, is_optional: false }];
        let namespaces = Confinement::Namespaces { rules, substitutes, overlays, services, nested_sandbox: false };
        let copy_only = settings.environment.get("SWARM_VIEWS").is_some_and(|kind| kind.0 == b"copy");
        let mut refusals = Vec::from_iter(copy_only.then(|| "`SWARM_VIEWS=copy` rules them out".into()));
        for confinement in [namespaces, landlock, Confinement::None].into_iter().skip(refusals.len()) {
            match Keeper::start(confinement, None).await? {
                Ok(keeper) => return Ok(Self { dir: Temporary(dir), keeper, refusals }),
                Err(why) => refusals.push(why),
            }
        }
        bail!("cannot start any process: {}", refusals.join("; "))
    }

    pub fn refusals(&self) -> &[String] {
        &self.refusals
    }

    pub fn keeper(&mut self) -> &mut Keeper {
        &mut self.keeper
    }

    /// One that reaches the registries has a home folder with empty caches, so that it must turn to them.
    pub fn move_in(&self, environment: &mut Environment) {
        move_in(environment, &self.cwd().join("home"), &self.cwd());
    }

    pub fn cwd(&self) -> PathBuf {
        self.dir.0.join("cwd")
    }
}
