//! The gates that a run must pass, and what is known of each.

use std::{
    cell::{RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    model::{Gate, Hash},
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

    pub fn add(&self, name: &str, definition: &Gate) {
        self.added.borrow_mut().insert(name.into(), definition.clone());
    }

    pub fn drop_added(&self) {
        self.added.take();
    }

    /// Not to be held across a wait, or another call of this.
    pub fn results(&self) -> RefMut<'_, GateResults> {
        self.results.borrow_mut()
    }
}
