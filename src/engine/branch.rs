//! The tree that a task works on: the checkout, or an isolate's private line of changes.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    rc::Rc,
    sync::Arc,
};

use tokio::sync::{Mutex, OnceCell};

use crate::{
    model::{Change, Deadlines, EffectId, Exec, RelPath},
    workspace::{Shelf, Tree},
};

/// A layer whose folder is gone, and how to make it again.
pub struct Missing {
    pub effect: EffectId,
    pub command: Box<Exec>,
    pub deadlines: Deadlines,
    pub below: Tree,
    pub rebuilt: OnceCell<()>,
}

#[derive(Default)]
pub struct Branch {
    pub tree: RefCell<Tree>,
    pub missing: RefCell<Vec<Rc<Missing>>>,
    /// Held while a change is fitted to the tree and taken.
    pub turn: Arc<Mutex<()>>,
    /// None for the checkout itself.
    held: Option<RefCell<Held>>,
    changes: Cell<u64>,
    layers: RefCell<Vec<EffectId>>,
    /// Its ancestors, each with its count of changes at the fork.
    lineage: Vec<(Rc<Self>, u64)>,
}

#[derive(Default)]
struct Held {
    change: Change,
    touched: HashSet<RelPath>,
}

impl Branch {
    pub fn fork(self: &Rc<Self>) -> Rc<Self> {
        let lineage = std::iter::once(self).chain(self.lineage.iter().map(|(ancestor, _)| ancestor));
        Rc::new(Self {
            tree: self.tree.clone(),
            missing: self.missing.clone(),
            held: Some(RefCell::default()),
            lineage: lineage.map(|ancestor| (ancestor.clone(), ancestor.changes())).collect(),
            ..Self::default()
        })
    }

    pub fn is_checkout(&self) -> bool {
        self.held.is_none()
    }

    pub fn changes(&self) -> u64 {
        self.changes.get()
    }

    /// Differs whenever the tree does.
    pub fn version(&self) -> u64 {
        self.changes() + self.layers.borrow().len() as u64
    }

    /// The checkout's changes are in its files; only other branches keep them.
    pub fn take_change(&self, change: Change, shelf: &Shelf) {
        self.changes.set(self.changes() + 1);
        if let Some(mut held) = self.held.as_ref().map(RefCell::borrow_mut) {
            held.change.append(&change);
            held.touched.extend(change.paths());
            self.tree.borrow_mut().add_change(Arc::new(change), shelf);
        }
    }

    pub fn take_layer(&self, effect: EffectId, shelf: &Shelf) {
        self.layers.borrow_mut().push(effect);
        self.tree.borrow_mut().add_layer(effect, shelf);
    }

    pub fn held_change(&self) -> Change {
        self.held.as_ref().map(|held| held.borrow().change.clone()).unwrap_or_default()
    }

    /// All that lies between the checkout and this tree.
    pub fn unlanded(&self) -> Change {
        let mut whole = Change::default();
        self.lineage
            .iter()
            .rev()
            .map(|(ancestor, _)| &**ancestor)
            .chain([self])
            .for_each(|branch| whole.append(&branch.held_change()));
        whole
    }

    /// This isolate's layers, if they were built from exactly what `target` will hold once it takes the change.
    pub fn layers_for(&self, target: &Rc<Self>) -> Vec<EffectId> {
        let forked_there = self.lineage.first().is_some_and(|(parent, _)| Rc::ptr_eq(parent, target));
        let unmoved = self.lineage.iter().all(|(ancestor, changes)| ancestor.changes() == *changes);
        // A file that was edited and put back keeps its old time, so build tools would not notice.
        let reverted =
            self.held.as_ref().is_some_and(|held| held.borrow().touched.len() != held.borrow().change.edits().count());
        if forked_there && unmoved && !reverted { self.layers.borrow().clone() } else { Vec::new() }
    }
}
