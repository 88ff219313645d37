//! A run's own rows in the store: it numbers the effects, and puts their results in order.

use std::cell::Cell;

use anyhow::Result;

use crate::{
    engine::{Keyed, Past},
    model::{EffectId, Receipt, RunId, now},
    store::{Landing, Recorded, Store},
};

pub struct Journal {
    store: Store,
    run: RunId,
    last_effect: Cell<EffectId>,
    last_position: Cell<u32>,
}

impl Journal {
    pub fn new(store: Store, run: RunId, rows: &[Recorded]) -> Self {
        let last_effect = rows.last().map_or(0, |row| row.id).into();
        Self { store, run, last_effect, last_position: rows.iter().map(|row| row.position).max().unwrap_or(0).into() }
    }

    pub fn run(&self) -> &RunId {
        &self.run
    }

    pub fn next_effect(&self) -> EffectId {
        next(&self.last_effect)
    }

    /// Queues the request's bodies and then its intent, in place of any attempt that stands.
    pub fn begin(&self, id: EffectId, keyed: &Keyed, past: &Past) -> Result<()> {
        keyed.call.request.bodies().iter().try_for_each(|body| self.store.put(&body.bytes).map(drop))?;
        past.current().inspect(|row| self.store.supersede(&self.run, row.id));
        self.store.record_intent(&self.run, id, keyed.intent.clone(), now());
        Ok(())
    }

    /// Gives a result the next position, in one write with the end of its landing.
    pub fn end(&self, id: EffectId, receipt: &Receipt, landing: Option<&Landing>) {
        let position = next(&self.last_position);
        match landing {
            Some(landing) => self.store.end_landing(landing, receipt.is_ok(), Some((receipt, position))),
            None => self.store.record_receipt(&self.run, id, receipt, position),
        }
    }

    /// Handing the journal to its own thread takes time, and is worth it only while other jobs need this one.
    pub async fn sync_before_job(&self, is_alone: bool) -> Result<()> {
        if is_alone { self.store.sync_blocking() } else { self.store.sync().await }
    }
}

pub fn next(counter: &Cell<u32>) -> u32 {
    counter.set(counter.get() + 1);
    counter.get()
}
