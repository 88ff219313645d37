//! Deleting runs, and freeing what no run needs.

use std::{os::unix::fs::MetadataExt, path::Path};

use anyhow::{Result, ensure};

use crate::{
    engine::{Host, landing::recover_if_abandoned},
    model::{RunId, Status},
    store::{Freed, RunRecord, Store},
    workspace::{Workspace, remove_tree},
};

/// The checkout keeps what the run landed. The run's blobs are left to `collect_garbage`.
pub fn delete_run(host: &Host, run: &RunRecord) -> Result<()> {
    let (store, id) = (&host.store, &run.id);
    ensure!(run.status != Status::Running, "run {id} is still running; stop it first with `swarm cancel {id}`");
    let _owner = store.lock_run(id)?;
    let is_landing = || store.pending_landings(&run.workspace).map(|all| all.iter().any(|landing| landing.run == *id));
    if is_landing()? {
        let workspace = Workspace::open(&run.workspace, store)
            .map_err(|error| error.context(format!("run {id} was cut off while it landed files, and is kept")))?;
        recover_if_abandoned(host, &workspace, id)?;
        ensure!(!is_landing()?, "another process is completing a landing of run {id}; try again in a moment");
    }
    store.forget_run(id)?;
    remove_tree(&store.dir().join("logs").join(&id.0));
    remove_tree(&store.run_dir(id));
    Ok(())
}

/// With `dry`, it only counts.
pub fn collect_garbage(store: &Store, dry: bool) -> Result<Freed> {
    let (mut freed, trash) = (store.collect_blobs(dry)?, store.dir().join("runs/.trash"));
    for dir in store.run_dirs()? {
        let name = dir.file_name().and_then(|name| name.to_str());
        let Some(id) = name.filter(|name| is_run_id(name)).map(|name| RunId(name.into())) else { continue };
        let Some(owner) = store.try_lock_run(&id)? else { continue };
        // A run that can go on needs its layers and its agents' unfinished work.
        let unneeded = if store.is_unfinished(&id)? { dir.join("tmp") } else { dir };
        if !unneeded.exists() {
            continue;
        }
        // While the lock is held the run looks live and cannot be resumed, so the slow work comes after.
        let place = if dry { unneeded.clone() } else { trash.join(format!("{:016x}", fastrand::u64(..))) };
        if !dry {
            fs_err::create_dir_all(&trash)?;
            fs_err::rename(&unneeded, &place)?;
        }
        drop(owner);
        (freed.folders, freed.bytes) = (freed.folders + 1, freed.bytes + size_on_disk(&place));
    }
    if !dry {
        remove_tree(&trash);
    }
    Ok(freed)
}

fn is_run_id(name: &str) -> bool {
    name.len() == 6 && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
}

fn size_on_disk(path: &Path) -> u64 {
    let Ok(meta) = path.symlink_metadata() else { return 0 };
    let entries = meta.is_dir().then(|| std::fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    meta.blocks() * 512 + entries.map(|entry| size_on_disk(&entry.path())).sum::<u64>()
}
