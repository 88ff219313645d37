//! Acting on a run from another process, through its journal: cancelling it, and answering what it waits for.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::masks::refuse_typed_secret;
use crate::{
    engine::land::last_report,
    model::{EffectId, Millis, Report, RunId, Status, Wait, WaitKind, list, now, plain_text},
    store::{Lock, Message, RunRecord, Store},
    verify::read_answer,
};

pub const POLL: Duration = Duration::from_millis(100);

/// Takes a run's lock. Requests to cancel that an earlier owner left are void; any later one is for this process.
pub fn take_over(store: &Store, run: &RunId) -> Result<Lock> {
    let owner = store.lock_run(run)?;
    if store.messages(run)?.iter().any(|sent| matches!(sent.message, Message::Cancel(_)) && sent.settled.is_none()) {
        store.settle_cancellations(run, None);
        store.sync_blocking()?;
    }
    Ok(owner)
}

pub fn is_to_be_cancelled(store: &Store, run: &RunId) -> Result<bool> {
    Ok(store.messages(run)?.iter().any(|sent| matches!(sent.message, Message::Cancel(None)) && sent.settled.is_none()))
}

/// Stops a run or one of its effects, and returns how long its processes took to go.
pub fn cancel(store: &Store, run: &RunRecord, effect: Option<EffectId>) -> Result<Millis> {
    match effect {
        Some(id) => {
            let running = run.status == Status::Running
                && store.effect_details(&run.id, Some(id))?.pop().is_some_and(|effect| effect.ended.is_none());
            ensure!(
                running,
                "effect {id} of run {} is not running; `swarm runs show {0}` lists those that are",
                run.id
            );
        }
        None if matches!(run.status, Status::Running | Status::Paused | Status::Interrupted) => {}
        // It is being resumed, and has yet to get the checkout.
        None if !run.status.is_success() && store.is_live(&run.id) => {}
        None => bail!("run {} has ended already, as {}", run.id, run.status.name()),
    }
    let (sent, id) = (now(), store.send_message(&run.id, &Message::Cancel(effect))?);
    while store.messages(&run.id)?.iter().any(|sent| sent.id == id && sent.settled.is_none()) {
        // With no owner, nothing is running, and the record is this process's to make.
        if let Some(_owner) = (!store.is_live(&run.id)).then(|| store.lock_run(&run.id).ok()).flatten() {
            let report = last_report(store, &run.id)?;
            if effect.is_none() && matches!(report.status, Status::Paused | Status::Interrupted) {
                store.close_waits(&run.id, None);
                store.stop_run(&run.id, &Report { status: Status::Cancelled, waiting: Vec::new(), ..report });
            }
            store.settle_cancellations(&run.id, None);
            store.sync_blocking()?;
        } else {
            std::thread::sleep(POLL / 10);
        }
    }
    Ok(now() - sent)
}

#[derive(Clone, Copy)]
pub enum Reply<'a> {
    Approve,
    Reject,
    Text(&'a str),
}

/// Answers one of a run's open waits. An approval needs no `id` when it is the only one.
pub fn answer(store: &Store, run: &RunId, id: Option<u32>, reply: Reply) -> Result<Wait> {
    let mut open: Vec<Wait> = store.waits(run, true)?.into_iter().map(|asked| asked.wait).collect();
    open.retain(|wait| id.map_or(wait.kind == WaitKind::Approval, |id| wait.id == id));
    let wait = match (open.as_slice(), id) {
        ([wait], _) => wait,
        ([], Some(id)) => {
            bail!("run {run} is not waiting for an answer to {id}; `swarm runs show {run}` says what it waits for")
        }
        ([], None) => bail!("run {run} is not waiting for an approval; `swarm runs show {run}` says what it waits for"),
        (several, _) => {
            bail!("run {run} is waiting for approvals {}; name one", list(several.iter().map(|wait| wait.id)))
        }
    };
    let value = match (reply, &wait.question) {
        (Reply::Approve | Reply::Reject, None) => matches!(reply, Reply::Approve).into(),
        (Reply::Text(text), Some(question)) => {
            refuse_typed_secret(&store.find_run(&run.0, Path::new(""))?, text)?;
            read_answer(question, text).map_err(|why| anyhow!("that answer does not fit: {why}"))?
        }
        (Reply::Text(_), None) => {
            bail!("{} is an approval; use `swarm approve {run} {0}` or `swarm reject {run} {0}`", wait.id)
        }
        (_, Some(_)) => bail!("{} is a question; use `swarm answer {run} {0} VALUE`", wait.id),
    };
    ensure!(store.record_answer(run, wait.id, &value)?, "{} has just been answered", wait.id);
    Ok(wait.clone())
}

/// For what a person types at a prompt: yes or no for an approval, and nothing for a question's default.
pub fn answer_as_typed(store: &Store, run: &RunId, wait: &Wait, typed: &str) -> Result<()> {
    let default = wait.question.as_ref().and_then(|question| question.default.as_ref()).map(plain_text);
    let reply = match (&wait.question, typed.to_lowercase().as_str()) {
        (None, "y" | "yes") => Reply::Approve,
        (None, "n" | "no") => Reply::Reject,
        (None, _) => bail!("type yes or no"),
        (Some(_), "") => Reply::Text(default.as_deref().context("type an answer")?),
        (Some(_), _) => Reply::Text(typed),
    };
    answer(store, run, Some(wait.id), reply).map(drop)
}
