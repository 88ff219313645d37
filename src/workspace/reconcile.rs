//! Fits a change to a tree that may have moved since the change was made.

use std::collections::HashSet;

use anyhow::Result;

use super::{Workspace, patch::differing_lines, stack::Node};
use crate::model::{Change, Edit, Entry, Failure, Hash, Kind, RelPath, list};

/// Past these a merge is refused, as its time grows with the square of the lines that differ.
const MERGE_BYTES: u64 = 16 << 20;
const MERGE_LINES: u32 = 10_000;

/// How what landed earlier on a path stands in the checkout now.
#[derive(Debug, PartialEq)]
pub enum Survival {
    Intact,
    /// Someone has built on it, or rewritten it.
    Edited,
    /// `lost` was taken out, and `again` would put it back.
    Gone {
        lost: Edit,
        again: Box<Edit>,
    },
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
        self.reconcile_replacing(change, base, |_| Vec::new())
    }

    /// Where an edit clashes, the landed edits that it `replaces` are taken out, in that order, until it fits.
    pub fn reconcile_replacing(
        &self,
        change: &Change,
        base: &Node,
        replaces: impl Fn(&Edit) -> Vec<Edit>,
    ) -> Result<Result<Change, Failure>> {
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
                let replaced = if from_checkout { replaces(edit) } else { Vec::new() };
                match self.merge_replacing(edit, self.stored(node.as_ref())?, &replaced)? {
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

    /// `steps` are the edits that landed on one path, oldest first. Any number of the last ones may have gone.
    pub fn survival(&self, steps: &[Edit]) -> Result<Survival> {
        let Some(last) = steps.last() else { return Ok(Survival::Intact) };
        let node = self.checkout()?.find(&last.path);
        let current = file_entry(node.as_ref())?;
        if current == last.after {
            return Ok(Survival::Intact);
        }
        let tails = steps.iter().map(|step| Edit { before: step.before, ..last.clone() });
        if let Some(lost) = tails.clone().find(|tail| tail.before == current) {
            return Ok(Survival::Gone { again: lost.clone().into(), lost });
        }
        let current = self.stored(node.as_ref())?;
        for lost in tails {
            match self.merge(&lost, current)? {
                Ok(again) if again.before == again.after => break,
                Ok(again) => return Ok(Survival::Gone { lost, again: again.into() }),
                Err(_) => {}
            }
        }
        Ok(Survival::Edited)
    }

    /// Whether `later` still has the lines that `edit` added, and lacks those that it removed.
    /// A merge cannot tell, since it also clashes with a line that was added next to them.
    pub fn keeps(&self, edit: &Edit, later: Option<Entry>) -> Result<bool> {
        let (Some(after), Some(now)) = (file(edit.after), file(later)) else { return Ok(edit.after == later) };
        let before = file(edit.before);
        let is_large = |(content, _): &(Hash, u32)| self.store.large_blob_size(*content) > Some(MERGE_BYTES);
        if before.iter().chain([&after, &now]).any(is_large) {
            return Ok(after == now);
        }
        let old = before.map(|(content, _)| self.store.get(content)).transpose()?.unwrap_or_default();
        let texts = [old, self.store.get(after.0)?, self.store.get(now.0)?];
        let [old, new, left] = texts.each_ref().map(|text| text.split(|byte| *byte == b'\n').collect::<HashSet<_>>());
        let keeps_mode = now.1 == after.1 || before.is_some_and(|(_, mode)| mode == after.1);
        Ok(keeps_mode && old.symmetric_difference(&new).all(|line| left.contains(line) == new.contains(line)))
    }

    /// `edit` from what the checkout holds now, if only this run's landings have led there from what it expects.
    pub fn over_own_work(&self, edit: &Edit) -> Result<Edit> {
        let current = file_entry(self.checkout()?.find(&edit.path).as_ref())?;
        let is_own = self.history().explains(&edit.path, edit.before, current);
        Ok(Edit { before: if is_own { current } else { edit.before }, ..edit.clone() })
    }

    /// `edit`, made again on top of `current`, unless they clash.
    pub fn rebase(&self, edit: &Edit, current: Option<Entry>) -> Result<Option<Edit>> {
        Ok(self.merge(edit, current)?.ok())
    }

    pub fn holds(&self, path: &RelPath, entry: Option<Entry>) -> Result<bool> {
        Ok(file_entry(self.checkout()?.find(path).as_ref())? == entry)
    }

    fn stored(&self, node: Option<&Node>) -> Result<Option<Entry>> {
        node.filter(|node| !node.is_dir()).map(|node| node.store(&self.store)).transpose()
    }

    fn merge_replacing(
        &self,
        edit: &Edit,
        current: Option<Entry>,
        replaced: &[Edit],
    ) -> Result<Result<Edit, Unmerged>> {
        let (mut merged, mut rest) = (self.merge(edit, current)?, current);
        for old in replaced {
            if merged.is_err()
                && let Ok(removal) = self.merge(&old.inverse(), rest)?
            {
                rest = removal.after;
                merged = self.merge(edit, rest)?;
            }
        }
        Ok(merged.map(|merged| Edit { before: current, ..merged }))
    }

    fn merge(&self, edit: &Edit, current: Option<Entry>) -> Result<Result<Edit, Unmerged>> {
        if current == edit.before || current == edit.after {
            return Ok(Ok(Edit { before: current, ..edit.clone() }));
        }
        let [Some(old), Some(ours), Some(theirs)] = [edit.before, current, edit.after].map(file) else {
            return Ok(Err(Unmerged::Clash));
        };
        let content = match one_sided(old.0, ours.0, theirs.0) {
            Some(content) => Ok(content),
            None => self.merge_text([old.0, ours.0, theirs.0])?,
        };
        let mode = one_sided(old.1, ours.1, theirs.1).ok_or(Unmerged::Clash);
        let merged = content.and_then(|content| Ok(Entry::File { content, mode: mode? }));
        Ok(merged.map(|merged| Edit { path: edit.path.clone(), before: current, after: Some(merged) }))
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

/// A file's content and mode.
fn file(entry: Option<Entry>) -> Option<(Hash, u32)> {
    if let Some(Entry::File { content, mode }) = entry { Some((content, mode)) } else { None }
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
