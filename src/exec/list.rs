//! Lists the files that a job would see.

use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::{composer::Composer, job::Files, stack::Stacked};
use crate::{
    model::{Globs, RelPath},
    workspace::{CACHE_TAG, Rules, Workspace},
};

/// Sorted. Ignored files are listed only for a glob that names them.
pub fn list(composer: &Composer, files: &Files, globs: &Globs) -> Result<Vec<RelPath>> {
    let ((folders, _in_use), workspace, change) = (composer.environment(files)?, composer.workspace(), files.change());
    let _no_landing = workspace.pause_landings();
    let mut paths = in_folder(workspace, globs, &RelPath::default(), &Stacked::root(folders)?, None)?;
    paths.retain(|path| !path.lineage().any(|it| change.edit(&it).is_some()));
    paths.extend(
        change.edits().filter(|edit| edit.after.is_some() && globs.matches(&edit.path)).map(|edit| edit.path.clone()),
    );
    paths.sort();
    Ok(paths)
}

fn in_folder(
    workspace: &Workspace,
    globs: &Globs,
    path: &RelPath,
    folder: &Stacked,
    above: Option<&Arc<Rules>>,
) -> Result<Vec<RelPath>> {
    let rules = workspace
        .rules(path, above, &|name| folder.child(name).map(|it| std::fs::read(it.location()).unwrap_or_default()));
    let (mut found, mut folders) = (Vec::new(), Vec::new());
    for (name, child) in folder.children()?.into_iter().filter(|(name, _)| name != ".git") {
        let (path, is_dir) = (path.join(&name), child.is_dir());
        let is_cache = || child.child(CACHE_TAG).is_some();
        let ignored =
            rules.tracked(&name, is_dir)?.is_none().then(|| workspace.ignored(&rules, &path, is_dir, &is_cache));
        match globs.takes(&path, is_dir, ignored.flatten().as_ref()) {
            true if is_dir => folders.push((path, child)),
            true => found.push(path),
            false => {}
        }
    }
    let below = folders.par_iter().map(|(path, child)| in_folder(workspace, globs, path, child, Some(&rules)));
    found.extend(below.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    Ok(found)
}
