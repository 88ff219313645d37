//! The files that a new project starts with.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::{MANIFEST, save};
use crate::script::builtin::editor_files;

const STARTERS: [(&str, &str); 4] = [
    (MANIFEST, include_str!("starter/swarm.toml")),
    ("workflows/hello.lua", include_str!("starter/hello.lua")),
    ("workflows/hello_test.lua", include_str!("starter/hello_test.lua")),
    (".luarc.json", include_str!("starter/luarc.json")),
];

#[derive(Default, Serialize)]
pub struct Initialised {
    pub written: Vec<String>,
    /// They were there already, and are as they were.
    pub kept: Vec<String>,
}

pub fn init(root: &Path) -> Result<Initialised> {
    let starters = STARTERS.map(|(path, text)| (path.to_owned(), text.as_bytes()));
    let types = editor_files().into_iter().map(|(path, bytes)| (format!(".swarm/types/{path}"), bytes));
    let mut done = Initialised::default();
    for (path, bytes) in starters.into_iter().chain(types) {
        if save(&root.join(&path), bytes, false)? { &mut done.written } else { &mut done.kept }.push(path);
    }
    Ok(done)
}
