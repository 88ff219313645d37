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
use crate::model::{EffectId, Hash, RunId};

pub struct Lock {
    _held: File,
}

fn try_lock(file: File) -> Result<Option<Lock>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock { _held: file })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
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
        self.dir().join("workspaces").join(&Hash::of(workspace.as_os_str().as_bytes()).to_string()[..32])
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
        let folder = match fs_err::File::open(self.run_dir(run)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            folder => folder?,
        };
        let inode = folder.metadata()?.ino();
        Ok(try_lock(folder.into())?.filter(|_| self.run_dir(run).metadata().is_ok_and(|now| now.ino() == inode)))
    }

    /// Where a job's output is while it runs.
    pub fn live_log(&self, run: &RunId, effect: EffectId) -> [PathBuf; 2] {
        ["stdout", "stderr"].map(|stream| self.run_dir(run).join(format!("logs/{effect}.{stream}")))
    }

    pub fn is_live(&self, run: &RunId) -> bool {
        File::open(self.run_dir(run)).is_ok_and(|dir| matches!(dir.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// The lock, or else the run that holds it.
    pub fn try_lock_checkout(&self, workspace: &Path, run: &RunId) -> Result<Result<Lock, String>> {
        fs_err::create_dir_all(self.workspace_dir(workspace))?;
        let path = self.workspace_dir(workspace).join("lock");
        let Some(lock) = try_lock(fs_err::OpenOptions::new().write(true).create(true).open(&path)?.into())? else {
            return Ok(Err(fs_err::read_to_string(path)?));
        };
        lock._held.write_all_at(run.0.as_bytes(), 0)?;
        Ok(Ok(lock))
    }
}
