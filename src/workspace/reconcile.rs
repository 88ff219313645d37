//! Fits a change to a tree that may have moved since the change was made.

use anyhow::Result;

use super::{Workspace, patch::differing_lines, stack::Node};
use crate::model::{Change, Edit, Entry, Failure, Hash, Kind, RelPath, list};

/// Past these a merge is refused, as its time grows with the square of the lines that differ.
const MERGE_BYTES: u64 = 16 << 20;
const MERGE_LINES: u32 = 10_000;

/// How an edit that landed earlier stands in the checkout now.
#[derive(Debug, PartialEq)]
pub enum Survival {
    Intact,
    /// Someone has built on it, or rewritten it.
    Edited,
    /// It was taken out; this edit would put it back.
    Gone(Edit),
}

enum Unmerged {
    Clash,
    TooLarge,
}

pub fn conflict(paths: &[RelPath], why: &str) -> Failure {
    Kind::CONFLICT.because(format!("{} {why}", list(paths)))
}

impl Workspace {
    /// The change that gives `base` the effect of `change`, with other effects' edits merged in.
    pub fn reconcile(&self, change: &Change, base: &Node) -> Result<Result<Change, Failure>> {
        let history = self.history();
        let (mut edits, mut foreign, mut clashing, mut large) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for edit in change.edits() {
            let node = base.find(&edit.path);
            let current = file_entry(node.as_ref())?;
            let from_checkout = node.as_ref().is_none_or(Node::is_in_checkout);
            if current == edit.after {
                continue;
            } else if edit.after.is_some() && is_blocked(&edit.path, change, base)? {
                clashing.push(edit.path.clone());
            } else if current == edit.before {
                edits.push(edit.clone());
            } else if from_checkout && !history.explains(&edit.path, edit.before, current) {
                foreign.push(edit.path.clone());
            } else {
                match self.merge(edit, node.as_ref())? {
                    Ok(merged) => edits.push(merged),
                    Err(Unmerged::Clash) => clashing.push(edit.path.clone()),
                    Err(Unmerged::TooLarge) => large.push(edit.path.clone()),
                }
            }
        }
        Ok(match (foreign.is_empty(), clashing.is_empty()) {
            (false, _) => Err(conflict(&foreign, "changed outside this run in the meantime")),
            (_, false) => Err(conflict(&clashing, "changed in the meantime, in a way that cannot be merged")),
            _ if !large.is_empty() => {
                let most = format!("{} MiB, or {MERGE_LINES} lines that differ on one side", MERGE_BYTES >> 20);
                Err(conflict(&large, &format!("changed in the meantime, and cannot be merged past {most}")))
            }
            _ => {
                let mut fitted = change.with_edits(edits);
                let is_dir = |path: &RelPath| !path.is_root() && base.find(path).is_some_and(|node| node.is_dir());
                fitted.made_dirs.retain(|path| !is_dir(path) && !has_file_above(&path.join("*"), change, base));
                fitted.removed_dirs.retain(is_dir);
                let parents = change.edits().filter(|edit| edit.after.is_some()).flat_map(|edit| edit.path.ancestors());
                fitted.made_dirs.extend(parents.filter(|path| !path.is_root() && !is_dir(path)));
                Ok(fitted)
            }
        })
    }

    pub fn survival(&self, edit: &Edit) -> Result<Survival> {
        let node = self.checkout()?.find(&edit.path);
        let current = file_entry(node.as_ref())?;
        Ok(if current == edit.after {
            Survival::Intact
        } else if current == edit.before {
            Survival::Gone(edit.clone())
        } else {
            self.merge(edit, node.as_ref())?
                .ok()
                .filter(|again| again.before != again.after)
                .map_or(Survival::Edited, Survival::Gone)
        })
    }

    pub fn holds(&self, path: &RelPath, entry: Option<Entry>) -> Result<bool> {
        Ok(file_entry(self.checkout()?.find(path).as_ref())? == entry)
    }

    /// `edit`, made again on top of `current`.
    fn merge(&self, edit: &Edit, current: Option<&Node>) -> Result<Result<Edit, Unmerged>> {
        let Some(current) = current.filter(|node| !node.is_dir()).map(|node| node.store(&self.store)).transpose()?
        else {
            return Ok(Err(Unmerged::Clash));
        };
        let file = |entry| if let Some(Entry::File { content, mode }) = entry { Some((content, mode)) } else { None };
        let [Some(old), Some(ours), Some(theirs)] = [edit.before, Some(current), edit.after].map(file) else {
            return Ok(Err(Unmerged::Clash));
        };
        let content = match one_sided(old.0, ours.0, theirs.0) {
            Some(content) => Ok(content),
            None => self.merge_text([old.0, ours.0, theirs.0])?,
        };
        let mode = one_sided(old.1, ours.1, theirs.1).ok_or(Unmerged::Clash);
        let merged = content.and_then(|content| Ok(Entry::File { content, mode: mode? }));
        Ok(merged.map(|merged| Edit { path: edit.path.clone(), before: Some(current), after: Some(merged) }))
    }

    fn merge_text(&self, blobs: [Hash; 3]) -> Result<Result<Hash, Unmerged>> {
        if blobs.iter().any(|blob| self.store.large_blob_size(*blob) > Some(MERGE_BYTES)) {
            return Ok(Err(Unmerged::TooLarge));
        }
        let [old, ours, theirs] = [self.store.get(blobs[0])?, self.store.get(blobs[1])?, self.store.get(blobs[2])?];
        let far = |new: &[u8]| differing_lines(&old, new) > MERGE_LINES;
        if [&old, &ours, &theirs].iter().any(|text| text.contains(&0)) {
            return Ok(Err(Unmerged::Clash));
        } else if far(&ours) || far(&theirs) {
            return Ok(Err(Unmerged::TooLarge));
        }
        let merged = diffy::merge_bytes(&old, &ours, &theirs).ok();
        Ok(merged.map(|merged| self.store.put(&merged)).transpose()?.ok_or(Unmerged::Clash))
    }
}

fn one_sided<T: PartialEq>(old: T, ours: T, theirs: T) -> Option<T> {
    if ours == old || ours == theirs { Some(theirs) } else { (theirs == old).then_some(ours) }
}

pub fn file_entry(node: Option<&Node>) -> Result<Option<Entry>> {
    Ok(node.filter(|node| !node.is_dir()).map(Node::hash).transpose()?)
}

/// Whether something that `change` does not remove is in the way of a file at `path`.
pub fn is_blocked(path: &RelPath, change: &Change, base: &Node) -> Result<bool> {
    fn stays(path: &RelPath, node: &Node, change: &Change) -> Result<bool> {
        if !node.is_dir() {
            return Ok(change.edit(path).is_none_or(|edit| edit.after.is_some()));
        }
        node.children()?.iter().try_fold(false, |any, (name, child)| Ok(any || stays(&path.join(name), child, change)?))
    }
    let folder = base.find(path).filter(Node::is_dir);
    Ok(has_file_above(path, change, base) || folder.map_or(Ok(false), |folder| stays(path, &folder, change))?)
}

/// A link counts as a file, so nothing is ever written through one.
pub fn has_file_above(path: &RelPath, change: &Change, base: &Node) -> bool {
    path.ancestors().any(|above| match change.edit(&above) {
        Some(edit) => edit.after.is_some(),
        None => base.find(&above).is_some_and(|node| !node.is_dir()),
    })
}
