//! Single files and folders on disk.

use std::{
    fs::{DirEntry, Metadata, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    config::if_there,
    model::{Bytes, Entry, Hash, Kind},
    store::Store,
};

/// From the root of the file system. It bounds the walks that also enter ignored folders.
const DEEPEST: usize = 160;

/// A folder that has gone or may not be read is empty, as it is to a job.
pub fn entries(folder: &Path) -> Result<Vec<DirEntry>> {
    if let Some(above) = folder.ancestors().nth(DEEPEST).and(folder.ancestors().nth(DEEPEST - 20)) {
        let why = format!("the folders in `{}` are too deep: more than {DEEPEST} levels", above.display());
        return Err(Kind::INVALID.because(why).into());
    }
    match std::fs::read_dir(folder).and_then(Iterator::collect) {
        Err(error) if is_out_of_reach(&error) => Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list `{}`", folder.display())),
    }
}

pub fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// A file's bytes, or a link's target.
pub fn open_item(place: &Path, meta: &Metadata) -> io::Result<Box<dyn io::Read>> {
    Ok(match meta.is_symlink() {
        true => Box::new(io::Cursor::new(Bytes::from_os(fs_err::read_link(place)?).0)),
        false => Box::new(fs_err::File::open(place)?),
    })
}

pub fn hash_of(source: impl io::Read) -> io::Result<Hash> {
    Ok(blake3::Hasher::new().update_reader(source)?.finalize().into())
}

/// `mode` is as `stat` gives it.
pub fn entry_of(mode: u32, blob: Hash) -> Entry {
    match mode & 0o170000 {
        0o120000 => Entry::Symlink { target: blob },
        _ => Entry::File { content: blob, mode: mode & 0o777 },
    }
}

/// None for anything but a file or a link. With a store, its contents are put there.
pub fn entry_at(place: &Path, store: Option<&Store>) -> Result<Option<Entry>> {
    let Some(meta) = place.symlink_metadata().ok().filter(|meta| meta.is_file() || meta.is_symlink()) else {
        return Ok(None);
    };
    let Some(source) = if_there(open_item(place, &meta))? else { return Ok(None) };
    let blob = match store {
        Some(store) => store.put_from(source)?,
        None => hash_of(source)?,
    };
    Ok(Some(entry_of(meta.mode(), blob)))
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

/// Gives the owner back the use of something that a job locked, without following a link.
pub fn unlock(path: &Path, meta: &Metadata) {
    let needed = if meta.is_dir() { 0o700 } else { 0o400 };
    if !meta.is_symlink() && meta.mode() & needed != needed {
        let _ = std::fs::set_permissions(path, Permissions::from_mode(meta.mode() | needed));
    }
}

/// A folder of swarm's own that goes when this does, even if a job has locked parts of it.
pub struct Temporary(pub PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        remove_tree(&self.0);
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
