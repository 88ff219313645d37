//! Writes a file of the user's settings.

use std::{io::Write, path::Path};

use anyhow::Result;

/// All at once. A link, as from a folder of dotfiles, stays a link, and the file keeps its mode.
pub fn save(file: &Path, text: &str) -> Result<()> {
    let real = if file.is_symlink() { fs_err::canonicalize(file)? } else { file.into() };
    let folder = real.parent().unwrap_or(&real);
    fs_err::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    if let Ok(old) = real.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    Ok(draft.persist(&real).map(drop)?)
}
