//! Puts a change into the checkout, whole or not at all.
//!
//! Each step can be repeated, so after a crash the same call finishes the landing or takes it back.

use std::{
    collections::{BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::PoisonError,
};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::{
    Workspace,
    reconcile::{conflict, file_entry, has_file_above, is_blocked},
    stack::{Node, Stamp, entries, materialise},
};
use crate::{
    model::{Change, Edit, Failure, Hash, Kind, RelPath},
    store::crash_point,
    supervisor::begin_writeback,
};

const MOVED: &str = "changed outside this run while the change was landing";
/// Files that are all written before any is synced share the file system's commits.
const OPEN_DRAFTS: usize = 32;

/// Where each edit of a change stands.
#[derive(Default)]
struct Survey {
    due: Vec<Edit>,
    done: Vec<Edit>,
    moved: Vec<RelPath>,
    stamps: HashMap<RelPath, Option<Stamp>>,
    /// An earlier try left new contents that it had not put in place.
    had_drafts: bool,
}

impl Survey {
    /// Whether an earlier try got to its end, so that a file that has moved was edited after it landed.
    /// All drafts are written before the first file is touched, and the last step uses up the last of them.
    fn shows_landed(&self, change: &Change) -> bool {
        let drafted = change.edits().any(|edit| edit.after.is_some());
        drafted && !self.had_drafts && self.due.is_empty() && !self.done.is_empty()
    }
}

impl Workspace {
    /// The inner error means that the checkout is as it was. After the outer one, the landing is still pending.
    pub fn land(&self, change: &Change) -> Result<Result<(), Failure>> {
        let mut history = self.history.write().unwrap_or_else(PoisonError::into_inner);
        let survey = self.survey(change)?;
        let outcome = match survey.moved.is_empty() || survey.shows_landed(change) {
            true => self.write(&change.with_edits(survey.due), &survey.stamps),
            false => Err(conflict(&survey.moved, MOVED).into()),
        };
        let Err(error) = outcome else {
            history.record(change, &survey.stamps);
            return Ok(Ok(()));
        };
        let partial = self.survey(change)?;
        self.write(&change.with_edits(partial.done).inverse(), &partial.stamps)
            .context("cannot take back a landing that failed")?;
        Ok(Err(Failure::from_error(error, Kind::HOST)))
    }

    fn survey(&self, change: &Change) -> Result<Survey> {
        let checkout = self.checkout()?;
        let mut survey = Survey { had_drafts: self.clear_drafts(change, &checkout)?, ..Survey::default() };
        for edit in change.edits() {
            let node = checkout.find(&edit.path).filter(|node| !node.is_dir());
            survey.stamps.insert(edit.path.clone(), node.as_ref().map(Node::stamp));
            match file_entry(node.as_ref())? {
                current if current == edit.after => survey.done.push(edit.clone()),
                current
                    if current == edit.before
                        && !(edit.after.is_some() && is_blocked(&edit.path, change, &checkout)?) =>
                {
                    survey.due.push(edit.clone());
                }
                _ => survey.moved.push(edit.path.clone()),
            }
        }
        Ok(survey)
    }

    /// New contents wait in the nearest folder that exists, so that putting them in place is only a rename.
    fn draft_places(&self, path: &RelPath, checkout: &Node) -> Vec<PathBuf> {
        let name = format!(".swarm-{}.tmp", Hash::of(path.as_bytes()).short());
        let folders = path.ancestors().filter(|above| checkout.find(above).is_some_and(|node| node.is_dir()));
        folders.map(|folder| folder.under(self.root()).join(&name)).collect()
    }

    /// Says whether there were any.
    fn clear_drafts(&self, change: &Change, checkout: &Node) -> Result<bool> {
        let places = change.edits().flat_map(|edit| self.draft_places(&edit.path, checkout));
        let drafts: Vec<_> = places.filter(|draft| draft.symlink_metadata().is_ok()).collect();
        drafts.iter().try_for_each(fs_err::remove_file)?;
        Ok(!drafts.is_empty())
    }

    fn draft(&self, edit: &Edit, checkout: &Node) -> Result<(Option<PathBuf>, Option<fs_err::File>)> {
        let Some(entry) = edit.after else { return Ok((None, None)) };
        let draft = self.draft_places(&edit.path, checkout).swap_remove(0);
        let file = materialise(entry, &draft, &self.store).with_context(|| format!("cannot write `{}`", edit.path))?;
        keep_owner(&draft, checkout.find(&edit.path))?;
        file.iter().for_each(begin_writeback);
        crash_point("landing");
        Ok((Some(draft), file))
    }

    /// Where each edit's new content waits, synced.
    fn draft_all(&self, edits: &[&Edit], checkout: &Node) -> Result<Vec<Option<PathBuf>>> {
        let mut drafts = Vec::new();
        for batch in edits.chunks(OPEN_DRAFTS) {
            let written = batch.par_iter().with_min_len(8).map(|edit| self.draft(edit, checkout));
            let (places, files): (Vec<_>, Vec<_>) = written.collect::<Result<_>>()?;
            files.par_iter().with_min_len(8).flatten_iter().try_for_each(fs_err::File::sync_all)?;
            drafts.extend(places);
        }
        Ok(drafts)
    }

    fn write(&self, change: &Change, stamps: &HashMap<RelPath, Option<Stamp>>) -> Result<()> {
        let (checkout, edits) = (self.checkout()?, change.edits().collect::<Vec<_>>());
        let drafts = self.draft_all(&edits, &checkout)?;
        let unmoved = |path: &RelPath| {
            let now = checkout.find(path).filter(|node| !node.is_dir()).as_ref().map(Node::stamp);
            ensure!(
                stamps.get(path).is_some_and(|then| same_file(*then, now)),
                conflict(std::slice::from_ref(path), MOVED)
            );
            Ok(path.under(self.root()))
        };
        for edit in edits.iter().filter(|edit| edit.after.is_none()) {
            fs_err::remove_file(unmoved(&edit.path)?)?;
            crash_point("landing");
        }
        for path in
            change.removed_dirs.iter().rev().filter(|path| checkout.find(path).is_some_and(|node| node.is_dir()))
        {
            let _ = std::fs::remove_dir(path.under(self.root()));
            crash_point("landing");
        }
        for path in change.made_dirs.iter().filter(|path| !has_file_above(&path.join("*"), change, &checkout)) {
            make_folder(&path.under(self.root()))?;
            crash_point("landing");
        }
        for (edit, draft) in edits.iter().zip(drafts).filter_map(|(edit, draft)| Some((edit, draft?))) {
            ensure!(
                !has_file_above(&edit.path, &Change::default(), &checkout),
                conflict(std::slice::from_ref(&edit.path), MOVED)
            );
            make_folder(&edit.path.parent().unwrap_or_default().under(self.root()))?;
            remove_empty_folders(&edit.path.under(self.root()));
            fs_err::rename(draft, unmoved(&edit.path)?)?;
            crash_point("landing");
        }
        let paths = edits.iter().map(|edit| &edit.path).chain(&change.made_dirs).chain(&change.removed_dirs);
        for folder in paths.filter_map(RelPath::parent).collect::<BTreeSet<_>>() {
            if let Some(folder) = checkout.find(&folder).filter(Node::is_dir) {
                fs_err::File::open(folder.location())?.sync_all()?;
            }
        }
        crash_point("landing");
        Ok(())
    }
}

/// Replacing one name of a hard-linked file changes the ctime of its other names.
fn same_file(then: Option<Stamp>, now: Option<Stamp>) -> bool {
    then.map(Stamp::without_ctime) == now.map(Stamp::without_ctime)
}

/// What root makes takes the owner of what it replaces, or else of its folder.
fn keep_owner(made: &Path, replaced: Option<Node>) -> Result<()> {
    if rustix::process::geteuid().is_root() {
        let like = replaced.map_or_else(|| fs_err::metadata(made.with_file_name(".")), |old| Ok(old.meta))?;
        let _ = std::os::unix::fs::lchown(made, Some(like.uid()), Some(like.gid()));
    }
    Ok(())
}

fn make_folder(path: &Path) -> Result<()> {
    if !path.is_dir() {
        path.parent().map(make_folder).transpose()?;
        fs_err::create_dir(path)?;
        keep_owner(path, None)?;
    }
    Ok(())
}

fn remove_empty_folders(path: &Path) {
    if path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
        entries(path).into_iter().flatten().for_each(|entry| remove_empty_folders(&entry.path()));
        let _ = std::fs::remove_dir(path);
    }
}
