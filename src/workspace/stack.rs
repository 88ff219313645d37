//! Reads a stack of folders as an overlay mount would show it, without mounting anything.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    fs::{Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode};
use serde::{Deserialize, Serialize};

use super::ViewKind;
use crate::{
    model::{Bytes, Entry, Hash, Kind, RelPath},
    store::Store,
};

/// Marks a file in a view that began as a copy of one below it.
pub const ORIGIN: &str = "user.overlay.origin";

/// From the root of the file system. It bounds the walks that also enter ignored folders.
const DEEPEST: usize = 160;
const MOST_LINKS: u32 = 40;

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    size: u64,
    pub modified: i64,
    /// The ctime, in nanoseconds.
    pub changed: i64,
}

impl Stamp {
    pub fn of(meta: &Metadata) -> Self {
        let nanos = |seconds: i64, part: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(part);
        let (modified, changed) = (nanos(meta.mtime(), meta.mtime_nsec()), nanos(meta.ctime(), meta.ctime_nsec()));
        Self { inode: meta.ino(), size: meta.len(), modified, changed }
    }

    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    pub fn bytes(&self) -> [u8; 32] {
        let parts = [
            self.inode.to_le_bytes(),
            self.size.to_le_bytes(),
            self.modified.to_le_bytes(),
            self.changed.to_le_bytes(),
        ];
        std::array::from_fn(|index| parts[index / 8][index % 8])
    }

    pub fn without_ctime(self) -> Self {
        Self { changed: 0, ..self }
    }

    /// File times tick coarsely, so a file written just now could change again and keep its stamp.
    pub fn is_settled(&self) -> bool {
        let tick = if self.changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        self.changed + tick < super::history::clock()
    }
}

/// A file, link or folder of the stack.
#[derive(Clone, Debug)]
pub struct Node {
    pub meta: Metadata,
    /// Where it is on disk, topmost first. Only a folder has more than one.
    sources: Vec<PathBuf>,
    /// Whether the last source is the checkout's.
    reaches_checkout: bool,
}

impl Node {
    /// `layers` are topmost first.
    pub fn root(layers: impl IntoIterator<Item = PathBuf>, checkout: &Path) -> Result<Self> {
        let sources = layers.into_iter().chain([checkout.to_owned()]).collect();
        Ok(Self { meta: fs_err::metadata(checkout)?, sources, reaches_checkout: true })
    }

    pub fn location(&self) -> &Path {
        &self.sources[0]
    }

    pub fn is_dir(&self) -> bool {
        self.meta.is_dir()
    }

    pub fn is_in_checkout(&self) -> bool {
        self.reaches_checkout && self.sources.len() == 1
    }

    pub fn merges(&self, source: &Path) -> bool {
        self.sources.iter().any(|own| own == source)
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.meta)
    }

    pub fn child(&self, name: impl AsRef<OsStr>) -> Option<Self> {
        let mut found: Option<Self> = None;
        for (index, source) in self.sources.iter().enumerate().filter(|_| self.is_dir()) {
            let in_checkout = self.reaches_checkout && index + 1 == self.sources.len();
            let path = source.join(name.as_ref());
            let Ok(meta) = path.symlink_metadata() else { continue };
            if !meta.is_dir() {
                // Whiteouts, like pipes and sockets, are no file, and hide whatever is below them.
                return found.or(is_content(&meta).then(|| Self {
                    meta,
                    sources: vec![path],
                    reaches_checkout: in_checkout,
                }));
            }
            let opaque = !in_checkout && is_opaque(&path);
            let folder = found.get_or_insert(Self { meta, sources: Vec::new(), reaches_checkout: false });
            folder.sources.push(path);
            folder.reaches_checkout = in_checkout;
            if opaque {
                break;
            }
        }
        found
    }

    /// Follows no link.
    pub fn find(&self, path: &RelPath) -> Option<Self> {
        path.parts().try_fold(self.clone(), |folder, name| folder.child(name))
    }

    /// Sorted by name. A folder that may not be read is empty, as it is to a job.
    pub fn children(&self) -> Result<Vec<(OsString, Self)>> {
        if let [only] = self.sources.as_slice() {
            let mut named: Vec<_> = entries(only)?.into_iter().map(|entry| (entry.file_name(), entry)).collect();
            named.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let mut children = Vec::with_capacity(named.len());
            children.extend(named.into_iter().filter_map(|(name, entry)| {
                let meta = entry.metadata().ok().filter(|meta| meta.is_dir() || is_content(meta))?;
                let sources =
                    vec![PathBuf::from(OsString::from_vec([only.as_os_str().as_bytes(), name.as_bytes()].join(&b'/')))];
                Some((name, Self { meta, sources, reaches_checkout: self.reaches_checkout }))
            }));
            return Ok(children);
        }
        let names = names_in(self.sources.iter().map(PathBuf::as_path))?;
        Ok(names.into_iter().filter_map(|name| self.child(&name).map(|node| (name, node))).collect())
    }

    /// The names in a folder that do not come from the checkout, deletions included.
    pub fn layered_names(&self) -> Result<BTreeSet<OsString>> {
        names_in(self.sources[..self.sources.len() - usize::from(self.reaches_checkout)].iter().map(PathBuf::as_path))
    }

    /// The path that `path` leads to, through any links that stay in the workspace.
    pub fn resolve(&self, path: &RelPath, checkout: &Path) -> Result<RelPath> {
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
            let Some(link) = self.find(&reached).filter(|node| node.meta.is_symlink()) else { continue };
            links += 1;
            anyhow::ensure!(
                links <= MOST_LINKS,
                Kind::INVALID.because(format!("`{path}` is a loop of symlinks, or a chain of more than {MOST_LINKS}"))
            );
            let mut target = fs_err::read_link(link.location())?;
            reached = reached.parent().unwrap_or_default();
            if target.is_absolute() {
                target = target.strip_prefix(checkout).map_err(|_| leaves())?.into();
                reached = RelPath::default();
            }
            ahead.extend(target.iter().rev().map(Into::into));
        }
        Ok(reached)
    }

    /// The file's bytes, or the link's target.
    pub fn open(&self) -> io::Result<Box<dyn io::Read>> {
        Ok(match self.meta.is_symlink() {
            true => Box::new(io::Cursor::new(Bytes::from_os(fs_err::read_link(self.location())?).0)),
            false => Box::new(fs_err::File::open(self.location())?),
        })
    }

    pub fn hash(&self) -> io::Result<Entry> {
        Ok(self.entry(blake3::Hasher::new().update_reader(self.open()?)?.finalize().into()))
    }

    pub fn store(&self, store: &Store) -> Result<Entry> {
        Ok(self.entry(store.put_from(self.open()?)?))
    }

    pub fn entry(&self, blob: Hash) -> Entry {
        match self.meta.is_symlink() {
            true => Entry::Symlink { target: blob },
            false => Entry::File { content: blob, mode: self.meta.mode() & 0o777 },
        }
    }
}

fn is_content(meta: &Metadata) -> bool {
    meta.is_file() || meta.is_symlink()
}

pub fn is_whiteout(meta: &Metadata) -> bool {
    meta.file_type().is_char_device() || meta.file_type().is_fifo()
}

/// An opaque folder replaced the one below it, whose files do not show through.
pub fn is_opaque(folder: &Path) -> bool {
    let mut value = [0];
    rustix::fs::lgetxattr(folder, "user.overlay.opaque", &mut value).is_ok() && value == *b"y"
}

/// Marks `path` as deleted. Containers refuse the kernel's own marker, and copy views do not need it.
pub fn whiteout(path: &Path, kind: ViewKind) -> Result<()> {
    let marker = if kind == ViewKind::Overlay { FileType::CharacterDevice } else { FileType::Fifo };
    rustix::fs::mknodat(CWD, path, marker, Mode::empty(), 0)
        .with_context(|| format!("cannot create `{}`", path.display()))
}

/// Creates `path`, which must not exist. The file is returned so that it can be synced.
pub fn materialise(entry: Entry, path: &Path, store: &Store) -> Result<Option<fs_err::File>> {
    match entry {
        Entry::Symlink { target } => {
            Ok(fs_err::os::unix::fs::symlink(Bytes(store.get(target)?).as_path(), path).map(|()| None)?)
        }
        Entry::File { content, mode } => {
            let mut file = fs_err::OpenOptions::new().write(true).create_new(true).open(path)?;
            file.set_permissions(Permissions::from_mode(mode & 0o777))?;
            store.copy_blob(content, &mut file)?;
            Ok(Some(file))
        }
    }
}

pub fn entries(folder: &Path) -> Result<Vec<std::fs::DirEntry>> {
    if let Some(above) = folder.ancestors().nth(DEEPEST).and(folder.ancestors().nth(DEEPEST - 20)) {
        let why = format!("the folders in `{}` are too deep: more than {DEEPEST} levels", above.display());
        return Err(Kind::INVALID.because(why).into());
    }
    match std::fs::read_dir(folder).and_then(Iterator::collect) {
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound | ErrorKind::NotADirectory) =>
        {
            Ok(Vec::new())
        }
        entries => entries.with_context(|| format!("cannot list `{}`", folder.display())),
    }
}

pub fn names_in<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Result<BTreeSet<OsString>> {
    let mut names = BTreeSet::new();
    for folder in folders {
        names.extend(entries(folder)?.iter().map(std::fs::DirEntry::file_name));
    }
    Ok(names)
}

/// Gives the owner back the use of something that a job locked, without following a link.
pub fn unlock(path: &Path, meta: &Metadata) {
    let needed = if meta.is_dir() { 0o700 } else { 0o400 };
    if !meta.is_symlink() && meta.mode() & needed != needed {
        let _ = std::fs::set_permissions(path, Permissions::from_mode(meta.mode() | needed));
    }
}

/// Removes whatever is at `path`, read-only folders included. For swarm's own folders only.
pub fn remove_tree(path: &Path) {
    let Ok(meta) = path.symlink_metadata() else { return };
    if !meta.is_dir() {
        let _ = std::fs::remove_file(path);
    } else if std::fs::remove_dir(path).is_err() {
        unlock(path, &meta);
        entries(path).into_iter().flatten().for_each(|entry| remove_tree(&entry.path()));
        // The second takes what is too deep to list.
        let _ = std::fs::remove_dir(path).or_else(|_| std::fs::remove_dir_all(path));
    }
}
