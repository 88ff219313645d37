//! A folder of sources that covers the checkout where a view must show something else, or the same with a newer time.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rayon::prelude::*;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use super::stack::{make_opaque, whiteout};
use crate::{
    model::RelPath,
    workspace::{File, Snapshot, Temporary, Workspace, copy_file, remove_tree},
};

#[derive(Clone, Copy, PartialEq)]
enum Item {
    Gone,
    Folder { is_opaque: bool },
    File { file: File, modified: i64 },
}

/// What such a folder is to hold.
#[derive(Default)]
pub struct Cover(BTreeMap<RelPath, Item>);

impl Cover {
    /// Shows at `path` what `snapshot` has there. With `is_opaque`, nothing else shows in a folder.
    pub fn add(&mut self, snapshot: &Snapshot, path: &RelPath, is_opaque: bool) {
        if path.ancestors().any(|above| snapshot.find(&above).is_none_or(|node| node.folder().is_none())) {
            return self.add(snapshot, &path.parent().unwrap_or_default(), false);
        }
        for folder in path.ancestors() {
            self.0.entry(folder).or_insert(Item::Folder { is_opaque: false });
        }
        let Some(node) = snapshot.find(path) else {
            self.0.insert(path.clone(), Item::Gone);
            return;
        };
        node.visit(path, &mut |inner, node| {
            let is_opaque = is_opaque && inner == path || self.0.get(inner) == Some(&Item::Folder { is_opaque: true });
            let file = node.file().map(|file| Item::File { file: *file, modified: file.stamp.modified });
            self.0.insert(inner.clone(), file.unwrap_or(Item::Folder { is_opaque }));
        });
    }

    /// Adds the `most` files that were changed last, of those that are `wanted` and not here yet.
    pub fn add_recent(&mut self, snapshot: &Snapshot, most: usize, wanted: impl Fn(&File) -> bool) {
        let mut files = snapshot.gather(|path, node| {
            let file = node.file().filter(|file| wanted(file) && !self.0.contains_key(path))?;
            Some((file.stamp.changed, path.clone()))
        });
        files.sort_by_key(|(changed, _)| -changed);
        files.iter().take(most).for_each(|(_, path)| self.add(snapshot, path, false));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each file, with the time that it is to have.
    pub fn times(&mut self) -> impl Iterator<Item = (&RelPath, &File, &mut i64)> {
        self.0.iter_mut().filter_map(|(path, item)| match item {
            Item::File { file, modified } => Some((path, &*file, modified)),
            _ => None,
        })
    }
}

/// It serves one view after another, so each writes only what differs from the last.
pub struct SourceLayer {
    dir: Temporary,
    held: Cover,
}

impl SourceLayer {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir: Temporary(dir), held: Cover::default() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir.0
    }

    pub fn showing(mut self, mut cover: Cover, workspace: &Workspace) -> Result<Self> {
        // Those are kept from the job by its confinement, wherever they are.
        cover.0.retain(|path, _| !path.is_root() && !workspace.is_hidden(path));
        fs_err::create_dir_all(self.dir())?;
        let is_reusable = |old: &Item, new: &Item| match (old, new) {
            (Item::File { file: old, .. }, Item::File { file: new, .. }) => old.is_same(new),
            _ => old == new,
        };
        for (path, old) in &self.held.0 {
            if !cover.0.get(path).is_some_and(|new| is_reusable(old, new)) {
                remove_tree(&path.under(self.dir()));
            }
        }
        let is_there = |path: &RelPath| path.under(self.dir()).symlink_metadata().is_ok();
        let mut files = Vec::new();
        for (path, item) in &cover.0 {
            match item {
                Item::File { file, modified } => files.push((path, file, *modified)),
                _ if is_there(path) => {}
                Item::Gone => whiteout(&path.under(self.dir()))?,
                Item::Folder { is_opaque } => {
                    fs_err::create_dir(path.under(self.dir()))?;
                    is_opaque.then(|| make_opaque(&path.under(self.dir()))).transpose()?;
                }
            }
        }
        files.par_iter().with_min_len(64).try_for_each(|(path, file, modified)| {
            let place = path.under(self.dir());
            if set_time(&place, *modified).is_err() {
                copy_file(workspace, path, file, &place)?;
                set_time(&place, *modified)?;
            }
            anyhow::Ok(())
        })?;
        self.held = cover;
        Ok(self)
    }
}

fn set_time(place: &Path, nanos: i64) -> rustix::io::Result<()> {
    let time = Timespec { tv_sec: nanos.div_euclid(1_000_000_000), tv_nsec: nanos.rem_euclid(1_000_000_000) };
    utimensat(CWD, place, &Timestamps { last_access: time, last_modification: time }, AtFlags::SYMLINK_NOFOLLOW)
}
