//! One run's folder of layers and views.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::Result;

use super::{
    machine::{boot, sync_file_system},
    mirror::Mirror,
};
use crate::{
    model::{EffectId, Hash},
    workspace::{entries, remove_tree},
};

/// In a copy view's folder, for as long as its edits are still in the copy.
pub const STAMPS: &str = "stamps";
/// In an agent's view folder: its output and its exit, as its keeper saw them.
pub const RECORD: &str = "record-1";

pub struct RunDir {
    dir: PathBuf,
    made: AtomicU64,
}

impl RunDir {
    /// Clears what an earlier owner left, but for layers that can be trusted and agents' unfinished work.
    pub fn open(dir: PathBuf) -> Self {
        let own = Self { dir, made: AtomicU64::new(fastrand::u32(..).into()) };
        Self::rescue(&own.dir).then(|| remove_tree(&own.dir.join("tmp")));
        let trust = std::fs::read_to_string(own.trust_file()).unwrap_or_default();
        if trust == "synced" {
            let _ = std::fs::write(own.trust_file(), boot());
        } else if trust != boot() {
            remove_tree(&own.dir.join("layers"));
        }
        own
    }

    /// Takes agents' unfinished edits out of their copies. Those are in `tmp`, which may go only if this gives true.
    pub fn rescue(dir: &Path) -> bool {
        let within = |folder: PathBuf| entries(&folder).unwrap_or_default().into_iter().map(|entry| entry.path());
        for view in within(dir.join("unfinished")).flat_map(within) {
            let (stamps, upper) = (view.join(STAMPS), view.join("upper"));
            match stamps.exists().then(|| Mirror::load(&stamps)?.extract(&upper)) {
                Some(Err(error)) if is_want_of_space(&error) => return false,
                Some(Err(_)) => remove_tree(&upper),
                _ => {}
            }
            remove_tree(&stamps);
        }
        true
    }

    /// Layers are not synced as they are made, so they are good only until the machine restarts, or after this.
    pub fn close(&self, keep: bool) {
        if !keep || Self::rescue(&self.dir) {
            remove_tree(&if keep { self.dir.join("tmp") } else { self.dir.clone() });
        }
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

    pub fn snapshot_file(&self, name: Hash) -> PathBuf {
        self.dir.join("snapshots-1").join(name.to_string())
    }

    pub fn temporary_dir(&self) -> PathBuf {
        self.dir.join("tmp").join(self.made.fetch_add(1, Ordering::Relaxed).to_string())
    }

    fn trust_file(&self) -> PathBuf {
        self.dir.join("layers/trusted")
    }
}

fn is_want_of_space(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(kind, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}
