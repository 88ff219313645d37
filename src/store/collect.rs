//! Frees the blobs that nothing names. Any hash in any row counts as a name, and so does any hash in a named blob.

use std::{
    collections::HashSet,
    io::{self, ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rusqlite::types::ValueRef;
use serde::Serialize;

use super::{Store, hash_at};
use crate::model::{Hash, Millis};

const DIGITS: usize = 64;
/// Rows deleted in one transaction, which live runs have to wait for.
const STEP: usize = 256;
/// The kernel's file times lag the clock.
const LAG: Millis = 1000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Freed {
    pub blobs: u64,
    /// Of layers, views, output and probes.
    pub folders: u64,
    pub bytes: u64,
}

pub(super) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs_err::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

fn modified(file: &Path) -> Option<Millis> {
    file.metadata().ok().map(|meta| meta.mtime() * 1000 + meta.mtime_nsec() / 1_000_000)
}

fn hash_of_file(file: &Path) -> Option<Hash> {
    file.file_name()?.to_str()?.parse().ok()
}

/// Finds hashes in the text that is written to it.
struct Marker {
    unmarked: HashSet<Hash>,
    /// Marked, and not yet searched.
    unread: Vec<Hash>,
    digits: Vec<u8>,
}

impl Marker {
    fn mark(&mut self, hash: Hash) {
        self.unread.extend(self.unmarked.take(&hash));
    }

    fn mark_latest_digits(&mut self) {
        let latest = self.digits.last_chunk::<DIGITS>();
        if let Some(hash) = latest.and_then(|digits| blake3::Hash::from_hex(digits).ok()) {
            self.mark(hash.into());
        }
    }

    fn end_word(&mut self) {
        self.mark_latest_digits();
        self.digits.clear();
    }

    /// A hash may touch other hexadecimal digits, as after the escape `\f`, so both ends of a longer word are tried.
    fn search(&mut self, text: &[u8]) {
        for byte in text {
            if !byte.is_ascii_hexdigit() {
                self.end_word();
                continue;
            }
            self.digits.push(*byte);
            if self.digits.len() == DIGITS {
                self.mark_latest_digits();
            } else if self.digits.len() == 3 * DIGITS {
                self.digits.drain(..DIGITS);
            }
        }
    }
}

impl Write for Marker {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.search(piece);
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Store {
    /// Every blob, and when it was last claimed.
    pub fn blobs(&self) -> Result<Vec<(Hash, Millis)>> {
        let mut blobs = self.query("SELECT hash, claimed FROM blobs", [], |row| Ok((hash_at(row, 0)?, row.get(1)?)))?;
        let files = files_in(&self.blob_folder())?;
        blobs.extend(files.iter().filter_map(|file| Some((hash_of_file(file)?, modified(file)?))));
        Ok(blobs)
    }

    /// What is in one of the state's folders, whether or not the journal knows it.
    pub fn entries(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        Ok(files_in(&self.dir().join(folder))?)
    }

    /// Safe beside live runs. With `dry`, it only counts.
    pub fn collect_blobs(&self, dry: bool) -> Result<Freed> {
        let horizon = self.horizon()?;
        let (garbage, mut freed) = (Vec::from_iter(self.unnamed_blobs(horizon)?), Freed::default());
        let mut count = |size: u64| (freed.blobs, freed.bytes) = (freed.blobs + 1, freed.bytes + size);
        // Each blob's stamp is checked again as it goes, since it may have been claimed meanwhile.
        let sql = match dry {
            true => "SELECT length(data) FROM blobs WHERE hash = ? AND claimed < ?",
            false => "DELETE FROM blobs WHERE hash = ? AND claimed < ? RETURNING length(data)",
        };
        for step in garbage.chunks(STEP) {
            let mut connection = self.connection();
            let transaction = connection.transaction()?;
            for hash in step {
                for size in transaction.prepare_cached(sql)?.query_map((hash.0, horizon), |row| row.get::<_, u32>(0))? {
                    count(size?.into());
                }
            }
            transaction.commit()?;
        }
        let garbage = HashSet::<Hash>::from_iter(garbage);
        for file in files_in(&self.blob_folder())? {
            let unfinished = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"));
            if unfinished || hash_of_file(&file).is_some_and(|hash| garbage.contains(&hash)) {
                let folder = fs_err::File::open(self.blob_folder())?;
                folder.file().lock()?;
                if modified(&file).is_some_and(|at| at < horizon - if unfinished { LAG } else { 0 }) {
                    count(fs_err::metadata(&file)?.len());
                    (!dry).then(|| fs_err::remove_file(&file)).transpose()?;
                }
            }
        }
        Ok(freed)
    }

    fn unnamed_blobs(&self, horizon: Millis) -> Result<HashSet<Hash>> {
        let (recent, old): (Vec<_>, Vec<_>) = self.blobs()?.into_iter().partition(|(_, claimed)| *claimed >= horizon);
        let mut marker = Marker {
            unmarked: old.into_iter().map(|(hash, _)| hash).collect(),
            unread: recent.into_iter().map(|(hash, _)| hash).collect(),
            digits: Vec::new(),
        };
        self.mark_from_rows(&mut marker).context("cannot read the journal")?;
        while let Some(hash) = marker.unread.pop().filter(|_| !marker.unmarked.is_empty()) {
            let advice = "nothing was freed, since a blob in use cannot be read; see `swarm doctor --store`";
            self.copy_blob(hash, &mut marker).context(advice)?;
            marker.end_word();
        }
        Ok(marker.unmarked)
    }

    fn mark_from_rows(&self, marker: &mut Marker) -> rusqlite::Result<()> {
        let mut connection = self.connection();
        let snapshot = connection.transaction()?;
        let mut tables = snapshot.prepare("SELECT name FROM sqlite_schema WHERE type = 'table' AND name != 'blobs'")?;
        for table in tables.query_map([], |row| row.get::<_, String>(0))? {
            let mut all = snapshot.prepare(&format!("SELECT * FROM \"{}\"", table?))?;
            let (columns, mut rows) = (all.column_count(), all.raw_query());
            while let Some(row) = rows.next()? {
                for column in 0..columns {
                    match row.get_ref(column)? {
                        ValueRef::Text(text) => marker.search(text),
                        ValueRef::Blob(bytes) => bytes.try_into().into_iter().for_each(|hash| marker.mark(Hash(hash))),
                        _ => {}
                    }
                    marker.end_word();
                }
            }
        }
        Ok(())
    }
}
