//! Tells whether the checkout has moved beneath a view or a layer.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::Metadata,
    path::Path,
};

use anyhow::Result;
use rayon::prelude::*;

use super::machine::Moment;
use crate::{
    model::{Hash, RelPath},
    workspace::{Node, Snapshot, Stamp, entries},
};

/// Of the stamps of a file, or of a folder and all that is in it. All zeros if there is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Fingerprint {
    pub sum: u64,
    /// The latest ctime.
    pub newest: i64,
    pub bytes: u64,
}

impl Fingerprint {
    pub fn at(place: &Path) -> Result<Self> {
        place.symlink_metadata().map_or(Ok(Self::default()), |meta| Self::of(place, &meta))
    }

    fn of(place: &Path, meta: &Metadata) -> Result<Self> {
        let alone = |meta: &Metadata| {
            let stamp = Stamp::of(meta);
            Self { sum: short(Hash::of(&stamp.bytes())), newest: stamp.changed, bytes: stamp.size }
        };
        let add = |a: Self, b: Self| Self {
            sum: a.sum.wrapping_add(b.sum),
            newest: a.newest.max(b.newest),
            bytes: a.bytes + b.bytes,
        };
        let listed = if meta.is_dir() { entries(place)? } else { Vec::new() };
        let found = listed.iter().filter_map(|entry| Some((entry, entry.metadata().ok()?)));
        let (folders, files): (Vec<_>, Vec<_>) = found.partition(|(_, meta)| meta.is_dir());
        let below =
            folders.par_iter().map(|(entry, meta)| Self::of(&entry.path(), meta)).collect::<Result<Vec<_>>>()?;
        Ok(files.iter().map(|(_, meta)| alone(meta)).chain(below).fold(alone(meta), add))
    }
}

pub fn short(hash: Hash) -> u64 {
    u64::from_le_bytes(hash.0.as_chunks().0[0])
}

/// What has moved, as the paths to pin.
#[derive(Default)]
pub struct Moved {
    pub sources: BTreeSet<RelPath>,
    pub environment: BTreeSet<RelPath>,
    /// Names came or went in the workspace's own folder, which only a copy of everything can keep still.
    pub root: bool,
}

impl Moved {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.environment.is_empty() && !self.root
    }
}

/// The checkout at one moment, with the environment that a view would show of it.
pub struct Survey {
    checkout: Snapshot,
    pinned: BTreeMap<RelPath, Fingerprint>,
    live: BTreeMap<RelPath, Fingerprint>,
    newest_output: i64,
}

impl Survey {
    /// A view does not show the checkout at the paths of `pinned`, nor where it `is_covered`.
    pub fn take(
        root: &Path,
        checkout: Snapshot,
        pinned: BTreeMap<RelPath, Fingerprint>,
        is_covered: &dyn Fn(&RelPath) -> bool,
    ) -> Result<Self> {
        let (mut paths, mut newest_output) = (Vec::new(), 0);
        checkout.visit(|path, node| match node {
            Node::File(file) if file.is_output => newest_output = newest_output.max(file.stamp.changed),
            Node::File(_) => {}
            Node::Folder(folder) => paths.extend(folder.environment().iter().map(|name| path.join(name))),
        });
        paths.retain(|path| !is_covered(path) && !path.lineage().any(|it| pinned.contains_key(&it)));
        let live = paths.into_par_iter().map(|path| Ok((Fingerprint::at(&path.under(root))?, path)));
        let live = live.collect::<Result<Vec<_>>>()?.into_iter().map(|(print, path)| (path, print)).collect();
        Ok(Self { checkout, pinned, live, newest_output })
    }

    pub fn checkout(&self) -> &Snapshot {
        &self.checkout
    }

    /// Stands for what lies beneath a layer at `path`.
    pub fn beneath(&self, path: &RelPath) -> u64 {
        path.lineage().find_map(|it| self.pinned.get(&it).or(self.live.get(&it))).map_or(0, |print| print.sum)
    }

    /// When anything that a build may have made was last written.
    pub fn last_build(&self) -> i64 {
        self.pinned.values().chain(self.live.values()).map(|print| print.newest).fold(self.newest_output, i64::max)
    }

    /// A touch counts too: it cannot be told from an edit that was taken back, which the job may have seen.
    pub fn moved_since(&self, moment: Moment, is_harmless: &dyn Fn(&RelPath, Stamp) -> bool) -> Moved {
        let (mut moved, is_later) = (Moved::default(), moment.precedes());
        self.checkout.visit(|path, node| {
            let (stamp, folder) = match node {
                Node::File(file) => (file.stamp, path.parent().filter(|parent| !parent.is_root())),
                Node::Folder(folder) => (folder.stamp(), None),
            };
            if is_later(stamp.changed) && !is_harmless(path, stamp) {
                moved.root |= path.is_root();
                moved.sources.extend((!path.is_root()).then(|| folder.unwrap_or_else(|| path.clone())));
            }
        });
        let built = self.live.iter().filter(|(_, print)| is_later(print.newest));
        moved.environment.extend(built.map(|(path, _)| path.clone()));
        moved
    }
}
