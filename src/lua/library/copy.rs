//! A library's files, and the copies of them in swarm's state, each named by its hash.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};

use super::{LOCK, Project};
use crate::workspace::MANIFEST;
use crate::{config::Settings, model::Hash, store::locked, workspace::remove_tree};

const LARGEST: u64 = 32 << 20;

/// By path.
pub type Files = BTreeMap<String, Vec<u8>>;

pub struct Contents {
    pub files: Files,
    pub hash: Hash,
    pub project: Project,
}

impl Contents {
    pub fn new(files: Files) -> Result<Self> {
        Ok(Self { hash: hash_of(&files), project: Project::parse(files.get(MANIFEST), files.get(LOCK))?, files })
    }
}

fn hash_of(files: &Files) -> Hash {
    Hash::of_parts(&files.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes.as_slice()]).collect::<Vec<_>>())
}

/// Hidden names take in `.`, `..` and `.git`.
fn is_left_out(part: &str) -> bool {
    part.is_empty() || part.starts_with('.') || part == "node_modules"
}

/// Decides which of a folder's or a commit's files are the library.
#[derive(Default)]
pub struct Selection {
    bytes: u64,
}

impl Selection {
    /// A script can read nothing of a library but its Lua, so nothing else is taken.
    pub fn takes(&mut self, path: &str, is_plain_file: bool, size: u64) -> Result<bool> {
        if path.split('/').any(is_left_out) || !(path.ends_with(".lua") || [MANIFEST, LOCK].contains(&path)) {
            return Ok(false);
        }
        ensure!(is_plain_file, "`{path}` is a link or a special file, and a library holds only plain files");
        self.bytes += size;
        ensure!(self.bytes <= LARGEST, "it holds more than {} MiB of Lua", LARGEST >> 20);
        Ok(true)
    }
}

/// Follows no link.
pub fn read_folder(root: &Path) -> Result<Files> {
    let (mut files, mut selection, mut folders) = (Files::new(), Selection::default(), vec![String::new()]);
    while let Some(folder) = folders.pop() {
        for entry in fs_err::read_dir(root.join(&folder))? {
            let entry = entry?;
            let Some(name) = entry.file_name().into_string().ok().filter(|name| !is_left_out(name)) else { continue };
            let (path, meta) = (format!("{folder}{name}"), entry.metadata()?);
            if meta.is_dir() {
                folders.push(path + "/");
            } else if selection.takes(&path, meta.is_file(), meta.len())? {
                files.insert(path, fs_err::read(entry.path())?);
            }
        }
    }
    Ok(files)
}

/// In the user's state, whatever store a run has, so that a test's throwaway store sees the same copies.
fn folder() -> Result<PathBuf> {
    Ok(Settings::without_config()?.dirs.state.join("libraries"))
}

pub fn dir(hash: Hash) -> Result<PathBuf> {
    Ok(folder()?.join(hash.to_string()))
}

/// Reads a copy once in a process, so that the bytes that were checked are the ones that run.
pub fn open(hash: Hash) -> Result<Arc<Contents>> {
    static CHECKED: Mutex<BTreeMap<Hash, Arc<Contents>>> = Mutex::new(BTreeMap::new());
    let (mut checked, dir) = (locked(&CHECKED), dir(hash)?);
    if let Some(contents) = checked.get(&hash) {
        return Ok(contents.clone());
    }
    ensure!(dir.is_dir(), "it has not been fetched; run `swarm lib sync`");
    let changed = || format!("its copy in `{}` has been changed; `swarm lib sync` fetches it again", dir.display());
    let files = read_folder(&dir).ok().filter(|files| hash_of(files) == hash).with_context(changed)?;
    Ok(checked.entry(hash).or_insert(Arc::new(Contents::new(files)?)).clone())
}

pub fn keep(contents: &Contents) -> Result<()> {
    let (folder, dir) = (folder()?, dir(contents.hash)?);
    fs_err::create_dir_all(&folder)?;
    let _lock = super::lock_folder(&folder)?;
    if open(contents.hash).is_ok() {
        return Ok(());
    }
    let fresh = tempfile::tempdir_in(&folder)?;
    for (path, bytes) in &contents.files {
        let path = fresh.path().join(path);
        path.parent().map(fs_err::create_dir_all).transpose()?;
        fs_err::write(path, bytes)?;
    }
    remove_tree(&dir);
    Ok(fs_err::rename(fresh.path(), dir)?)
}
