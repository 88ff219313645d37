//! What a run takes over from its earlier owners, and which of their results it does not want.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, ensure};

use super::host::Host;
use crate::{
    engine::{
        land::{GoneWork, Trails, check_checkout, trails},
        replay::VERDICT_TASK,
    },
    model::{Answer, EffectId, GateAnswer, Hash, Kind, Millis, RunId, Status, now},
    store::{Asked, Recorded, RunRecord},
    workspace::{Detail, Workspace, snapshot},
};

#[derive(Clone, Debug, Default)]
pub struct Resume {
    pub retry_failed: bool,
    pub redo: Vec<EffectId>,
    pub gone_work: GoneWork,
    /// Go on in the branch that the checkout is on now.
    pub here: bool,
}

#[derive(Default)]
pub struct History {
    pub is_resumed: bool,
    pub rows: Vec<Recorded>,
    pub asked: Vec<Asked>,
    pub trails: Trails,
    /// Those of the rows that this resume supersedes.
    pub unwanted: Vec<EffectId>,
}

/// Moves `record` on to this owner.
pub fn restore(host: &Host, workspace: &Workspace, record: &mut RunRecord, resume: Option<&Resume>) -> Result<History> {
    let (store, mut history) = (&host.store, History::default());
    if let Some(resume) = resume {
        let (mut rows, asked) = (store.recorded(&record.id)?, store.waits(&record.id, false)?);
        resume.redo.iter().try_for_each(|id| check_redo(&record.id, &rows, *id))?;
        let mut unwanted = BTreeSet::from_iter(resume.redo.clone());
        unwanted.extend(rows.iter().filter(|row| resume.retry_failed && has_failed(row)).map(|row| row.id));
        // A fault of the machine says nothing against the failures that the script was dealing with.
        let cause = store.report(&record.id)?.and_then(|report| report.error).map(|error| error.kind);
        if record.status == Status::Failed && cause != Some(Kind::HOST) {
            let now = (cause == Some(Kind::GATE)).then(|| snapshot(workspace, Detail::HASHES)).transpose()?;
            unwanted.extend(loose_ends(&rows, now.map(|now| now.revision())));
        }
        let supersede = |row: &mut Recorded| (!std::mem::replace(&mut row.superseded, true)).then_some(row.id);
        let unwanted = rows.iter_mut().filter(|row| unwanted.contains(&row.id)).filter_map(supersede).collect();
        let signs_of_life = rows.iter().map(|row| row.ended.unwrap_or(row.started));
        let stopped = record.stopped.unwrap_or_else(|| signs_of_life.fold(record.started, Millis::max));
        let mut landed = trails(store, &record.id)?;
        check_checkout(host, workspace, record, &landed, stopped, resume.gone_work)?;
        if resume.gone_work == GoneWork::Waive {
            landed = trails(store, &record.id)?;
        }
        record.elapsed += (stopped - record.started).max(0);
        history = History { is_resumed: true, rows, asked, trails: landed, unwanted };
    }
    (record.generation, record.started) = (record.generation + 1, now());
    Ok(history)
}

/// Redoing an attempt that a later one has replaced would do nothing.
fn check_redo(run: &RunId, rows: &[Recorded], id: EffectId) -> Result<()> {
    let row = rows.iter().find(|row| row.id == id);
    let row = row.with_context(|| format!("run {run} has no effect {id}; `swarm runs show {run}` lists them"))?;
    let latest = rows.iter().rfind(|later| later.key == row.key).map_or(id, |later| later.id);
    ensure!(latest == id, "effect {id} was run again as effect {latest}; use `--redo {latest}`");
    Ok(())
}

fn has_failed(row: &Recorded) -> bool {
    row.receipt.as_ref().is_some_and(|receipt| receipt.failure().is_some())
}

/// What a run may have failed on and did not go on from: failures, and passes that its verdict overturned on
/// `revision`. On other files those may hold, and what followed them can stand.
fn loose_ends(rows: &[Recorded], revision: Option<Hash>) -> Vec<EffectId> {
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
