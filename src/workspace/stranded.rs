//! Finds files that a job moved to a path that does not land. Landing the deletion alone would lose them.

use std::{collections::HashMap, path::Path};

use anyhow::Result;

use super::{
    Workspace,
    rules::holds_by_products,
    stack::{Node, names_in, unlock},
};
use crate::model::{Change, Globs, Hash, RelPath};

#[derive(Clone, Debug)]
pub struct Stranded {
    pub from: RelPath,
    pub to: RelPath,
}

/// Files that a job deleted, among which to look for one that it left elsewhere.
pub struct Search<'a> {
    upper: &'a Path,
    scratch: &'a Globs,
    /// By size, so that few files are read.
    deleted: HashMap<u64, HashMap<Hash, Vec<(RelPath, Node)>>>,
    found: HashMap<Hash, Vec<Stranded>>,
}

impl<'a> Search<'a> {
    /// None if `change` deletes no contents.
    pub fn new(change: &Change, was: &Node, upper: &'a Path, scratch: &'a Globs) -> Option<Self> {
        let mut search = Self { upper, scratch, deleted: HashMap::new(), found: HashMap::new() };
        for edit in change.edits().filter(|edit| edit.after.is_none()) {
            if let Some((entry, node)) = edit.before.zip(was.find(&edit.path).filter(|node| node.meta.len() > 0)) {
                let alike = search.deleted.entry(node.meta.len()).or_default();
                alike.entry(entry.blob()).or_default().push((edit.path.clone(), node));
            }
        }
        (!search.deleted.is_empty()).then_some(search)
    }

    /// Looks at what the job wrote at or below `path`, none of which lands.
    pub fn look_in(&mut self, path: &RelPath, node: &Node, mut disposable: bool) -> Result<()> {
        if !node.location().starts_with(self.upper) {
            return Ok(());
        }
        unlock(node.location(), &node.meta);
        disposable |= holds_by_products(path, node) || self.scratch.matches(path);
        if node.is_dir() {
            let names = names_in([node.location()])?;
            let mut written = names.iter().filter_map(|name| Some((path.join(name), node.child(name)?)));
            return written.try_for_each(|(path, child)| self.look_in(&path, &child, disposable));
        }
        let Some(alike) = self.deleted.get_mut(&node.meta.len()) else { return Ok(()) };
        let blob = node.hash()?.blob();
        // Builds and installs put copies in such places. Unlike a copy, a moved file keeps its time.
        let is_source =
            |(_, old): &mut (RelPath, Node)| !disposable || old.meta.modified().ok() == node.meta.modified().ok();
        if let Some(sources) = alike.get_mut(&blob) {
            for (from, _) in sources.extract_if(.., is_source) {
                self.found.entry(blob).or_default().push(Stranded { from, to: path.clone() });
            }
        }
        Ok(())
    }

    /// Those whose contents no file of the revision would hold once `change` had landed on `was`.
    pub fn lost(mut self, workspace: &Workspace, change: &Change, was: &Node) -> Result<Vec<Stranded>> {
        change.edits().filter_map(|edit| edit.after).for_each(|entry| drop(self.found.remove(&entry.blob())));
        if self.found.is_empty() {
            return Ok(Vec::new());
        }
        let files = workspace.list(was, &Globs::parse(&["**"]).map_err(anyhow::Error::msg)?)?;
        let kept = files.iter().filter(|path| change.edit(path).is_none()).filter_map(|path| was.find(path));
        for twin in kept.filter(|node| self.deleted.contains_key(&node.meta.len())).filter_map(|node| node.hash().ok())
        {
            self.found.remove(&twin.blob());
        }
        let mut lost: Vec<_> = self.found.into_values().flatten().collect();
        lost.sort_by(|a, b| a.from.cmp(&b.from));
        Ok(lost)
    }
}
