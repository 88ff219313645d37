//! The cache folders that gates have built. Every task sees them, and so do later runs with the same checks.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;

use super::{layer::Layer, machine::sync_file_system, run_dir::RunDir, survey::Fingerprint};
use crate::{
    model::Hash,
    workspace::{entries, remove_tree},
};

/// In bytes, for one workspace. The caches that were used longest ago go first.
const MOST_KEPT: u64 = 20 << 30;
const MOST_LAYERS: usize = 8;

pub struct Caches {
    /// Has a folder for each set of checks, so that one script's gates cannot plant files for another's.
    home: PathBuf,
    checks: Option<Hash>,
    /// Bottom first. Each was built over those before it.
    layers: Vec<Arc<Layer>>,
    is_synced: bool,
}

impl Caches {
    pub fn new(home: PathBuf) -> Self {
        Self { home, checks: None, layers: Vec::new(), is_synced: true }
    }

    /// The first call takes what an earlier run left. No other run sees that until this one ends.
    pub fn use_for(&mut self, checks: Hash, dir: &RunDir) {
        let place = dir.temporary_dir();
        if self.checks.replace(checks).is_none()
            && place.parent().is_some_and(|parent| std::fs::create_dir_all(parent).is_ok())
            && std::fs::rename(self.home.join(checks.to_string()), &place).is_ok()
        {
            self.layers.extend(Layer::load(place).map(Arc::new));
        }
    }

    /// None beneath a layer with the same paths, which has taken in the caches that it was built over.
    pub fn beneath(&self, layers: &[Arc<Layer>]) -> Vec<Arc<Layer>> {
        let overlaps = self.layers.iter().any(|cache| layers.iter().any(|layer| layer.overlaps(cache)));
        if overlaps { Vec::new() } else { self.layers.clone() }
    }

    /// Of gates that ran side by side, the last one's build is kept: a mix of two would be neither's.
    pub fn replace(&mut self, layers: Vec<Arc<Layer>>, dir: &RunDir) -> Result<()> {
        self.is_synced = false;
        self.layers =
            if layers.len() > MOST_LAYERS { vec![Layer::merge(dir.temporary_dir(), &layers)?.into()] } else { layers };
        Ok(())
    }

    pub fn forget(&mut self, layer: &Arc<Layer>) {
        if self.layers.iter().any(|own| Arc::ptr_eq(own, layer)) {
            self.layers.clear();
        }
    }

    /// Leaves them for the next run. No view may be open.
    pub fn save(&mut self) -> Result<()> {
        let mut layers = std::mem::take(&mut self.layers).into_iter();
        let Some((mut whole, checks)) = layers.next().and_then(Arc::into_inner).zip(self.checks) else { return Ok(()) };
        layers.try_for_each(|layer| whole.absorb(&layer))?;
        let (folder, place) = (whole.store()?, self.home.join(checks.to_string()));
        if self.is_synced || sync_file_system(folder) {
            fs_err::create_dir_all(&self.home)?;
            remove_tree(&place);
            fs_err::rename(folder, place)?;
        }
        let mut kept = Vec::new();
        for entry in if self.is_synced { Vec::new() } else { entries(&self.home)? } {
            kept.push((Fingerprint::at(&entry.path())?, entry.path()));
        }
        kept.sort_by_key(|(print, _)| -print.newest);
        let mut bytes = 0;
        for (print, folder) in kept {
            if bytes + print.bytes > MOST_KEPT { remove_tree(&folder) } else { bytes += print.bytes }
        }
        Ok(())
    }
}
