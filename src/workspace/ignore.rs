//! Which paths are ignored: git's rules, under which a tracked file never is, plus caches and by-products.

use std::{
    collections::HashMap,
    ffi::OsStr,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::Result;
use gix_ignore::glob::{Pattern, pattern::Case, wildmatch::Mode};

use super::git::{Repository, ask_git};
use crate::{config::Environment, model::Bytes, store::locked};

/// Tools such as cargo put this file in folders that hold only what can be made again.
pub const CACHE_TAG: &str = "CACHEDIR.TAG";
const CACHES: [&str; 4] = [".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"];
const BY_PRODUCTS: [&str; 4] = ["__pycache__", "node_modules", ".venv", ".DS_Store"];

pub fn is_known_cache(name: &OsStr) -> bool {
    CACHES.iter().any(|known| name == *known)
}

pub fn is_by_product(name: &OsStr) -> bool {
    is_known_cache(name) || BY_PRODUCTS.iter().any(|known| name == *known)
}

fn parse(text: Option<Vec<u8>>) -> Vec<Pattern> {
    gix_ignore::parse(&text.unwrap_or_default(), false).map(|(pattern, ..)| pattern).collect()
}

/// What git's settings add to the rules below one top folder.
struct Settings {
    excludes: Vec<Pattern>,
    case: Case,
}

impl Settings {
    fn read(top: &Path) -> Self {
        let listed = ask_git(top, &[&"config", &"-z", &"--get-regexp", &r"^core\.(excludesfile|ignorecase)$"]);
        let (listed, environment) = (listed.unwrap_or_default(), Environment::of_this_process());
        let value = |key: &[u8]| listed.split(|byte| *byte == 0).rev().find_map(|line| line.strip_prefix(key));
        let folder = |name| environment.get(name).map(|value| value.as_path().to_owned());
        let config = folder("XDG_CONFIG_HOME").or(folder("HOME").map(|home| home.join(".config")));
        let file = match value(b"core.excludesfile\n").map(|text| Bytes(text.into())) {
            Some(path) => match path.as_path().strip_prefix("~") {
                Ok(rest) => folder("HOME").map(|home| home.join(rest)),
                Err(_) => Some(top.join(path.as_path())),
            },
            None => config.map(|dir| dir.join("git/ignore")),
        };
        let is_on = |text: &[u8]| {
            ["", "true", "yes", "on", "1"].iter().any(|on| text.trim_ascii().eq_ignore_ascii_case(on.as_bytes()))
        };
        let case = if value(b"core.ignorecase").is_some_and(is_on) { Case::Fold } else { Case::Sensitive };
        Self { excludes: parse(file.and_then(|file| std::fs::read(file).ok())), case }
    }
}

/// What is read of each repository once, and not for each walk.
#[derive(Default)]
pub struct Repositories(Mutex<HashMap<PathBuf, Known>>);

type Known = (Option<Arc<Repository>>, Arc<OnceLock<Settings>>);

impl Repositories {
    fn at(&self, top: &Path) -> Known {
        let (fresh, mut all) = (Repository::at(top), locked(&self.0));
        let known = all.entry(top.into()).or_default();
        if known.0.as_ref().map(|known| known.index_stamp()) != fresh.as_ref().map(|fresh| fresh.index_stamp()) {
            known.0 = fresh.map(Arc::new);
        }
        known.clone()
    }
}

/// The rules in force in one folder.
pub struct Rules {
    folder: PathBuf,
    /// None at the top of a repository, which outer rules do not reach.
    parent: Option<Arc<Self>>,
    patterns: Vec<Pattern>,
    is_cache: bool,
    known: Known,
    /// The part of the index that lies below the folder.
    tracked: OnceLock<Range<usize>>,
    /// The outermost ignored folder that this one is, or is in.
    inside: OnceLock<Option<PathBuf>>,
}

/// Gives the bytes of the folder's file of this name. For `.git`, only whether it is there counts.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

impl Rules {
    pub fn at_root(root: &Path, repositories: &Repositories, read: Read) -> Arc<Self> {
        let top = Repository::holding(root).map_or(root.into(), |repository| repository.top().to_owned());
        let mut above: Vec<_> = root.ancestors().skip(1).take_while(|folder| folder.starts_with(&top)).collect();
        above.reverse();
        let parent = above.into_iter().fold(None, |parent, folder| {
            let read = |name: &str| std::fs::read(folder.join(name)).ok().filter(|_| name == ".gitignore");
            Some(Self::new(folder.into(), parent, repositories, &read))
        });
        // A repository that ignores the workspace whole has no say in it.
        let name = root.file_name().unwrap_or_default();
        let parent = parent.filter(|parent| parent.matching_root(name, true, &|| false).is_none());
        Self::new(root.into(), parent, repositories, &|name| read(name).filter(|_| name != CACHE_TAG))
    }

    pub fn enter(self: &Arc<Self>, name: &OsStr, repositories: &Repositories, read: Read) -> Arc<Self> {
        let folder = self.folder.join(name);
        let is_top = read(".git").is_some() && self.matching_root(name, true, &|| false).is_none();
        Self::new(folder, (!is_top).then(|| self.clone()), repositories, read)
    }

    fn new(folder: PathBuf, parent: Option<Arc<Self>>, repositories: &Repositories, read: Read) -> Arc<Self> {
        let known = parent.as_ref().map_or_else(|| repositories.at(&folder), |parent| parent.known.clone());
        let own = known.0.as_ref().filter(|_| parent.is_none());
        let mut patterns = parse(own.and_then(|own| std::fs::read(own.common_dir().join("info/exclude")).ok()));
        patterns.extend(parse(read(".gitignore")));
        let (is_cache, (tracked, inside)) = (read(CACHE_TAG).is_some(), Default::default());
        Arc::new(Self { folder, parent, patterns, is_cache, known, tracked, inside })
    }

    pub fn repository(&self) -> Option<&Arc<Repository>> {
        self.known.0.as_ref()
    }

    /// The index's entry for this name or, for a folder, for the first file below it.
    pub fn tracked(&self, name: &OsStr, is_dir: bool) -> Result<Option<&gix_index::Entry>> {
        let Some((repository, index)) = self.repository().map(|git| (git, git.index())) else { return Ok(None) };
        let Some(index) = index? else { return Ok(None) };
        let top = repository.top().as_os_str().len();
        let folder = self.folder.as_os_str().as_bytes().get(top + usize::from(top > 1)..).unwrap_or_default();
        let range = self.tracked.get_or_init(|| match folder {
            [] => 0..index.entries().len(),
            _ => index.prefixed_entries_range([folder, b"/"].concat()[..].into()).unwrap_or_default(),
        });
        let (entries, skipped) = (&index.entries()[range.clone()], folder.len() + usize::from(!folder.is_empty()));
        let rest = |entry: &gix_index::Entry| -> &[u8] { &entry.path(index)[skipped..] };
        let first = |from: &[u8]| entries.get(entries.partition_point(|entry| rest(entry) < from));
        let below = || {
            let start = [name.as_bytes(), b"/"].concat();
            first(&start).filter(|entry| rest(entry).starts_with(&start))
        };
        Ok(first(name.as_bytes()).filter(|entry| rest(entry) == name.as_bytes()).or_else(|| is_dir.then(below)?))
    }

    /// For an entry of this folder that a rule ignores, the outermost ignored path that it is in.
    pub fn matching_root(&self, name: &OsStr, is_dir: bool, is_cache: &dyn Fn() -> bool) -> Option<PathBuf> {
        let inside = self
            .inside
            .get_or_init(|| self.parent.as_ref()?.matching_root(self.folder.file_name()?, true, &|| self.is_cache));
        let place = self.folder.join(name);
        inside.clone().or_else(|| (self.matches(&place, name, is_dir) || is_dir && is_cache()).then_some(place))
    }

    fn matches(&self, place: &Path, name: &OsStr, is_dir: bool) -> bool {
        let levels = std::iter::successors(Some(self), |rules| rules.parent.as_deref());
        let top = &levels.clone().last().unwrap_or(self).folder;
        let settings = self.known.1.get_or_init(|| Settings::read(top));
        let mut lists = levels.map(|rules| (&rules.folder, &rules.patterns)).chain([(top, &settings.excludes)]);
        let verdict = lists.find_map(|(folder, patterns)| {
            let path = place.strip_prefix(folder).ok().filter(|_| !patterns.is_empty())?.as_os_str().as_bytes();
            let (start, mode) =
                (Some(path.len() - name.len()).filter(|start| *start > 0), Mode::NO_MATCH_SLASH_LITERAL);
            let fits =
                |it: &&Pattern| it.matches_repo_relative_path(path.into(), start, Some(is_dir), settings.case, mode);
            patterns.iter().rfind(fits)
        });
        verdict.map_or_else(|| is_by_product(name), |pattern| !pattern.is_negative())
    }
}
