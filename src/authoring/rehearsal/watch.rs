//! Runs a marked copy of a script, and notes the values that pass through its spots.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{
    judge::Judge,
    notes::{Notes, Seen},
    shapes::Shapes,
};
use crate::{
    authoring::check::{
        Diagnostic, mark,
        spots::{Marked, WATCH},
    },
    lua::Setting,
    model::{Failure, Kind, Site},
    store::{self, Program, locked},
};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Report {
    Seen(usize, Seen),
    /// The field that is read there had a value.
    Found(usize),
    /// It had one in the table's `value`.
    Inside(usize),
    Caught(String, String, String, u32),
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
        let hash = store.put(include_bytes!("watch.lua"))?;
        program.modules.insert(WATCH.into(), store::Source { name: "std/watch.lua".into(), path: None, hash });

        let notes = Arc::<Mutex<Notes>>::default();
        let heard = notes.clone();
        let setting = setting.overheard(move |line| match serde_json::from_slice(line) {
            Ok(Report::Seen(spot, seen)) => drop(locked(&heard).seen.entry(spot).or_default().insert(seen)),
            Ok(Report::Found(spot)) => drop(locked(&heard).found.insert(spot)),
            Ok(Report::Inside(spot)) => drop(locked(&heard).inside.insert(spot)),
            Ok(Report::Caught(kind, message, file, line)) => {
                let site = Site { file: Some(file), line: Some(line) };
                locked(&heard).caught.push(Kind(kind.into()).because(message).at(site))
            }
            Err(_) => {}
        });
        Ok(Self { program, setting, marked, notes })
    }

    /// The failures that a `try` of tasks has hidden since the last call.
    pub fn take_caught(&self) -> Vec<Failure> {
        std::mem::take(&mut locked(&self.notes).caught)
    }

    /// The arguments are the judge's.
    pub fn findings(&self, answers: &[(u32, Value)], was_loose: bool, stops: &[Site]) -> Vec<Diagnostic> {
        let (notes, shapes) = (locked(&self.notes), Shapes::new(answers.iter().map(|it| &it.1)));
        let judge = Judge { marked: &self.marked, notes: &notes, shapes, answers, was_loose, stops };
        let finding = |(number, seen): (&usize, _)| {
            let spot = self.marked.spots.get(*number)?;
            let (message, sure) = judge.spot(*number, spot, seen)?;
            let diagnostic = Diagnostic::new(Kind::SCRIPT.because(message).at(spot.site.clone()), sure);
            Some(Diagnostic { column: Some(spot.column), ..diagnostic })
        };
        notes.seen.iter().filter_map(finding).collect()
    }
}
