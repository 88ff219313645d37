//! Tests of workflows: `*_test.lua` files, and replays of recorded runs.

mod cast;
mod files;
mod replay;
mod sandbox;
mod stub;
mod suite;
mod vm;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde::Serialize;

pub use replay::replay;

use crate::{engine::Host, model::Failure};

/// Which tests to run, and how.
pub struct Selection {
    pub workspace: PathBuf,
    /// Files and folders in the workspace. None means all of it.
    pub paths: Vec<PathBuf>,
    /// Text that a test's file or name must hold.
    pub filter: String,
    /// For one test, in real time.
    pub timeout: Duration,
}

#[derive(Debug, Default, Serialize)]
pub struct Tested {
    pub file: String,
    pub name: String,
    pub seconds: f64,
    /// None if it passed.
    pub error: Option<Failure>,
    /// What the test printed, and how its last run ended.
    pub output: String,
}

/// `each` is told of every test as it ends. A file that cannot be loaded counts as a test that failed.
pub fn run_tests(host: &Host, selection: &Selection, mut each: impl FnMut(&Tested)) -> Result<Vec<Tested>> {
    let mut all = Vec::new();
    for file in discover(selection)? {
        suite::run_file(host, selection, &file, &mut |tested| {
            each(&tested);
            all.push(tested);
        })?;
    }
    Ok(all)
}

/// Hidden and ignored files are passed over, unless they are named.
fn discover(Selection { workspace, paths, .. }: &Selection) -> Result<Vec<PathBuf>> {
    let (whole, mut found) = ([PathBuf::new()], std::collections::BTreeSet::new());
    for path in if paths.is_empty() { &whole[..] } else { paths } {
        let root = workspace.join(path);
        ensure!(root.exists(), "there is no `{}`; to pick tests by name, use `--filter`", path.display());
        for entry in ignore::WalkBuilder::new(&root).require_git(false).build() {
            let entry = entry?;
            let is_test = entry.depth() == 0 || entry.file_name().as_encoded_bytes().ends_with(b"_test.lua");
            found.extend((is_test && entry.path().is_file()).then(|| entry.path().components().collect::<PathBuf>()));
        }
    }
    Ok(found.into_iter().collect())
}

fn shown(path: &Path, workspace: &Path) -> String {
    path.strip_prefix(workspace).unwrap_or(path).display().to_string()
}
