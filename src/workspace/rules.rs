//! Which paths are ignored: git's rules, under which a tracked file never is, plus well-known by-products.

use std::{
    cell::LazyCell,
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::{Context, Result};
use gix_index::hash::Kind as ObjectHash;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{
    Workspace,
    stack::{Node, Stamp},
};
use crate::{
    model::{Bytes, RelPath},
    store::locked,
};

const BY_PRODUCTS: [&str; 7] =
    ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "node_modules", ".DS_Store"];
/// Tools such as cargo put this file in folders that hold only what can be made again.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Whether it is a well-known by-product or a cache, whatever git's rules say.
pub fn holds_by_products(path: &RelPath, node: &Node) -> bool {
    is_by_product(path.as_path()) || node.child(CACHE_TAG).is_some()
}

fn is_by_product(path: &Path) -> bool {
    path.file_name().is_some_and(|name| BY_PRODUCTS.iter().any(|known| name == *known))
}

/// The folder that some rules apply to, and their text.
type RuleFile = (PathBuf, Vec<u8>);

#[derive(Default)]
pub struct RuleCache {
    global: OnceLock<Arc<Gitignore>>,
    files: Mutex<HashMap<RuleFile, Arc<Gitignore>>>,
    repositories: Mutex<HashMap<PathBuf, Arc<Repository>>>,
}

struct Repository {
    root: PathBuf,
    index: PathBuf,
    stamp: Option<Stamp>,
    /// Read only once an ignored path is met.
    tracked: OnceLock<Result<gix_index::File, String>>,
}

impl Repository {
    /// Whether git tracks `path` or anything below it.
    fn tracks(&self, path: &Path) -> Result<bool> {
        let (Some(_), Ok(relative)) = (self.stamp, path.strip_prefix(&self.root)) else { return Ok(false) };
        let read =
            |hash| gix_index::File::at(&self.index, hash, true, Default::default()).map_err(|error| error.to_string());
        let index = self.tracked.get_or_init(|| read(ObjectHash::Sha1).or_else(|_| read(ObjectHash::Sha256)));
        let index = index.as_ref().map_err(|why| anyhow::anyhow!("{why}"));
        let index = index.with_context(|| format!("cannot read git's index, `{}`", self.index.display()))?;
        let relative = relative.as_os_str().as_bytes().into();
        Ok(index.entry_index_by_path(relative).is_ok() || index.path_is_directory(relative))
    }
}

/// The folder that holds a repository's own files, and the one that its linked worktrees share.
pub fn git_dirs(dot_git: &Path) -> Option<(PathBuf, PathBuf)> {
    let pointer = |file: &Path, prefix: &[u8]| {
        let text = std::fs::read(file).ok()?;
        file.parent()?.join(Bytes(text.strip_prefix(prefix)?.trim_ascii().into()).as_path()).canonicalize().ok()
    };
    let own = if dot_git.is_dir() { dot_git.to_owned() } else { pointer(dot_git, b"gitdir:")? };
    let common = pointer(&own.join("commondir"), b"").unwrap_or_else(|| own.clone());
    Some((own, common))
}

/// The rules in force in one folder.
#[derive(Clone)]
pub struct Rules<'w> {
    workspace: &'w Workspace,
    /// The last has the first say.
    files: Vec<Arc<Gitignore>>,
    repository: Option<Arc<Repository>>,
    /// The ignored folder that this one is in.
    inside: Option<RelPath>,
}

impl<'w> Rules<'w> {
    pub fn at_root(workspace: &'w Workspace, root: &Node) -> Self {
        let global =
            workspace.rules.global.get_or_init(|| Arc::new(GitignoreBuilder::new(workspace.root()).build_global().0));
        let alone = Self { workspace, files: vec![global.clone()], repository: None, inside: None };
        alone.clone().below_enclosing_repository().unwrap_or(alone).enter(&RelPath::default(), root)
    }

    /// None if no repository encloses the workspace, or if it ignores the workspace whole.
    fn below_enclosing_repository(mut self) -> Option<Self> {
        let folders: Vec<&Path> = self.workspace.root().ancestors().collect();
        let top = folders.iter().position(|folder| folder.join(".git").exists())?;
        for level in (1..=top).rev() {
            self.read_folder(folders[level], Some(&folders[level].join(".gitignore")));
            if self.matches(folders[level - 1], true) {
                return None;
            }
        }
        Some(self)
    }

    pub fn enter(&self, path: &RelPath, folder: &Node) -> Self {
        let (mut rules, place) = (self.clone(), path.under(self.workspace.root()));
        if !path.is_root() {
            rules.inside = self.matching_root(path, folder);
        }
        let file = folder.child(".gitignore").filter(|file| file.meta.is_file());
        rules.read_folder(&place, file.as_ref().map(Node::location));
        rules
    }

    fn read_folder(&mut self, place: &Path, ignore_file: Option<&Path>) {
        let dot_git = place.join(".git");
        if let Some((own, common)) = dot_git.exists().then(|| git_dirs(&dot_git)).flatten() {
            let (index, mut known) = (own.join("index"), locked(&self.workspace.rules.repositories));
            let stamp = Stamp::at(&index);
            let fresh = Arc::new(Repository { root: place.into(), index, stamp, tracked: OnceLock::new() });
            let repository = known.entry(place.into()).or_insert_with(|| fresh.clone());
            if repository.stamp != stamp {
                *repository = fresh;
            }
            self.repository = Some(repository.clone());
            self.files.truncate(1);
            self.read_file(place, &common.join("info/exclude"));
        }
        ignore_file.into_iter().for_each(|file| self.read_file(place, file));
    }

    fn read_file(&mut self, place: &Path, file: &Path) {
        let Ok(text) = std::fs::read(file) else { return };
        let mut known = locked(&self.workspace.rules.files);
        let compiled = known.entry((place.into(), text)).or_insert_with_key(|(_, text)| {
            let mut builder = GitignoreBuilder::new(place);
            // Like git, pass over lines that make no sense.
            String::from_utf8_lossy(text)
                .trim_start_matches('\u{feff}')
                .lines()
                .for_each(|line| drop(builder.add_line(None, line)));
            Arc::new(builder.build().unwrap_or_else(|_| Gitignore::empty()))
        });
        self.files.push(compiled.clone());
    }

    fn matches(&self, place: &Path, is_dir: bool) -> bool {
        let verdict =
            self.files.iter().rev().map(|file| file.matched(place, is_dir)).find(|verdict| !verdict.is_none());
        verdict.map_or_else(|| is_by_product(place), |verdict| verdict.is_ignore())
    }

    fn matching_root(&self, path: &RelPath, node: &Node) -> Option<RelPath> {
        let matches =
            || self.matches(&path.under(self.workspace.root()), node.is_dir()) || node.child(CACHE_TAG).is_some();
        self.inside.clone().or_else(|| matches().then(|| path.clone()))
    }

    /// For an ignored entry of this folder, the outermost ignored path that it is in.
    pub fn ignored(&self, path: &RelPath, node: &Node) -> Result<Option<RelPath>> {
        let Some(root) = self.matching_root(path, node) else { return Ok(None) };
        Ok((!self.tracks(path)?).then_some(root))
    }

    /// For the rules at `root`.
    fn ignore_below(&self, root: &Node, path: &RelPath) -> Result<bool> {
        let (mut rules, mut is_in_absent_folder, top) = (self.clone(), false, self.workspace.root());
        for folder in path.ancestors().filter(|folder| !folder.is_root()).collect::<Vec<_>>().iter().rev() {
            match root.find(folder).filter(Node::is_dir) {
                Some(node) => rules = rules.enter(folder, &node),
                None => is_in_absent_folder |= rules.matches(&folder.under(top), true),
            }
        }
        let matches = is_in_absent_folder || rules.inside.is_some() || rules.matches(&path.under(top), false);
        Ok(matches && !rules.tracks(path)?)
    }

    pub fn tracks(&self, path: &RelPath) -> Result<bool> {
        self.repository.as_ref().map_or(Ok(false), |git| git.tracks(&path.under(self.workspace.root())))
    }
}

impl Workspace {
    /// Whether any of these files is ignored in the tree at `root`, or would be if it were there.
    pub fn ignores_any(&self, root: &Node, paths: &[RelPath]) -> Result<bool> {
        let at_root = LazyCell::new(|| Rules::at_root(self, root));
        paths.iter().try_fold(false, |found, path| Ok(found || at_root.ignore_below(root, path)?))
    }
}
