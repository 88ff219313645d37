//! The right to write to the checkout, journaled landings there, and their recovery after a crash.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::{
    engine::{
        Host,
        run::{is_to_be_cancelled, take_over},
    },
    model::{Change, Failure, Kind, RunId, count},
    store::{Cause, Landing, Lock, RunRecord, Store},
    workspace::Workspace,
};

/// The caller ends the landing, unless this fails.
pub fn begin_and_land(
    store: &Store,
    workspace: &Workspace,
    landing: &Landing,
    change: &Change,
) -> Result<Result<(), Failure>> {
    store.record_landing(landing, true);
    store.sync_blocking()?;
    land(store, workspace, landing, change)
}

/// A fault of the machine is not the effect's result: its proposal stands, and a resume lands it without paying again.
fn land(store: &Store, workspace: &Workspace, landing: &Landing, change: &Change) -> Result<Result<(), Failure>> {
    match workspace.land(change)? {
        Err(fault) if fault.kind == Kind::HOST => {
            store.end_landing(landing, false, None);
            anyhow::bail!("{fault}\nNothing landed; the change is kept as {}", landing.change)
        }
        outcome => Ok(outcome),
    }
}

/// Lands a change that is no effect's, and returns it as it landed. The caller holds the checkout's lock.
pub fn land_for(run: &RunId, cause: Cause, change: &Change, store: &Store, workspace: &Workspace) -> Result<Change> {
    let fitted = workspace.reconcile(change, &workspace.checkout()?)??;
    // A staged change counts as applied even if its files were there already.
    if !fitted.is_empty() || cause == Cause::Applied {
        let landing = Landing { run: run.clone(), cause, change: store.put_change(&fitted)? };
        let outcome = begin_and_land(store, workspace, &landing, &fitted)?;
        store.end_landing(&landing, outcome.is_ok(), None);
        store.sync_blocking()?;
        outcome?;
    }
    Ok(fitted)
}

/// Waits for the right to write to the checkout, and then completes what its last holder left.
/// None if the run is interrupted or cancelled first.
pub fn lock_checkout(host: &Host, workspace: &Workspace, run: &RunId) -> Result<Option<Lock>> {
    let mut awaited = String::new();
    while !host.halt.is_cancelled() {
        match host.store.try_lock_checkout(workspace.root(), run)? {
            Ok(lock) => return recover(host, workspace).map(|()| Some(lock)),
            Err(_) if is_to_be_cancelled(&host.store, run)? => break,
            Err(holder) if holder != awaited => {
                host.note(format!("waiting for run {holder}, which is writing to this checkout"));
                awaited = holder;
            }
            Err(_) => std::thread::sleep(Duration::from_millis(25)),
        }
    }
    Ok(None)
}

pub fn take_checkout(host: &Host, run: &RunRecord) -> Result<(Workspace, [Lock; 2])> {
    let (owner, workspace) = (take_over(&host.store, &run.id)?, Workspace::open(&run.workspace, &host.store)?);
    let writer = lock_checkout(host, &workspace, &run.id)?.context("interrupted")?;
    Ok((workspace, [owner, writer]))
}

/// A run that only reads must not see half a change either.
pub fn recover_if_abandoned(host: &Host, workspace: &Workspace, run: &RunId) -> Result<()> {
    if !host.store.pending_landings(workspace.root())?.is_empty()
        && let Ok(_lock) = host.store.try_lock_checkout(workspace.root(), run)?
    {
        recover(host, workspace)?;
    }
    Ok(())
}

fn recover(host: &Host, workspace: &Workspace) -> Result<()> {
    let store = &host.store;
    for landing in store.pending_landings(workspace.root())? {
        let change = store.get_change(landing.change)?;
        // Its own handle, so that another run's change does not count as this run's.
        let outcome = land(store, &Workspace::open(workspace.root(), store)?, &landing, &change)?;
        let rows = store.recorded(&landing.run)?;
        let position = rows.iter().map(|row| row.position).max().unwrap_or(0) + 1;
        let proposal = rows.into_iter().find(|row| landing.cause == Cause::Effect(row.id)).and_then(|row| row.proposal);
        let receipt = proposal.map(|proposal| {
            outcome.clone().map_or_else(|conflict| proposal.clone().refused(conflict), |()| *proposal.clone())
        });
        store.end_landing(&landing, outcome.is_ok(), receipt.as_ref().map(|receipt| (receipt, position)));
        store.sync_blocking()?;
        let files = count(change.edits().count(), "file");
        host.note(match outcome {
            Ok(()) => format!("finished landing {files} for run {}", landing.run),
            Err(conflict) => {
                format!("took back a landing of run {}, kept as {}: {conflict}", landing.run, landing.change)
            }
        });
    }
    Ok(())
}
