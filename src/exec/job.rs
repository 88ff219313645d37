//! What a job is given. All of it is data, and none of it says how a view is made.

use std::{collections::BTreeMap, fmt, sync::Arc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::needs::Needs;
use crate::{
    model::{Change, EffectId, RelPath},
    workspace::{Detail, Snapshot, Workspace, snapshot},
};

/// The files that a task works on. Cheap to clone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// None for the checkout as it is when a job starts.
    snapshot: Option<Snapshot>,
    /// What has not landed.
    change: Arc<Change>,
    /// For each path of that, the number of the step that last wrote it. Build tools go by this order.
    steps: Arc<BTreeMap<RelPath, u32>>,
    last_step: u32,
    /// Bottom first.
    layers: Vec<EffectId>,
}

impl Files {
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.snapshot.as_ref()
    }

    pub fn change(&self) -> &Arc<Change> {
        &self.change
    }

    pub fn steps(&self) -> &BTreeMap<RelPath, u32> {
        &self.steps
    }

    pub fn layers(&self) -> &[EffectId] {
        &self.layers
    }

    /// From now on, jobs start from this snapshot, whatever becomes of the checkout.
    pub fn freeze(&mut self, snapshot: Snapshot) {
        self.snapshot = Some(snapshot);
    }

    pub fn add_change(&mut self, change: &Change) {
        if !change.is_empty() {
            self.last_step += 1;
            Arc::make_mut(&mut self.change).append(change);
            Arc::make_mut(&mut self.steps).extend(change.edits().map(|edit| (edit.path.clone(), self.last_step)));
        }
    }

    /// The sources that they stand for now.
    pub fn sources(&self, workspace: &Workspace, detail: Detail) -> Result<Snapshot> {
        Ok(self.snapshot.clone().map_or_else(|| snapshot(workspace, detail), Ok)?.with(&self.change))
    }

    pub fn truncate_layers(&mut self, kept: usize) {
        self.layers.truncate(kept);
    }

    /// Above so many of those that it has.
    pub fn insert_layer(&mut self, beneath: usize, layer: EffectId) {
        self.layers.insert(beneath, layer);
    }

    pub fn add_layers(&mut self, layers: &[EffectId]) {
        self.layers.extend(layers);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Command,
    /// A gate's. It proves something only if the checkout stays still beneath it.
    Check,
    /// Its view is kept under this effect's id if the host dies.
    Agent(EffectId),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub role: Role,
    /// Whether anything that it changes can land.
    pub writes: bool,
    pub files: Files,
    pub needs: Needs,
    /// To the job, these were never there.
    pub unseen: Vec<RelPath>,
    /// The last part of the files' change, which an agent made in earlier turns. Its git shows that as uncommitted.
    pub own_work: Change,
}

impl Job {
    /// What it sees of `sources`.
    pub fn shown(&self, sources: Snapshot) -> Snapshot {
        let mut shown = sources.with(&self.files.change);
        self.unseen.iter().for_each(|path| shown.set(path, None));
        shown
    }

    pub fn is_writing_agent(&self) -> bool {
        self.writes && matches!(self.role, Role::Agent(_))
    }
}

/// Which of the environment that a job wrote is to stay.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    All,
    Caches,
    /// For every task, and for later runs with the same checks.
    SharedCaches,
}

/// The error for a layer that is gone, or beneath which the checkout has changed. It must be made again, or dropped.
#[derive(Debug)]
pub struct Stale(pub EffectId);

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the ignored files that effect {} made cannot be made again", self.0)
    }
}

impl std::error::Error for Stale {}
