//! What a job may see and write outside the workspace.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::supervisor::Rule;
use crate::{
    config::{Environment, Settings, listed},
    model::{Bytes, Exec},
    workspace::Repository,
};

const PRIVATE: [&str; 3] = ["/tmp", "/var/tmp", "/run"];
const CREDENTIALS: &str = include_str!("../../lua/lists/credentials.txt");
const CACHES: &str = include_str!("../../lua/lists/caches.txt");
const TOOL_HOMES: &str = include_str!("../../lua/lists/tool-homes.txt");

/// Folders of the home that a variable can put elsewhere.
const MOVED: [(&str, &str); 4] =
    [(".cargo", "CARGO_HOME"), (".config", "XDG_CONFIG_HOME"), (".cache", "XDG_CACHE_HOME"), ("go", "GOPATH")];

/// What one pool's CLI keeps outside the workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolPaths {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
}

impl PoolPaths {
    fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain(&self.read_only)
    }
}

/// How one job differs from the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    pub network: bool,
    /// What it downloads stays in the user's caches.
    pub keeps_caches: bool,
    pub nested_sandbox: bool,
    /// Set for a program that was named by a path in a private folder.
    pub program: Option<PathBuf>,
    pub pool: PoolPaths,
    /// For a probe, whose writes to the pool's state are discarded where the view can do that.
    pub leaves_state: bool,
}

impl Needs {
    pub fn of_command(exec: &Exec) -> Self {
        let program = Some(exec.argv[0].as_path()).filter(|program| exposure(program).is_some()).map(Into::into);
        Self { network: exec.network, keeps_caches: exec.network, program, ..Self::default() }
    }
}

pub struct Exposure {
    /// The hidden paths that lie inside the workspace, from its root. A mount hides them only in an overlay view.
    hidden_inside: Vec<PathBuf>,
    fixed: BTreeSet<(PathBuf, Rule)>,
    caches: Vec<PathBuf>,
    pool_state: BTreeSet<PathBuf>,
    /// Variables that name a cache, and whether the user has that cache yet.
    redirectable: [(&'static str, bool); 2],
}

fn real(path: impl AsRef<Path>) -> Option<PathBuf> {
    // Most of the paths are absent, which one call can tell; resolving takes one for each folder.
    path.as_ref().exists().then(|| path.as_ref().canonicalize().ok())?
}

/// What to show again of a private folder, for a job that needs `path`.
fn exposure(path: &Path) -> Option<(PathBuf, Rule)> {
    let private = PRIVATE.iter().find(|private| path.starts_with(private))?;
    let top = Path::new(private).join(path.strip_prefix(private).ok()?.iter().next()?);
    // What is beside a path in `/run` is other programs' sockets; in `/tmp` it is the rest of a project or a tool.
    Some((if *private == "/run" { path.into() } else { top }, Rule::ReadOnly))
}

impl Exposure {
    pub fn new<'a>(settings: &Settings, workspace: &Path, pools: impl IntoIterator<Item = &'a PoolPaths>) -> Self {
        let Settings { environment, dirs, config } = settings;
        let variable = |name: &str| environment.get(name).map(|value| value.as_path().to_owned());
        let in_home = |name: &str| {
            let (first, rest) = name.split_once('/').unwrap_or((name, ""));
            let base = MOVED.iter().find(|(usual, _)| *usual == first).and_then(|(_, name)| variable(name));
            base.map_or_else(|| dirs.home.join(name), |base| base.join(rest))
        };
        let configured = |paths: &[String]| paths.iter().map(|path| dirs.expand(path)).collect::<Vec<_>>();
        let outside = |path: &PathBuf| !path.starts_with(workspace);

        let caches = listed(CACHES).map(in_home).chain(configured(&config.views.caches));
        let caches = caches.filter_map(real).filter(outside).collect();
        let mut fixed: BTreeSet<_> = PRIVATE.iter().filter_map(real).map(|path| (path, Rule::Private)).collect();
        let tool_homes = listed(TOOL_HOMES).map(in_home).filter_map(real).filter(outside);
        fixed.extend(tool_homes.map(|path| (path, Rule::Throwaway)));

        let mut needed = vec![workspace.to_owned(), dirs.home.clone()];
        needed.extend(Repository::holding(workspace).map(|repository| repository.common_dir().into()));
        needed.extend(["CARGO_HOME", "RUSTUP_HOME", "VIRTUAL_ENV"].into_iter().filter_map(variable));
        needed.extend(environment.search_path().into_iter().chain(real("/etc/resolv.conf")));
        fixed.extend(needed.iter().filter_map(|path| exposure(path)).filter(|(path, _)| outside(path)));

        let mut hidden = configured(&config.views.hide);
        hidden.extend(listed(CREDENTIALS).flat_map(|name| [in_home(name), dirs.home.join(name)]));
        hidden.extend(sockets().into_iter().filter(outside));
        hidden.extend([dirs.state.clone(), dirs.config.clone()].into_iter().chain(variable("XDG_RUNTIME_DIR")));
        let hidden = hidden.iter().filter_map(real).filter(|path| path != workspace && *path != dirs.home);
        fixed.extend(hidden.map(|path| (path, Rule::Hidden)));

        let pool_state = pools.into_iter().flat_map(PoolPaths::all).cloned().collect();
        let redirectable = [("XDG_CACHE_HOME", ".cache"), ("npm_config_cache", ".npm")]
            .map(|(name, cache)| (name, in_home(cache).is_dir()));
        let hidden = fixed.iter().filter(|(_, rule)| *rule == Rule::Hidden);
        let hidden_inside = hidden.filter_map(|(path, _)| Some(path.strip_prefix(workspace).ok()?.into())).collect();
        Self { hidden_inside, fixed, caches, pool_state, redirectable }
    }

    pub fn hidden_inside(&self) -> &[PathBuf] {
        &self.hidden_inside
    }

    pub fn rules(&self, needs: &Needs) -> Vec<(Bytes, Rule)> {
        let mut rules = self.fixed.clone();
        for cache in &self.caches {
            let covered = || rules.iter().any(|(path, rule)| *rule == Rule::Throwaway && cache.starts_with(path));
            if needs.keeps_caches {
                rules.insert((cache.clone(), Rule::Writable));
            } else if !covered() {
                rules.insert((cache.clone(), Rule::Throwaway));
            }
        }
        if let Some(program) = &needs.program {
            rules.extend(exposure(program).into_iter().chain(real(program).as_deref().and_then(exposure)));
        }
        let own: Vec<PathBuf> = needs.pool.all().filter_map(real).collect();
        // Looked up each time, since a pool's first call creates its folder.
        let others = self.pool_state.iter().filter_map(real).filter(|path| !own.contains(path));
        rules.extend(others.map(|path| (path, Rule::Hidden)));
        let state = if needs.leaves_state { Rule::Throwaway } else { Rule::Writable };
        rules.extend(needs.pool.writable.iter().filter_map(real).map(|path| (path, state)));
        rules.extend(needs.pool.read_only.iter().filter_map(real).map(|path| (path, Rule::ReadOnly)));
        rules.into_iter().map(|(path, rule)| (Bytes::from_os(path), rule)).collect()
    }

    /// Points tools at `temp` for the caches that a job could not write to.
    pub fn redirect_caches(&self, is_copy: bool, needs: &Needs, temp: &Path, environment: &mut Environment) {
        for (name, exists) in self.redirectable {
            if !exists || (is_copy && !needs.keeps_caches) {
                environment.set(name, temp.join(name));
            }
        }
    }
}

/// A socket can be connected to even on a read-only mount.
fn sockets() -> BTreeSet<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let path_in = |line: &[u8]| {
        let start = line.windows(2).position(|pair| pair == b" /")? + 1;
        Some(PathBuf::from(OsStr::from_bytes(&line[start..])))
    };
    let paths = table.split(|byte| *byte == b'\n').filter_map(path_in).filter(|path| !path.starts_with("/run"));
    paths.filter(|path| path.metadata().is_ok_and(|meta| meta.file_type().is_socket())).collect()
}
