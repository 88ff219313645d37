//! `swarm doctor --store`: reads all of the journal and every blob.

use std::{collections::HashSet, os::unix::fs::MetadataExt};

use anyhow::Result;

use super::doctor::{Finding, RESTORE, fault, sound};
use crate::{
    config::Settings,
    model::{Answer, Hash, Receipt, count, list},
    store::{RunRecord, Store},
};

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
    let open: Vec<_> = ["journal.db", "journal.db-wal", "cas", "logs", "probes", "runs", "workspaces"]
        .into_iter()
        .filter(is_open)
        .collect();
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
        let problem = match needed_blobs(store, run) {
            Ok(needed) => {
                match Vec::from_iter(needed.into_iter().filter(|hash| !whole.contains(hash) && !is_sound(*hash))) {
                    lost if lost.is_empty() => continue,
                    lost => format!("it needs blobs that are missing or damaged: {}", list(lost)),
                }
            }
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
