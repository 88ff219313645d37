//! The tree that a task works on: the checkout, or an isolate's private line of changes.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::Mutex;

use crate::{
    exec::Files,
    model::{Change, Edit, EffectId, Entry, RelPath},
    store::Store,
    workspace::{Snapshot, rebase},
};

#[derive(Default)]
pub struct Branch {
    files: RefCell<Files>,
    turn: Arc<Mutex<()>>,
    /// None for the checkout itself.
    held: Option<RefCell<Held>>,
    changes: Cell<u64>,
    /// How many of its layers it had at the fork.
    inherited: usize,
    /// Its ancestors, each with its count of changes at the fork.
    lineage: Vec<(Rc<Self>, u64)>,
}

#[derive(Default)]
struct Held {
    change: Change,
    /// Unlike `change`, it keeps the files that were put back as they were.
    touched: HashMap<RelPath, Edit>,
}

impl Branch {
    /// `files` are this branch's, as the forking task sees them.
    pub fn fork(self: &Rc<Self>, files: Files) -> Rc<Self> {
        let lineage = std::iter::once(self).chain(self.lineage.iter().map(|(ancestor, _)| ancestor));
        Rc::new(Self {
            inherited: files.layers().len(),
            files: files.into(),
            held: Some(RefCell::default()),
            lineage: lineage.map(|ancestor| (ancestor.clone(), ancestor.changes())).collect(),
            ..Self::default()
        })
    }

    pub fn files(&self) -> Files {
        self.files.borrow().clone()
    }

    pub fn freeze(&self, snapshot: Snapshot) {
        self.files.borrow_mut().freeze(snapshot);
    }

    /// Held while a change is fitted to its files and taken.
    pub fn turn(&self) -> Arc<Mutex<()>> {
        self.turn.clone()
    }

    pub fn is_checkout(&self) -> bool {
        self.held.is_none()
    }

    pub fn changes(&self) -> u64 {
        self.changes.get()
    }

    /// The checkout's changes are in its files; only other branches keep them.
    pub fn take_change(&self, change: &Change) {
        self.changes.set(self.changes() + 1);
        if let Some(mut held) = self.held.as_ref().map(RefCell::borrow_mut) {
            held.change.append(change);
            for edit in change.edits() {
                held.touched.entry(edit.path.clone()).or_insert_with(|| edit.clone()).after = edit.after;
            }
            self.files.borrow_mut().add_change(change);
        }
    }

    /// Notes in a change what it builds on here, since an edited script may replay it without that.
    pub fn noting_what_precedes(&self, mut change: Change) -> Change {
        if let Some(held) = self.held.as_ref().map(RefCell::borrow) {
            let earlier = change.edits().filter_map(|edit| held.change.edit(&edit.path));
            change.follows = earlier.map(|edit| (edit.path.clone(), edit.clone())).collect();
        }
        change
    }

    /// A recorded change as it follows what is held now. None if they clash.
    /// It never looks at the checkout, so that an isolate gives the same change on every replay.
    pub fn refit(&self, change: &Change, store: &Store) -> Result<Option<Change>> {
        let held = self.held.as_ref().map(RefCell::borrow);
        let refit = |edit: &Edit| match held.as_ref().and_then(|held| held.touched.get(&edit.path)) {
            Some(earlier) => rebase(store, edit, earlier.after),
            None => Ok(Some(Edit { before: change.follows.get(&edit.path).unwrap_or(edit).before, ..edit.clone() })),
        };
        let edits: Option<Vec<_>> = change.edits().map(refit).collect::<Result<_>>()?;
        Ok(edits.map(|edits| change.with_edits(edits)))
    }

    /// What `swarm apply` must land. A file that was put back is part of that if an earlier `apply` changed it.
    pub fn staged_change(&self, applied: impl Fn(&RelPath) -> Option<Option<Entry>>) -> Change {
        let mut staged = self.held_change();
        if let Some(held) = self.held.as_ref().map(RefCell::borrow) {
            let put_back = held.touched.values().filter(|edit| edit.before == edit.after);
            put_back.for_each(|edit| {
                staged.push(Edit { before: applied(&edit.path).unwrap_or(edit.before), ..edit.clone() })
            });
        }
        staged
    }

    pub fn take_layers(&self, layers: &[EffectId]) {
        self.files.borrow_mut().add_layers(layers);
    }

    pub fn held_change(&self) -> Change {
        self.held.as_ref().map(|held| held.borrow().change.clone()).unwrap_or_default()
    }

    /// This isolate's layers, if they were built from exactly what `target` will hold once it takes the change.
    pub fn layers_for(&self, target: &Rc<Self>) -> Vec<EffectId> {
        let forked_there = self.lineage.first().is_some_and(|(parent, _)| Rc::ptr_eq(parent, target));
        let unmoved = self.lineage.iter().all(|(ancestor, changes)| ancestor.changes() == *changes);
        if forked_there && unmoved { self.files.borrow().layers()[self.inherited..].to_vec() } else { Vec::new() }
    }
}
