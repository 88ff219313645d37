//! Runs a marked copy of a script, and notes the values that pass through its spots.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use serde::Deserialize;

use crate::{
    authoring::check::{Marked, WATCH, mark},
    lua::Setting,
    model::Failure,
    store::{self, Program, locked},
};

/// A value, as `lua/authoring/watch.lua` describes it.
#[derive(Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
pub struct Seen {
    /// Lua's, or `object` for a table whose metatable may give it any field.
    pub r#type: String,
    pub text: Option<String>,
    pub keys: BTreeSet<String>,
    /// The script made it, and not the API.
    pub is_own: bool,
    pub is_list: bool,
    pub is_text: bool,
    pub says_no: bool,
    /// For the results of `swarm.parallel`, its branches' names.
    pub branches: Option<Vec<String>>,
}

/// What has been reported, by the number of the spot.
#[derive(Default)]
pub struct Notes {
    pub seen: BTreeMap<usize, BTreeSet<Seen>>,
    /// The field that is read there had a value.
    pub found: BTreeSet<usize>,
    /// It had one in the table's `value`.
    pub inside: BTreeSet<usize>,
    /// The failures that a `try` of tasks has hidden.
    pub caught: Vec<Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Report {
    Seen(usize, Seen),
    Found(usize),
    Inside(usize),
    Caught(Failure),
}

pub struct Watch {
    /// The marked copy, and the setting in which it reports here.
    pub program: Program,
    pub setting: Setting,
    pub marked: Marked,
    notes: Arc<Mutex<Notes>>,
}

impl Watch {
    pub fn new(setting: &Setting, original: &Program) -> Result<Self> {
        let (store, mut program) = (&setting.host.store, original.clone());
        let marked = mark(store, original)?;
        for (module, text) in &marked.texts {
            program.modules.get_mut(module).unwrap_or(&mut program.script).hash = store.put(text.as_bytes())?;
        }
        let hash = store.put(include_bytes!("../../../lua/authoring/watch.lua"))?;
        program.modules.insert(WATCH.into(), store::Source { name: "std/watch.lua".into(), path: None, hash });

        let notes = Arc::<Mutex<Notes>>::default();
        let heard = notes.clone();
        let setting = setting.overheard(move |line| match serde_json::from_slice(line) {
            Ok(Report::Seen(spot, seen)) => drop(locked(&heard).seen.entry(spot).or_default().insert(seen)),
            Ok(Report::Found(spot)) => drop(locked(&heard).found.insert(spot)),
            Ok(Report::Inside(spot)) => drop(locked(&heard).inside.insert(spot)),
            Ok(Report::Caught(failure)) if failure.site.line.is_some() => locked(&heard).caught.push(failure),
            _ => {}
        });
        Ok(Self { program, setting, marked, notes })
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        locked(&self.notes)
    }
}
