//! Three-way merges of edits. An edit's `before` is the ancestor, whoever made the other version.

use anyhow::Result;

use super::{
    lines::{Merged, merge_lines},
    tree::Tree,
};
use crate::{
    model::{Change, Edit, Entry, Failure, Hash, Kind, RelPath, list},
    store::Store,
};

/// A merge holds three versions in memory.
pub const LARGEST_MERGED: u64 = 16 << 20;

/// How what landed earlier on a path stands now.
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

pub fn conflict(paths: &[RelPath], why: &str) -> Failure {
    Kind::CONFLICT.because(format!("{} {why}", list(paths)))
}

/// The change that gives `tree` the effect of `change`. Where an edit clashes, the landed edits that `give_way` are
/// taken out, in that order, until it fits. The inner error names the paths that still clash.
pub fn fit(
    tree: Tree,
    change: &Change,
    give_way: &dyn Fn(&RelPath) -> Vec<Edit>,
) -> Result<Result<Change, Vec<RelPath>>> {
    let (store, mut edits, mut clashing) = (tree.workspace().store(), Vec::new(), Vec::new());
    for edit in change.edits() {
        let mut current = tree.entry(&edit.path, false)?;
        if current != edit.before && current != edit.after {
            current = tree.entry(&edit.path, true)?;
        }
        let (mut merged, mut rest) = (rebase(store, edit, current)?, current);
        for old in if merged.is_none() { give_way(&edit.path) } else { Vec::new() } {
            if merged.is_none() && contains(store, &old, rest)? {
                rest = take_out(store, &old, rest)?.unwrap_or(rest);
                merged = rebase(store, edit, rest)?;
            }
        }
        match merged.filter(|merged| merged.after.is_none() || !tree.is_blocked(&edit.path, change)) {
            Some(merged) => edits.push(Edit { before: current, ..merged }),
            None => clashing.push(edit.path.clone()),
        }
    }
    let mut fitted = change.with_edits(edits);
    fitted.made_dirs.retain(|path| !tree.is_dir(path) && !tree.has_file_above(&path.join("*"), change));
    fitted.removed_dirs.retain(|path| !path.is_root() && tree.is_dir(path));
    let parents = change.edits().filter(|edit| edit.after.is_some()).flat_map(|edit| edit.path.ancestors());
    fitted.made_dirs.extend(parents.filter(|path| !tree.is_dir(path)));
    Ok(if clashing.is_empty() { Ok(fitted) } else { Err(clashing) })
}

/// `edit`, made again on top of `current`. None if they clash.
pub fn rebase(store: &Store, edit: &Edit, current: Option<Entry>) -> Result<Option<Edit>> {
    if current == edit.before || current == edit.after {
        return Ok(Some(Edit { before: current, ..edit.clone() }));
    }
    let [Some(old), Some(ours), Some(theirs)] = [edit.before, edit.after, current].map(file) else { return Ok(None) };
    let content = match one_sided(old.0, ours.0, theirs.0) {
        Some(content) => Some(content),
        None => {
            let merged = merge_texts(store, edit, current)?.filter(|merged| !merged.clashed && !merged.touched);
            merged.map(|merged| store.put(&merged.text)).transpose()?
        }
    };
    let entry = content.zip(one_sided(old.1, ours.1, theirs.1)).map(|(content, mode)| Entry::File { content, mode });
    Ok(entry.map(|entry| Edit { path: edit.path.clone(), before: current, after: Some(entry) }))
}

/// Whether `current` has all the lines that `edit` added, and lacks those that it removed.
pub fn contains(store: &Store, edit: &Edit, current: Option<Entry>) -> Result<bool> {
    if current == edit.after || file(current).is_none() || file(edit.after).is_none() {
        return Ok(current == edit.after);
    }
    let modes = [edit.before, edit.after, current].map(|entry| file(entry).map(|(_, mode)| mode));
    let merged = merge_texts(store, &edit.inverse(), current)?;
    Ok((modes[0] == modes[1] || modes[1] == modes[2]) && merged.is_some_and(|merged| !merged.clashed && !merged.agreed))
}

/// `current` without `edit`, even where someone has changed the lines next to it. None if they have rewritten its own.
fn take_out(store: &Store, edit: &Edit, current: Option<Entry>) -> Result<Option<Option<Entry>>> {
    if let Some(reverted) = rebase(store, &edit.inverse(), current)? {
        return Ok(Some(reverted.after));
    }
    let merged = merge_texts(store, &edit.inverse(), current)?.filter(|merged| !merged.clashed).zip(current);
    merged.map(|(merged, entry)| Ok(Some(entry.with_blob(store.put(&merged.text)?)))).transpose()
}

/// Adds a later landing to `own`, and leaves out what anyone else did to its files in between. Gives the paths at which
/// that cannot be done.
pub fn follow(store: &Store, own: &mut Change, later: &Change) -> Result<Vec<RelPath>> {
    let mut entangled = Vec::new();
    for edit in later.edits() {
        let Some(earlier) = own.edit(&edit.path).filter(|earlier| earlier.after != edit.before).cloned() else {
            continue;
        };
        match take_out(store, &earlier, edit.before)? {
            Some(before) => [earlier.inverse(), Edit { before, after: edit.before, ..earlier }]
                .into_iter()
                .for_each(|it| own.push(it)),
            None => entangled.push(earlier.path),
        }
    }
    own.append(later);
    Ok(entangled)
}

/// Whether the two make the same edits, though what others wrote around them may differ.
pub fn is_same_change(store: &Store, ours: &Change, theirs: &Change) -> Result<bool> {
    let is_alike =
        |(ours, theirs): (&Edit, &Edit)| anyhow::Ok(rebase(store, ours, theirs.before)?.as_ref() == Some(theirs));
    let mut pairs = ours.edits().zip(theirs.edits());
    pairs.try_fold(ours.paths() == theirs.paths(), |same, pair| anyhow::Ok(same && is_alike(pair)?))
}

/// `steps` are the edits that landed on one path, oldest first. Any number of the last ones may have gone.
pub fn survival(store: &Store, steps: &[Edit], current: Option<Entry>) -> Result<Survival> {
    let Some(last) = steps.last().filter(|last| last.after != current) else { return Ok(Survival::Intact) };
    let tails = steps.iter().map(|step| Edit { before: step.before, ..last.clone() });
    if let Some(lost) = tails.clone().find(|tail| tail.before == current) {
        return Ok(Survival::Gone { again: lost.clone().into(), lost });
    }
    for lost in tails {
        match rebase(store, &lost, current)? {
            Some(again) if again.before == again.after => break,
            Some(again) => return Ok(Survival::Gone { lost, again: again.into() }),
            None => {}
        }
    }
    Ok(Survival::Edited)
}

/// None unless all three are texts of a size that can be merged. No file counts as an empty text.
fn merge_texts(store: &Store, edit: &Edit, current: Option<Entry>) -> Result<Option<Merged>> {
    let mut texts = Vec::new();
    for entry in [edit.before, edit.after, current] {
        texts.push(match entry {
            Some(Entry::File { content, .. }) if store.large_blob_size(content) <= Some(LARGEST_MERGED) => {
                store.get(content)?
            }
            Some(_) => return Ok(None),
            None => Vec::new(),
        });
    }
    Ok(texts.iter().all(|text| !text.contains(&0)).then(|| merge_lines(&texts[0], &texts[1], &texts[2])))
}

/// A file's content and mode.
fn file(entry: Option<Entry>) -> Option<(Hash, u32)> {
    if let Some(Entry::File { content, mode }) = entry { Some((content, mode)) } else { None }
}

fn one_sided<T: PartialEq>(old: T, ours: T, theirs: T) -> Option<T> {
    if ours == old || ours == theirs { Some(theirs) } else { (theirs == old).then_some(ours) }
}
