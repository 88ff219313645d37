//! Libraries: other projects' workflows and modules, pinned by hash.
//!
//! A library is a project. Its copy holds its own `swarm.toml` and `swarm.lock`, so its hash also pins its authority
//! and its dependencies.

pub mod copy;
mod manifest;

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};

pub use copy::{Contents, Files, Selection};
pub use manifest::{Authority, LOCK, Origin, Pin, Project, check_name};

use super::workflow_name;
use crate::workspace::MANIFEST;
use crate::{model::Hash, store::Source};

/// What the names of a library's files begin with, as in `lib:team/workflows/fix.lua`.
const PREFIX: &str = "lib:";

/// The library that a file is from, by what messages call the file.
pub fn scope_of(file: &str) -> Option<&str> {
    Some(file.strip_prefix(PREFIX)?.split_once('/')?.0)
}

/// The nearest folder above a script that has a `swarm.toml`.
pub fn project_of(script: &Path) -> Option<&Path> {
    script.ancestors().skip(1).find(|folder| folder.join(MANIFEST).is_file())
}

/// A fetched copy whose hash has been checked.
pub struct Library {
    /// Its name in the project, or `team.tools` for what `team` depends on as `tools`.
    pub scope: String,
    dir: PathBuf,
    contents: Arc<Contents>,
}

impl Library {
    /// None if the project names no such library.
    pub fn in_project(root: &Path, name: &str) -> Result<Option<Self>> {
        Self::pinned(&Project::read(root)?, name, name.into())
    }

    pub fn dependency(&self, name: &str) -> Result<Option<Self>> {
        Self::pinned(&self.contents.project, name, format!("{}.{name}", self.scope))
    }

    pub fn pinned(project: &Project, name: &str, scope: String) -> Result<Option<Self>> {
        let Some(pin) = project.pin(name)? else { return Ok(None) };
        let library = Self::open(scope, pin.hash)?;
        let stale = format!("`swarm.lock` does not show the authority that the library `{name}` declares");
        ensure!(*library.authority() == pin.allow, "{stale}; run `swarm lib update {name}`");
        Ok(Some(library))
    }

    fn open(scope: String, hash: Hash) -> Result<Self> {
        let contents = copy::open(hash).with_context(|| format!("cannot use the library `{scope}`"))?;
        Ok(Self { scope, dir: copy::dir(hash)?, contents })
    }

    /// The library that `place` gave this name and path for, and the file's path in it.
    pub fn holding<'a>(name: &'a str, path: &Path) -> Result<Option<(Self, &'a str)>> {
        let Some((scope, file)) = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('/')) else {
            return Ok(None);
        };
        let dir = path.ancestors().nth(file.split('/').count());
        let hash = dir.and_then(|dir| dir.file_name()?.to_str()?.parse().ok());
        let hash = hash.with_context(|| format!("`{PREFIX}` marks a library's file; write `./{name}`"))?;
        Ok(Some((Self::open(scope.into(), hash)?, file)))
    }

    pub fn of(source: &Source) -> Result<Option<Self>> {
        let Some(path) = &source.path else { return Ok(None) };
        Ok(Self::holding(&source.name, path.as_path())?.map(|(library, _)| library))
    }

    /// What messages call one of its files, and where that is.
    pub fn place(&self, file: &str) -> (String, PathBuf) {
        (format!("{PREFIX}{}/{file}", self.scope), self.dir.join(file))
    }

    pub fn file(&self, file: &str) -> Option<&[u8]> {
        self.contents.files.get(file).map(Vec::as_slice)
    }

    pub fn authority(&self) -> &Authority {
        &self.contents.project.manifest.allow
    }

    pub fn workflows(&self) -> Vec<String> {
        let files = self.contents.files.keys().filter_map(|file| file.strip_prefix("workflows/"));
        files.filter_map(workflow_name).map(Into::into).collect()
    }
}

/// Waits until no other process is changing the files of `folder`, and keeps them out while the result lives.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let lock: File = fs_err::File::open(folder)?.into();
    lock.lock()?;
    Ok(lock)
}

/// `new`, with the line endings that `old` has.
pub fn with_endings_of(old: &str, new: &str) -> String {
    let new = new.replace("\r\n", "\n");
    if old.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { new.replace('\n', "\r\n") } else { new }
}
