//! Takes a run's change, or one effect's, back out of the checkout.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::checkout::{land_for, take_checkout};
use crate::{
    engine::Host,
    model::{Change, Edit, EffectId, RelPath},
    store::{Cause, Landing, RunRecord, Store},
};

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
