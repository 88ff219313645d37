//! How one job's sandbox differs from the rest.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::network::Reach;
use crate::model::{Exec, Network};

/// Each job has these to itself.
pub const PRIVATE: [&str; 3] = ["/tmp", "/var/tmp", "/run"];

fn is_private(path: &Path) -> bool {
    PRIVATE.iter().any(|private| path.starts_with(private))
}

/// What one pool's CLI keeps outside the workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolPaths {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
}

impl PoolPaths {
    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain(&self.read_only)
    }
}

/// What becomes of a job's writes to the tools' caches. A gate never sees those of an agent or a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum CacheUse {
    /// It fetches nothing, so they need not last.
    #[default]
    Passing,
    /// They stay for later agents and commands, but for an agent's in an overlay view.
    Work,
    /// They stay for every later job.
    Gates,
    /// They go to the user's own.
    Users,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub reach: Reach,
    pub caches: CacheUse,
    /// The ecosystems whose tokens it gets.
    pub credentials: Vec<String>,
    /// It is given some, and what it caches may hold them.
    pub has_secrets: bool,
    pub nested_sandbox: bool,
    /// It is shown even if it is in a private folder.
    pub program: Option<PathBuf>,
    pub pool: PoolPaths,
    /// For a probe, whose writes to the pool's state are discarded where the view can do that.
    pub leaves_state: bool,
}

impl Needs {
    pub fn of_command(exec: &Exec) -> Self {
        let program = Some(exec.argv[0].as_path()).filter(|it| is_private(it)).map(Into::into);
        let (is_open, registries) = (exec.network == Network::Open, exec.network == Network::Registries);
        let caches = match exec.network {
            Network::Closed => CacheUse::Passing,
            Network::Registries => CacheUse::Work,
            Network::Open => CacheUse::Users,
        };
        Self { reach: Reach { is_open, registries, ..Reach::default() }, caches, program, ..Self::default() }
    }
}
