//! The last steps of an effect: its change is fitted to the task's tree, journaled and taken, and it gets its receipt.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};

use super::{
    Host,
    effect::Effect,
    replaced::ReplacedApplies,
    run::{Run, next},
    steering::is_to_be_cancelled,
    tasks::Keyed,
};
use crate::{
    model::{Answer, Change, Failure, Hash, Kind, Outcome, Receipt, RunId, count},
    store::{Cause, Landing, Lock, Store},
    workspace::Workspace,
};

impl Effect {
    /// For work that was paid for, or cannot be repeated: after this, no crash loses it.
    pub async fn secure(&self, receipt: &Receipt) -> Result<()> {
        self.run.store().record_proposal(&self.run.id, self.id()?, receipt);
        self.run.store().sync().await
    }

    pub async fn settle(&self, mut receipt: Receipt) -> Result<Receipt> {
        let (run, branch, id) = (&self.run, &self.keyed.branch, self.id()?);
        let (mut landed, mut turn) = (None, self.turn.take());
        if let Some(proposed) = receipt.change {
            if turn.is_none() {
                turn = Some(branch.turn.clone().lock_owned().await);
            }
            if self.cancel.is_cancelled() && !run.stop.is_cancelled() {
                receipt = Receipt {
                    outcome: Outcome::Cancelled,
                    answer: receipt.answer,
                    kept: Some(proposed),
                    ..Receipt::default()
                };
            } else if let Some(obsolete) = self.obsolete()? {
                receipt = receipt.refused(obsolete);
            } else {
                (receipt, landed) = self.take_change(receipt, run.store().get_change(proposed)?).await?;
            }
        }
        if receipt.outcome == Outcome::Cancelled && run.steering.was_revoked(id) {
            receipt = receipt.refused(Kind::REJECTED.because("it was cancelled with `swarm cancel`"));
        }
        if let Answer::Gate(answer) = &mut receipt.answer {
            self.void_if_overtaken(answer)?;
        }
        let position = next(&run.last_position);
        match landed {
            Some(landing) => run.store().end_landing(&landing, receipt.is_ok(), Some((&receipt, position))),
            None => run.store().record_receipt(&run.id, id, &receipt, position),
        }
        run.absorb(&self.keyed, &receipt)?;
        if let Answer::Gate(answer) = &receipt.answer {
            run.gates.borrow_mut().record(answer, true);
        }
        drop(turn);
        self.report_end(&receipt)?;
        Ok(receipt)
    }

    async fn fit(&self, change: Change) -> Result<Result<Change, Failure>> {
        let (change, kind) = (Arc::new(change), self.run.views.kind());
        let reconcile = |replaced: ReplacedApplies| {
            let (change, tree) = (change.clone(), self.keyed.branch.tree.borrow().clone());
            self.run.blocking(move |workspace| {
                workspace.reconcile_replacing(&change, &tree.base(workspace, kind)?, |edit| replaced.unseen_by(edit))
            })
        };
        let fitted = reconcile(ReplacedApplies::default()).await?;
        if fitted.is_err()
            && let Some(replaced) = self.replaced_applies().await?
        {
            return reconcile(replaced).await;
        }
        Ok(fitted)
    }

    /// Returns the final receipt, and the landing that it must end, if one was begun.
    async fn take_change(&self, mut receipt: Receipt, change: Change) -> Result<(Receipt, Option<Landing>)> {
        let (run, branch, id) = (&self.run, &self.keyed.branch, self.id()?);
        if self.built_on.get().is_some_and(|built_on| !self.is_current(built_on)) {
            receipt.layers.clear();
        }
        receipt.layers.extend(self.keyed.origin.iter().flat_map(|isolate| isolate.layers_for(branch)));
        let mut fitted = match self.fit(change).await? {
            Ok(fitted) if fitted.is_empty() => return Ok((Receipt { change: None, ..receipt }, None)),
            Ok(fitted) => fitted,
            Err(conflict) => return Ok((receipt.refused(conflict), None)),
        };
        branch.note_what_precedes(&mut fitted);
        let landing =
            Landing { run: run.id.clone(), cause: Cause::Effect(id), change: run.store().put_change(&fitted)? };
        let masked = run.store().mask_replaced(&fitted, &run.host.secrets())?;
        let taken = Receipt { change: Some(landing.change), masked, ..receipt.clone() };
        if !branch.is_checkout() {
            return Ok((taken, None));
        }
        run.store().record_proposal(&run.id, id, &taken);
        let (store, begun, tree) = (run.store().clone(), landing.clone(), self.keyed.scope.tree(branch, &run.shelf));
        let outcome = run.blocking(move |workspace| {
            let outcome = begin_and_land(&store, workspace, &begun, &fitted)?;
            Ok(outcome.inspect(|()| tree.uncover(&fitted)))
        });
        Ok((outcome.await?.map_or_else(|conflict| receipt.refused(conflict), |()| taken), Some(landing)))
    }
}

impl Run {
    /// After an edit, a recorded change may clash with what its isolate or staged run now holds.
    pub fn fits(&self, keyed: &Keyed, change: Option<Hash>) -> Result<bool> {
        let Some(change) = change.filter(|_| !keyed.branch.is_checkout()) else { return Ok(true) };
        Ok(keyed.branch.refit(&self.store().get_change(change)?, &self.workspace)?.is_some())
    }

    /// Makes a receipt's change and layers part of its task's tree, the same way live and on replay.
    pub fn absorb(&self, keyed: &Keyed, receipt: &Receipt) -> Result<()> {
        let branch = &keyed.branch;
        match receipt.change {
            Some(change) if !branch.is_checkout() => {
                let fitted = branch.refit(&self.store().get_change(change)?, &self.workspace)?;
                branch.take_change(fitted.context("a change does not fit those before it")?, &self.shelf)
            }
            None if !keyed.call.request.is_external() => {}
            _ => branch.take_change(Change::default(), &self.shelf),
        }
        self.steering.absorb(keyed, receipt);
        if !receipt.is_ok() || matches!(receipt.answer, Answer::Gate(_)) {
            self.shelf.mark_by_products(&receipt.layers);
        }
        for layer in &receipt.layers {
            keyed.scope.take_layer(branch, *layer, &self.shelf);
            branch.missing.borrow_mut().extend(self.missing.borrow().get(layer).cloned());
        }
        Ok(())
    }
}

/// The caller ends the landing, unless this fails.
fn begin_and_land(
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
