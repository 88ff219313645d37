//! Runs a draft as a resume of its last run, for as long as only that run has changed the workspace.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Host, Resume, run_change},
    model::{EffectId, Event, Hash, Report, RunId},
    script::{
        Continuation, Start, Version,
        launch::{preview, rerun, start_program},
    },
    store::{Program, Recorded, RunRecord},
    workspace::{Shelf, Tree, ViewKind, Workspace},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct LastRun {
    run: RunId,
    /// The revision that it began on.
    began_on: Hash,
    /// Its generation, and the revision, when a `draft run` last saw it stop.
    stopped_on: Option<(u32, Hash)>,
}

pub fn remember(host: &Host, key: &str, last: Option<LastRun>) -> Result<()> {
    host.store.update_shared(key, |stored| *stored = last)
}

fn revision(workspace: &Workspace) -> Result<Hash> {
    Ok(workspace.revision(&workspace.checkout()?)?.hash)
}

/// Whether the checkout is what the run began on plus what it landed, which also holds after a kill or a `swarm resume`.
fn only_run_has_written(host: &Host, workspace: &Workspace, record: &RunRecord, began_on: Hash) -> Result<bool> {
    let landed = run_change(&host.store, record, None)?;
    for edit in landed.edits() {
        if !workspace.holds(&edit.path, edit.after)? {
            return Ok(false);
        }
    }
    let scratch = tempfile::tempdir_in(host.store.dir())?;
    let (mut before, shelf) = (Tree::default(), Shelf::open(scratch.path().into()));
    before.add_change(Arc::new(landed.inverse()), &shelf);
    Ok(workspace.revision(&before.base(workspace, ViewKind::Copy)?)?.hash == began_on)
}

/// Results of earlier versions of the draft that its last version has written over. Without this, changing a step
/// back would reuse a result whose files are no longer there.
fn outdated(host: &Host, run: &RunId) -> Result<Vec<EffectId>> {
    let rows = host.store.recorded(run)?;
    let wrote = |row: &&Recorded| row.receipt.as_ref().is_some_and(|receipt| receipt.change.is_some());
    if !rows.iter().any(|row| wrote(&row)) {
        return Ok(Vec::new());
    }
    let mut quiet = host.clone();
    quiet.observer = Arc::new(drop);
    let original = Continuation { version: Some(Version::Original), ..Continuation::default() };
    let used: HashSet<_> = preview(&quiet, run, &original)?.reused.iter().filter_map(|reused| reused.effect).collect();
    let last_write = rows.iter().filter(wrote).map(|row| row.id).filter(|id| used.contains(id)).max().unwrap_or(0);
    let latest: HashMap<_, _> = rows.iter().map(|row| (row.key, row)).collect();
    let is_outdated = |row: &&Recorded| {
        row.id < last_write && !used.contains(&row.id) && !row.superseded && !["external", "gate"].contains(&&*row.kind)
    };
    Ok(latest.into_values().filter(is_outdated).map(|row| row.id).collect())
}

/// `key` is where the draft's last run is noted.
pub fn run(host: &Host, key: &str, start: &Start, fresh: bool) -> Result<Report> {
    let workspace = Workspace::open(&start.workspace, &host.store)?;
    let program = Program { draft: true, ..start.source.store(start.inputs.clone(), &host.store)? };
    let (now, mut reusable) = (revision(&workspace)?, None);
    if let Some(last) = host.store.shared::<Option<LastRun>>(key)?.filter(|_| !fresh) {
        let run = &last.run;
        anyhow::ensure!(!host.store.is_live(run), "the draft is still running, as run {run}");
        match host.store.find_run(&run.0, workspace.root()) {
            Ok(record)
                if last.stopped_on == Some((record.generation, now))
                    || only_run_has_written(host, &workspace, &record, last.began_on)? =>
            {
                reusable = Some(last)
            }
            Ok(_) => host.note(format!("the workspace has changed since run {run}, so the draft starts afresh")),
            Err(error) => host.note(format!("the draft starts afresh: {error:#}")),
        }
    }
    let began_on = reusable.as_ref().map_or(now, |last| last.began_on);
    let report = match reusable {
        Some(LastRun { run, .. }) => {
            let resume = Resume { redo: outdated(host, &run)?, ..Resume::default() };
            rerun(host, &run, program, start.grants.clone(), resume)?
        }
        None => start_program(&noting_the_run(host, key, began_on), start, program)?,
    };
    if let Some(run) = &report.run {
        let note_stop = || {
            let stopped_on = Some((host.store.find_run(&run.0, workspace.root())?.generation, revision(&workspace)?));
            remember(host, key, Some(LastRun { run: run.clone(), began_on, stopped_on }))
        };
        warn(host, note_stop());
    }
    Ok(report)
}

/// Notes the run as soon as it begins, so that a kill loses none of it.
fn noting_the_run(host: &Host, key: &str, began_on: Hash) -> Host {
    let (mut noting, host, key) = (host.clone(), host.clone(), key.to_owned());
    noting.observer = Arc::new(move |event| {
        if let Event::Began { run, .. } = &event {
            warn(&host, remember(&host, &key, Some(LastRun { run: run.clone(), began_on, stopped_on: None })));
        }
        (host.observer)(event)
    });
    noting
}

/// The run's own result matters more.
fn warn(host: &Host, noted: Result<()>) {
    if let Err(error) = noted {
        host.note(format!("the draft's next run may start afresh: {error:#}"));
    }
}
