//! Deleting runs, and freeing what no run needs.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};

use crate::{
    agent::Session,
    engine::{Host, recover_if_abandoned},
    exec::{RunDir, free_copies},
    model::{RunId, Status},
    store::{Freed, RunFilter, RunRecord, Store},
    workspace::{Workspace, remove_tree},
};

/// A probe takes seconds, so a folder of this age is one that a kill left.
const ABANDONED: Duration = Duration::from_secs(3600);

/// The checkout keeps what the run landed. The run's blobs are left to `collect_garbage`.
pub fn delete_run(host: &Host, run: &RunRecord) -> Result<()> {
    let (store, id) = (&host.store, &run.id);
    ensure!(run.status != Status::Running, "run {id} is still running; stop it first with `swarm cancel {id}`");
    let _owner = store.lock_run(id)?;
    let is_landing = || store.pending_landings(&run.workspace).map(|all| all.iter().any(|(_, it)| it.run == *id));
    if is_landing()? {
        let workspace = Workspace::open(&run.workspace, store)
            .map_err(|error| error.context(format!("run {id} was cut off while it landed files, and is kept")))?;
        recover_if_abandoned(host, &workspace, id)?;
        ensure!(!is_landing()?, "run {id} is in the middle of a landing, and is kept; resume or undo it first");
    }
    store.forget_run(id)?;
    remove_tree(&store.output_dir(id));
    remove_tree(&store.run_dir(id));
    Ok(())
}

/// With `dry`, it only counts.
pub fn collect_garbage(store: &Store, dry: bool) -> Result<Freed> {
    let (mut freed, trash) = (store.collect_blobs(dry, Session::parts)?, store.dir().join("runs/.trash"));
    for (id, dir) in run_folders(store)? {
        let Some(owner) = store.try_lock_run(&id)? else { continue };
        // A run that can go on needs its agents' unfinished work, and one that has yet to end its layers too.
        let mut unneeded = match store.is_unfinished(&id)? {
            false => vec![dir.clone()],
            true if RunFilter::ACTIVE.contains(&store.find_run(&id.0, &dir)?.status) => vec![dir.join("tmp")],
            true => vec![dir.join("tmp"), dir.join("layers")],
        };
        unneeded.retain(|folder| folder.exists());
        if !dry && !RunDir::rescue(&dir) {
            continue;
        }
        // While the lock is held the run looks live and cannot be resumed, so the slow work comes after.
        for folder in unneeded.iter_mut().filter(|_| !dry) {
            let place = trash.join(format!("{:016x}", fastrand::u64(..)));
            fs_err::create_dir_all(&trash)?;
            fs_err::rename(std::mem::replace(folder, place.clone()), place)?;
        }
        drop(owner);
        freed.folders += unneeded.len() as u64;
        freed.bytes += unneeded.iter().map(|folder| size_on_disk(folder)).sum::<u64>();
    }
    for dir in leftovers(store)? {
        (freed.folders, freed.bytes) = (freed.folders + 1, freed.bytes + size_on_disk(&dir));
        if !dry {
            remove_tree(&dir);
        }
    }
    // After the runs' folders, since an agent's edits have been taken out of them by now.
    for dir in workspace_folders(store)? {
        free_copies(&dir, |folder| {
            (freed.folders, freed.bytes) = (freed.folders + 1, freed.bytes + size_on_disk(folder));
            (!dry).then(|| remove_tree(folder));
        })?;
    }
    if !dry {
        remove_tree(&trash);
    }
    Ok(freed)
}

/// The folders of probes that were killed, the caches and pins that runs left for later ones, and the output of runs that have gone.
fn leftovers(store: &Store) -> Result<Vec<PathBuf>> {
    let mut found = store.entries("probes")?;
    found.retain(|dir| {
        let age = dir.symlink_metadata().and_then(|meta| meta.modified()).ok().and_then(|at| at.elapsed().ok());
        dir.join("upper").is_dir() && age.is_some_and(|age| age > ABANDONED)
    });
    // A live run has moved those that it uses into its own folder.
    let workspaces = workspace_folders(store)?;
    found.extend(workspaces.flat_map(|dir| ["caches", "pins"].map(|name| dir.join(name))).filter(|dir| dir.is_dir()));
    // `SWARM_HOME` may have had a `logs` folder already, so only what looks like swarm's goes.
    let is_output = |file: &PathBuf| {
        let name = file.file_name().and_then(|name| name.to_str()?.split_once('.'));
        matches!(name, Some((generation, "out" | "log")) if generation.parse::<u64>().is_ok())
    };
    for dir in store.entries("logs")? {
        // A run is in the journal before it has any output.
        if let Some(run) = run_named(&dir)
            && !store.has_run(&run)?
            && store.entries(&dir)?.iter().all(is_output)
        {
            found.push(dir);
        }
    }
    Ok(found)
}

fn workspace_folders(store: &Store) -> Result<impl Iterator<Item = PathBuf>> {
    Ok(store.entries("workspaces")?.into_iter().filter(|dir| dir.file_name().is_some_and(|name| name.len() == 32)))
}

fn run_named(dir: &Path) -> Option<RunId> {
    RunId::parse(dir.file_name()?.to_str().filter(|_| dir.is_dir())?)
}

/// `SWARM_HOME` may have had a `runs` folder already, so only what is swarm's, or looks like it, may go.
fn run_folders(store: &Store) -> Result<Vec<(RunId, PathBuf)>> {
    let is_ours = |entry: &PathBuf| {
        ["landing", "landing.new", "layers", "logs", "tmp", "unfinished"].iter().any(|name| entry.ends_with(name))
    };
    let mut found = Vec::new();
    for dir in store.entries("runs")? {
        if let Some(run) = run_named(&dir)
            && (store.has_run(&run)? || store.entries(&dir)?.iter().all(is_ours))
        {
            found.push((run, dir));
        }
    }
    Ok(found)
}

fn size_on_disk(path: &Path) -> u64 {
    let Ok(meta) = path.symlink_metadata() else { return 0 };
    let entries = meta.is_dir().then(|| std::fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    meta.blocks() * 512 + entries.map(|entry| size_on_disk(&entry.path())).sum::<u64>()
}
