//! Reads a stack of folders as an overlay mount would show it, without mounting anything.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::Metadata,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, XattrFlags};

use crate::{
    model::RelPath,
    workspace::{Item, Stamp, entries, remove_tree, unlock},
};

const OPAQUE: &str = "user.overlay.opaque";
/// Stands for that attribute where the file system has none, and so where no overlay can be mounted.
const OPAQUE_FILE: &str = ".swarm-opaque";

/// A file, link or folder of the stack.
#[derive(Clone, Debug)]
pub struct Stacked {
    meta: Metadata,
    /// Where it is on disk, topmost first. Only a folder has more than one.
    sources: Vec<PathBuf>,
}

impl Stacked {
    /// `folders` are topmost first.
    pub fn root(folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Result<Self> {
        let sources: Vec<PathBuf> = folders.into_iter().map(Into::into).collect();
        Ok(Self { meta: fs_err::metadata(&sources[0])?, sources })
    }

    pub fn meta(&self) -> &Metadata {
        &self.meta
    }

    pub fn location(&self) -> &Path {
        &self.sources[0]
    }

    pub fn is_dir(&self) -> bool {
        self.meta.is_dir()
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.meta)
    }

    pub fn into_item(mut self) -> Option<Item> {
        Item::on_disk(self.sources.swap_remove(0), self.meta)
    }

    pub fn child(&self, name: impl AsRef<OsStr>) -> Option<Self> {
        let mut found: Option<Self> = None;
        for (index, source) in self.sources.iter().enumerate().filter(|_| self.is_dir()) {
            let path = source.join(name.as_ref());
            let Ok(meta) = path.symlink_metadata() else { continue };
            if !meta.is_dir() {
                // Whiteouts, like pipes and sockets, are no file, and hide whatever is below them.
                return found.or(is_content(&meta).then(|| Self { meta, sources: vec![path] }));
            }
            let is_last = index + 1 == self.sources.len() || is_opaque(&path);
            found.get_or_insert(Self { meta, sources: Vec::new() }).sources.push(path);
            if is_last {
                break;
            }
        }
        found
    }

    /// Follows no link.
    pub fn find(&self, path: &RelPath) -> Option<Self> {
        path.parts().try_fold(self.clone(), |folder, name| folder.child(name))
    }

    /// A folder that may not be read is empty, as it is to a job.
    pub fn children(&self) -> Result<Vec<(OsString, Self)>> {
        if let [only] = self.sources.as_slice() {
            let child = |entry: std::fs::DirEntry| {
                let meta = entry.metadata().ok().filter(|meta| meta.is_dir() || is_content(meta))?;
                Some((entry.file_name(), Self { meta, sources: vec![entry.path()] }))
            };
            return Ok(entries(only)?.into_iter().filter_map(child).collect());
        }
        let names = names_in(self.sources.iter().map(PathBuf::as_path))?;
        Ok(names.into_iter().filter_map(|name| self.child(&name).map(|node| (name, node))).collect())
    }
}

fn is_content(meta: &Metadata) -> bool {
    meta.is_file() || meta.is_symlink()
}

/// An opaque folder replaced the one below it, whose files do not show through.
pub fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    match rustix::fs::lgetxattr(folder, OPAQUE, &mut value) {
        Err(rustix::io::Errno::NOTSUP) => folder.join(OPAQUE_FILE).metadata().is_ok_and(|it| it.file_type().is_fifo()),
        read => read.is_ok() && value == *b"y",
    }
}

/// Whether there is something at `place` through which nothing below it shows.
pub fn replaces(place: &Path) -> bool {
    place.symlink_metadata().is_ok_and(|meta| !meta.is_dir() || is_opaque(place))
}

pub fn make_opaque(folder: &Path) -> Result<()> {
    match rustix::fs::lsetxattr(folder, OPAQUE, b"y", XattrFlags::empty()) {
        Err(rustix::io::Errno::NOTSUP) if is_opaque(folder) => Ok(()),
        Err(rustix::io::Errno::NOTSUP) => {
            Ok(rustix::fs::mknodat(CWD, folder.join(OPAQUE_FILE), FileType::Fifo, Mode::empty(), 0)?)
        }
        set => set.with_context(|| format!("cannot mark `{}`", folder.display())),
    }
}

/// Marks `path` as deleted. Containers refuse the kernel's own marker, and there a pipe will do for copy views.
pub fn whiteout(path: &Path) -> Result<()> {
    let make = |marker| rustix::fs::mknodat(CWD, path, marker, Mode::empty(), 0);
    let made = make(FileType::CharacterDevice).or_else(|_| make(FileType::Fifo));
    made.with_context(|| format!("cannot create `{}`", path.display()))
}

/// Makes the layer `onto` do what it did with the layer `from` on top of it, with hard links.
pub fn fold(from: &Path, onto: &Path) -> Result<()> {
    unlock(onto, &fs_err::symlink_metadata(onto)?);
    for entry in entries(from)? {
        let (source, place) = (entry.path(), onto.join(entry.file_name()));
        let below = place.symlink_metadata().ok().map(|meta| meta.is_dir());
        if !entry.file_type()?.is_dir() {
            remove_tree(&place);
            fs_err::hard_link(source, place)?;
            continue;
        }
        if below == Some(false) || is_opaque(&source) {
            remove_tree(&place);
            fs_err::create_dir(&place)?;
            make_opaque(&place)?;
        } else if below.is_none() {
            fs_err::create_dir(&place)?;
        }
        fold(&source, &place)?;
    }
    Ok(())
}

pub fn names_in<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Result<BTreeSet<OsString>> {
    let mut names = BTreeSet::new();
    for folder in folders {
        names.extend(entries(folder)?.iter().map(std::fs::DirEntry::file_name));
    }
    Ok(names)
}

/// Makes the folders above `path` in `root`, and gives its place there.
pub fn prepare(path: &RelPath, root: &Path) -> Result<PathBuf> {
    fs_err::create_dir_all(path.parent().unwrap_or_default().under(root))?;
    Ok(path.under(root))
}
