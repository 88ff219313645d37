//! One run's folder of layers and views.

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::Result;

use super::{
    machine::{boot, sync_file_system},
    mirror::Mirror,
};
use crate::{
    model::EffectId,
    workspace::{entries, remove_tree},
};

/// In a copy view's folder, for as long as its edits are still in the copy.
pub const STAMPS: &str = "stamps";

pub struct RunDir {
    dir: PathBuf,
    made: AtomicU64,
}

impl RunDir {
    /// Clears what an earlier owner left, but for layers that can be trusted and agents' unfinished work.
    pub fn open(dir: PathBuf) -> Self {
        let own = Self { dir, made: AtomicU64::new(0) };
        Self::rescue(&own.dir);
        remove_tree(&own.dir.join("tmp"));
        let trust = std::fs::read_to_string(own.trust_file()).unwrap_or_default();
        if trust == "synced" {
            let _ = std::fs::write(own.trust_file(), boot());
        } else if trust != boot() {
            remove_tree(&own.dir.join("layers"));
        }
        own
    }

    /// Takes agents' unfinished edits out of their copies. Those are in `tmp`, so this comes before it is removed.
    pub fn rescue(dir: &Path) {
        let within = |folder: PathBuf| entries(&folder).unwrap_or_default().into_iter().map(|entry| entry.path());
        for view in within(dir.join("unfinished")).flat_map(within) {
            let (stamps, upper) = (view.join(STAMPS), view.join("upper"));
            if stamps.exists() && Mirror::load(&stamps).and_then(|mirror| mirror.extract(&upper)).is_err() {
                remove_tree(&upper);
            }
            remove_tree(&stamps);
        }
    }

    /// Layers are not synced as they are made, so they are good only until the machine restarts, or after this.
    pub fn close(&self, keep: bool) {
        Self::rescue(&self.dir);
        remove_tree(&if keep { self.dir.join("tmp") } else { self.dir.clone() });
        if sync_file_system(&self.trust_file()) {
            let _ = std::fs::write(self.trust_file(), "synced");
        }
    }

    /// A link to the effect's layer, which a layer that is made again replaces.
    pub fn layer_link(&self, effect: EffectId) -> PathBuf {
        self.dir.join("layers").join(effect.to_string())
    }

    pub fn new_layer_dir(&self) -> Result<PathBuf> {
        fs_err::create_dir_all(self.dir.join("layers"))?;
        if !self.trust_file().exists() {
            fs_err::write(self.trust_file(), boot())?;
        }
        Ok(self.dir.join(format!("layers/{:016x}", fastrand::u64(..))))
    }

    /// Holds the views of an agent's attempt while it works.
    pub fn unfinished_dir(&self, effect: EffectId) -> PathBuf {
        self.dir.join("unfinished").join(effect.to_string())
    }

    pub fn temporary_dir(&self) -> PathBuf {
        self.dir.join("tmp").join(self.made.fetch_add(1, Ordering::Relaxed).to_string())
    }

    fn trust_file(&self) -> PathBuf {
        self.dir.join("layers/trusted")
    }
}
