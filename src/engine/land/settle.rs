//! The last steps of an effect: its change is fitted to the task's files, journaled and taken, and it gets its receipt.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{
    checkout::{fit_or_conflict, land},
    ledger::displaced_by,
};
use crate::{
    engine::{Effect, Keyed, Run},
    model::{Answer, Change, EffectId, Failure, Outcome, Receipt, Request},
    store::{Cause, Landing},
};

const BRANCH_POLL: Duration = Duration::from_millis(100);

/// Parks the call for as long as the checkout is on another branch than the run's.
pub async fn wait_for_branch(effect: &Effect) -> Result<()> {
    let (run, mut parked) = (effect.run(), None);
    while let Some(wait) = run.wait_for_branch() {
        parked.get_or_insert_with(|| run.waits().park(wait, run.host().attended && !run.host().no_wait));
        effect.unless_cancelled(tokio::time::sleep(BRANCH_POLL)).await?;
    }
    Ok(())
}

/// None if the run stopped while the change waited to land. It is then kept for a resume.
pub async fn settle(effect: &Effect, mut receipt: Receipt) -> Result<Option<Receipt>> {
    let (run, branch, id) = (effect.run(), effect.branch(), effect.id()?);
    let (mut landed, mut turn) = (None, effect.take_turn());
    while let Some(proposed) = receipt.change {
        if turn.is_none() {
            turn = Some(branch.turn().lock_owned().await);
        }
        if effect.cancellation().is_cancelled() && !run.stop().is_cancelled() {
            receipt = Receipt { outcome: Outcome::Cancelled, kept: Some(proposed), ..receipt.answer.into() };
        } else if let Some(obsolete) = run.steering().obsolete(effect.keyed().objective)? {
            receipt = receipt.refused(obsolete);
        } else if branch.is_checkout() && run.wait_for_branch().is_some() {
            turn = None;
            effect.secure(&receipt).await?;
            if wait_for_branch(effect).await.is_err() && run.stop().is_cancelled() {
                return Ok(None);
            }
        } else {
            (receipt, landed) = take_change(effect, receipt, run.store().get_change(proposed)?).await?;
            break;
        }
    }
    let receipt = effect.end(receipt, landed)?;
    absorb(run, effect.keyed(), id, &receipt)?;
    if let Answer::Gate(answer) = &receipt.answer {
        run.gates().results().record(answer, true);
    }
    drop(turn);
    effect.report_end(&receipt)?;
    Ok(Some(receipt))
}

/// The change that gives the task's files the effect of `change`.
pub async fn fit_to_task(effect: &Effect, change: Change) -> Result<Result<Change, Failure>> {
    let (held, giving_way) = (effect.branch().files().change().clone(), effect.run().ledger().giving_way(&change));
    effect.run().blocking(move |workspace| fit_or_conflict(workspace, &held, &change, &giving_way)).await
}

/// Returns the final receipt, and the landing that it must end, if one was begun.
async fn take_change(effect: &Effect, mut receipt: Receipt, change: Change) -> Result<(Receipt, Option<Landing>)> {
    let (run, branch, id, secrets) = (effect.run(), effect.branch(), effect.id()?, effect.host().masks());
    // What follows a result is keyed by its change, so one that lands again keeps the receipt that it had.
    let is_again = run.ledger().is_displaced(id);
    let origin = effect.keyed().origin.iter().filter(|_| !is_again);
    receipt.layers.extend(origin.flat_map(|isolate| isolate.layers_for(branch)));
    let (store, proposed) = (run.store().clone(), receipt.clone());
    let taken = move |fitted: &Change| match is_again {
        true => anyhow::Ok(proposed.clone()),
        false => {
            let change = (!fitted.is_empty()).then(|| store.put_change(fitted)).transpose()?;
            Ok(Receipt { change, masked: store.mask_change(fitted, &secrets)?, ..proposed.clone() })
        }
    };
    if !branch.is_checkout() {
        return Ok(match fit_to_task(effect, change).await? {
            Ok(fitted) => (taken(&branch.noting_what_precedes(fitted))?, None),
            Err(conflict) => (receipt.refused(conflict), None),
        });
    }
    let (run_id, observer, giving_way) =
        (run.id().clone(), run.host().observer.clone(), run.ledger().giving_way(&change));
    let outcome = run.blocking(move |workspace| {
        land(workspace, &observer, (&run_id, Cause::Effect(id)), &change, &giving_way, |fitted| {
            let store = workspace.store();
            let (receipt, displaced) = (taken(fitted)?, displaced_by(store, fitted, &giving_way)?);
            store.record_proposal(&run_id, id, &receipt);
            displaced.iter().for_each(|effect| store.mark_displaced(&run_id, *effect));
            Ok((receipt, displaced))
        })
    });
    Ok(match outcome.await? {
        Ok((fitted, (taken, displaced), landing)) => {
            run.ledger().note_landed(id, &fitted, displaced);
            (taken, landing)
        }
        Err(conflict) => (receipt.refused(conflict), None),
    })
}

/// Whether a recorded result can be delivered as it is. After an edit, its change may have been written over, or
/// clash with what its isolate or staged run now holds.
pub fn stands(run: &Run, keyed: &Keyed) -> Result<bool> {
    let Some(row) = keyed.past.current().filter(|row| !run.ledger().is_displaced(row.id)) else { return Ok(false) };
    let change = row.receipt.as_ref().and_then(|receipt| receipt.change);
    let Some(change) = change.filter(|_| !keyed.branch.is_checkout()) else { return Ok(true) };
    Ok(keyed.branch.refit(&run.store().get_change(change)?, run.store())?.is_some())
}

/// Makes a receipt's change and layers part of its task's files, the same way live and on replay.
pub fn absorb(run: &Run, keyed: &Keyed, effect: EffectId, receipt: &Receipt) -> Result<()> {
    let branch = &keyed.branch;
    if let Request::Exec(command) = &keyed.call.request
        && receipt.is_ok()
        && receipt.layers.contains(&effect)
    {
        run.recipes().add(effect, command.clone(), keyed.call.deadlines, keyed.scope.files(branch));
    }
    match receipt.change {
        Some(change) if !branch.is_checkout() => {
            let fitted = branch.refit(&run.store().get_change(change)?, run.store())?;
            branch.take_change(&fitted.context("a change does not fit those before it")?)
        }
        None if !keyed.call.request.is_external() => {}
        _ => branch.take_change(&Change::default()),
    }
    match (&keyed.call.request, &receipt.answer, &keyed.origin) {
        (Request::Gate { name, .. }, Answer::Gate(gate), _) if gate.ok => {
            branch.note_passes(gate.revision.map(|revision| (name.clone(), revision)))
        }
        (Request::Gate { name, .. }, ..) => branch.forget_pass(name),
        (_, _, Some(isolate)) if receipt.is_ok() => branch.note_passes(isolate.passes()),
        _ => receipt.left.iter().for_each(|left| branch.note_passes(branch.passes().into_keys().map(|it| (it, *left)))),
    }
    keyed.scope.take_layers(branch, &receipt.layers);
    run.ledger().note_delivered(effect);
    run.steering().absorb(&keyed.call.request, receipt, run.gates());
    Ok(())
}
