//! Which recorded results a resume does not want.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::keys::VERDICT_TASK;
use crate::{
    model::{Answer, EffectId, GateAnswer, RunId},
    store::Recorded,
};

/// Redoing an attempt that a later one has replaced would do nothing.
pub fn check_redo(run: &RunId, rows: &[Recorded], id: EffectId) -> Result<()> {
    let row = rows.iter().find(|row| row.id == id);
    let row = row.with_context(|| format!("run {run} has no effect {id}; `swarm runs show {run}` lists them"))?;
    let latest = rows.iter().rfind(|later| later.key == row.key).map_or(id, |later| later.id);
    ensure!(latest == id, "effect {id} was run again as effect {latest}; use `--redo {latest}`");
    Ok(())
}

pub fn has_failed(row: &Recorded) -> bool {
    row.receipt.as_ref().is_some_and(|receipt| receipt.failure().is_some())
}

/// What a run may have failed on, and has built no work on: failures, and passes that its verdict overturned.
pub fn loose_ends(rows: &[Recorded]) -> Vec<EffectId> {
    fn check(row: &Recorded) -> Option<&GateAnswer> {
        let Answer::Gate(gate) = &row.receipt.as_ref()?.answer else { return None };
        gate.review.is_none().then_some(gate)
    }
    let last: HashMap<_, _> = rows.iter().filter_map(|row| Some((check(row)?.definition, row))).collect();
    let is_refusal = |row: &&Recorded| row.task == VERDICT_TASK && check(row).is_some_and(|gate| !gate.ok);
    let is_overturned = |gate: &GateAnswer| gate.ok && last.get(&gate.definition).is_some_and(is_refusal);
    let is_loose = |row: &&Recorded| !row.built_on && (has_failed(row) || check(row).is_some_and(is_overturned));
    rows.iter().filter(is_loose).map(|row| row.id).collect()
}
