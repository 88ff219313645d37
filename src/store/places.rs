//! Where each run's project is, and what tells that folder from others once it has been moved.

use std::{
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use anyhow::Result;

use super::{Store, json_at};
use crate::model::{Bytes, Hash, RunId};

/// What a rename keeps. An inode alone is soon used again, so there is none where birth times are not kept.
pub fn folder_id(folder: &Path) -> Option<String> {
    let meta = folder.metadata().ok()?;
    Some(format!("{}:{}", meta.ino(), meta.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos()))
}

/// What a move to another file system keeps: the name, size and exact time of files at the top, and of one of git's.
pub fn file_marks(folder: &Path) -> impl Iterator<Item = String> {
    let top = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    [folder.join(".git/description")].into_iter().chain(top).filter_map(|path| {
        let meta = path.symlink_metadata().ok().filter(|meta| meta.is_file() && meta.mtime_nsec() != 0)?;
        Some(
            Hash::of(format!("{:?}", (path.file_name(), meta.len(), meta.mtime(), meta.mtime_nsec())).as_bytes())
                .short(),
        )
    })
}

/// As the run's latest owner found it. A run of store format 1 has neither an id nor marks.
pub struct Place {
    pub run: RunId,
    pub path: PathBuf,
    pub id: Option<String>,
    pub marks: Option<Vec<String>>,
}

impl Store {
    /// Of the runs that are not in `here`: those whose folder has its id, and those whose own id begins with `prefix`.
    pub fn places_elsewhere(&self, here: &Path, prefix: Option<&str>) -> Result<Vec<Place>> {
        let sql = "SELECT id, workspace, folder, marks FROM runs
                   WHERE (folder = ?2 OR id >= ?3 AND id < ?3 || '~') AND workspace != ?1";
        self.query(sql, (here.as_os_str().as_bytes(), folder_id(here), prefix), |row| {
            let path = Bytes(row.get(1)?).as_path().into();
            Ok(Place { run: RunId(row.get(0)?), path, id: row.get(2)?, marks: json_at(row, 3)? })
        })
    }
}
