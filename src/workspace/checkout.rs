//! The folder that a run works on, and what is remembered of it.

use std::{
    collections::{HashMap, HashSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use super::{
    git::Repository,
    hashes::HashCache,
    ignore::{Read, Repositories, Rules},
    secrets::is_env_file,
    snapshot::Snapshot,
    stamp::Stamp,
};
use crate::{
    model::{Bytes, Change, Globs, RelPath, Secrets},
    store::{RunRecord, Store, locked},
};

/// What a run's header and settings say of the checkout's files.
#[derive(Clone, Default)]
pub struct Limits {
    /// The ignored paths that these name are outputs.
    pub write: Globs,
    /// Neither these paths nor files that hold these secrets are copied to the store by a snapshot.
    pub hidden: Vec<PathBuf>,
    pub secrets: Secrets,
}

/// What a path is to a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Source,
    Output,
    Environment,
}

pub struct Workspace {
    root: PathBuf,
    store: Store,
    limits: Limits,
    /// Held for writing while files land, so that no reader sees half a change.
    landing: RwLock<()>,
    writes: AtomicU64,
    /// How this process's landings left each file, and the folders above it.
    landed: Mutex<HashMap<RelPath, Option<Stamp>>>,
    /// Those that walks and views have met.
    env_files: Mutex<Vec<PathBuf>>,
    repositories: Repositories,
    hashes: HashCache,
    /// With the time at which its walk began.
    latest: Mutex<Option<(Instant, Snapshot)>>,
}

impl Workspace {
    /// The real path of a folder given by the user.
    pub fn locate(dir: &Path) -> Result<PathBuf> {
        let root = dir.canonicalize().with_context(|| format!("cannot use `{}` as the workspace", dir.display()))?;
        ensure!(root.is_dir(), "cannot use `{}` as the workspace: it is not a folder", dir.display());
        Ok(root)
    }

    pub(super) fn hashes(&self) -> &HashCache {
        &self.hashes
    }

    pub(super) fn latest(&self) -> &Mutex<Option<(Instant, Snapshot)>> {
        &self.latest
    }

    pub fn open(dir: &Path, store: &Store) -> Result<Self> {
        let root = Self::locate(dir)?;
        ensure!(
            !store.dir().starts_with(&root),
            "the workspace `{}` holds swarm's own state, `{}`; run in a project's folder, or set `SWARM_HOME` to one outside it",
            root.display(),
            store.dir().display()
        );
        let hashes = HashCache::new(store.workspace_dir(&root).join("hashes-1"));
        let (limits, landing, writes, landed, env_files, repositories, latest) = Default::default();
        let store = store.clone();
        Ok(Self { root, store, limits, landing, writes, landed, env_files, repositories, hashes, latest })
    }

    /// With the outputs that the run had.
    pub fn of_run(run: &RunRecord, store: &Store) -> Result<Self> {
        let limits = Limits { write: run.program.outputs.clone(), ..Limits::default() };
        Ok(Self::open(run.folder()?, store)?.with_limits(limits))
    }

    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// For an ignored `path`, in the checkout or in the layer at `top`.
    pub fn note_environment(&self, top: &Path, path: &RelPath) {
        if is_env_file(&path.name()) {
            locked(&self.env_files).push(path.under(top));
        }
    }

    pub fn take_env_files(&self) -> Vec<PathBuf> {
        std::mem::take(&mut locked(&self.env_files))
    }

    pub fn is_hidden(&self, path: &RelPath) -> bool {
        self.limits.hidden.iter().any(|hidden| path.as_path().starts_with(hidden))
    }

    /// A user namespace maps one user and one group, and an overlay cannot write the files of any other.
    pub fn is_users_own(&self) -> bool {
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        self.root.metadata().is_ok_and(|meta| (meta.uid(), meta.gid()) == own)
    }

    /// None also if the one that holds the workspace ignores it.
    pub fn repository(&self) -> Option<Arc<Repository>> {
        self.rules(&RelPath::default(), None, &|_| None).repository().cloned()
    }

    pub fn branch(&self) -> Option<String> {
        self.repository().map(|repository| repository.branch())
    }

    /// No change lands while the result lives.
    pub fn pause_landings(&self) -> impl Sized {
        self.landing.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn begin_landing(&self) -> impl Sized {
        self.writes.fetch_add(1, Ordering::Relaxed);
        self.landing.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_landed(&self, change: &Change) {
        let paths: HashSet<_> = change.edits().flat_map(|edit| edit.path.lineage()).collect();
        locked(&self.landed).extend(paths.into_iter().map(|path| (path.clone(), Stamp::at(&path.under(&self.root)))));
    }

    /// Whether it was a landing of this process that gave `path` this stamp, or removed it.
    pub fn has_landed(&self, path: &RelPath, stamp: Option<Stamp>) -> bool {
        locked(&self.landed).get(path) == Some(&stamp)
    }

    /// How often the run has written to the checkout.
    pub fn writes(&self) -> u64 {
        self.writes.load(Ordering::Relaxed)
    }

    /// The rules in the folder at `path`, given those in the one above it.
    pub fn rules(&self, path: &RelPath, above: Option<&Arc<Rules>>, read: Read) -> Arc<Rules> {
        match above {
            Some(above) => above.enter(&path.name(), &self.repositories, read),
            None => Rules::at_root(&self.root, &self.repositories, read),
        }
    }

    /// For a path that git does not track, in the folder of `rules`. A folder is an output if it may hold one.
    pub fn class(&self, rules: &Rules, path: &RelPath, is_dir: bool, is_cache: &dyn Fn() -> bool) -> Class {
        match self.ignored(rules, path, is_dir, is_cache) {
            None => Class::Source,
            Some(ignored) if self.limits.write.takes(path, is_dir, Some(&ignored)) => Class::Output,
            Some(_) => Class::Environment,
        }
    }

    /// If such a path is ignored, the outermost ignored one that it is in.
    pub fn ignored(&self, rules: &Rules, path: &RelPath, is_dir: bool, is_cache: &dyn Fn() -> bool) -> Option<RelPath> {
        let root = rules.matching_root(&path.name(), is_dir, is_cache)?;
        Bytes::from_os(root.strip_prefix(&self.root).ok()?).try_into().ok()
    }
}
