//! A run's change as a whole, from its landings.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::{
    model::{Change, Edit, EffectId, RelPath, Report, RunId, Status},
    store::{Cause, RunRecord, Store},
};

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
