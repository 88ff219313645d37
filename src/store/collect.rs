//! Frees the blobs that neither the journal nor a live process needs.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Held, Store, hash_at, roots::Roots};
use crate::{
    config::if_there,
    model::{Change, Hash, Millis},
};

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

fn modified(file: &Path) -> Option<Millis> {
    file.metadata().ok().map(|meta| meta.mtime() * 1000 + meta.mtime_nsec() / 1_000_000)
}

fn hash_of_file(file: &Path) -> Option<Hash> {
    file.file_name()?.to_str()?.parse().ok()
}

/// What a turn of a conversation needs. None for other bytes.
type SessionParts = fn(&[u8]) -> Option<Vec<Held>>;

impl Store {
    /// Every blob, and when it was last claimed.
    pub fn blobs(&self) -> Result<Vec<(Hash, Millis)>> {
        let mut blobs = self.query("SELECT hash, claimed FROM blobs", [], |row| Ok((hash_at(row, 0)?, row.get(1)?)))?;
        let files = self.entries(self.blob_folder())?;
        blobs.extend(files.iter().filter_map(|file| Some((hash_of_file(file)?, modified(file)?))));
        Ok(blobs)
    }

    /// What is in one of the state's folders, whether or not the journal knows it.
    pub fn entries(&self, folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let entries = if_there(fs_err::read_dir(self.dir().join(folder)))?;
        entries.into_iter().flatten().map(|entry| Ok(entry?.path())).collect()
    }

    /// Safe beside live runs. With `dry`, it only counts.
    pub fn collect_blobs(&self, dry: bool, session_parts: SessionParts) -> Result<Freed> {
        let horizon = self.horizon()?;
        let (garbage, mut freed) = (Vec::from_iter(self.unneeded_blobs(horizon, session_parts)?), Freed::default());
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
        for file in self.entries(self.blob_folder())? {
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

    fn unneeded_blobs(&self, horizon: Millis, session_parts: SessionParts) -> Result<HashSet<Hash>> {
        let blobs = self.blobs()?;
        let mut roots = Roots::among(blobs.iter().map(|(hash, _)| *hash).collect());
        let (recent, old): (Vec<_>, Vec<_>) = blobs.into_iter().partition(|(_, claimed)| *claimed >= horizon);
        let mut unneeded: HashSet<_> = old.into_iter().map(|(hash, _)| hash).collect();
        // No row says yet what these are.
        roots.add(recent.into_iter().map(|(hash, _)| Held::Data(hash)));
        roots.add_rows(&mut self.connection()).context("cannot read the journal")?;
        while let Some(held) = roots.take_unfollowed().filter(|_| !unneeded.is_empty()) {
            unneeded.remove(&held.hash());
            let advice = "nothing was freed, since a blob in use cannot be read; see `swarm doctor --store`";
            self.follow(held, &mut roots, session_parts).context(advice)?;
        }
        Ok(unneeded)
    }

    fn follow(&self, held: Held, roots: &mut Roots, session_parts: SessionParts) -> Result<()> {
        let parts = match held {
            Held::Blob(_) => return Ok(()),
            Held::Data(hash) => {
                return self.read_blob(hash, |piece| {
                    roots.search(piece);
                    Ok(())
                });
            }
            Held::Session(hash) => session_parts(&self.get(hash)?),
            Held::Change(hash) => {
                let change = serde_json::from_slice::<Change>(&self.get(hash)?);
                change.ok().map(|change| change.blobs().map(Held::Blob).collect())
            }
        };
        // A script can pass any ref for a change or a session.
        roots.add(parts.unwrap_or_else(|| vec![Held::Data(held.hash())]));
        Ok(())
    }
}
