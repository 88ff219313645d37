//! Which recorded results a resume does not want.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::keys::VERDICT_TASK;
use crate::{
    model::{Answer, EffectId, GateAnswer, Hash, RunId},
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

/// What a run may have failed on and did not go on from: failures, and passes that its verdict overturned on
/// `revision`. On other files those may hold, and what followed them can stand.
pub fn loose_ends(rows: &[Recorded], revision: Option<Hash>) -> Vec<EffectId> {
    fn check(row: &Recorded) -> Option<&GateAnswer> {
        let Answer::Gate(gate) = &row.receipt.as_ref()?.answer else { return None };
        gate.review.is_none().then_some(gate)
    }
    let (mut successes, mut checks, mut last_change) = (HashMap::new(), HashMap::new(), 0);
    for (row, receipt) in rows.iter().filter(|row| !row.superseded).filter_map(|row| Some((row, row.latest()?))) {
        successes.extend(receipt.is_ok().then_some((&row.task, row.id)));
        checks.extend(
            check(row).map(|gate| (gate.definition, row.task == VERDICT_TASK && !gate.ok && gate.revision == revision)),
        );
        last_change = if receipt.changed.is_empty() { last_change } else { row.id };
    }
    let is_loose = |row: &&Recorded| match check(row) {
        Some(gate) if gate.ok => row.id > last_change && checks.get(&gate.definition) == Some(&true),
        _ => has_failed(row) && !row.built_on && successes.get(&row.task).is_none_or(|last| *last < row.id),
    };
    rows.iter().filter(is_loose).map(|row| row.id).collect()
}
