//! Finds the values that are plainly secret: in variables, and in a project's `.env` files.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex_lite::{Captures, Regex};

use super::git::Repository;
use crate::config::Environment;

/// Each by where it was found: `NAME` for a variable, and `NAME in FILE` for a line of a file.
pub type FoundSecrets = BTreeMap<String, String>;

/// How many of a workspace's entries are searched before a run starts. A snapshot finds the files beyond them.
const MOST_ENTRIES: usize = 1000;
const LARGEST_FILE: u64 = 1 << 20;

/// `lua/secrets.toml` says what each is for.
static PATTERNS: LazyLock<HashMap<String, Regex>> = LazyLock::new(|| {
    let texts: HashMap<String, String> = toml::from_str(include_str!("../../lua/secrets.toml")).expect("it is TOML");
    texts.into_iter().map(|(name, text)| (name, Regex::new(&text).expect("it is a pattern"))).collect()
});

pub fn is_env_file(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| (name.contains(".env") || name.starts_with('.')) && matches("file", name))
}

/// Relative to `root`: those in it, nearest first, and those above it in its repository.
pub fn env_files_near(root: &Path) -> Vec<PathBuf> {
    let top = root.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders: VecDeque<_> = (0..=top).map(|steps| PathBuf::from("../".repeat(steps))).collect();
    let (mut files, mut left) = (vec![".env".into()], MOST_ENTRIES);
    while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
        for entry in root.join(&folder).read_dir().into_iter().flatten().flatten() {
            let (name, is_dir) = (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            left = left.saturating_sub(1);
            if !is_dir && is_env_file(&name) {
                files.push(folder.join(name));
            } else if is_dir && !folder.starts_with("..") && name != "node_modules" && name != ".git" {
                folders.push_back(folder.join(name));
            }
        }
    }
    files
}

/// A password manager may put a pipe there, which would ask its owner, or never end.
pub fn read_env_file(place: &Path) -> Vec<u8> {
    let is_plain = place.metadata().is_ok_and(|meta| meta.is_file() && meta.len() <= LARGEST_FILE);
    is_plain.then(|| std::fs::read(place).ok()).flatten().unwrap_or_default()
}

/// A value is no secret if one of `files` shows it to all, being an example or tracked by git.
pub fn find_secrets(
    environment: &Environment,
    root: &Path,
    files: impl IntoIterator<Item: AsRef<Path>>,
) -> FoundSecrets {
    let variables = environment.0.iter().map(|(name, value)| (name.clone(), value.to_string()));
    let (mut found, mut shown, repository) = (labelled(variables, ""), HashSet::new(), Repository::holding(root));
    for file in files {
        let (file, place) = (file.as_ref(), root.join(&file));
        let text = String::from_utf8_lossy(&read_env_file(&place)).into_owned();
        let lines = PATTERNS["assignment"].captures_iter(&text).map(|line| {
            let unescaped = line.get(2).map(|quoted| quoted.as_str().replace("\\n", "\n").replace("\\\"", "\""));
            (line[1].to_owned(), unescaped.unwrap_or_else(|| last_group(&line).into()))
        });
        let own = labelled(lines, &format!(" in {}", file.display()));
        let is_tracked = || {
            let (repository, real) = (repository.as_ref()?, place.canonicalize().ok()?);
            let path = real.strip_prefix(repository.top()).ok()?.as_os_str().as_bytes();
            repository.index().ok()??.entry_by_path(path.into()).map(drop)
        };
        let is_example = matches("example", &file.file_name().unwrap_or_default().to_string_lossy());
        match !own.is_empty() && (is_example || is_tracked().is_some()) {
            true => shown.extend(own.into_values()),
            false => found.extend(own),
        }
    }
    found.retain(|_, secret| !shown.contains(secret));
    found
}

/// What stands today where `find_secrets` found `label`.
pub fn secret_at(label: &str, environment: &Environment, root: &Path) -> Option<String> {
    let found = find_secrets(environment, root, label.split_once(" in ").map(|(_, file)| file)).remove(label);
    found.or_else(|| Some(environment.get(label)?.text().trim().into()))
}

/// A name's second secret is `NAME (2)`.
fn labelled(variables: impl Iterator<Item = (String, String)>, place: &str) -> FoundSecrets {
    let (mut found, mut counts) = (FoundSecrets::new(), HashMap::new());
    for (name, value) in variables {
        for secret in secrets_in(&name.to_uppercase(), value.trim()) {
            let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let number = if *count > 1 { format!(" ({count})") } else { String::new() };
            found.insert(format!("{name}{number}{place}"), secret.into());
        }
    }
    found
}

fn secrets_in<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let parts = |kind: &'static str| PATTERNS[kind].captures_iter(value).map(|found| last_group(&found));
    let mut secrets: Vec<_> =
        parts("embedded").chain(parts("may_be_embedded").filter(|it| !matches("words", it))).collect();
    let is_named = || matches("credential", name) || matches("may_be_credential", name) && !matches("words", value);
    if secrets.is_empty() && is_named() && !matches("public", name) {
        secrets.push(value);
    }
    secrets.retain(|secret| !matches("common", secret));
    secrets
}

fn matches(kind: &str, text: &str) -> bool {
    PATTERNS[kind].is_match(text)
}

fn last_group<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().flatten().last().map_or("", |group| group.as_str())
}
