//! The hashes of files that have not changed since they were last read, kept between runs.

use std::{
    path::PathBuf,
    sync::{
        OnceLock, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::stamp::Stamp;
use crate::model::Hash;

/// A stamp and a hash.
type Pair = [[u8; 32]; 2];

fn pairs(bytes: &[u8]) -> &[Pair] {
    bytes.as_chunks().0.as_chunks().0
}

/// By inode. A folder's files then lie close together, and finding them is several times quicker than in a hash table.
fn order(stamp: &[u8; 32]) -> (u64, &[u8; 32]) {
    (u64::from_le_bytes(stamp.as_chunks().0[0]), stamp)
}

pub struct HashCache {
    /// Holds the pairs, and then their checksum.
    file: PathBuf,
    /// The pairs, in order.
    known: OnceLock<RwLock<Vec<u8>>>,
    unsaved: AtomicBool,
}

impl HashCache {
    pub fn new(file: PathBuf) -> Self {
        Self { file, known: OnceLock::new(), unsaved: false.into() }
    }

    pub fn get(&self, stamp: Stamp) -> Option<Hash> {
        let known = self.loaded().read().unwrap_or_else(PoisonError::into_inner);
        let found = pairs(&known).binary_search_by_key(&order(&stamp.bytes()), |[stamp, _]| order(stamp)).ok()?;
        Some(Hash(pairs(&known)[found][1]))
    }

    fn loaded(&self) -> &RwLock<Vec<u8>> {
        let read = || {
            let mut bytes = std::fs::read(&self.file).ok()?;
            let checksum = bytes.split_off(bytes.len().checked_sub(size_of::<Hash>())?);
            (Hash::of(&bytes).0 == *checksum).then_some(bytes)
        };
        self.known.get_or_init(|| read().unwrap_or_default().into())
    }

    /// Starts afresh once most of what it holds is for files that have gone.
    pub fn add(&self, read: Vec<(Stamp, Hash)>, files: Option<usize>) {
        if read.is_empty() {
            return;
        }
        let mut known = self.loaded().write().unwrap_or_else(PoisonError::into_inner);
        if files.is_some_and(|files| pairs(&known).len() > 2 * files) {
            known.clear();
        }
        known.extend(read.iter().flat_map(|(stamp, hash)| [stamp.bytes(), hash.0]).flatten());
        let pairs: &mut [Pair] = known.as_chunks_mut().0.as_chunks_mut().0;
        pairs.sort_by(|[a, _], [b, _]| order(a).cmp(&order(b)));
        self.unsaved.store(true, Ordering::Relaxed);
    }

    fn save(&mut self) -> Option<()> {
        let mut bytes = self.known.take()?.into_inner().ok()?;
        bytes.extend(Hash::of(&bytes).0);
        std::fs::create_dir_all(self.file.parent()?).ok()?;
        std::fs::write(&self.file, bytes).ok()
    }
}

impl Drop for HashCache {
    fn drop(&mut self) {
        if *self.unsaved.get_mut() {
            self.save();
        }
    }
}
