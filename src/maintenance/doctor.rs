//! Checks this machine: the config, the store, views and pools.

use anyhow::Result;
use serde::Serialize;

use crate::{
    config::Settings,
    exec::{Jail, Needs},
    model::count,
    router::{PoolState, PoolStatus, Router, block_on},
    store::Store,
};

const LOW_SPACE: u64 = 1 << 30;
pub(super) const RESTORE: &str = "restore that folder from a backup, or move it away to begin a new one";

#[derive(Debug, Serialize)]
pub struct Finding {
    pub area: String,
    pub level: Level,
    pub message: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    /// It keeps swarm from working.
    Fault,
}

pub(super) fn sound(area: &str, message: impl ToString) -> Finding {
    Finding { area: area.into(), level: Level::Ok, message: message.to_string(), fix: None }
}

fn warning(area: &str, message: impl ToString, fix: &str) -> Finding {
    Finding { level: Level::Warning, fix: Some(fix.into()), ..sound(area, message) }
}

pub(super) fn fault(area: &str, message: impl ToString, fix: &str) -> Finding {
    Finding { level: Level::Fault, ..warning(area, message, fix) }
}

/// `bare` has no config loaded, since that is among the things to check.
pub fn doctor(bare: Settings, router: impl FnOnce(&Settings, &Store) -> Result<Router>) -> Vec<Finding> {
    let (file, loaded) = (bare.dirs.config_file(), bare.clone().with_config());
    let mut findings = vec![match &loaded {
        Ok(_) if file.exists() => sound("config", file.display()),
        Ok(_) => sound("config", format!("none at {}, so the defaults apply", file.display())),
        Err(error) => fault("config", format!("{error:#}"), "correct it, or run `swarm setup`"),
    }];
    let settings = loaded.unwrap_or(bare);
    let checked = Store::open(&settings.dirs.state).and_then(|store| {
        findings.extend([check_store(&store)?, check_views(&settings, &store)?]);
        match router(&settings, &store).and_then(|router| router.statuses_blocking(true)) {
            Ok(pools) if pools.is_empty() => {
                findings.push(warning(
                    "pools",
                    "no agent CLI is on PATH, so only commands can run",
                    "install one, and sign in",
                ));
            }
            Ok(pools) => findings.extend(pools.into_iter().map(check_pool)),
            Err(error) => {
                findings.push(fault("pools", format!("{error:#}"), "correct that file, or run `swarm setup`"))
            }
        }
        Ok(())
    });
    let fix = "make that folder writable and give it space, or set `SWARM_HOME` to another";
    findings.extend(checked.err().map(|error| fault("store", format!("{error:#}"), fix)));
    findings
}

fn check_pool(pool: PoolStatus) -> Finding {
    let level = match pool.state {
        PoolState::Available => Level::Ok,
        PoolState::Unverified | PoolState::Unavailable if pool.back_at.is_none() => Level::Fault,
        _ => Level::Warning,
    };
    let version = pool.version.map(|version| format!("version {version}"));
    let facts = [Some(pool.state.name().into()), pool.reason, version, pool.program];
    let message = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
    Finding { area: format!("pool {}", pool.name), level, message, fix: pool.fix }
}

fn check_store(store: &Store) -> Result<Finding> {
    let (faults, disk, place) =
        (store.journal_faults(false)?, rustix::fs::statvfs(store.dir())?, store.dir().display());
    let free = disk.f_bavail * disk.f_frsize;
    Ok(if !faults.is_empty() {
        fault("store", format!("the journal in {place} has {}: {}", count(faults.len(), "fault"), faults[0]), RESTORE)
    } else if free < LOW_SPACE {
        warning("store", format!("{place} has only {} MiB free", free >> 20), "run `swarm gc`, or free some space")
    } else {
        sound("store", format!("{place}, {} GiB free", free >> 30))
    })
}

fn check_views(settings: &Settings, store: &Store) -> Result<Finding> {
    let refusals =
        block_on(async { Ok(Jail::open(settings, store, &[], &Needs::default()).await?.refusals().to_vec()) })?;
    let fix = "allow user namespaces: on Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; \
               in a container, a seccomp profile that permits `unshare`";
    Ok(match refusals.as_slice() {
        [] => sound("views", "overlay views, in namespaces of their own"),
        [why] => {
            let limits = "They are slower, and cannot keep a command off the network, an agent out of its CLI's settings, or a job from changing file modes outside";
            warning("views", format!("copy views under Landlock. Overlay views: {why}. {limits}"), fix)
        }
        all => fault(
            "views",
            format!("jobs cannot be confined: {}", all.join("; ")),
            &format!("{fix}; or pass `--allow unconfined`"),
        ),
    })
}
