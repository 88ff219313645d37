//! The files that a new project starts with.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::{
    config::{Saving, save},
    lua::builtin::editor_files,
    workspace::MANIFEST,
};

const SETTINGS: [(&str, &str); 3] = [
    (MANIFEST, include_str!("../../../lua/starter/swarm.toml")),
    (".luarc.json", include_str!("../../../lua/starter/luarc.json")),
    // The types are swarm's files, which no workflow that lists the project's should meet.
    (".swarm/types/.gitignore", "*\n"),
];

const FIRST_WORKFLOW: [(&str, &str); 2] = [
    ("workflows/hello.lua", include_str!("../../../lua/starter/hello.lua")),
    ("workflows/hello_test.lua", include_str!("../../../lua/starter/hello_test.lua")),
];

#[derive(Default, Serialize)]
pub struct Initialised {
    pub written: Vec<String>,
    /// They were there already, and are as they were.
    pub kept: Vec<String>,
}

pub fn init(root: &Path) -> Result<Initialised> {
    // A clone of a project that is under way needs only the types.
    let is_new = !root.join(MANIFEST).exists() || !root.join("workflows").exists();
    let starters = SETTINGS.into_iter().chain(FIRST_WORKFLOW.into_iter().filter(|_| is_new));
    let starters = starters.map(|(path, text)| (path.to_owned(), text.as_bytes()));
    let types = editor_files().into_iter().map(|(path, bytes)| (format!(".swarm/types/{path}"), bytes));
    let mut done = Initialised::default();
    for (path, bytes) in starters.chain(types) {
        if save(&root.join(&path), bytes, Saving::NewSource)? { &mut done.written } else { &mut done.kept }.push(path);
    }
    Ok(done)
}
