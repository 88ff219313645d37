//! The Lua files that are part of the binary.

use include_dir::{Dir, include_dir};

static WORKFLOWS: Dir = include_dir!("$CARGO_MANIFEST_DIR/workflows");
static STDLIB: Dir = include_dir!("$CARGO_MANIFEST_DIR/stdlib");
static DEFINITIONS: Dir = include_dir!("$CARGO_MANIFEST_DIR/lua");
pub static CONNECTORS: Dir = include_dir!("$CARGO_MANIFEST_DIR/connectors");
/// Made by `build.rs`, since compiling these files would be a large part of each run's start.
static BYTECODE: Dir = include_dir!("$OUT_DIR/bytecode");

pub fn prelude(part: &str) -> &'static [u8] {
    BYTECODE.get_file(format!("lua/prelude/{part}.lua")).expect("`build.rs` compiles every part").contents()
}

/// The bytecode of a file that is, in name and text, a built-in connector.
pub fn precompiled(name: &str, text: &[u8]) -> Option<&'static [u8]> {
    CONNECTORS.get_file(name).filter(|file| file.contents() == text)?;
    Some(BYTECODE.get_file(format!("connectors/{name}"))?.contents())
}

/// What a language server needs, each file by the path at which `require` would find it.
pub fn editor_files() -> Vec<(String, &'static [u8])> {
    let definitions = [("swarm.lua", "swarm.lua"), ("test.lua", "swarm/test.lua")];
    let definition = |(file, path): (&str, &str)| Some((path.to_owned(), DEFINITIONS.get_file(file)?.contents()));
    let mut files: Vec<_> = definitions.into_iter().filter_map(definition).collect();
    let mut folders = vec![&STDLIB];
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().map(|file| (format!("std/{}", file.path().display()), file.contents())));
    }
    files.retain(|(path, _)| path.ends_with(".lua") && !path.ends_with("_test.lua"));
    files
}

/// `name` is what follows `std.`.
pub fn standard_module(name: &str) -> Option<&'static [u8]> {
    Some(STDLIB.get_file(format!("{}.lua", name.replace('.', "/")))?.contents())
}

pub fn workflow(name: &str) -> Option<&'static [u8]> {
    Some(WORKFLOWS.get_file(format!("{name}.lua"))?.contents())
}

pub fn workflow_names() -> impl Iterator<Item = &'static str> {
    WORKFLOWS.files().filter_map(|file| super::names::workflow_name(file.path().to_str()?))
}
