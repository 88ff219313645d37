//! Acting on a run from another process, through messages in its journal.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::{
    engine::land::last_report,
    model::{EffectId, Millis, Report, RunId, Status, now},
    store::{Lock, Message, RunRecord, Store},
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
