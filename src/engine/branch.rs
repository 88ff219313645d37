//! The tree that a task works on: the checkout, or an isolate's private line of changes.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::Mutex;

use crate::{
    exec::Files,
    model::{Change, Deadlines, Edit, EffectId, Entry, Exec, Hash, RelPath},
    store::Store,
    workspace::{Snapshot, rebase},
};

#[derive(Default)]
pub struct Branch {
    files: RefCell<Files>,
    turn: Arc<Mutex<()>>,
    /// What it has changed since the fork.
    held: RefCell<Change>,
    /// Unlike `held`, it keeps the files that were put back as they were.
    touched: RefCell<HashMap<RelPath, Edit>>,
    changes: Cell<u64>,
    /// The revision on which each gate last passed, with what outward actions have made of it since.
    passes: RefCell<BTreeMap<String, Hash>>,
    /// How many of its layers it had at the fork.
    inherited: usize,
    /// Its ancestors, each with its count of changes at the fork. The checkout has none.
    lineage: Vec<(Rc<Self>, u64)>,
}

impl Branch {
    /// `files` are this branch's, as the forking task sees them.
    pub fn fork(self: &Rc<Self>, files: Files) -> Rc<Self> {
        let lineage = std::iter::once(self).chain(self.lineage.iter().map(|(ancestor, _)| ancestor));
        Rc::new(Self {
            inherited: files.layers().len(),
            files: files.into(),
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
        self.lineage.is_empty()
    }

    pub fn changes(&self) -> u64 {
        self.changes.get()
    }

    /// The checkout's changes are in its files; only other branches keep them.
    pub fn take_change(&self, change: &Change) {
        self.changes.set(self.changes() + 1);
        if !self.is_checkout() {
            self.held.borrow_mut().append(change);
            for edit in change.edits() {
                self.touched.borrow_mut().entry(edit.path.clone()).or_insert_with(|| edit.clone()).after = edit.after;
            }
            self.files.borrow_mut().add_change(change);
        }
    }

    /// Notes in a change what it builds on here, since an edited script may replay it without that.
    pub fn noting_what_precedes(&self, mut change: Change) -> Change {
        let held = self.held.borrow();
        change.follows =
            change.edits().filter_map(|it| Some((it.path.clone(), held.edit(&it.path)?.clone()))).collect();
        change
    }

    /// A recorded change as it follows what is held now. None if they clash.
    /// It never looks at the checkout, so that an isolate gives the same change on every replay.
    pub fn refit(&self, change: &Change, store: &Store) -> Result<Option<Change>> {
        let refit = |edit: &Edit| match self.touched.borrow().get(&edit.path) {
            Some(earlier) => rebase(store, edit, earlier.after),
            None => Ok(Some(Edit { before: change.follows.get(&edit.path).unwrap_or(edit).before, ..edit.clone() })),
        };
        let edits: Option<Vec<_>> = change.edits().map(refit).collect::<Result<_>>()?;
        Ok(edits.map(|edits| change.with_edits(edits)))
    }

    /// What `swarm apply` must land. A file that was put back is part of that if an earlier `apply` changed it.
    pub fn staged_change(&self, applied: impl Fn(&RelPath) -> Option<Option<Entry>>) -> Change {
        let mut staged = self.held_change();
        for put_back in self.touched.borrow().values().filter(|edit| edit.before == edit.after) {
            staged.push(Edit { before: applied(&put_back.path).unwrap_or(put_back.before), ..put_back.clone() });
        }
        staged
    }

    pub fn passes(&self) -> BTreeMap<String, Hash> {
        self.passes.borrow().clone()
    }

    pub fn note_passes(&self, passes: impl IntoIterator<Item = (String, Hash)>) {
        self.passes.borrow_mut().extend(passes);
    }

    pub fn forget_pass(&self, gate: &str) {
        self.passes.borrow_mut().remove(gate);
    }

    pub fn take_layers(&self, layers: &[EffectId]) {
        self.files.borrow_mut().add_layers(layers);
    }

    pub fn held_change(&self) -> Change {
        self.held.borrow().clone()
    }

    /// This isolate's layers, if they were built from exactly what `target` will hold once it takes the change.
    pub fn layers_for(&self, target: &Rc<Self>) -> Vec<EffectId> {
        let forked_there = self.lineage.first().is_some_and(|(parent, _)| Rc::ptr_eq(parent, target));
        let unmoved = self.lineage.iter().all(|(ancestor, changes)| ancestor.changes() == *changes);
        if forked_there && unmoved { self.files.borrow().layers()[self.inherited..].to_vec() } else { Vec::new() }
    }
}

/// How to make the layer of a successful command again.
pub struct Recipe {
    pub command: Box<Exec>,
    pub deadlines: Deadlines,
    pub files: Files,
    /// Held while it is being made.
    pub turn: Mutex<()>,
}

#[derive(Default)]
pub struct Recipes(RefCell<HashMap<EffectId, Rc<Recipe>>>);

impl Recipes {
    pub fn add(&self, layer: EffectId, command: Box<Exec>, deadlines: Deadlines, files: Files) {
        self.0.borrow_mut().insert(layer, Recipe { command, deadlines, files, turn: Mutex::default() }.into());
    }

    pub fn get(&self, layer: EffectId) -> Option<Rc<Recipe>> {
        self.0.borrow().get(&layer).cloned()
    }

    /// The layers of `files` that a check's result depends on. Any others are only caches.
    pub fn names(&self, files: &Files) -> Vec<String> {
        files.layers().iter().filter(|layer| self.0.borrow().contains_key(layer)).map(ToString::to_string).collect()
    }
}
