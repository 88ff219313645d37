//! What a run has landed on each path, and which of that an edited script has not asked for again.
//!
//! Such work gives way to a change that clashes with it. If it is asked for after all, it lands again.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
};

use anyhow::Result;

use crate::{
    model::{Change, Edit, EffectId, Entry, RelPath, RunId},
    store::{Cause, Recorded, Store},
    workspace::contains,
};

/// The edits that landed on each path, oldest first.
pub type Trails = BTreeMap<RelPath, Vec<(Cause, Edit)>>;

/// Without those that the person chose to go on without.
pub fn trails(store: &Store, run: &RunId) -> Result<Trails> {
    let mut trails = Trails::new();
    for landing in store.landings(run)?.iter().filter(|landing| !matches!(landing.cause, Cause::Undo | Cause::Restored))
    {
        for edit in store.get_change(landing.change)?.edits() {
            let trail = trails.entry(edit.path.clone()).or_default();
            match landing.cause {
                Cause::Waived => {
                    trail.truncate(trail.iter().rposition(|(_, step)| step.before == edit.after).unwrap_or(0))
                }
                cause => trail.push((cause, edit.clone())),
            }
        }
    }
    Ok(trails)
}

/// The effects among `giving_way` whose lines `change` writes over.
pub fn displaced_by(store: &Store, change: &Change, giving_way: &Trails) -> Result<Vec<EffectId>> {
    let mut displaced = Vec::new();
    for edit in change.edits() {
        for (cause, old) in giving_way.get(&edit.path).into_iter().flatten() {
            if let Cause::Effect(id) = cause
                && contains(store, old, edit.before)?
                && !contains(store, old, edit.after)?
            {
                displaced.push(*id);
            }
        }
    }
    Ok(displaced)
}

#[derive(Default)]
pub struct Ledger {
    trails: RefCell<Trails>,
    /// The effects of earlier owners whose results this one has not delivered.
    unasked: RefCell<HashSet<EffectId>>,
    displaced: RefCell<HashSet<EffectId>>,
}

impl Ledger {
    pub fn new(trails: Trails, rows: &[Recorded]) -> Self {
        let writers = rows.iter().filter(|row| row.receipt.as_ref().is_some_and(|receipt| receipt.change.is_some()));
        let unasked = writers.map(|row| row.id).collect::<HashSet<_>>().into();
        let displaced = rows.iter().filter(|row| row.displaced).map(|row| row.id).collect::<HashSet<_>>().into();
        Self { trails: trails.into(), unasked, displaced }
    }

    pub fn note_delivered(&self, effect: EffectId) {
        self.unasked.borrow_mut().remove(&effect);
        self.displaced.borrow_mut().remove(&effect);
    }

    pub fn note_landed(&self, effect: EffectId, change: &Change, displaced: Vec<EffectId>) {
        for edit in change.edits() {
            self.trails.borrow_mut().entry(edit.path.clone()).or_default().push((Cause::Effect(effect), edit.clone()));
        }
        self.displaced.borrow_mut().extend(displaced);
    }

    pub fn is_displaced(&self, effect: EffectId) -> bool {
        self.displaced.borrow().contains(&effect)
    }

    /// What may be taken out for `change` to fit. A staged run's work reaches the checkout through `swarm apply`.
    pub fn giving_way(&self, change: &Change) -> Trails {
        let (trails, unasked) = (self.trails.borrow(), self.unasked.borrow());
        let gives_way =
            |(cause, _): &&(Cause, Edit)| if let Cause::Effect(id) = cause { unasked.contains(id) } else { true };
        let of = |edit: &Edit| {
            Some((edit.path.clone(), trails.get(&edit.path)?.iter().filter(gives_way).cloned().collect()))
        };
        change.edits().filter_map(of).collect()
    }

    /// The versions of a file that the run's latest landings went through with nobody else's edit between, newest first.
    pub fn own_versions(&self, path: &RelPath) -> Vec<Option<Entry>> {
        let (trails, mut versions) = (self.trails.borrow(), Vec::new());
        for (_, step) in trails.get(path).into_iter().flatten().rev() {
            if versions.pop_if(|later| *later == step.after).is_none() && !versions.is_empty() {
                break;
            }
            versions.extend([step.after, step.before]);
        }
        versions
    }
}
