//! What a live run makes of the guidance and the requests to cancel that people send it.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::gates::Gates;
use crate::{
    model::{Answer, EffectId, Failure, Guidance, Kind, Receipt, Request, RunId},
    store::{Message, Sent, Store},
};

pub struct Steering {
    store: Store,
    run: RunId,
    /// The last guidance that the script has taken.
    taken: Cell<u32>,
    /// The replacement that set the current objective, or 0 for the first.
    objective: Cell<u32>,
    /// The effects that a person could cancel, and those that one has.
    running: RefCell<HashMap<EffectId, CancellationToken>>,
    revoked: RefCell<HashSet<EffectId>>,
}

impl Steering {
    pub fn new(store: Store, run: RunId) -> Self {
        let (taken, objective, running, revoked) = Default::default();
        Self { store, run, taken, objective, running, revoked }
    }

    pub fn watch(&self, effect: EffectId, cancel: &CancellationToken) {
        self.running.borrow_mut().insert(effect, cancel.clone());
    }

    pub fn was_revoked(&self, effect: EffectId) -> bool {
        self.revoked.borrow().contains(&effect)
    }

    pub fn forget(&self, effect: EffectId) {
        self.running.borrow_mut().remove(&effect);
    }

    pub fn absorb(&self, request: &Request, receipt: &Receipt, gates: &Gates) {
        match (request, &receipt.answer) {
            (Request::AddGate { name, definition }, _) if receipt.is_ok() => gates.add(name, definition),
            (_, Answer::Guidance(guidance)) => {
                self.taken.set(guidance.last().map_or(self.taken.get(), |last| last.id));
                // Two tasks that ask at once can both be given the same replacement.
                if let Some(replacement) = guidance.iter().rfind(|sent| sent.replace && sent.id > self.objective.get())
                {
                    self.objective.set(replacement.id);
                    gates.drop_added();
                }
            }
            _ => {}
        }
    }

    /// A run cannot succeed at an objective that was replaced while it was not looking.
    pub fn check_objective(&self) -> Result<()> {
        let message =
            "the objective was replaced, and the script ended without calling `swarm.steering` to take the new one";
        ensure!(self.store.latest_replacement(&self.run)? <= self.objective.get(), Kind::REJECTED.because(message));
        Ok(())
    }

    /// Acts on requests to cancel, and says whether one is for the whole run.
    pub fn take_cancellations(&self) -> Result<bool> {
        let mut whole = false;
        for sent in self.store.messages(&self.run)?.into_iter().filter(|sent| sent.settled.is_none()) {
            let Message::Cancel(effect) = sent.message else { continue };
            match effect.map(|effect| (effect, self.running.borrow().get(&effect).cloned())) {
                None => whole = true,
                Some((effect, Some(cancel))) => {
                    self.revoked.borrow_mut().insert(effect);
                    cancel.cancel();
                }
                Some((_, None)) => self.store.settle_cancellations(&self.run, Some(sent.id)),
            }
        }
        Ok(whole)
    }

    /// What the script has yet to take.
    pub fn guidance(&self) -> Result<Vec<Guidance>> {
        let sent = self.store.messages(&self.run)?.into_iter().filter(|sent| sent.id > self.taken.get());
        let guidance = sent.filter_map(|Sent { id, message, .. }| match message {
            Message::Steer { text, replace } => Some(Guidance { id, text, replace }),
            Message::Cancel(_) => None,
        });
        Ok(guidance.collect())
    }

    /// Why a call may no longer change anything, if its task still works on an objective that was replaced.
    pub fn obsolete(&self, objective: u32) -> Result<Option<Failure>> {
        let replaced = self.store.latest_replacement(&self.run)? > objective;
        Ok(replaced.then(|| Kind::REJECTED.because("the objective was replaced; `swarm.steering` gives the new one")))
    }
}
