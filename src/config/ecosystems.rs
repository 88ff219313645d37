//! The table of package managers and build tools. `lua/ecosystems.toml` says what each field means.

use std::{collections::BTreeMap, sync::LazyLock};

use indexmap::IndexMap;
use serde::Deserialize;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table: Table = toml::from_str(include_str!("../../lua/ecosystems.toml")).expect("it fits these types");
    table.ecosystems.iter_mut().for_each(|(name, ecosystem)| ecosystem.name.clone_from(name));
    table
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub archives: Vec<String>,
    pub packages: Vec<String>,
    pub recorders: Vec<String>,
    pub installed: Vec<String>,
    pub sources: BTreeMap<String, Vec<String>>,
    pub secrets: BTreeMap<String, String>,
    ecosystems: IndexMap<String, Ecosystem>,
}

pub fn ecosystems() -> impl Iterator<Item = &'static Ecosystem> + Clone {
    TABLE.ecosystems.values()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ecosystem {
    #[serde(skip)]
    pub name: String,
    pub language: String,
    pub program: String,
    pub marks: Vec<String>,
    pub setup: Option<String>,
    pub when: Vec<String>,
    pub install: Vec<UsualLine>,
    pub receipts: Vec<String>,
    pub active: Vec<String>,
    pub checks: Vec<UsualLine>,
    pub caches: Vec<String>,
    pub locks: Vec<String>,
    pub recorded: Vec<String>,
    pub downloads: Vec<String>,
    pub homes: BTreeMap<String, String>,
    pub variables: Vec<String>,
    pub tokens: Vec<String>,
    pub proxy: BTreeMap<String, String>,
    pub settings: Vec<SettingsFiles>,
    pub probe: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UsualLine {
    pub run: String,
    pub file: Option<String>,
    pub holds: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFiles {
    pub files: Vec<String>,
    #[serde(default)]
    pub secrets: Vec<String>,
    #[serde(default)]
    pub from_above: bool,
    pub shows: Option<String>,
    pub registries: Option<String>,
}
