//! Checks this machine: the config, the store, views, the project and pools.

use std::{collections::HashSet, os::unix::fs::MetadataExt, path::Path};

use anyhow::Result;

use super::{
    finding::{Finding, Level, fault, sound, warning},
    project::check_project,
    views::check_views,
};
use crate::{
    config::Settings,
    model::{Answer, Hash, Receipt, count, list},
    router::{PoolState, PoolStatus, Router},
    store::{RunRecord, Store},
};

const LOW_SPACE: u64 = 1 << 30;
const RESTORE: &str = "restore that folder from a backup, or move it away to begin a new one";

/// `bare` has no config loaded, since that is among the things to check.
pub fn doctor(bare: Settings, root: &Path, router: impl FnOnce(&Settings, &Store) -> Result<Router>) -> Vec<Finding> {
    let (file, loaded) = (bare.dirs.config_file(), bare.clone().with_config());
    let mut findings = vec![match &loaded {
        Ok(_) if file.exists() => sound("config", file.display()),
        Ok(_) => sound("config", format!("none at {}, so the defaults apply", file.display())),
        Err(error) => fault("config", format!("{error:#}"), "correct it, or run `swarm setup`"),
    }];
    let settings = loaded.unwrap_or(bare);
    let checked = Store::open(&settings.dirs.state).and_then(|store| {
        findings.push(check_store(&store)?);
        findings.extend(check_views(&settings, &store)?.into_iter().chain(check_project(&settings, &store, root)?));
        match router(&settings, &store).and_then(|router| router.statuses_blocking(true)) {
            Ok(pools) if pools.is_empty() => {
                let message = "no agent CLI is on PATH, so only commands can run";
                findings.push(warning("pools", message, "install one, and sign in"));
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
    let facts = [Some(pool.state.to_string()), pool.reason, version, pool.program];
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

/// `swarm doctor --store`: reads all of the journal and every blob.
pub fn audit_store(settings: &Settings) -> Vec<Finding> {
    let audit = |store: Store| {
        let journal = match store.journal_faults(true)?.as_slice() {
            [] => sound("journal", store.dir().display()),
            faults => return Ok(vec![fault("journal", faults.join("; "), RESTORE)]),
        };
        Ok([journal, check_privacy(&store)].into_iter().chain(check_contents(&store)?).collect())
    };
    let findings = Store::open(&settings.dirs.state).and_then(audit);
    findings.unwrap_or_else(|error| vec![fault("journal", format!("{error:#}"), RESTORE)])
}

fn check_privacy(store: &Store) -> Finding {
    let is_open = |name: &&str| store.dir().join(name).metadata().is_ok_and(|meta| meta.mode() & 0o077 != 0);
    let private = ["journal.db", "journal.db-wal", "cas", "logs", "probes", "runs", "workspaces"];
    let open: Vec<_> = private.into_iter().filter(is_open).collect();
    if open.is_empty() || !is_open(&".") {
        return sound("privacy", "only you can read the state");
    }
    let fix = format!("chmod go= {}", shell_words::quote(&store.dir().to_string_lossy()));
    fault("privacy", format!("other users can reach {}", list(open)), &fix)
}

fn check_contents(store: &Store) -> Result<Vec<Finding>> {
    let is_sound = |hash: Hash| store.copy_blob(hash, &mut std::io::sink()).is_ok();
    let (whole, damaged): (HashSet<_>, HashSet<_>) =
        store.blobs()?.into_iter().map(|(hash, _)| hash).partition(|hash| is_sound(*hash));
    let mut findings = vec![match damaged.len() {
        0 => sound("blobs", format!("{} read and checked", count(whole.len(), "blob"))),
        _ => {
            let fix = "delete any run that is named below, and run `swarm gc`";
            fault("blobs", format!("damaged: {}", list(&damaged)), fix)
        }
    }];
    let runs = store.runs(None, u32::MAX)?;
    for run in &runs {
        // A live run may have stored a blob since they were listed.
        let is_lost = |hash: &Hash| !whole.contains(hash) && !is_sound(*hash);
        let problem = match needed_blobs(store, run).map(|needed| Vec::from_iter(needed.into_iter().filter(is_lost))) {
            Ok(lost) if lost.is_empty() => continue,
            Ok(lost) => format!("it needs blobs that are missing or damaged: {}", list(lost)),
            Err(error) => format!("{error:#}"),
        };
        let fix = format!("`swarm resume {0} --redo EFFECT`, or `swarm runs delete {0} --yes`", run.id);
        findings.push(fault(&format!("run {}", run.id), problem, &fix));
    }
    if findings.len() == 1 {
        findings.push(sound("runs", format!("{}, and no blob is missing", count(runs.len(), "run"))));
    }
    Ok(findings)
}

/// What a resume, an undo or an apply of the run would read.
fn needed_blobs(store: &Store, run: &RunRecord) -> Result<HashSet<Hash>> {
    let sources = run.program.modules.values().chain([&run.program.script]);
    let mut needed: HashSet<Hash> = sources.map(|source| source.hash).chain(run.program.reference).collect();
    let mut changes: HashSet<Hash> = store.landings(&run.id)?.iter().map(|landing| landing.change).collect();
    changes.extend(store.report(&run.id)?.and_then(|report| report.staged));
    for row in store.recorded(&run.id)?.iter().filter(|row| !row.superseded) {
        if let Some(receipt) = row.latest() {
            changes.extend(receipt.change.into_iter().chain(receipt.kept));
            needed.extend(outputs(receipt).into_iter().flatten());
        }
    }
    for change in changes {
        needed.extend(store.get_change(change)?.blobs());
    }
    Ok(needed)
}

fn outputs(receipt: &Receipt) -> Vec<Option<Hash>> {
    match &receipt.answer {
        Answer::Command { stdout, stderr, .. } => vec![*stdout, *stderr],
        Answer::Agent(agent) => vec![Some(agent.text), agent.value, agent.session],
        Answer::Gate(gate) => vec![gate.output],
        Answer::Blob(hash) => vec![Some(*hash)],
        _ => Vec::new(),
    }
}
