//! Runs a program that belongs to no run, such as the probe of an agent CLI.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{
    exposure::{Exposure, Needs, PoolPaths},
    supervisor::{Confinement, Keeper, Overlay, Rule},
};
use crate::{config::Settings, model::Bytes, store::Store, workspace::Temporary};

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
        let rules = Exposure::new(settings, cwd.as_path(), pools).rules(needs);
        let overlay = Overlay { target: cwd.clone(), lowers: vec![cwd.clone()], upper, work };
        let readable = rules
            .iter()
            .map(|(path, rule)| (path.clone(), if *rule == Rule::Throwaway { Rule::ReadOnly } else { *rule }));
        let landlock = Confinement::Landlock { rules: readable.chain([(cwd, Rule::Writable)]).collect() };
        let namespaces =
            Confinement::Namespaces { rules, overlays: vec![overlay], network: false, nested_sandbox: false };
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

    pub fn cwd(&self) -> PathBuf {
        self.dir.0.join("cwd")
    }
}
