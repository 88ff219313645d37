//! The user's checkout and what tasks see of it: trees, revisions, views, changes and landing.

mod adopt;
mod fence;
mod git_dir;
mod harvest;
mod hashes;
mod history;
mod landing;
mod layer;
mod mirror;
mod patch;
mod reconcile;
mod revision;
mod rules;
mod stack;
mod stranded;
mod view;

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{PoisonError, RwLock, RwLockReadGuard},
};

use anyhow::{Context, Result, ensure};

pub use adopt::Adopt;
pub use fence::{Fence, Needs, PoolPaths};
pub use harvest::{Harvest, Policy};
pub use history::{Clocks, Moment};
pub use layer::{Shelf, Tree, boot};
pub use mirror::Mirror;
pub use patch::{from_repository_top, patch};
pub use reconcile::{Survival, conflict};
pub use revision::Revision;
pub use stack::{Node, remove_tree};
pub use view::{Opened, View, ViewKind};

use crate::{
    model::{Entry, RelPath},
    store::Store,
};

pub struct Workspace {
    root: PathBuf,
    store: Store,
    /// Held for writing while files land, so that no reader sees half a change.
    history: RwLock<history::History>,
    rules: rules::RuleCache,
    hashes: hashes::HashCache,
}

impl Workspace {
    /// The real path of a folder given by the user.
    pub fn locate(dir: &Path) -> Result<PathBuf> {
        let root = dir.canonicalize().with_context(|| format!("cannot use `{}` as the workspace", dir.display()))?;
        ensure!(root.is_dir(), "cannot use `{}` as the workspace: it is not a folder", dir.display());
        Ok(root)
    }

    pub fn open(dir: &Path, store: &Store) -> Result<Self> {
        let root = Self::locate(dir)?;
        ensure!(
            !store.dir().starts_with(&root),
            "the workspace `{}` holds swarm's own state, `{}`; run in a project's folder, or set `SWARM_HOME` to one outside it",
            root.display(),
            store.dir().display()
        );
        let hashes = hashes::HashCache::new(store.workspace_dir(&root).join("hashes-1"));
        Ok(Self { root, store: store.clone(), history: RwLock::default(), rules: rules::RuleCache::default(), hashes })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A user namespace maps one user and one group, and an overlay cannot write the files of any other.
    pub fn is_users_own(&self) -> bool {
        let own = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        self.root.metadata().is_ok_and(|meta| (meta.uid(), meta.gid()) == own)
    }

    /// No change lands while the result lives.
    pub fn pause_landings(&self) -> impl Sized {
        self.history()
    }

    /// Whether this run's landings, and nothing else, led from `old` to `current`.
    pub fn has_led(&self, path: &RelPath, old: Option<Entry>, current: Option<Entry>) -> bool {
        self.history().explains(path, old, current)
    }

    fn history(&self) -> RwLockReadGuard<'_, history::History> {
        self.history.read().unwrap_or_else(PoisonError::into_inner)
    }
}
