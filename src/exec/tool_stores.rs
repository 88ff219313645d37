//! The tools' caches for copy views, which cannot write over the user's. A workspace has one store for its gates, and
//! one for other jobs, and both outlast a run.

use std::{
    collections::HashSet,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    needs::CacheUse,
    stand_in::{StandIn, make_inside},
};
use crate::{
    config::{Ecosystem, Home, TABLE, ecosystems},
    store::locked,
    workspace::{Workspace, entries},
};

const GATES: &str = "gates";
const WORK: &str = "work";

pub struct ToolStores {
    dir: PathBuf,
    /// Those that have the user's downloads as they were in this run.
    filled: Mutex<HashSet<&'static str>>,
    used: OnceLock<Vec<&'static Ecosystem>>,
}

impl ToolStores {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, filled: Mutex::default(), used: OnceLock::new() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn gates(&self) -> PathBuf {
        self.dir.join(GATES)
    }

    /// Other jobs are to have what setup has fetched with its tokens.
    pub fn note_setup(&self) {
        locked(&self.filled).remove(WORK);
    }

    /// Leads a job's home to its store, and gives that.
    pub fn link(&self, stand_in: &mut StandIn, home: &Home, usage: CacheUse, workspace: &Workspace) -> Result<PathBuf> {
        let (name, mut filled) = (if usage == CacheUse::Gates { GATES } else { WORK }, locked(&self.filled));
        let store = self.dir.join(name);
        // Until the run may have fetched something, the user's downloads will do, and what was built from them is fresh.
        let needs_downloads = usage != CacheUse::Users && (usage != CacheUse::Passing || !filled.is_empty());
        let used = needs_downloads.then(|| self.used.get_or_init(|| used_in(workspace)));
        let is_users = |cache: &str| {
            let has_it = |tool: &&Ecosystem| tool.downloads.iter().any(|it| Path::new(it).starts_with(cache));
            let owner = ecosystems().find(has_it);
            let is_enough = owner.is_some_and(|owner| !used.into_iter().flatten().any(|it| it.name == owner.name));
            (usage == CacheUse::Users || is_enough) && home.place(cache).exists()
        };
        stand_in.own_caches(home, &store, &is_users)?;
        if needs_downloads && !filled.contains(name) {
            for usual in used.into_iter().flatten().flat_map(|tool| &tool.downloads) {
                let sources = [home.place(usual)].into_iter().chain((name == WORK).then(|| self.gates().join(usual)));
                make_inside(&store, Path::new(usual))?;
                sources.filter(|it| it.is_dir()).try_for_each(|source| add_missing(&source, &store.join(usual)))?;
            }
            filled.insert(name);
        }
        Ok(store)
    }
}

/// Those with a mark anywhere in the repository.
fn used_in(workspace: &Workspace) -> Vec<&'static Ecosystem> {
    let repository = workspace.repository();
    let index = repository.as_ref().and_then(|git| git.index().ok()?);
    let paths = index.into_iter().flat_map(|index| index.entries().iter().map(|entry| entry.path(index)));
    let names: HashSet<_> = paths.filter_map(|path| path.rsplit(|byte| *byte == b'/').next()).collect();
    let has = |mark: &String| names.contains(mark.as_bytes()) || workspace.root().join(mark).exists();
    ecosystems().filter(|tool| tool.marks.iter().any(has)).collect()
}

/// Archives are linked to, and the small files about them copied, since a tool rewrites those.
fn add_missing(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(to)?;
    let (offered, present) = (entries(from)?, entries(to)?);
    let names: HashSet<_> = offered.iter().map(|entry| entry.file_name()).collect();
    let (gone, kept): (Vec<_>, Vec<_>) =
        present.iter().partition(|entry| !names.contains(&entry.file_name()) && !entry.path().exists());
    gone.iter().for_each(|link| drop(std::fs::remove_file(link.path())));
    let kept: HashSet<_> = kept.iter().map(|entry| entry.file_name()).collect();
    offered.par_iter().try_for_each(|entry| {
        let (source, place, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        let is_archive =
            || source.extension().is_some_and(|end| TABLE.archives.iter().any(|it| it.as_bytes() == end.as_bytes()));
        if kind.is_dir() {
            // A job could have left a link there, to lead the host's writes elsewhere.
            return if place.is_symlink() { Ok(()) } else { add_missing(&source, &place) };
        }
        // The tool fetches whatever cannot be taken.
        if !kept.contains(&entry.file_name()) && is_archive() {
            let _ = std::os::unix::fs::symlink(source, place);
        } else if !kept.contains(&entry.file_name()) && kind.is_file() {
            let draft = tempfile::NamedTempFile::new_in(to)?;
            let _ = std::fs::copy(source, &draft).map(|_| draft.persist_noclobber(place));
        }
        Ok(())
    })
}
