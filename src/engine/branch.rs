//! The tree that a task works on: the checkout, or an isolate's private line of changes.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use tokio::sync::{Mutex, OnceCell};

use crate::{
    model::{Change, Deadlines, Edit, EffectId, Exec, Millis, RelPath},
    workspace::{Shelf, Tree, Workspace},
};

/// A layer whose folder is gone, and how to make it again.
pub struct Missing {
    pub effect: EffectId,
    pub command: Box<Exec>,
    pub deadlines: Deadlines,
    pub started: Millis,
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
    /// Unlike `change`, it keeps the files that were put back as they were.
    touched: HashMap<RelPath, Edit>,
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
            for edit in change.edits() {
                held.touched.entry(edit.path.clone()).or_insert_with(|| edit.clone()).after = edit.after;
            }
            self.tree.borrow_mut().add_change(Arc::new(change), shelf);
        }
    }

    /// Notes in a change what it builds on here, since an edited script may replay it without that.
    pub fn note_what_precedes(&self, change: &mut Change) {
        if let Some(held) = self.held.as_ref().map(RefCell::borrow) {
            let earlier = change.edits().filter_map(|edit| held.change.edit(&edit.path));
            change.follows = earlier.map(|edit| (edit.path.clone(), edit.clone())).collect();
        }
    }

    /// A recorded change as it follows what is held now. None if they clash.
    /// It never looks at the checkout, so that an isolate gives the same change on every replay.
    pub fn refit(&self, change: &Change, workspace: &Workspace) -> Result<Option<Change>> {
        let held = self.held.as_ref().map(RefCell::borrow);
        let refit = |edit: &Edit| match held.as_ref().and_then(|held| held.touched.get(&edit.path)) {
            Some(earlier) => workspace.rebase(edit, earlier.after),
            None => Ok(Some(Edit { before: change.follows.get(&edit.path).unwrap_or(edit).before, ..edit.clone() })),
        };
        let edits: Option<Vec<_>> = change.edits().map(refit).collect::<Result<_>>()?;
        Ok(edits.map(|edits| change.with_edits(edits)))
    }

    /// What `swarm apply` must land. A file that was put back is part of that if an earlier `apply` changed it.
    pub fn staged_change(&self, workspace: &Workspace) -> Result<Change> {
        let mut staged = self.held_change();
        if let Some(held) = self.held.as_ref().map(RefCell::borrow) {
            for edit in held.touched.values().filter(|edit| edit.before == edit.after) {
                staged.push(workspace.over_own_work(edit)?);
            }
        }
        Ok(staged)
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
