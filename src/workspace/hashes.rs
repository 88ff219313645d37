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

/// Pairs in order of inode. A folder's files then lie close together, and finding them is several times quicker
/// than in a hash table.
#[derive(Default)]
struct Hashes(Vec<u8>);

fn order(stamp: &[u8; 32]) -> (u64, &[u8; 32]) {
    (u64::from_le_bytes(stamp.as_chunks().0[0]), stamp)
}

impl Hashes {
    fn pairs(&self) -> &[Pair] {
        self.0.as_chunks().0.as_chunks().0
    }

    fn get(&self, stamp: Stamp) -> Option<Hash> {
        let stamp = stamp.bytes();
        let found = self.pairs().binary_search_by_key(&order(&stamp), |[stamp, _]| order(stamp)).ok()?;
        Some(Hash(self.pairs()[found][1]))
    }
}

pub struct HashCache {
    /// Holds the pairs, and then their checksum.
    file: PathBuf,
    known: OnceLock<RwLock<Hashes>>,
    unsaved: AtomicBool,
}

impl HashCache {
    pub fn new(file: PathBuf) -> Self {
        Self { file, known: OnceLock::new(), unsaved: false.into() }
    }

    pub fn get(&self, stamp: Stamp) -> Option<Hash> {
        self.loaded().read().unwrap_or_else(PoisonError::into_inner).get(stamp)
    }

    fn loaded(&self) -> &RwLock<Hashes> {
        let read = || {
            let mut bytes = std::fs::read(&self.file).ok()?;
            let checksum = bytes.split_off(bytes.len().checked_sub(size_of::<Hash>())?);
            (Hash::of(&bytes).0 == *checksum).then_some(Hashes(bytes))
        };
        self.known.get_or_init(|| read().unwrap_or_default().into())
    }

    /// Starts afresh once most of what it holds is for files that have gone.
    pub fn add(&self, read: Vec<(Stamp, Hash)>, files: Option<usize>) {
        if read.is_empty() {
            return;
        }
        let mut known = self.loaded().write().unwrap_or_else(PoisonError::into_inner);
        if files.is_some_and(|files| known.pairs().len() > 2 * files) {
            known.0.clear();
        }
        known.0.extend(read.iter().flat_map(|(stamp, hash)| [stamp.bytes(), hash.0]).flatten());
        let pairs: &mut [Pair] = known.0.as_chunks_mut().0.as_chunks_mut().0;
        pairs.sort_by(|[a, _], [b, _]| order(a).cmp(&order(b)));
        self.unsaved.store(true, Ordering::Relaxed);
    }

    fn save(&mut self) -> Option<()> {
        let Hashes(mut bytes) = self.known.take()?.into_inner().ok()?;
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
