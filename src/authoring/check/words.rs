//! What the checker and the dry run know of English, of other programs and of error messages.
//! `lua/checker.toml` holds the lists, and says what each is for.

use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

pub type List = IndexSet<String>;

pub static WORDS: LazyLock<Words> =
    LazyLock::new(|| toml::from_str(include_str!("../../../lua/checker.toml")).expect("it is part of the binary"));

#[derive(Deserialize)]
pub struct Words {
    pub indexes: List,
    pub counts: List,
    pub keywords: List,
    pub prose: List,
    pub instead: IndexMap<String, String>,
    pub shell: Shell,
    pub commands: Commands,
    pub prompts: Prompts,
    pub errors: Errors,
}

#[derive(Deserialize)]
pub struct Shell {
    pub built_ins: List,
    pub signs: List,
    pub takes_signs: List,
    pub takes_patterns: List,
    pub takes_files: List,
    pub filters: List,
}

#[derive(Deserialize)]
pub struct Commands {
    pub edits: List,
    pub only_looks: List,
    pub publishes: List,
    pub fetches: List,
    pub downloads: List,
    pub installs: List,
    pub prints_lines: List,
}

#[derive(Deserialize)]
pub struct Prompts {
    pub edits: List,
    pub vague: List,
    pub explicit: List,
    pub wants_text: List,
}

#[derive(Deserialize)]
pub struct Errors {
    pub accidents: List,
    pub plain: List,
    pub wrong_types: List,
}

pub fn has_any(text: &str, signs: impl IntoIterator<Item: AsRef<str>>) -> bool {
    signs.into_iter().any(|sign| text.contains(sign.as_ref()))
}
