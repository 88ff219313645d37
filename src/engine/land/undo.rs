//! Takes a run's change, or one effect's, back out of the checkout, whole or not at all.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    change::own_change,
    checkout::{land_for, take_checkout},
    ledger::Trails,
};
use crate::{
    engine::Host,
    model::{Change, EffectId, RelPath},
    store::{Cause, RunRecord},
    workspace::{Tree, Workspace, fit},
};

#[derive(Debug, Serialize)]
pub struct Undone {
    pub restored: Vec<RelPath>,
    /// In these, someone has changed the run's lines since. If there are any, nothing is restored.
    pub refused: Vec<RelPath>,
}

/// With `preview`, it only says what it would do.
pub fn undo(host: &Host, run: &RunRecord, effect: Option<EffectId>, preview: bool) -> Result<Undone> {
    let (store, _locks) = (&host.store, (!preview).then(|| take_checkout(host, run)).transpose()?);
    let (workspace, mut landings) = (Workspace::of_run(run, store)?, store.landings(&run.id)?);
    landings.retain(|landing| effect.is_none_or(|id| landing.cause == Cause::Effect(id)));
    ensure!(
        effect.is_none() || !landings.is_empty(),
        "effect {} of run {} landed nothing",
        effect.unwrap_or_default(),
        run.id
    );
    let (own, mut refused) = own_change(store, &landings)?;
    let fitted = fit(Tree::new(&workspace, &Change::default()), &own.inverse(), &|_| Vec::new())?;
    refused.retain(|path| fitted.as_ref().map_or(true, |fitted| fitted.edit(path).is_some()));
    refused.extend(fitted.as_ref().err().into_iter().flatten().cloned());
    let restored = match fitted.ok().filter(|_| refused.is_empty()) {
        Some(fitted) if !preview => land_for(host, &workspace, (&run.id, Cause::Undo), &fitted, &Trails::new())?,
        fitted => fitted.unwrap_or_default(),
    };
    Ok(Undone { restored: restored.paths(), refused: refused.into_iter().collect() })
}
