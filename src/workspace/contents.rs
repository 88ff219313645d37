//! Gets the contents that a file had in a snapshot: from the checkout while it has them, or else from where they are kept.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Result;

use super::{
    checkout::Workspace,
    files::{entry_at, entry_of, materialise, remove_tree},
    git::Repository,
    snapshot::{File, Kept, Node, Snapshot},
    stamp::Stamp,
    walk::{Detail, LARGEST_KEPT, snapshot},
};
use crate::model::{Entry, Failure, Hash, Kind, RelPath};

fn is_in_place(file: &File, place: &Path) -> bool {
    file.is_settled && Stamp::at(place) == Some(file.stamp)
}

/// Puts them in the store. It fails with `conflict` if they have gone.
pub fn store_file(workspace: &Workspace, path: &RelPath, file: &File) -> Result<Entry> {
    let (place, store) = (path.under(workspace.root()), workspace.store());
    if let Some(entry) = file.entry().filter(|_| file.kept == Kept::Store) {
        return Ok(entry);
    }
    if (is_in_place(file, &place) || file.hash.is_some() && entry_at(&place, None)? == file.entry())
        && let Some(entry) = entry_at(&place, Some(store))?
        && (is_in_place(file, &place) || Some(entry) == file.entry())
    {
        return Ok(entry);
    }
    let repository = place.parent().and_then(Repository::holding);
    let bytes = match (file.kept, repository) {
        (Kept::Git(id), Some(repository)) => repository.contents(id, &place, file.stamp.size),
        _ => None,
    };
    let bytes = bytes.filter(|bytes| file.hash.is_none_or(|hash| hash == Hash::of(bytes)));
    Ok(entry_of(file.mode, store.put(&bytes.ok_or_else(|| lost(path))?)?))
}

/// An `earlier` snapshot with all its hashes, for a job to start from again. A file that is lost is as it is now.
pub fn revive(workspace: &Workspace, earlier: &Snapshot) -> Result<Snapshot> {
    let now = snapshot(workspace, Detail::ALL)?;
    let mut revived = now.clone();
    for top in now.differences(earlier) {
        revived.set(&top, earlier.find(&top).cloned());
        for path in earlier.find(&top).into_iter().flat_map(|node| node.files(&top)) {
            let stored = |file: &File| {
                let hash = Some(store_file(workspace, &path, file).ok()?.blob());
                Some(File { hash, kept: Kept::Store, ..*file })
            };
            revived.set(&path, earlier.file(&path).and_then(stored).or(now.file(&path).copied()).map(Node::File));
        }
    }
    Ok(revived)
}

fn lost(path: &RelPath) -> Failure {
    Kind::CONFLICT.because(format!(
        "`{path}` changed in the meantime, and there is no copy of what it held: git has none, and swarm keeps none \
         of a file that is over {} MiB or holds a secret",
        LARGEST_KEPT >> 20
    ))
}

/// Writes them to `copy`, which must not exist. They share blocks with the checkout's where the file system can do that.
pub fn copy_file(workspace: &Workspace, path: &RelPath, file: &File, copy: &Path) -> Result<()> {
    let place = path.under(workspace.root());
    if file.mode & 0o170000 == 0o100000 && is_in_place(file, &place) {
        match std::fs::copy(&place, copy) {
            Ok(_) if is_in_place(file, &place) => return Ok(()),
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return Ok(fs_err::File::create(copy)?.set_permissions(Permissions::from_mode(0o0))?);
            }
            _ => remove_tree(copy),
        }
    }
    materialise(store_file(workspace, path, file)?, copy, workspace.store()).map(drop)
}
