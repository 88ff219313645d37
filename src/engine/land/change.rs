//! A run's change as a whole, from its landings.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};

use crate::{
    model::{Change, Edit, EffectId, Kind, RelPath, Report, RunId, Status, list},
    store::{Cause, Landing, RunRecord, Store},
    workspace::{Snapshot, Survival, Workspace, contains, follow, store_file, survival},
};

/// What the landings did, as one change of the run's own lines. Also gives the paths at which those cannot be told from
/// what someone else wrote between two landings.
pub fn own_change(store: &Store, landings: &[Landing]) -> Result<(Change, BTreeSet<RelPath>)> {
    let (mut own, mut entangled, mut latest) = (Change::default(), BTreeSet::new(), HashMap::new());
    for landing in landings {
        let mut change = store.get_change(landing.change)?;
        if landing.cause == Cause::Waived {
            // If an undo took the work away, that has been counted.
            let stands = |edit: &&Edit| latest.get(&edit.path) == Some(&edit.before);
            change = change.edits().filter(stands).cloned().collect();
        }
        latest.extend(change.edits().map(|edit| (edit.path.clone(), edit.after)));
        entangled.extend(follow(store, &mut own, &change)?);
    }
    Ok((own, entangled))
}

/// What the run believes that it has landed: an undo takes work away without telling it.
pub fn landed_change(store: &Store, run: &RunId) -> Result<Change> {
    let mut landings = store.landings(run)?;
    landings.retain(|landing| matches!(landing.cause, Cause::Effect(_) | Cause::Waived));
    Ok(own_change(store, &landings)?.0)
}

/// The run's change, landed or `held`, as it stands in `snapshot`. Where someone has rewritten its lines, theirs count.
pub fn change_to_review(workspace: &Workspace, run: &RunId, held: &Change, snapshot: &Snapshot) -> Result<Change> {
    let (store, mut edits, mut gone) = (workspace.store(), Vec::new(), Vec::new());
    let mut own = landed_change(store, run)?;
    follow(store, &mut own, held)?;
    for edit in own.edits() {
        let file = snapshot.file(&edit.path);
        let current = match file.filter(|file| file.entry() != edit.after) {
            Some(file) => Some(store_file(workspace, &edit.path, file)?),
            None if file.is_some() || snapshot.is_environment(&edit.path) => edit.after,
            None => None,
        };
        match survival(store, std::slice::from_ref(edit), current)? {
            Survival::Gone { .. } => gone.push(&edit.path),
            _ if contains(store, edit, current)? => edits.push(edit.clone()),
            _ => edits.push(Edit { after: current, ..edit.clone() }),
        }
    }
    let advice = format!("as after a stash; `swarm resume {run} --reland` lands it again");
    ensure!(
        gone.is_empty(),
        Kind::GATE.because(format!("what the run landed in {} is no longer there, {advice}", list(&gone)))
    );
    Ok(own.with_edits(edits))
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
