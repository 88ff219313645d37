//! `swarm.toml`, which people write, and `swarm.lock`, which swarm does.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, InlineTable};

use super::with_endings_of;
use crate::{
    config::{Saving, if_there, save},
    lua::{NAME_RULE, is_name},
    model::{Allow, Globs, Hash, list},
    workspace::{Declared, MANIFEST},
};

pub const LOCK: &str = "swarm.lock";
const LOCK_VERSION: u32 = 1;

/// An `Allow` as it is written down.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Authority {
    write: Vec<String>,
    exec: Option<Vec<String>>,
    agents: Option<Vec<String>>,
    network: bool,
    secrets: Vec<String>,
    external: Vec<String>,
}

impl Authority {
    pub fn allow(&self) -> Result<Allow> {
        let Self { write, exec, agents, network, secrets, external } = self.clone();
        let write = Globs::parse(&write).map_err(|why| anyhow!("`allow.write`: {why}"))?;
        Ok(Allow { write, exec, agents, network, secrets, external })
    }

    /// Each field, and all of its value in words.
    pub fn fields(&self) -> [(&'static str, String); 6] {
        let all = |names: &Vec<String>| match names.is_empty() {
            true => "none".into(),
            false => names.iter().map(|name| list([name.escape_debug()])).collect::<Vec<_>>().join(", "),
        };
        let any = |names: &Option<_>| names.as_ref().map_or("any".into(), all);
        [
            ("write", all(&self.write)),
            ("exec", any(&self.exec)),
            ("agents", any(&self.agents)),
            ("network", if self.network { "yes" } else { "no" }.into()),
            ("secrets", all(&self.secrets)),
            ("external", all(&self.external)),
        ]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The most that its workflows may do when another project runs them.
    pub allow: Authority,
    pub libraries: BTreeMap<String, Origin>,
    #[serde(rename = "project")]
    _project: Declared,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    pub url: String,
    pub rev: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub url: String,
    pub rev: Option<String>,
    /// None for a folder.
    pub commit: Option<String>,
    pub hash: Hash,
    /// Repeated here so that a change shows in a review.
    pub allow: Authority,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Lock {
    version: u32,
    #[serde(default)]
    libraries: BTreeMap<String, Pin>,
}

/// Both files. One that is missing is empty.
pub struct Project {
    pub manifest: Manifest,
    pub pins: BTreeMap<String, Pin>,
}

pub fn check_name(name: &str) -> Result<()> {
    ensure!(is_name(name), "`{name}` cannot name a library; {NAME_RULE}");
    ensure!(!["std", "swarm"].contains(&name), "`{name}` is swarm's own name; choose another for the library");
    Ok(())
}

fn read_lock(bytes: &[u8]) -> Result<Lock> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = toml::from_slice(bytes)?;
    ensure!(version == LOCK_VERSION, "it is of version {version}, and this swarm reads version {LOCK_VERSION}");
    Ok(toml::from_slice(bytes)?)
}

impl Project {
    pub fn read(root: &Path) -> Result<Self> {
        let read = |file| if_there(fs_err::read(root.join(file)));
        Self::parse(read(MANIFEST)?.as_ref(), read(LOCK)?.as_ref())
    }

    pub fn parse(manifest: Option<&Vec<u8>>, lock: Option<&Vec<u8>>) -> Result<Self> {
        let read_manifest = |bytes: &Vec<u8>| {
            let manifest: Manifest = toml::from_slice(bytes)?;
            manifest.allow.allow()?;
            manifest.libraries.keys().try_for_each(|name| check_name(name))?;
            anyhow::Ok(manifest)
        };
        let manifest = manifest.map(read_manifest).transpose().with_context(|| format!("cannot read `{MANIFEST}`"))?;
        let lock = lock.map(|bytes| read_lock(bytes)).transpose().with_context(|| format!("cannot read `{LOCK}`"))?;
        Ok(Self { manifest: manifest.unwrap_or_default(), pins: lock.map(|lock| lock.libraries).unwrap_or_default() })
    }

    /// None if the manifest does not name it.
    pub fn pin(&self, name: &str) -> Result<Option<&Pin>> {
        let Some(origin) = self.manifest.libraries.get(name) else { return Ok(None) };
        let stale =
            || format!("`{LOCK}` does not pin the library `{name}` as `{MANIFEST}` gives it; run `swarm lib sync`");
        self.pins.get(name).filter(|pin| pin.url == origin.url && pin.rev == origin.rev).with_context(stale).map(Some)
    }

    /// Writes what has changed, and keeps the manifest's comments and layout.
    pub fn write(&self, root: &Path) -> Result<()> {
        let before = Self::read(root)?;
        let (old, new) = (&before.manifest.libraries, &self.manifest.libraries);
        if old != new {
            let text = String::from_utf8(if_there(fs_err::read(root.join(MANIFEST)))?.unwrap_or_default())?;
            let mut document: DocumentMut = text.parse()?;
            let table = document.entry("libraries").or_insert(toml_edit::table());
            let table = table.as_table_like_mut().context("`libraries` is not a table")?;
            old.keys().filter(|name| !new.contains_key(*name)).for_each(|name| drop(table.remove(name)));
            for (name, origin) in new.iter().filter(|(name, origin)| old.get(*name) != Some(origin)) {
                let entry =
                    table.entry(name).or_insert(toml_edit::value(InlineTable::from_iter([("url", &origin.url)])));
                origin.rev.iter().for_each(|rev| entry["rev"] = toml_edit::value(rev));
                entry.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
            }
            save(&root.join(MANIFEST), with_endings_of(&text, &document.to_string()).as_bytes(), Saving::Source)?;
        }
        if before.pins != self.pins {
            let lock = toml::to_string(&Lock { version: LOCK_VERSION, libraries: self.pins.clone() })?;
            save(&root.join(LOCK), format!("# Written by `swarm lib`. Commit it.\n{lock}").as_bytes(), Saving::Source)?;
        }
        Ok(())
    }
}
