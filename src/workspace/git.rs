//! A git repository, as far as the host reads it: its index, its objects and its branch.

use std::{
    ffi::OsStr,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow, ensure};
use gix_index::hash::{Kind as ObjectHash, ObjectId};

use super::stamp::Stamp;
use crate::{
    config::Environment,
    model::{Bytes, tail},
};

/// What a git hook that calls swarm would pass on, and which would aim git at the hook's repository.
const REPOSITORY_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

/// Gives git's stdout. It has the user's credentials, but runs no hook, and no program that an address names.
pub fn git(environment: &Environment, arguments: &[&OsStr], stdin: &[u8]) -> Result<Vec<u8>> {
    let mut input = tempfile::tempfile()?;
    input.write_all(stdin)?;
    input.rewind()?;
    let output = Command::new("git")
        .env_clear()
        .envs(environment.0.iter().filter(|(name, _)| !REPOSITORY_VARIABLES.contains(&name.as_str())))
        .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
        .args(["--no-replace-objects", "-c", "core.hooksPath=/dev/null"])
        .args(arguments)
        .stdin(input)
        .output()
        .context("cannot run `git`")?;
    ensure!(output.status.success(), "git says: {}", tail(&output.stderr));
    Ok(output.stdout)
}

/// None if it fails.
pub fn ask_git(place: &Path, arguments: &[&dyn AsRef<OsStr>]) -> Option<Vec<u8>> {
    let words = ["-C".as_ref(), place.as_os_str()].into_iter().chain(arguments.iter().map(|word| word.as_ref()));
    git(&Environment::of_this_process(), &words.collect::<Vec<_>>(), b"").ok()
}

pub struct Repository {
    top: PathBuf,
    /// Holds its index and `HEAD`.
    own: PathBuf,
    /// What its linked worktrees share.
    common: PathBuf,
    index_stamp: Option<Stamp>,
    index: OnceLock<Result<gix_index::File, String>>,
}

impl Repository {
    pub fn at(top: &Path) -> Option<Self> {
        let pointer = |file: &Path, prefix: &[u8]| {
            let text = std::fs::read(file).ok()?;
            file.parent()?.join(Bytes(text.strip_prefix(prefix)?.trim_ascii().into()).as_path()).canonicalize().ok()
        };
        let dot_git = top.join(".git");
        let own = if dot_git.metadata().ok()?.is_dir() { dot_git } else { pointer(&dot_git, b"gitdir:")? };
        let common = pointer(&own.join("commondir"), b"").unwrap_or_else(|| own.clone());
        Some(Self { top: top.into(), index_stamp: Stamp::at(&own.join("index")), own, common, index: OnceLock::new() })
    }

    pub fn top(&self) -> &Path {
        &self.top
    }

    pub fn own_dir(&self) -> &Path {
        &self.own
    }

    pub fn common_dir(&self) -> &Path {
        &self.common
    }

    pub fn index_stamp(&self) -> Option<Stamp> {
        self.index_stamp
    }

    /// The nearest one at or above `place`.
    pub fn holding(place: &Path) -> Option<Self> {
        place.ancestors().find_map(Self::at)
    }

    /// None before the first `git add`.
    pub fn index(&self) -> Result<Option<&gix_index::File>> {
        let file = self.own.join("index");
        let read = |hash| gix_index::File::at(&file, hash, true, Default::default()).map_err(|why| why.to_string());
        let index = self.index_stamp.map(|_| {
            let index = self.index.get_or_init(|| read(ObjectHash::Sha1).or_else(|_| read(ObjectHash::Sha256)));
            index.as_ref().map_err(|why| anyhow!("cannot read git's index, `{}`: {why}", file.display()))
        });
        index.transpose()
    }

    /// The name of the branch that is checked out, or `HEAD` if none is.
    pub fn branch(&self) -> String {
        let mut head = std::fs::read(self.own.join("HEAD")).unwrap_or_default();
        // With reftable, the file is only a placeholder.
        if head.trim_ascii().ends_with(b"/.invalid") {
            head = ask_git(&self.top, &[&"symbolic-ref", &"HEAD"]).unwrap_or_default();
        }
        String::from_utf8_lossy(&head).trim().split_once("refs/heads/").map_or("HEAD", |(_, name)| name).into()
    }

    /// The bytes of a file of `size` that the index knew as `id`. Git's line ends and filters may lie between the two.
    pub fn contents(&self, id: ObjectId, place: &Path, size: u64) -> Option<Vec<u8>> {
        let (id, fits) = (id.to_string(), |bytes: &Vec<u8>| bytes.len() as u64 == size);
        let path = place.strip_prefix(&self.top).ok()?;
        // Naming the folder lets root read another user's objects. Their filters are still not run.
        let raw = ask_git(&self.top, &[&"--git-dir", &self.own, &"cat-file", &"blob", &id])?;
        let checked_out = || ask_git(&self.top, &[&"cat-file", &"--filters", &"--path", &path, &id]).filter(fits);
        // What git drops when it adds a file, it does not put back. It can still tell a file that was only touched.
        let untouched = || {
            let bytes = std::fs::read(place).ok().filter(fits)?;
            let words = ["-C".as_ref(), self.top.as_os_str(), "hash-object".as_ref(), "--stdin".as_ref()];
            let words = [&words[..], &["--path".as_ref(), path.as_os_str()]].concat();
            (git(&Environment::of_this_process(), &words, &bytes).ok()?.trim_ascii() == id.as_bytes()).then_some(bytes)
        };
        let with_returns =
            || Some(raw.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..])).filter(fits);
        if fits(&raw) { Some(raw) } else { checked_out().or_else(untouched).or_else(with_returns) }
    }
}
