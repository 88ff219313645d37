//! What workflows, drafts, steps and libraries may be called.

use std::path::Path;

/// What [`is_name`] takes, for a message.
pub const NAME_RULE: &str = "use up to 100 bytes of letters, digits, `-` and `_`";

/// Whether `name` can be a workflow's, a draft's, a step's or a library's.
pub fn is_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && !name.starts_with('-')
        && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
}

/// The workflow that a file in a folder of them holds.
pub fn workflow_name(file: &str) -> Option<&str> {
    file.strip_suffix(".lua").filter(|name| is_name(name) && !name.ends_with("_test"))
}

/// Sorted.
pub fn names_in(folder: &Path) -> Vec<String> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_file());
    let mut names: Vec<_> =
        files.filter_map(|entry| Some(workflow_name(entry.file_name().to_str()?)?.into())).collect();
    names.sort();
    names
}
