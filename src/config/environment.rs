//! Environment variables, and which of them a job may see.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::model::{Bytes, fits};

pub(super) const HARMLESS: &str = include_str!("../../lua/lists/variables.txt");

/// A proxy's address can hold a password, so these go only with the network.
const PROXIES: &[&str] =
    &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/// The entries of a file in `lua/lists/`.
pub fn listed(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Environment(pub BTreeMap<String, Bytes>);

impl Environment {
    pub fn of_this_process() -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, Bytes::from_os(value))));
        Self(variables.collect())
    }

    /// An empty value counts as unset.
    pub fn get(&self, name: &str) -> Option<&Bytes> {
        self.0.get(name).filter(|value| !value.0.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.0.insert(name.into(), Bytes::from_os(value));
    }

    /// Adds words to a variable that holds several.
    pub fn append(&mut self, name: &str, words: &str) {
        let before = self.get(name).map(|value| [&value.0[..], b" "].concat()).unwrap_or_default();
        self.0.insert(name.into(), Bytes([before, words.into()].concat()));
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn only(&self, patterns: &[impl AsRef<str>]) -> Self {
        let wanted = |name: &str| patterns.iter().any(|pattern| fits(pattern.as_ref(), name));
        let kept = self.0.iter().filter(|(name, _)| wanted(name));
        Self(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    pub fn proxies(&self) -> Self {
        self.only(PROXIES)
    }

    pub fn search_path(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.get("PATH").unwrap_or(&"/usr/local/bin:/usr/bin:/bin".into())).collect()
    }

    /// Where `program` is, as a shell would find it from the current directory.
    pub fn find_program(&self, program: &Bytes) -> Option<PathBuf> {
        if program.0.contains(&b'/') {
            return Some(program.as_path().to_owned()).filter(|path| path.exists());
        }
        let runnable = |path: &PathBuf| rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok() && path.is_file();
        self.search_path().iter().map(|dir| Path::new(".").join(dir).join(program.as_path())).find(runnable)
    }
}
