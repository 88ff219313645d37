//! What a run takes over from its earlier owners.

use std::collections::BTreeSet;

use anyhow::Result;

use super::host::Host;
use crate::{
    engine::{
        land::{GoneWork, Trails, check_checkout, trails},
        replay::{check_redo, has_failed, loose_ends},
    },
    model::{EffectId, Kind, Millis, Status, now},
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
        let stopped = record.stopped.unwrap_or_else(|| last_sign_of_life(record, &rows));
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

fn last_sign_of_life(record: &RunRecord, rows: &[Recorded]) -> Millis {
    rows.iter().map(|row| row.ended.unwrap_or(row.started)).fold(record.started, Millis::max)
}
