//! What a run takes over from its earlier owners.

use anyhow::Result;

use super::host::Host;
use crate::{
    engine::{
        land::{GoneWork, check_checkout},
        replay::{Retry, check_redo, outdated_passes},
    },
    model::{EffectId, Kind, Millis, Report, Status, now},
    store::{Asked, Cause, Recorded, RunRecord},
    workspace::Workspace,
};

#[derive(Clone, Debug, Default)]
pub struct Resume {
    pub retry_failed: bool,
    pub redo: Vec<EffectId>,
    pub gone_work: GoneWork,
}

#[derive(Default)]
pub struct History {
    pub is_resumed: bool,
    pub rows: Vec<Recorded>,
    pub asked: Vec<Asked>,
    pub retry: Retry,
}

/// Moves `record` on to this owner.
pub fn restore(host: &Host, workspace: &Workspace, record: &mut RunRecord, resume: Option<&Resume>) -> Result<History> {
    let store = &host.store;
    let (mut rows, mut asked, mut retry) = (Vec::new(), Vec::new(), Retry::default());
    if let Some(resume) = resume {
        (rows, asked) = (store.recorded(&record.id)?, store.waits(&record.id, false)?);
        resume.redo.iter().try_for_each(|id| check_redo(&record.id, &rows, *id))?;
        // A fault of the machine says nothing against the failures that the script was dealing with.
        let is_hosts = |report: Report| report.error.is_some_and(|error| error.kind == Kind::HOST);
        retry = Retry {
            all_failures: resume.retry_failed,
            trailing_failures: record.status == Status::Failed && !store.report(&record.id)?.is_some_and(is_hosts),
            effects: resume.redo.clone(),
        };
        let outdated = if retry.trailing_failures { outdated_passes(&rows) } else { Vec::new() };
        if !outdated.is_empty() {
            // If the files have changed since, the checks may pass as they are, and what followed them can stand.
            let now = workspace.revision(&workspace.checkout()?)?.hash;
            retry.effects.extend(outdated.into_iter().filter(|(_, refused)| *refused == now).map(|(pass, _)| pass));
        }
        let stopped = record.stopped.unwrap_or_else(|| last_sign_of_life(record, &rows));
        for landing in store.landings(&record.id)?.iter().filter(|landing| landing.cause != Cause::Waived) {
            workspace.remember(&store.get_change(landing.change)?);
        }
        check_checkout(host, workspace, record, stopped, resume.gone_work)?;
        record.elapsed += (stopped - record.started).max(0);
    }
    (record.generation, record.started) = (record.generation + 1, now());
    Ok(History { is_resumed: resume.is_some(), rows, asked, retry })
}

fn last_sign_of_life(record: &RunRecord, rows: &[Recorded]) -> Millis {
    rows.iter().map(|row| row.ended.unwrap_or(row.started)).fold(record.started, Millis::max)
}
