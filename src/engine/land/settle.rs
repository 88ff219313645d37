//! The last steps of an effect: its change is fitted to the task's tree, journaled and taken, and it gets its receipt.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{
    checkout::begin_and_land,
    replaced::{ReplacedApplies, replaced_applies},
};
use crate::{
    engine::{Effect, Keyed, Run},
    model::{Answer, Change, Failure, GateAnswer, Hash, Kind, Outcome, Receipt},
    store::{Cause, Landing},
};

pub async fn settle(effect: &Effect, mut receipt: Receipt) -> Result<Receipt> {
    let (run, branch, id) = (effect.run(), effect.branch(), effect.id()?);
    let (mut landed, mut turn) = (None, effect.take_turn());
    if let Some(proposed) = receipt.change {
        if turn.is_none() {
            turn = Some(branch.turn.clone().lock_owned().await);
        }
        if effect.cancellation().is_cancelled() && !run.stop().is_cancelled() {
            receipt = Receipt {
                outcome: Outcome::Cancelled,
                answer: receipt.answer,
                kept: Some(proposed),
                ..Receipt::default()
            };
        } else if let Some(obsolete) = run.steering().obsolete(effect.keyed().objective)? {
            receipt = receipt.refused(obsolete);
        } else {
            (receipt, landed) = take_change(effect, receipt, run.store().get_change(proposed)?).await?;
        }
    }
    if receipt.outcome == Outcome::Cancelled && run.steering().was_revoked(id) {
        receipt = receipt.refused(Kind::REJECTED.because("it was cancelled with `swarm cancel`"));
    }
    if let Answer::Gate(answer) = &mut receipt.answer {
        void_if_overtaken(effect, answer)?;
    }
    run.journal().end(id, &receipt, landed.as_ref());
    absorb(run, effect.keyed(), &receipt)?;
    if let Answer::Gate(answer) = &receipt.answer {
        run.gates().results().record(answer, true);
    }
    drop(turn);
    effect.report_end(&receipt)?;
    Ok(receipt)
}

async fn fit(effect: &Effect, change: Change) -> Result<Result<Change, Failure>> {
    let (change, kind) = (Arc::new(change), effect.run().views().kind());
    let reconcile = |replaced: ReplacedApplies| {
        let (change, tree) = (change.clone(), effect.branch().tree.borrow().clone());
        effect.run().blocking(move |workspace| {
            workspace.reconcile_replacing(&change, &tree.base(workspace, kind)?, |edit| replaced.unseen_by(edit))
        })
    };
    let fitted = reconcile(ReplacedApplies::default()).await?;
    if fitted.is_err()
        && let Some(replaced) = replaced_applies(effect).await?
    {
        return reconcile(replaced).await;
    }
    Ok(fitted)
}

/// Returns the final receipt, and the landing that it must end, if one was begun.
async fn take_change(effect: &Effect, mut receipt: Receipt, change: Change) -> Result<(Receipt, Option<Landing>)> {
    let (run, branch, id) = (effect.run(), effect.branch(), effect.id()?);
    if effect.view_is_current() == Some(false) {
        receipt.layers.clear();
    }
    receipt.layers.extend(effect.keyed().origin.iter().flat_map(|isolate| isolate.layers_for(branch)));
    let mut fitted = match fit(effect, change).await? {
        Ok(fitted) if fitted.is_empty() => return Ok((Receipt { change: None, ..receipt }, None)),
        Ok(fitted) => fitted,
        Err(conflict) => return Ok((receipt.refused(conflict), None)),
    };
    branch.note_what_precedes(&mut fitted);
    let landing = Landing { run: run.id().clone(), cause: Cause::Effect(id), change: run.store().put_change(&fitted)? };
    let masked = run.store().mask_replaced(&fitted, &run.host().secrets())?;
    let taken = Receipt { change: Some(landing.change), masked, ..receipt.clone() };
    if !branch.is_checkout() {
        return Ok((taken, None));
    }
    run.store().record_proposal(run.id(), id, &taken);
    let (store, begun, tree) =
        (run.store().clone(), landing.clone(), effect.keyed().scope.tree(branch, run.views().shelf()));
    let outcome = run.blocking(move |workspace| {
        let outcome = begin_and_land(&store, workspace, &begun, &fitted)?;
        Ok(outcome.inspect(|()| tree.uncover(&fitted)))
    });
    Ok((outcome.await?.map_or_else(|conflict| receipt.refused(conflict), |()| taken), Some(landing)))
}

/// A change to an ignored path leaves the revision as it is, but the gate that it overtook proves nothing either.
pub fn void_if_overtaken(effect: &Effect, answer: &mut GateAnswer) -> Result<()> {
    let (run, gates) = (effect.run(), effect.run().gates().results());
    let changed = effect.changes_before_gate().map_or(&[][..], |before| &gates.changed()[before..]);
    if !changed.is_empty() {
        let root = run.branch().tree.borrow().base(run.workspace(), run.views().kind())?;
        if run.workspace().ignores_any(&root, changed)? {
            answer.revision = None;
        }
    }
    Ok(())
}

/// After an edit, a recorded change may clash with what its isolate or staged run now holds.
pub fn fits(run: &Run, keyed: &Keyed, change: Option<Hash>) -> Result<bool> {
    let Some(change) = change.filter(|_| !keyed.branch.is_checkout()) else { return Ok(true) };
    Ok(keyed.branch.refit(&run.store().get_change(change)?, run.workspace())?.is_some())
}

/// Makes a receipt's change and layers part of its task's tree, the same way live and on replay.
pub fn absorb(run: &Run, keyed: &Keyed, receipt: &Receipt) -> Result<()> {
    let branch = &keyed.branch;
    match receipt.change {
        Some(change) if !branch.is_checkout() => {
            let fitted = branch.refit(&run.store().get_change(change)?, run.workspace())?;
            branch.take_change(fitted.context("a change does not fit those before it")?, run.views().shelf())
        }
        None if !keyed.call.request.is_external() => {}
        _ => branch.take_change(Change::default(), run.views().shelf()),
    }
    run.steering().absorb(&keyed.call.request, receipt, run.gates());
    if !receipt.is_ok() || matches!(receipt.answer, Answer::Gate(_)) {
        run.views().shelf().mark_by_products(&receipt.layers);
    }
    for layer in &receipt.layers {
        keyed.scope.take_layer(branch, *layer, run.views().shelf());
        branch.missing.borrow_mut().extend(run.views().missing(*layer));
    }
    Ok(())
}
