//! Looks up single paths in the checkout as it is now, with a change that has not landed on top.

use std::{
    ffi::OsString,
    fs::{DirEntry, Metadata},
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

use super::{
    checkout::{Class, Workspace},
    files::{entries, entry_at, open_item},
    ignore::CACHE_TAG,
};
use crate::model::{Bytes, Change, Entry, Kind, RelPath};

const MOST_LINKS: u32 = 40;

pub enum Item {
    Folder,
    Stored(Entry),
    OnDisk(PathBuf, Box<Metadata>),
}

impl Item {
    /// Pipes and sockets are no item.
    pub fn on_disk(place: PathBuf, meta: Metadata) -> Option<Self> {
        let is_content = meta.is_file() || meta.is_symlink();
        if meta.is_dir() { Some(Self::Folder) } else { is_content.then(|| Self::OnDisk(place, meta.into())) }
    }

    pub fn is_dir(&self) -> bool {
        matches!(self, Self::Folder)
    }

    pub fn is_link(&self) -> bool {
        matches!(self, Self::Stored(Entry::Symlink { .. }))
            || matches!(self, Self::OnDisk(_, meta) if meta.is_symlink())
    }
}

/// Finds what lies beneath the change, in place of the checkout.
pub type Beneath<'a> = &'a dyn Fn(&RelPath) -> Option<Item>;

#[derive(Clone, Copy)]
pub struct Tree<'a> {
    workspace: &'a Workspace,
    change: &'a Change,
    beneath: Option<Beneath<'a>>,
}

impl<'a> Tree<'a> {
    pub fn new(workspace: &'a Workspace, change: &'a Change) -> Self {
        Self { workspace, change, beneath: None }
    }

    pub fn over(self, beneath: Beneath<'a>) -> Self {
        Self { beneath: Some(beneath), ..self }
    }

    pub fn workspace(&self) -> &'a Workspace {
        self.workspace
    }

    /// Follows no link.
    pub fn find(&self, path: &RelPath) -> Option<Item> {
        let change = self.change;
        if let Some(entry) = change.edit(path).and_then(|edit| edit.after) {
            return Some(Item::Stored(entry));
        } else if change.made_dirs.contains(path) || change.below(path).any(|edit| edit.after.is_some()) {
            return Some(Item::Folder);
        } else if change.changes_files() && path.lineage().any(|it| change.edit(&it).is_some()) {
            return None;
        }
        let item = self.beneath.map_or_else(|| in_checkout(self.workspace.root(), path), |beneath| beneath(path));
        item.filter(|_| !change.removed_dirs.contains(path) || self.holds_file(path, &Change::default()))
    }

    pub fn is_dir(&self, path: &RelPath) -> bool {
        self.find(path).is_some_and(|item| item.is_dir())
    }

    /// None for a folder too. With `keep`, its contents are put in the store.
    pub fn entry(&self, path: &RelPath, keep: bool) -> Result<Option<Entry>> {
        match self.find(path) {
            Some(Item::Stored(entry)) => Ok(Some(entry)),
            Some(Item::OnDisk(place, _)) => entry_at(&place, keep.then(|| self.workspace.store())),
            _ => Ok(None),
        }
    }

    /// The first `most` bytes of a file, or of a link's target. None for anything else.
    pub fn read(&self, path: &RelPath, most: u64) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match self.find(path) {
            Some(Item::Stored(entry)) => bytes = self.workspace.store().get(entry.blob())?,
            Some(Item::OnDisk(place, meta)) => drop(open_item(&place, &meta)?.take(most).read_to_end(&mut bytes)?),
            _ => return Ok(None),
        }
        bytes.truncate(most.try_into().unwrap_or(usize::MAX));
        Ok(Some(bytes))
    }

    /// The path that `path` leads to, through any links that stay in the workspace.
    pub fn resolve(&self, path: &RelPath) -> Result<RelPath> {
        let leaves =
            || Kind::DENIED.because(format!("`{path}` leaves the workspace through a symlink; use a path inside it"));
        let mut ahead: Vec<OsString> = path.parts().rev().map(Into::into).collect();
        let (mut reached, mut links) = (RelPath::default(), 0);
        while let Some(name) = ahead.pop() {
            reached = match name.as_bytes() {
                b"." => continue,
                b".." => reached.parent().ok_or_else(leaves)?,
                _ => reached.join(name),
            };
            if !self.find(&reached).is_some_and(|item| item.is_link()) {
                continue;
            }
            links += 1;
            let endless = || format!("`{path}` is a loop of symlinks, or a chain of more than {MOST_LINKS}");
            ensure!(links <= MOST_LINKS, Kind::INVALID.because(endless()));
            let text = Bytes(self.read(&reached, u64::MAX)?.unwrap_or_default());
            let mut target = text.as_path();
            reached = reached.parent().unwrap_or_default();
            if target.is_absolute() {
                target = target.strip_prefix(self.workspace.root()).map_err(|_| leaves())?;
                reached = RelPath::default();
            }
            ahead.extend(target.iter().rev().map(Into::into));
        }
        Ok(reached)
    }

    /// Whether a file at `path` is environment, or would be if it were there.
    pub fn is_environment(&self, path: &RelPath) -> Result<bool> {
        let rules = path.ancestors().collect::<Vec<_>>().iter().rev().fold(None, |above, folder| {
            Some(self.workspace.rules(folder, above.as_ref(), &|name| {
                let path = folder.join(name);
                self.find(&path).map(|_| self.read(&path, u64::MAX).ok().flatten().unwrap_or_default())
            }))
        });
        let Some(rules) = rules else { return Ok(false) };
        let class = self.workspace.class(&rules, path, false, &|| self.find(&path.join(CACHE_TAG)).is_some());
        Ok(class == Class::Environment && rules.tracked(&path.name(), false)?.is_none())
    }

    /// Whether something that `change` does not remove is in the way of a file at `path`.
    pub fn is_blocked(&self, path: &RelPath, change: &Change) -> bool {
        self.has_file_above(path, change) || self.is_dir(path) && self.holds_file(path, change)
    }

    /// A link counts as a file, so nothing is ever written through one.
    pub fn has_file_above(&self, path: &RelPath, change: &Change) -> bool {
        path.ancestors().any(|above| match change.edit(&above) {
            Some(edit) => edit.after.is_some(),
            None => self.find(&above).is_some_and(|item| !item.is_dir()),
        })
    }

    /// Whether a file is left in `folder` after `change`.
    fn holds_file(&self, folder: &RelPath, change: &Change) -> bool {
        let stays =
            |path: &RelPath| change.edit(path).or(self.change.edit(path)).is_none_or(|edit| edit.after.is_some());
        let listed = entries(&folder.under(self.workspace.root())).unwrap_or_default();
        let holds = |entry: &DirEntry| match (folder.join(entry.file_name()), entry.file_type()) {
            (path, Ok(kind)) if kind.is_dir() => self.holds_file(&path, change),
            (path, _) => stays(&path),
        };
        self.change.below(folder).any(|edit| stays(&edit.path)) || listed.iter().any(holds)
    }
}

fn in_checkout(root: &Path, path: &RelPath) -> Option<Item> {
    let mut place = root.to_owned();
    path.parts().try_fold(Item::Folder, |above, name| {
        place.push(name);
        Item::on_disk(place.clone(), place.symlink_metadata().ok().filter(|_| above.is_dir())?)
    })
}
