//! Which recorded results a resume does not want.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};

use super::keys::VERDICT_TASK;
use crate::{
    model::{Answer, EffectId, Hash, Receipt, RunId},
    store::Recorded,
};

#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub all_failures: bool,
    pub trailing_failures: bool,
    pub effects: Vec<EffectId>,
}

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

/// The failures after which their task got nothing done, and that no other task's work was built on.
pub fn trailing_failures(rows: &[Recorded]) -> HashSet<EffectId> {
    let got_somewhere = |receipt: &Receipt| {
        receipt.is_ok() || !receipt.is_result() && receipt.answer.agent().is_some_and(|agent| agent.resumable)
    };
    let successes = rows.iter().filter(|row| !row.superseded && row.latest().is_some_and(got_somewhere));
    let last_success: HashMap<&str, EffectId> = successes.map(|row| (row.task.as_str(), row.id)).collect();
    let trails = |row: &&Recorded| {
        has_failed(row) && !row.built_on && last_success.get(row.task.as_str()).is_none_or(|last| *last < row.id)
    };
    rows.iter().filter(trails).map(|row| row.id).collect()
}

/// The script's last passes of checks that the verdict has since refused, with no change of its own in between, each
/// with the revision that was refused. Made again, they let it repair what went wrong.
pub fn outdated_passes(rows: &[Recorded]) -> Vec<(EffectId, Hash)> {
    let (mut passes, mut refused) = (HashMap::new(), HashMap::new());
    for (row, receipt) in rows.iter().filter(|row| !row.superseded).filter_map(|row| Some((row, row.receipt.as_ref()?)))
    {
        match &receipt.answer {
            Answer::Gate(gate) if gate.review.is_some() => {}
            Answer::Gate(gate) if row.task == VERDICT_TASK => {
                refused.insert(gate.definition, gate.revision.filter(|_| !gate.ok));
            }
            Answer::Gate(gate) => {
                refused.remove(&gate.definition);
                passes.insert(gate.definition, gate.ok.then_some(row.id));
            }
            _ if !receipt.changed.is_empty() => passes.clear(),
            _ => {}
        }
    }
    passes.into_iter().filter_map(|(gate, pass)| pass.zip(*refused.get(&gate)?)).collect()
}
