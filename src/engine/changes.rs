//! A run's change as a whole: showing it, undoing it, landing a staged one, and noticing that it has gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{
    GoneWork, Host,
    landing::{land_for, lock_checkout},
    take_over,
};
use crate::{
    model::{Change, Edit, EffectId, RelPath, Report, RunId, Status, count, list},
    store::{Cause, Landing, Lock, RunRecord, Store},
    workspace::{Survival, Workspace},
};

/// What the landings did to the files, as one change, and the paths that someone else changed between two of them.
fn compose(store: &Store, landings: &[Landing]) -> Result<(Change, BTreeSet<RelPath>)> {
    let (mut whole, mut interleaved) = (Change::default(), BTreeSet::new());
    let mut versions: HashMap<RelPath, Vec<_>> = HashMap::new();
    for landing in landings {
        let mut change = store.get_change(landing.change)?;
        if landing.cause == Cause::Waived {
            // If an undo took the work away, that has been counted.
            let stands = |edit: &&Edit| whole.edit(&edit.path).is_some_and(|earlier| earlier.after == edit.before);
            change = change.edits().filter(stands).cloned().collect();
        }
        for edit in change.edits() {
            let known = versions.entry(edit.path.clone()).or_default();
            if whole.edit(&edit.path).is_none() {
                *known = vec![edit.before];
            }
            // A file that was only put back, as by a stash, holds nothing of anyone else's.
            if !known.iter().rev().any(|version| *version == edit.before) {
                interleaved.insert(edit.path.clone());
            }
            known.push(edit.after);
        }
        whole.append(&change);
    }
    Ok((whole, interleaved))
}

/// What the run believes that it has landed: an undo takes work away without telling it.
pub fn landed_change(store: &Store, run: &RunId) -> Result<Change> {
    let mut whole = Change::default();
    for landing in
        store.landings(run)?.iter().filter(|landing| matches!(landing.cause, Cause::Effect(_) | Cause::Waived))
    {
        whole.append(&store.get_change(landing.change)?);
    }
    Ok(whole)
}

/// The edits that landed on each path, oldest first, less those that the person chose to go on without.
pub type Trails = BTreeMap<RelPath, Vec<(Cause, Edit)>>;

pub fn trails(store: &Store, run: &RunId) -> Result<Trails> {
    let mut trails = Trails::new();
    for landing in store.landings(run)?.iter().filter(|landing| !matches!(landing.cause, Cause::Undo | Cause::Restored))
    {
        for edit in store.get_change(landing.change)?.edits() {
            let trail = trails.entry(edit.path.clone()).or_default();
            match landing.cause {
                Cause::Waived => {
                    trail.truncate(trail.iter().rposition(|(_, step)| step.before == edit.after).unwrap_or(0))
                }
                cause => trail.push((cause, edit.clone())),
            }
        }
    }
    Ok(trails)
}

/// How a run that has no owner stopped. One that was killed left no report, and gets one from its landings.
pub fn last_report(store: &Store, run: &RunId) -> Result<Report> {
    if let Some(report) = store.report(run)? {
        return Ok(report);
    }
    let changed = landed_change(store, run)?.edits().map(|edit| edit.path.to_string()).collect();
    Ok(Report { run: Some(run.clone()), status: Status::Interrupted, changed, ..Report::default() })
}

/// The whole run's change, landed or staged, or one effect's, taken or kept.
pub fn run_change(store: &Store, run: &RunRecord, effect: Option<EffectId>) -> Result<Change> {
    let stored = match effect {
        Some(id) => store.effect(&run.id, id)?.receipt.and_then(|receipt| receipt.change.or(receipt.kept)),
        None if run.stage => {
            let staged = store.report(&run.id)?.and_then(|report| report.staged);
            let unknown = || {
                format!(
                    "run {} is still going or was cut off, so its staged change is not known; wait for it, or resume it",
                    run.id
                )
            };
            Some(staged.with_context(unknown)?)
        }
        None => return landed_change(store, &run.id),
    };
    stored.map_or_else(|| Ok(Change::default()), |change| store.get_change(change))
}

fn take_checkout(host: &Host, run: &RunRecord) -> Result<(Workspace, [Lock; 2])> {
    let (owner, workspace) = (take_over(&host.store, &run.id)?, Workspace::open(&run.workspace, &host.store)?);
    let writer = lock_checkout(host, &workspace, &run.id)?.context("interrupted")?;
    Ok((workspace, [owner, writer]))
}

#[derive(Debug, Serialize)]
pub struct Undone {
    pub restored: Vec<RelPath>,
    /// These changed since, and were left alone.
    pub refused: Vec<RelPath>,
}

pub fn undo(host: &Host, run: &RunRecord, effect: Option<EffectId>) -> Result<Undone> {
    let ((workspace, _locks), store) = (take_checkout(host, run)?, &host.store);
    let mut landings = store.landings(&run.id)?;
    landings.retain(|landing| effect.is_none_or(|id| landing.cause == Cause::Effect(id)));
    ensure!(
        effect.is_none() || !landings.is_empty(),
        "effect {} of run {} landed nothing",
        effect.unwrap_or_default(),
        run.id
    );
    let (whole, interleaved) = compose(store, &landings)?;
    let (inverse, mut edits, mut refused) = (whole.inverse(), Vec::new(), Vec::new());
    for edit in inverse.edits() {
        if workspace.holds(&edit.path, edit.before)? && !interleaved.contains(&edit.path) {
            edits.push(edit.clone());
        } else if !workspace.holds(&edit.path, edit.after)? {
            refused.push(edit.path.clone());
        }
    }
    let restored = land_for(&run.id, Cause::Undo, &inverse.with_edits(edits), store, &workspace)?.paths();
    Ok(Undone { restored, refused })
}

/// Lands a staged run's change, whole or not at all. Also says whether the result is what the gates passed on.
pub fn apply_staged(host: &Host, run: &RunRecord) -> Result<(Vec<RelPath>, bool)> {
    ensure!(run.stage, "run {} was not started with `--stage`, so its changes have landed already", run.id);
    let ((workspace, _locks), store) = (take_checkout(host, run)?, &host.store);
    let staged = run_change(store, run, None)?;
    for landing in store.landings(&run.id)? {
        workspace.remember(&store.get_change(landing.change)?);
    }
    // The run may have gone on since an earlier `apply`. It saw that one's files, except where it has its own.
    let edits: Vec<_> = staged.edits().map(|edit| workspace.over_own_work(edit)).collect::<Result<_>>()?;
    let rest = staged.with_edits(edits);
    let landed = land_for(&run.id, Cause::Applied, &rest, store, &workspace)?;
    let passed = store.report(&run.id)?.filter(|report| report.status == Status::Verified);
    let revision = passed.and_then(|report| report.gates.into_values().next()?.revision);
    let verified = revision.is_some() && revision == Some(workspace.revision(&workspace.checkout()?)?.hash);
    Ok((landed.paths(), verified))
}

/// Before a resume: says what changed while the run was stopped, and deals with landed work that has gone.
pub fn check_checkout(
    host: &Host,
    workspace: &Workspace,
    run: &RunRecord,
    stopped: i64,
    choice: GoneWork,
) -> Result<()> {
    let (store, id) = (&host.store, &run.id);
    let mut changed: BTreeSet<_> = workspace.written_since(stopped)?.into_iter().collect();
    let (mut again, mut lost) = (Vec::new(), Vec::new());
    // A staged run holds its own work, whatever became of what was applied.
    for (path, trail) in if run.stage { Trails::new() } else { trails(store, id)? } {
        let steps: Vec<_> = trail.into_iter().map(|(_, edit)| edit).collect();
        match workspace.survival(&steps)? {
            _ if steps.is_empty() => {}
            Survival::Intact => {
                changed.remove(&path);
            }
            Survival::Edited => {
                changed.insert(path);
            }
            Survival::Gone { lost: edit, again: restoring } => {
                again.push(*restoring);
                lost.push(edit);
            }
        }
    }
    if !changed.is_empty() {
        host.note(format!("changed since the run stopped: {}", list(&changed)));
    }
    let paths = list(lost.iter().map(|edit| &edit.path));
    match choice {
        _ if lost.is_empty() => {}
        GoneWork::Refuse => bail!(
            "what run {id} landed in {paths} is no longer there, as after a stash or a change of branch; \
             add `--reland` to land it again, or `--without-landed` to go on without it"
        ),
        GoneWork::Mention => host.note(format!("what the run landed in {paths} is no longer there")),
        GoneWork::Reland => {
            land_for(id, Cause::Restored, &again.into_iter().collect(), store, workspace)?;
            host.note(format!("landed {} again", count(lost.len(), "file")));
        }
        GoneWork::Waive => {
            let landing = Landing {
                run: id.clone(),
                cause: Cause::Waived,
                change: store.put_change(&Change::from_iter(lost).inverse())?,
            };
            store.record_landing(&landing, false);
        }
    }
    Ok(())
}
