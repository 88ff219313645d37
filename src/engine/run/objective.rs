//! What a run must achieve: its gates, what is known of each, and the guidance that people send it.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
};

use anyhow::{Result, ensure};

use crate::{
    model::{Answer, Failure, Gate, Guidance, Hash, Kind, Receipt, Request, RunId},
    store::Store,
    verify::{GateResults, definition_hash},
};

pub struct Gates {
    declared: BTreeMap<String, Gate>,
    /// By the script, since the objective was last replaced.
    added: RefCell<BTreeMap<String, Gate>>,
    results: RefCell<GateResults>,
}

impl Gates {
    pub fn new(declared: BTreeMap<String, Gate>, results: GateResults) -> Self {
        Self { declared, added: RefCell::default(), results: results.into() }
    }

    pub fn all(&self) -> BTreeMap<String, Gate> {
        self.declared.clone().into_iter().chain(self.added.borrow().clone()).collect()
    }

    /// Stands for all of its checks.
    pub fn checks(&self) -> Hash {
        let checks: BTreeSet<_> =
            self.all().values().filter(|gate| matches!(gate, Gate::Check(..))).map(definition_hash).collect();
        Hash::of(&checks.iter().flat_map(|check| check.0).collect::<Vec<_>>())
    }

    pub fn includes(&self, name: &str, definition: &Gate) -> bool {
        self.declared.get(name) == Some(definition) || self.added.borrow().get(name) == Some(definition)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.declared.contains_key(name) || self.added.borrow().contains_key(name)
    }

    /// Not to be held across a wait, or another call of this.
    pub fn results(&self) -> RefMut<'_, GateResults> {
        self.results.borrow_mut()
    }
}

pub struct Steering {
    store: Store,
    run: RunId,
    /// The last guidance that the script has taken.
    taken: Cell<u32>,
    /// The replacement that set the current objective, or 0 for the first.
    objective: Cell<u32>,
}

impl Steering {
    pub fn new(store: Store, run: RunId) -> Self {
        Self { store, run, taken: Cell::default(), objective: Cell::default() }
    }

    pub fn absorb(&self, request: &Request, receipt: &Receipt, gates: &Gates) {
        match (request, &receipt.answer) {
            (Request::AddGate { name, definition }, _) if receipt.is_ok() => {
                gates.added.borrow_mut().insert(name.clone(), definition.clone());
            }
            (_, Answer::Guidance(guidance)) => {
                self.taken.set(guidance.last().map_or(self.taken.get(), |last| last.id));
                // Two tasks that ask at once can both be given the same replacement.
                if let Some(replacement) = guidance.iter().rfind(|sent| sent.replace && sent.id > self.objective.get())
                {
                    self.objective.set(replacement.id);
                    gates.added.take();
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

    /// What the script has yet to take.
    pub fn guidance(&self) -> Result<Vec<Guidance>> {
        self.store.guidance(&self.run, self.taken.get())
    }

    /// What has been added to the objective, whether or not the script has taken it. Every review gate judges it too.
    pub fn additions(&self) -> Result<Vec<Guidance>> {
        self.store.guidance(&self.run, self.store.latest_replacement(&self.run)?)
    }

    pub fn last_addition(&self) -> Result<u32> {
        Ok(self.additions()?.last().map_or(0, |last| last.id))
    }

    /// Why a call may no longer change anything, if its task still works on an objective that was replaced.
    pub fn obsolete(&self, objective: u32) -> Result<Option<Failure>> {
        let replaced = self.store.latest_replacement(&self.run)? > objective;
        Ok(replaced.then(|| Kind::REJECTED.because("the objective was replaced; `swarm.steering` gives the new one")))
    }
}
