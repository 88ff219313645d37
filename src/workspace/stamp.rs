//! What the kernel says of a file, which changes whenever the file does.

use std::{fs::Metadata, os::unix::fs::MetadataExt, path::Path, time::UNIX_EPOCH};

use gix_index::entry::{Stat, stat::Time};
use serde::{Deserialize, Serialize};

const SECOND: i64 = 1_000_000_000;

/// Nanoseconds since 1970, as in a file's times.
pub fn clock() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    pub modified: i64,
    /// The ctime, which no program can set.
    pub changed: i64,
}

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        let nanos = |seconds: i64, part: i64| seconds.wrapping_mul(SECOND).wrapping_add(part);
        let (modified, changed) = (nanos(meta.mtime(), meta.mtime_nsec()), nanos(meta.ctime(), meta.ctime_nsec()));
        Self { inode: meta.ino(), size: meta.len(), modified, changed }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    pub fn bytes(&self) -> [u8; 32] {
        let parts = [self.inode, self.size, self.modified as u64, self.changed as u64].map(u64::to_le_bytes);
        std::array::from_fn(|index| parts[index / 8][index % 8])
    }

    /// File times tick coarsely, so a file written just now could change again and keep its stamp.
    pub fn is_settled(&self) -> bool {
        self.changed + if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 } < clock()
    }

    /// Whether git's index describes this very file.
    pub fn matches(&self, stat: &Stat) -> bool {
        let nanos = |time: Time| i64::from(time.secs) * SECOND + i64::from(time.nsecs);
        (nanos(stat.ctime), nanos(stat.mtime), stat.ino, stat.size)
            == (self.changed, self.modified, self.inode as u32, self.size as u32)
    }
}
