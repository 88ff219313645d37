//! Checks this machine: the config, the store, views and pools.

use anyhow::Result;
use serde::Serialize;

use crate::{
    config::Settings,
    model::count,
    router::{Jail, PoolState, Router, block_on},
    store::Store,
    workspace::Needs,
};

const LOW_SPACE: u64 = 1 << 30;

#[derive(Debug, Serialize)]
pub struct Finding {
    pub area: String,
    /// `ok`, `warning`, or `fault` for what keeps swarm from working.
    pub level: &'static str,
    pub message: String,
    pub fix: Option<String>,
}

pub(super) fn finding(area: &str, level: &'static str, message: String, fix: Option<&str>) -> Finding {
    Finding { area: area.into(), level, message, fix: fix.map(Into::into) }
}

/// `bare` has no config loaded, since that is among the things to check.
pub fn doctor(bare: Settings, router: impl FnOnce(&Settings, &Store) -> Result<Router>) -> Vec<Finding> {
    let (file, loaded) = (bare.dirs.config_file(), bare.clone().with_config());
    let mut findings = vec![match &loaded {
        Ok(_) if file.exists() => finding("config", "ok", file.display().to_string(), None),
        Ok(_) => finding("config", "ok", format!("none at {}, so the defaults apply", file.display()), None),
        Err(error) => finding("config", "fault", format!("{error:#}"), Some("correct it, or run `swarm setup`")),
    }];
    let settings = loaded.unwrap_or(bare);
    let checked = Store::open(&settings.dirs.state).and_then(|store| {
        findings.extend([check_store(&store)?, check_views(&settings, &store)?]);
        match router(&settings, &store).and_then(|router| router.statuses_blocking(true)) {
            Ok(pools) if pools.is_empty() => {
                findings.push(finding(
                    "pools",
                    "warning",
                    "no agent CLI is on PATH, so only commands can run".into(),
                    Some("install one, and sign in"),
                ));
            }
            Ok(pools) => findings.extend(pools.into_iter().map(|pool| {
                let level = match pool.state {
                    PoolState::Available => "ok",
                    PoolState::Unverified | PoolState::Unavailable if pool.back_at.is_none() => "fault",
                    _ => "warning",
                };
                let facts = [
                    Some(pool.state.name().into()),
                    pool.reason,
                    pool.version.map(|version| format!("version {version}")),
                    pool.program,
                ];
                finding(
                    &format!("pool {}", pool.name),
                    level,
                    facts.into_iter().flatten().collect::<Vec<_>>().join(", "),
                    pool.fix.as_deref(),
                )
            })),
            Err(error) => findings.push(finding(
                "pools",
                "fault",
                format!("{error:#}"),
                Some("correct that file, or run `swarm setup`"),
            )),
        }
        Ok(())
    });
    let fix = "make that folder writable and give it space, or set `SWARM_HOME` to another";
    findings.extend(checked.err().map(|error| finding("store", "fault", format!("{error:#}"), Some(fix))));
    findings
}

fn check_store(store: &Store) -> Result<Finding> {
    let (faults, disk, place) = (store.journal_faults()?, rustix::fs::statvfs(store.dir())?, store.dir().display());
    let free = disk.f_bavail * disk.f_frsize;
    Ok(if !faults.is_empty() {
        let fix = "restore that folder from a backup, or move it away to begin a new one";
        finding(
            "store",
            "fault",
            format!("the journal in {place} has {}: {}", count(faults.len(), "fault"), faults[0]),
            Some(fix),
        )
    } else if free < LOW_SPACE {
        finding(
            "store",
            "warning",
            format!("{place} has only {} MiB free", free >> 20),
            Some("run `swarm gc`, or free some space"),
        )
    } else {
        finding("store", "ok", format!("{place}, {} GiB free", free >> 30), None)
    })
}

fn check_views(settings: &Settings, store: &Store) -> Result<Finding> {
    let refusals = block_on(async {
        Ok(std::mem::take(&mut Jail::open(settings, store, &[], &Needs::default()).await?.refusals))
    })?;
    let fix = "allow user namespaces: on Ubuntu, `sysctl kernel.apparmor_restrict_unprivileged_userns=0`; \
               in a container, a seccomp profile that permits `unshare`";
    Ok(match refusals.as_slice() {
        [] => finding("views", "ok", "overlay views, in namespaces of their own".into(), None),
        [why] => {
            let limits = "They are slower, and cannot keep a command off the network, an agent out of its CLI's settings, or a job from changing file modes outside";
            finding("views", "warning", format!("copy views under Landlock. Overlay views: {why}. {limits}"), Some(fix))
        }
        all => finding(
            "views",
            "fault",
            format!("jobs cannot be confined: {}", all.join("; ")),
            Some(&format!("{fix}; or pass `--allow unconfined`")),
        ),
    })
}
