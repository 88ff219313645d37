//! Who owns a run, and who may write to a checkout. The kernel frees both when their holder dies.

use std::{
    fs::{File, TryLockError},
    os::unix::{
        ffi::OsStrExt,
        fs::{FileExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};

use super::Store;
use crate::{
    config::if_there,
    model::{EffectId, Hash, RunId},
};

pub struct Lock {
    _held: Vec<File>,
}

fn is_taken(attempt: Result<(), TryLockError>) -> Result<bool> {
    match attempt {
        Err(TryLockError::Error(error)) => Err(error.into()),
        attempt => Ok(attempt.is_ok()),
    }
}

fn name_of(folder: &Path) -> String {
    Hash::of(folder.as_os_str().as_bytes()).to_string()[..32].into()
}

impl Store {
    /// Holds the run's views and layers, and is also its lock.
    pub fn run_dir(&self, run: &RunId) -> PathBuf {
        self.dir().join("runs").join(&run.0)
    }

    /// Holds what the run's detached owners printed.
    pub fn output_dir(&self, run: &RunId) -> PathBuf {
        self.dir().join("logs").join(&run.0)
    }

    /// Holds what all runs on one workspace share.
    pub fn workspace_dir(&self, workspace: &Path) -> PathBuf {
        self.dir().join("workspaces").join(name_of(workspace))
    }

    pub fn lock_run(&self, run: &RunId) -> Result<Lock> {
        // `is_live` in another process holds the lock for an instant.
        for _ in 0..20 {
            fs_err::create_dir_all(self.run_dir(run))?;
            if let Some(lock) = self.try_lock_run(run)? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        bail!("run {run} is still running in another process")
    }

    /// None also if the run has no folder. Its last holder may have taken that away, and a lock on it would be void.
    pub fn try_lock_run(&self, run: &RunId) -> Result<Option<Lock>> {
        let Some(folder) = if_there(fs_err::File::open(self.run_dir(run)))? else { return Ok(None) };
        let inode = folder.metadata()?.ino();
        let is_ours =
            is_taken(folder.file().try_lock())? && self.run_dir(run).metadata().is_ok_and(|now| now.ino() == inode);
        Ok(is_ours.then(|| Lock { _held: vec![folder.into()] }))
    }

    /// Where a job's output is while it runs.
    pub fn live_log(&self, run: &RunId, effect: EffectId) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|stream| self.run_dir(run).join(format!("logs/{effect}.{stream}")))
    }

    pub fn is_live(&self, run: &RunId) -> bool {
        File::open(self.run_dir(run)).is_ok_and(|dir| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The lock, or else a run that holds it. It is shared in each folder above, so that no run can write there.
    pub fn try_lock_checkout(&self, workspace: &Path, run: &RunId) -> Result<Result<Lock, String>> {
        let mut held = Vec::new();
        for folder in workspace.ancestors() {
            let path = self.dir().join("workspaces").join(name_of(folder) + ".lock");
            let file: File = fs_err::OpenOptions::new().read(true).write(true).create(true).open(&path)?.into();
            if !is_taken(if held.is_empty() { file.try_lock() } else { file.try_lock_shared() })? {
                return Ok(Err(fs_err::read_to_string(path)?));
            }
            held.push(file);
        }
        held.iter().try_for_each(|file| file.write_all_at(run.0.as_bytes(), 0))?;
        Ok(Ok(Lock { _held: held }))
    }
}
