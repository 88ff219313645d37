//! Finds the values that are plainly secret: in variables, and in a project's `.env` files.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex_lite::{Captures, Regex};

use super::Environment;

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
    name.to_str().is_some_and(|name| name.contains(".env") || name.starts_with('.'))
        && PATTERNS["file"].is_match(&name.to_string_lossy())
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

/// A value that an example file shows is no secret.
pub fn find_secrets(
    environment: &Environment,
    root: &Path,
    files: impl IntoIterator<Item: AsRef<Path>>,
) -> FoundSecrets {
    let variables =
        environment.0.iter().filter_map(|(name, value)| Some((name.clone(), secret_in(name, &value.text())?)));
    let (mut found, mut shown): (FoundSecrets, _) = (variables.collect(), Vec::new());
    for file in files {
        let (file, place) = (file.as_ref(), root.join(&file));
        // A password manager may put a pipe there, which would ask its owner, or never end.
        let bytes = place.metadata().ok().filter(|meta| meta.is_file() && meta.len() <= LARGEST_FILE);
        let bytes = bytes.and_then(|_| std::fs::read(place).ok()).unwrap_or_default();
        let is_example = PATTERNS["example"].is_match(&file.file_name().unwrap_or_default().to_string_lossy());
        for line in PATTERNS["assignment"].captures_iter(&String::from_utf8_lossy(&bytes)) {
            let unescaped = line.get(2).map(|quoted| quoted.as_str().replace("\\n", "\n").replace("\\\"", "\""));
            let Some(secret) = secret_in(&line[1], unescaped.as_deref().unwrap_or(last_group(&line))) else { continue };
            // A later line of the same name takes the label, and the earlier value is still masked.
            let label = format!("{} in {}", &line[1], file.display());
            match is_example {
                true => shown.push(secret),
                false => found.insert(label.clone(), secret).into_iter().for_each(|earlier| {
                    found.insert(format!("{label}, {}", found.len()), earlier);
                }),
            }
        }
    }
    found.retain(|_, secret| !shown.contains(secret));
    found
}

/// What stands today where `find_secrets` found `label`.
pub fn secret_at(label: &str, environment: &Environment, root: &Path) -> Option<String> {
    let file = label.split_once(" in ").map(|(_, file)| file.split(", ").next().unwrap_or(file));
    find_secrets(environment, root, file).remove(label).or_else(|| Some(environment.get(label)?.text().trim().into()))
}

fn secret_in(name: &str, value: &str) -> Option<String> {
    let (name, is) = (name.to_uppercase(), |kind: &str, text: &str| PATTERNS[kind].is_match(text));
    let embedded = value.contains(['@', '=', ':']).then(|| PATTERNS["embedded"].captures(value)).flatten();
    let whole = || (is("credential", &name) && !is("other", &name)).then(|| value.trim());
    embedded.as_ref().map(last_group).or_else(whole).filter(|secret| !is("common", secret)).map(Into::into)
}

fn last_group<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().flatten().last().map_or("", |group| group.as_str())
}
