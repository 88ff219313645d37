//! A file that swarm adds itself to, and the record of what was there before.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err::read_to_string;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    json::{self, Json},
    marked,
};
use crate::{
    config::{Saving, if_there, save},
    store::Store,
};

const RECORD: &str = "integrations.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub pool: String,
    pub file: PathBuf,
    pub part: Part,
    /// Known once swarm has installed there.
    pub before: Option<Before>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Skill,
    Server { key: Vec<String>, value: Value },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Before {
    /// How many of the file and the folders above it were not there.
    missing: usize,
    /// In JSON, how many names of the key were there, and the value if all were.
    depth: usize,
    value: Option<String>,
    /// Each entry that swarm has set since. One that holds none of them is someone else's.
    ours: Vec<Value>,
}

impl Target {
    /// Every file that swarm is installed in.
    pub fn recorded(store: &Store) -> Result<Vec<Self>> {
        let file = store.dir().join(RECORD);
        let Some(text) = if_there(read_to_string(&file))? else { return Ok(Vec::new()) };
        serde_json::from_str(&text).with_context(|| format!("`{}` is damaged", file.display()))
    }

    pub fn what(&self) -> &'static str {
        if matches!(self.part, Part::Skill) { "skill" } else { "server" }
    }

    /// The file's text now, and as it is to be. None is no file.
    pub fn edit(&self, install: bool) -> Result<(Option<String>, Option<String>)> {
        let old = if_there(read_to_string(&self.file))?;
        let new = match &old {
            _ if install => self.installed(old.as_deref()).map(Some),
            Some(text) => self.removed(text),
            None => Ok(None),
        };
        Ok((old, new.with_context(|| format!("cannot change `{}`", self.file.display()))?))
    }

    /// The file is read afresh, since its CLI may have written it while a person read the diff.
    pub fn install(&self, store: &Store) -> Result<()> {
        let (old, new) = self.edit(true)?;
        if old == new {
            return Ok(());
        }
        let missing = self.file.ancestors().take_while(|path| path.symlink_metadata().is_err()).count();
        let fresh = Before { missing, depth: 0, value: None, ours: Vec::new() };
        let known = self.before.clone().filter(|_| missing == 0);
        let (is_first, mut before) = (known.is_none(), known.unwrap_or(fresh));
        if let (Some(key), Some(text)) = (self.json_key(), &old) {
            let json = Json::new(text)?;
            let theirs = json.get(key)?.filter(|(_, entry)| !self.has_set(entry));
            if is_first || theirs.is_some() {
                (before.depth, before.value) = (json.follow(key)?.0, theirs.map(|(written, _)| written.into()));
            }
        }
        if let Part::Server { value, .. } = &self.part {
            before.ours.push(value.clone());
        }
        self.record(store, Some(before))?;
        save_settings(&self.file, &new.unwrap_or_default())
    }

    pub fn remove(&self, store: &Store) -> Result<()> {
        match self.edit(false)? {
            (old, new) if old == new => {}
            (_, Some(text)) => save_settings(&self.file, &text)?,
            (_, None) => {
                fs_err::remove_file(&self.file)?;
                let made = self.before.as_ref().map_or(0, |before| before.missing);
                // Only an empty folder goes.
                self.file.ancestors().take(made).skip(1).for_each(|folder| drop(std::fs::remove_dir(folder)));
            }
        }
        self.record(store, None)
    }

    /// Whether a person has changed the entry that swarm set, so that `remove` leaves it.
    pub fn is_taken_over(&self) -> Result<bool> {
        let text = if_there(read_to_string(&self.file))?.filter(|_| self.before.is_some());
        let (Part::Server { key, .. }, Some(text)) = (&self.part, text) else { return Ok(false) };
        let entry = match self.json_key() {
            Some(_) => Json::new(&text)?.get(key)?.map(|(_, entry)| entry),
            None => marked::table(&text, key)?,
        };
        Ok(entry.is_some_and(|entry| !self.has_set(&entry)))
    }

    fn json_key(&self) -> Option<&[String]> {
        let Part::Server { key, .. } = &self.part else { return None };
        self.file.extension().is_none_or(|extension| extension != "toml").then_some(key)
    }

    fn has_set(&self, entry: &Value) -> bool {
        self.before.iter().flat_map(|before| &before.ours).any(|ours| marked::holds(entry, ours))
    }

    /// A TOML file's text, less the markers if someone has put their own entry between them.
    fn less_stale_markers(&self, text: &str, key: &[String]) -> Result<String> {
        match marked::table(text, key)? {
            Some(entry) if self.before.is_some() && !self.has_set(&entry) => marked::without_markers(text),
            _ => Ok(text.into()),
        }
    }

    fn installed(&self, text: Option<&str>) -> Result<String> {
        let Part::Server { key, value } = &self.part else { return marked::with_skill(text) };
        if self.json_key().is_none() {
            return marked::with_table(&self.less_stale_markers(text.unwrap_or_default(), key)?, key, value);
        }
        let json = Json::new(text.unwrap_or_default())?;
        match (json.get(key)?, value) {
            (Some((_, entry)), _) if marked::holds(&entry, value) => Ok(json.text.into()),
            (Some((_, entry)), Value::Object(members)) if self.has_set(&entry) => {
                members.iter().try_fold(json.text.to_owned(), |text, (name, member)| {
                    Json::new(&text)?.set(&[key, std::slice::from_ref(name)].concat(), member)
                })
            }
            _ => json.set(key, value),
        }
    }

    fn removed(&self, text: &str) -> Result<Option<String>> {
        let Part::Server { key, value } = &self.part else { return marked::without_skill(text) };
        let rest = match self.json_key() {
            Some(_) => self.without_key(text, key, value)?,
            None => marked::without_table(&self.less_stale_markers(text, key)?, key)?,
        };
        let made = self.before.as_ref().is_some_and(|before| before.missing > 0);
        Ok(Some(rest).filter(|rest| !made || !["", json::EMPTY].contains(&rest.as_str())))
    }

    fn without_key(&self, text: &str, key: &[String], ours: &Value) -> Result<String> {
        let json = Json::new(text)?;
        let kept = match (json.get(key)?, &self.before) {
            (Some((_, entry)), Some(_)) if !self.has_set(&entry) => return Ok(text.into()),
            (Some(_), Some(Before { value: Some(written), .. })) => return json.replace(key, written),
            (Some(_), Some(before)) => before.depth,
            (Some((_, present)), None) if present == *ours => key.len(),
            _ => return Ok(text.into()),
        };
        let mut text = json.remove(key)?;
        for holder in (kept + 1..key.len()).rev().map(|depth| &key[..depth]) {
            let json = Json::new(&text)?;
            if json.get(holder)?.is_some_and(|(written, _)| written == "{}") {
                text = json.remove(holder)?;
            }
        }
        Ok(text)
    }

    fn record(&self, store: &Store, before: Option<Before>) -> Result<()> {
        let mut all = Self::recorded(store)?;
        all.retain(|other| other.file != self.file);
        all.extend(before.map(|before| Self { before: Some(before), ..self.clone() }));
        save_settings(&store.dir().join(RECORD), &serde_json::to_string_pretty(&all)?)
    }
}

fn save_settings(file: &Path, text: &str) -> Result<()> {
    save(file, text.as_bytes(), Saving::Settings).map(drop)
}
