//! The files that a run changed, and those of its script.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;

use super::{Cut, Dossier, Timeline};
use crate::{
    engine::run_change,
    model::{Change, Edit, EffectId, Hash},
    store::LARGEST_FILE,
    workspace::{Tree, Workspace, patch},
};

const MOST_FILES: usize = 500;
/// In bytes: one file's diff, all diffs, and one script.
const LONGEST_DIFF: usize = 64 << 10;
const ALL_DIFFS: usize = 512 << 10;
const LONGEST_SCRIPT: usize = 128 << 10;

#[derive(Debug, Serialize)]
pub struct ChangedFile {
    pub path: String,
    /// `added`, `changed` or `removed`.
    pub how: &'static str,
    /// The checkout holds it today as the run left it.
    pub intact: bool,
    /// None if it was left out for length.
    pub diff: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Listing {
    pub name: String,
    pub lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
pub struct Line {
    pub text: String,
    /// How many effects it asked for, and those of them that the timeline lists.
    pub calls: usize,
    pub effects: Vec<EffectId>,
}

impl Dossier<'_> {
    pub(super) fn files(&self, workspace: Option<&Workspace>, cut: &mut Cut) -> Result<Vec<ChangedFile>> {
        // A staged change is put together when its run stops.
        let is_known = !self.run.stage || self.report.as_ref().is_some_and(|report| report.staged.is_some());
        let change = if is_known { run_change(self.store, self.run, None)? } else { Change::default() };
        let receipts = self.effects.iter().filter_map(|effect| effect.receipt.as_ref());
        let masked = receipts.flat_map(|receipt| receipt.masked.iter().copied()).collect();
        let (mut files, mut spent) = (Vec::new(), 0);
        for edit in cut.first(change.edits().collect(), MOST_FILES, "changed files") {
            let diff = if spent < ALL_DIFFS { self.diff(edit, &masked, cut)? } else { None };
            spent += diff.as_ref().map_or(0, String::len);
            let today = workspace.map(|workspace| Tree::new(workspace, &Change::default()).entry(&edit.path, false));
            let intact = today.transpose()? == Some(edit.after);
            let how = edit.before.map_or("added", |_| edit.after.map_or("removed", |_| "changed"));
            files.push(ChangedFile { path: self.mask(edit.path.to_string()), how, intact, diff });
        }
        let diffs = format!("diffs (of files up to {} MiB, and {} KiB in all)", LARGEST_FILE >> 20, ALL_DIFFS >> 10);
        cut.note(files.iter().filter(|file| file.diff.is_some()).count(), files.len(), &diffs);
        Ok(files)
    }

    fn diff(&self, edit: &Edit, masked: &HashMap<Hash, Hash>, cut: &mut Cut) -> Result<Option<String>> {
        let mut sides = edit.before.iter().chain(&edit.after);
        if sides.any(|side| self.store.large_blob_size(side.blob()) > Some(LARGEST_FILE)) {
            return Ok(None);
        }
        let mut text = Vec::new();
        let [before, after] = [edit.before, edit.after]
            .map(|side| side.map(|side| masked.get(&side.blob()).map_or(side, |copy| side.with_blob(*copy))));
        patch(&Change::from_iter([Edit { before, after, ..edit.clone() }]), self.store, &mut text)?;
        let text = String::from_utf8_lossy(&text);
        // Its packed bytes tell a reader nothing, and could not be masked.
        let readable = text.split_once("\nGIT binary patch\n").map(|(head, _)| format!("{head}\nA binary file.\n"));
        Ok(Some(self.beginning(readable.as_deref().unwrap_or(&text), LONGEST_DIFF, cut)))
    }

    /// The script, and each module that asked for an effect.
    pub(super) fn listings(&self, timeline: &Timeline, cut: &mut Cut) -> Result<Vec<Listing>> {
        let mut sites = HashMap::<_, (usize, Vec<_>)>::new();
        for site in self.effects.iter().map(|effect| &effect.site) {
            sites.entry((site.file.as_deref(), site.line)).or_default().0 += 1;
        }
        for listed in &timeline.effects {
            sites.entry((listed.site.file.as_deref(), listed.site.line)).or_default().1.push(listed.effect);
        }
        let program = &self.run.program;
        let calling = program.modules.values().filter(|module| sites.keys().any(|site| site.0 == Some(&module.name)));
        let sources = cut.first([&program.script].into_iter().chain(calling).collect(), 20, "script files");
        let mut listings = Vec::new();
        for source in sources {
            let text = self.beginning(self.store.get(source.hash)?, LONGEST_SCRIPT, cut);
            let lines = text.lines().zip(1..).map(|(text, number)| {
                let (calls, effects) = sites.get(&(Some(&source.name), Some(number))).cloned().unwrap_or_default();
                Line { text: text.into(), calls, effects }
            });
            listings.push(Listing { name: source.name.clone(), lines: lines.collect() });
        }
        Ok(listings)
    }
}
