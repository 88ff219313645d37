//! Reads and writes a file that a person also edits.

use std::{
    io::{self, ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Saving {
    /// A new file is for its owner alone, as settings may come to hold keys.
    Settings,
    Source,
    /// A file that is there already stays.
    NewSource,
}

/// None for a file that does not exist.
pub fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

/// Writes all or nothing, and says which. A link, as from a folder of dotfiles, stays a link, and a file keeps its mode.
pub fn save(path: &Path, bytes: &[u8], saving: Saving) -> Result<bool> {
    let write = || {
        let follows = path.is_symlink() && saving != Saving::NewSource;
        let path = if follows { fs_err::canonicalize(path) } else { std::path::absolute(path) }?;
        let folder = path.parent().context("it is not a file")?;
        fs_err::create_dir_all(folder)?;
        let mode = PermissionsExt::from_mode(if saving == Saving::Settings { 0o600 } else { 0o666 });
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(folder)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        match if saving == Saving::NewSource { file.persist_noclobber(&path) } else { file.persist(&path) } {
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            saved => anyhow::Ok(saved.map(|_| true)?),
        }
    };
    write().with_context(|| format!("cannot write `{}`", path.display()))
}
