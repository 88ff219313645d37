//! Lets runs follow their project to another place.

use std::{os::unix::ffi::OsStrExt, path::Path};

use anyhow::Result;

use super::{RunRecord, Store, runs::folder_id, to_json};
use crate::model::{Bytes, RunId};

impl Store {
    /// Of the runs whose folder is no longer where it was: those whose folder is `here` now, and the `named` one.
    pub fn runs_moved_to(&self, here: &Path, named: Option<&RunId>) -> Result<Vec<RunId>> {
        let sql = "SELECT id, workspace, folder FROM runs WHERE (folder = ? OR id = ?) AND workspace != ?";
        let found = self.query(sql, (folder_id(here), named.map(|run| &run.0), here.as_os_str().as_bytes()), |row| {
            let (run, old, id) = (RunId(row.get(0)?), Bytes(row.get(1)?), row.get::<_, Option<String>>(2)?);
            let is_there =
                old.as_path().canonicalize().is_ok_and(|old| old != here && (id.is_none() || folder_id(&old) == id));
            Ok((!is_there).then_some(run))
        });
        Ok(found?.into_iter().flatten().collect())
    }

    /// The run takes `here` for its own folder only when it goes on there, so until then a wrong place can be put right.
    pub fn move_run(&self, RunRecord { id, workspace, mut program, .. }: RunRecord, here: &Path) {
        for path in program.modules.values_mut().chain([&mut program.script]).flat_map(|source| &mut source.path) {
            if let Ok(inside) = path.as_path().strip_prefix(&workspace) {
                *path = Bytes::from_os(here.join(inside));
            }
        }
        let sql = "UPDATE runs SET workspace = ?, folder = ifnull(folder, ''), program = ? WHERE id = ?";
        self.write(sql, (Bytes::from_os(here).0, to_json(&program), id.0));
    }
}
