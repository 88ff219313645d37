//! The needs of a project that its user has agreed to. Nothing in a workspace widens a grant by itself.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::Path};

use anyhow::Result;

use crate::{
    model::{Hash, Project},
    store::Store,
};

fn key(root: &Path) -> String {
    format!("trust/{}", Hash::of(root.as_os_str().as_bytes()))
}

/// Whether each of its needs was on the list that was last trusted there.
pub fn is_trusted(store: &Store, root: &Path, project: &Project) -> Result<bool> {
    let trusted: BTreeSet<String> =
        if project.needs.is_empty() { BTreeSet::new() } else { store.shared(&key(root))? };
    Ok(project.needs.iter().all(|need| trusted.contains(need)))
}

/// In place of whatever was trusted there before.
pub fn trust(store: &Store, root: &Path, needs: &[String]) -> Result<()> {
    store.update_shared(&key(root), |trusted: &mut BTreeSet<String>| *trusted = needs.iter().cloned().collect())
}
