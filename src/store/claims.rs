//! Keeps the collector from blobs that no row names yet.
//!
//! A process that stores blobs holds a lock on a file named after the time at which it began to, and stamps each blob
//! with that time or a later one. The collector spares every blob stamped since the oldest such process began.

use std::{fs::TryLockError, io};

use anyhow::Result;
use tempfile::NamedTempFile;

use super::{Store, locked, make_private};
use crate::model::{Millis, now};

const FOLDER: &str = "claims";
/// A claim that is younger than this may be about to be locked.
const YOUNG: Millis = 60_000;

pub struct Claim {
    _held: NamedTempFile,
    stamp: Millis,
}

impl Store {
    /// The stamp for this process's blobs.
    pub(super) fn claim(&self) -> io::Result<Millis> {
        let mut claim = locked(&self.0.claim);
        if let Some(claim) = &*claim {
            return Ok(claim.stamp);
        }
        make_private(&self.dir().join(FOLDER))?;
        let held = NamedTempFile::with_prefix_in(format!("{}-", now()), self.dir().join(FOLDER))?;
        held.as_file().lock()?;
        // Read after the locking, so it is no earlier than the horizon of a collector that missed the lock.
        Ok(claim.insert(Claim { _held: held, stamp: now() }).stamp)
    }

    /// Blobs stamped at or after this time may be in use.
    pub(super) fn horizon(&self) -> Result<Millis> {
        let (start, mut live) = (now(), Vec::new());
        for path in self.entries(FOLDER)? {
            let began = path.file_name().and_then(|name| name.to_str()?.split_once('-')?.0.parse::<Millis>().ok());
            let (Some(began), Ok(file)) = (began, std::fs::File::open(&path)) else { continue };
            match file.try_lock_shared() {
                Err(TryLockError::WouldBlock) => live.push(began),
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Ok(()) if began < start - YOUNG => drop(std::fs::remove_file(path)),
                Ok(()) => {}
            }
        }
        Ok(live.into_iter().fold(start, Millis::min))
    }
}
