//! Blobs, named by their BLAKE3 hash and checked against it whenever they are read.

use std::{
    collections::HashMap,
    io::{self, Read, Write},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use blake3::Hasher;
use rusqlite::params;
use tempfile::NamedTempFile;

use super::{Store, execute, locked, make_private, to_json};
use crate::{
    config::if_there,
    model::{Change, Entry, Hash, Kind, Secrets},
};

/// Up to this size a row is quicker than a file, which takes two more syncs.
const SMALL: usize = 128 << 10;

/// The largest file that a report compares.
pub const LARGEST_FILE: u64 = 2 << 20;

/// Small blobs that are still in the writer's queue.
pub type Uncommitted = Mutex<HashMap<Hash, Arc<[u8]>>>;

impl Store {
    pub fn put(&self, bytes: &[u8]) -> Result<Hash> {
        self.put_from(bytes)
    }

    pub fn put_from(&self, mut source: impl Read) -> Result<Hash> {
        let mut writer = self.blob_writer();
        io::copy(&mut source, &mut writer).context("cannot store a blob")?;
        writer.finish()
    }

    pub fn blob_writer(&self) -> BlobWriter {
        BlobWriter { store: self.clone(), small: Vec::new(), large: None }
    }

    pub fn get(&self, hash: Hash) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy_blob(hash, &mut bytes)?;
        Ok(bytes)
    }

    /// What was written to `sink` is good only if this succeeds.
    pub fn copy_blob(&self, hash: Hash, sink: &mut impl Write) -> Result<()> {
        self.read_blob(hash, |piece| sink.write_all(piece))
    }

    /// Hands a blob over in pieces, which are good only if this succeeds.
    pub fn read_blob(&self, hash: Hash, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> Result<()> {
        let mut hasher = Hasher::new();
        if let Some(bytes) = self.small_blob(hash)? {
            hasher.update(&bytes);
            each(&bytes)?;
        } else {
            let missing = || Kind::INVALID.because(format!("the store has no blob {hash}; check the ref"));
            let mut file = if_there(fs_err::File::open(self.blob_path(hash)))?.ok_or_else(missing)?;
            let mut buffer = vec![0; SMALL];
            while let length @ 1.. = file.read(&mut buffer)? {
                hasher.update(&buffer[..length]);
                each(&buffer[..length])?;
            }
        }
        ensure!(Hash::from(hasher.finalize()) == hash, "blob {hash} is damaged: its bytes no longer match its hash");
        Ok(())
    }

    /// The size of a blob that is too large to be a row.
    pub fn large_blob_size(&self, hash: Hash) -> Option<u64> {
        self.blob_path(hash).metadata().ok().map(|file| file.len())
    }

    /// A blob that is found is claimed as if it had been put, since the caller may now leave that out.
    pub fn has_blob(&self, hash: Hash) -> Result<bool> {
        if let Some(bytes) = self.small_blob(hash)? {
            return self.put_small(bytes.into()).map(|_| true);
        }
        if self.large_blob_size(hash).is_none() {
            return Ok(false);
        }
        let _held = self.hold_large_blobs()?;
        Ok(std::fs::File::open(self.blob_path(hash)).and_then(|file| file.set_modified(SystemTime::now())).is_ok())
    }

    /// The folder of large blobs. The collector removes none while it is open.
    fn hold_large_blobs(&self) -> Result<fs_err::File> {
        self.claim()?;
        let folder = fs_err::File::open(self.blob_folder())?;
        folder.file().lock_shared()?;
        Ok(folder)
    }

    pub fn put_change(&self, change: &Change) -> Result<Hash> {
        self.put(to_json(change).as_bytes())
    }

    pub fn get_change(&self, hash: Hash) -> Result<Change> {
        serde_json::from_slice(&self.get(hash)?)
            .map_err(|_| Kind::INVALID.because(format!("{hash} is not a change")).into())
    }

    /// For `Receipt::masked`. The copies are made during the run, since a secret may have another value by its report.
    pub fn mask_change(&self, change: &Change, secrets: &Secrets) -> Result<Vec<(Hash, Hash)>> {
        let mut masked = Vec::new();
        for blob in change.edits().flat_map(|edit| edit.before.iter().chain(&edit.after)).map(Entry::blob) {
            let may_show = !secrets.is_empty() && self.large_blob_size(blob) <= Some(LARGEST_FILE);
            // What cannot be read here cannot be shown either.
            if may_show
                && let Ok(bytes) = self.get(blob)
                && secrets.appear_in(&bytes[..])?
            {
                masked.push((blob, self.put(&secrets.redact(&bytes))?));
            }
        }
        Ok(masked)
    }

    fn small_blob(&self, hash: Hash) -> Result<Option<Vec<u8>>> {
        if let Some(bytes) = locked(&self.0.uncommitted).get(&hash) {
            return Ok(Some(bytes.to_vec()));
        }
        Ok(self.query("SELECT data FROM blobs WHERE hash = ?", [hash.0], |row| row.get(0))?.pop())
    }

    fn put_small(&self, bytes: Arc<[u8]>) -> Result<Hash> {
        let claimed = self.claim()?;
        let (hash, length, uncommitted) = (Hash::of(&bytes), bytes.len(), self.0.uncommitted.clone());
        locked(&uncommitted).insert(hash, bytes.clone());
        // Storing a blob again repairs a damaged copy.
        let sql = "INSERT INTO blobs VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET claimed = max(claimed, ?2), data = ?3 WHERE claimed < ?2 OR data IS NOT ?3";
        let forget = move |result: Result<()>| drop(result.map(|()| locked(&uncommitted).remove(&hash)));
        let write = Box::new(move |journal: &_| execute(journal, sql, params![hash.0, claimed, &*bytes]));
        self.writer().queue_sized(write, length, Box::new(forget));
        Ok(hash)
    }

    pub(super) fn blob_folder(&self) -> PathBuf {
        self.dir().join("cas")
    }

    pub(super) fn blob_path(&self, hash: Hash) -> PathBuf {
        self.blob_folder().join(hash.to_string())
    }
}

/// Takes a blob in pieces, and holds only a small one in memory.
pub struct BlobWriter {
    store: Store,
    small: Vec<u8>,
    large: Option<(NamedTempFile, Hasher)>,
}

impl BlobWriter {
    pub fn finish(self) -> Result<Hash> {
        let Some((file, hasher)) = self.large else {
            return self.store.put_small(self.small.into());
        };
        let hash = hasher.finalize().into();
        file.as_file().sync_data()?;
        let folder = self.store.hold_large_blobs()?;
        file.as_file().set_modified(SystemTime::now())?;
        file.persist(self.store.blob_path(hash))?;
        folder.sync_all()?;
        Ok(hash)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        if self.large.is_none() && self.small.len() + piece.len() > SMALL {
            self.store.claim()?;
            if !self.store.blob_folder().exists() {
                make_private(&self.store.blob_folder())?;
                fs_err::File::open(self.store.dir())?.sync_all()?;
            }
            let (file, hasher) = self.large.insert((NamedTempFile::new_in(self.store.blob_folder())?, Hasher::new()));
            hasher.update(&self.small);
            file.write_all(&std::mem::take(&mut self.small))?;
        }
        let Some((file, hasher)) = &mut self.large else { return self.small.write(piece) };
        let written = file.write(piece)?;
        hasher.update(&piece[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
