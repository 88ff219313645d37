//! The workflows and the standard library that are part of the binary.

use include_dir::{Dir, include_dir};

use super::ScriptSource;

static WORKFLOWS: Dir = include_dir!("$CARGO_MANIFEST_DIR/workflows");
static STDLIB: Dir = include_dir!("$CARGO_MANIFEST_DIR/stdlib");

/// `name` is what follows `std.`.
pub fn standard_module(name: &str) -> Option<&'static [u8]> {
    Some(STDLIB.get_file(format!("{}.lua", name.replace('.', "/")))?.contents())
}

pub fn built_in_workflow(name: &str) -> Option<ScriptSource> {
    let file = WORKFLOWS.get_file(format!("{name}.lua"))?;
    Some(ScriptSource::Text { name: format!("{name}.lua"), text: file.contents().into() })
}

pub fn workflow_names() -> impl Iterator<Item = &'static str> {
    WORKFLOWS
        .files()
        .filter_map(|file| file.path().to_str()?.strip_suffix(".lua"))
        .filter(|name| !name.ends_with("_test"))
}
