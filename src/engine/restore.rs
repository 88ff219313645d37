//! Builds a run's state, from its journal if it is being resumed.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result};
use tokio::sync::{Semaphore, mpsc};

use super::{
    Host,
    branch::Branch,
    changes::check_checkout,
    replay::{Replay, Retry, check_redo, outdated_passes, spent},
    review::Authors,
    run::{Completion, Run},
    steering::Steering,
    views::Views,
    waiting::Waits,
};
use crate::{
    admission::Spent,
    model::{Answer, EffectId, GateAnswer, Header, Kind, Limit, Millis, Report, Status, is_isolated, millis, now},
    router::Router,
    store::{Cause, Recorded, RunRecord},
    verify::GateResults,
    workspace::{Fence, Shelf, Workspace},
};

/// What to do when work that the run landed is no longer in the checkout.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum GoneWork {
    #[default]
    Refuse,
    Reland,
    Waive,
    Mention,
}

#[derive(Clone, Debug, Default)]
pub struct Resume {
    pub retry_failed: bool,
    pub redo: Vec<EffectId>,
    pub gone_work: GoneWork,
}

type Restored = (Rc<Run>, Vec<EffectId>, mpsc::UnboundedReceiver<Completion>);

/// Moves `record` on to this owner, and also gives the effects that are to be done again.
pub fn restore(
    host: &Host,
    router: Router,
    header: Header,
    workspace: Workspace,
    record: &mut RunRecord,
    resume: Option<&Resume>,
) -> Result<Restored> {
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
        check_checkout(host, &workspace, record, stopped, resume.gone_work)?;
        record.elapsed += (stopped - record.started).max(0);
    }
    (record.generation, record.started) = (record.generation + 1, now());

    let (last_effect, last_position) =
        (rows.last().map_or(0, |row| row.id), rows.iter().map(|row| row.position).max().unwrap_or(0));
    let (used, gates) = (Spent { time: millis(record.elapsed), ..spent(&rows) }, gate_results(&rows, &retry.effects));
    let mut authors = Authors::default();
    rows.iter().filter_map(Recorded::latest).for_each(|receipt| authors.record(receipt));
    let (replay, superseded) = Replay::new(rows, &retry);
    let limits = header.limits.overridden_by(&record.grants.limits);
    let (checkout, (sender, completed)) = (Rc::new(Branch::default()), mpsc::unbounded_channel());
    let run = Run {
        id: record.id.clone(),
        host: host.clone(),
        grants: record.grants.clone(),
        processes: Semaphore::new(limits.get(Limit::Concurrency).context("no concurrency limit")? as usize),
        views: Views::new(Fence::new(&host.settings, workspace.root(), &router.state), &host.settings),
        workspace: Arc::new(workspace),
        shelf: Arc::new(Shelf::open(store.run_dir(&record.id))),
        branch: if record.stage { checkout.fork() } else { checkout },
        authors: RefCell::new(authors),
        may_retry_pools: resume.is_some().into(),
        steering: Steering::default(),
        waits: Waits::new(asked),
        replay: RefCell::new(replay),
        gates: RefCell::new(gates),
        missing: RefCell::default(),
        counts: Cell::default(),
        used: Cell::new(used),
        started: Instant::now(),
        queued: Cell::default(),
        last_effect: last_effect.into(),
        last_position: last_position.into(),
        stop: host.halt.child_token(),
        completed: sender,
        header,
        limits,
        router,
    };
    Ok((Rc::new(run), superseded, completed))
}

fn last_sign_of_life(record: &RunRecord, rows: &[Recorded]) -> Millis {
    rows.iter().map(|row| row.ended.unwrap_or(row.started)).fold(record.started, Millis::max)
}

/// A check's pass that is to be redone counts as a no, which a resume asks for again. A reviewer's no would stand.
fn gate_results(rows: &[Recorded], redo: &[EffectId]) -> GateResults {
    let mut ended: Vec<_> = rows.iter().filter_map(|row| Some((row, row.latest()?))).collect();
    ended.retain(|(row, receipt)| row.kind == "gate" || !receipt.changed.is_empty());
    // A review that was paid for, and cut off before its receipt, has no position.
    ended.sort_by_key(|(row, _)| (row.receipt.is_none(), row.position));
    let mut results = GateResults::default();
    for (row, receipt) in ended {
        let stands = !row.superseded && !redo.contains(&row.id);
        match &receipt.answer {
            Answer::Gate(answer) if stands || answer.review.is_none() => {
                results.record(&GateAnswer { ok: answer.ok && stands, ..answer.clone() }, false)
            }
            _ if row.receipt.is_some() && !is_isolated(&row.task) => results.note_change(&receipt.changed),
            _ => {}
        }
    }
    results
}
