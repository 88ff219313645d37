//! Puts a change into the checkout, whole or not at all.
//!
//! Each new file is written to a *slot* outside the working tree, and then changes places with the old one. What comes
//! out is checked, so a write that races with the swap is seen. After a crash, the slots show how far the swaps got.

use std::{
    collections::BTreeSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::{
    checkout::Workspace,
    files::{entries, entry_at, materialise, remove_tree},
    tree::Tree,
};
use crate::{
    model::{Change, Edit, Hash, Kind, RelPath, RunId},
    store::{Held, crash_point},
};

/// Files that are all written before any is synced share the file system's commits.
const OPEN_SLOTS: usize = 32;

/// The calls that each system makes in its own way.
pub trait Kernel: Sync {
    /// A move replaces nothing.
    fn move_or_swap(&self, from: &Path, to: &Path, swap: bool) -> rustix::io::Result<()>;

    /// Whether any process has the file open for writing.
    fn is_being_written(&self, file: &Path) -> bool;

    /// It does not wait, and promises nothing: only a sync does.
    fn begin_writeback(&self, file: &std::fs::File);
}

pub enum Landed {
    /// With the files whose other hard links keep the old contents.
    Whole(Vec<RelPath>),
    /// Someone wrote to this file just then, and the checkout is as it was.
    Raced(RelPath),
    /// The machine refused, and the checkout is as it was.
    Refused(anyhow::Error),
}

/// A landing that a crash cut off.
pub struct Interrupted {
    /// The edits that are in place.
    pub done: Change,
    /// Nobody has touched its files or switched branch since.
    pub is_as_left: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Phase {
    Writing,
    Swapping,
    Done,
}

/// Left in the run's folder. It is not synced: without it, the files themselves are compared.
#[derive(Serialize, Deserialize)]
struct Note {
    change: Hash,
    finishes: Option<Hash>,
    branch: Option<String>,
    phase: Phase,
}

pub struct Lander<'a> {
    workspace: &'a Workspace,
    run: &'a RunId,
    change: &'a Change,
    kernel: &'a dyn Kernel,
    /// One for each edit.
    slots: Vec<PathBuf>,
    finishes: Option<Hash>,
}

impl<'a> Lander<'a> {
    pub fn new(workspace: &'a Workspace, run: &'a RunId, change: &'a Change, kernel: &'a dyn Kernel) -> Self {
        let _ = std::fs::create_dir_all(workspace.store().run_dir(run));
        let git_dir = workspace.repository().map(|git| git.own_dir().to_owned());
        let outside: Vec<_> = [workspace.store().run_dir(run)].into_iter().chain(git_dir).collect();
        let slot = |(index, edit): (usize, &Edit)| {
            let place = edit.path.under(workspace.root());
            let folder = place.ancestors().skip(1).find(|folder| folder.is_dir()).unwrap_or(workspace.root());
            // The last resort, for a folder that is a mount of its own, is as far up in that as can be.
            let inside: Vec<_> = folder.ancestors().take_while(|above| above.starts_with(workspace.root())).collect();
            let mut homes = outside.iter().map(PathBuf::as_path).chain(inside.into_iter().rev());
            let home = homes.find(|home| can_rename_between(home, folder)).unwrap_or(folder);
            home.join(format!(".swarm-landing-{run}/{index}"))
        };
        Self { workspace, run, change, kernel, slots: change.edits().enumerate().map(slot).collect(), finishes: None }
    }

    /// Its change is what remains to be done of a `landing` that a crash cut off.
    pub fn finishing(self, landing: Hash) -> Self {
        Self { finishes: Some(landing), ..self }
    }

    /// After an error, the landing is still pending.
    pub fn land(&self, id: Hash) -> Result<Landed> {
        let (_alone, mut swapped) = (self.workspace.begin_landing(), Vec::new());
        let steps: Vec<_> = self.change.edits().cloned().zip(&self.slots).collect();
        let attempt = self.fill_slots(id).and_then(|()| self.swap_all(self.change, &steps, &mut swapped, false));
        let landed = match attempt {
            Ok(None) => {
                self.note(id, Phase::Done)?;
                let is_linked = |slot: &PathBuf| slot.symlink_metadata().is_ok_and(|meta| meta.nlink() > 1);
                let linked = steps.iter().filter(|(_, slot)| is_linked(slot));
                Landed::Whole(linked.map(|(edit, _)| edit.path.clone()).collect())
            }
            failed => {
                let back: Vec<_> = swapped.into_iter().map(|(edit, slot)| (edit.inverse(), slot)).collect();
                let undone = self.swap_all(&self.change.inverse(), &back, &mut Vec::new(), true);
                undone.and_then(|_| self.note(id, Phase::Writing)).context("cannot take back a landing that failed")?;
                failed.map_or_else(Landed::Refused, |raced| Landed::Raced(raced.unwrap_or_default()))
            }
        };
        self.clear_slots();
        self.workspace.note_landed(self.change);
        crash_point("landing");
        Ok(landed)
    }

    pub fn examine(&self, id: Hash) -> Result<Interrupted> {
        let note = std::fs::read(self.note_file()).ok().and_then(|bytes| serde_json::from_slice::<Note>(&bytes).ok());
        if let Some(note) = note.as_ref().filter(|note| note.finishes == Some(id) && note.change != id) {
            return self.examine_recovery(note.change);
        }
        let note = note.filter(|note| note.change == id);
        if note.as_ref().is_some_and(|note| note.phase == Phase::Done) {
            return Ok(Interrupted { done: self.change.clone(), is_as_left: true });
        }
        if note.is_none() {
            self.clear_old_drafts();
        }
        let mut is_as_left = note.as_ref().is_some_and(|note| note.branch == self.workspace.branch());
        let (mut done, none) = (Vec::new(), Change::default());
        for (edit, slot) in self.change.edits().zip(&self.slots) {
            let (current, held) = (Tree::new(self.workspace, &none).entry(&edit.path, false)?, entry_at(slot, None)?);
            let mut is_swapped = match note.as_ref().map(|note| note.phase) {
                Some(Phase::Swapping) => held != edit.after,
                Some(_) => false,
                None => current == edit.after,
            };
            // The crash came between a swap and the check that would have found someone's write.
            if is_swapped && held.is_some() && held != edit.before && current == edit.after {
                self.kernel.move_or_swap(slot, &edit.path.under(self.workspace.root()), current.is_some())?;
                is_swapped = false;
            }
            is_as_left &= current == if is_swapped { edit.after } else { edit.before };
            done.extend((is_swapped && current != edit.before).then(|| edit.clone()));
        }
        Ok(Interrupted { done: self.change.with_edits(done), is_as_left })
    }

    /// The recovery was cut off in its turn, so the slots are those of its `step`.
    fn examine_recovery(&self, step: Hash) -> Result<Interrupted> {
        let (rest, mut done, none) = (self.workspace.store().get_change(step)?, Vec::new(), Change::default());
        let mut is_as_left = Lander::new(self.workspace, self.run, &rest, self.kernel).examine(step)?.is_as_left;
        for edit in self.change.edits() {
            let is_done = Tree::new(self.workspace, &none).entry(&edit.path, false)? == edit.after;
            is_as_left &= is_done || rest.edit(&edit.path).is_some();
            done.extend(is_done.then(|| edit.clone()));
        }
        Ok(Interrupted { done: self.change.with_edits(done), is_as_left })
    }

    pub fn clear_slots(&self) {
        self.slots.iter().filter_map(|slot| slot.parent()).collect::<BTreeSet<_>>().into_iter().for_each(remove_tree);
    }

    /// Version 0.1.0 wrote no note, and kept each new file in a folder above its place.
    fn clear_old_drafts(&self) {
        for edit in self.change.edits() {
            let name = format!(".swarm-{}.tmp", Hash::of(edit.path.as_bytes()).short());
            for folder in edit.path.ancestors() {
                let _ = std::fs::remove_file(folder.under(self.workspace.root()).join(&name));
            }
        }
    }

    fn note_file(&self) -> PathBuf {
        self.workspace.store().run_dir(self.run).join("landing")
    }

    fn note(&self, change: Hash, phase: Phase) -> Result<()> {
        let note = Note { change, finishes: self.finishes, branch: self.workspace.branch(), phase };
        let draft = self.note_file().with_extension("new");
        fs_err::write(&draft, serde_json::to_vec(&note)?)?;
        // A plain rename over a file would make ext4 write the new one out first.
        Ok(self.kernel.move_or_swap(&draft, &self.note_file(), self.note_file().exists())?)
    }

    fn fill_slots(&self, id: Hash) -> Result<()> {
        self.note(id, Phase::Writing)?;
        self.clear_slots();
        for folder in self.slots.iter().filter_map(|slot| slot.parent()).collect::<BTreeSet<_>>() {
            fs_err::create_dir(folder)?;
            if folder.starts_with(self.workspace.root()) {
                fs_err::write(folder.join(".gitignore"), "*\n")?;
            }
        }
        let fill = |(edit, slot): &(&Edit, &PathBuf)| {
            let Some(entry) = edit.after else { return Ok(None) };
            let file = materialise(entry, slot, self.workspace.store());
            file.iter().flatten().for_each(|file| self.kernel.begin_writeback(file.file()));
            take_owner(slot, &edit.path.under(self.workspace.root()));
            crash_point("landing");
            file.with_context(|| format!("cannot write `{}`", edit.path))
        };
        for batch in self.change.edits().zip(&self.slots).collect::<Vec<_>>().chunks(OPEN_SLOTS) {
            let files = batch.par_iter().with_min_len(8).map(fill).collect::<Result<Vec<_>>>()?;
            files.par_iter().with_min_len(8).flatten_iter().try_for_each(fs_err::File::sync_all)?;
        }
        self.note(id, Phase::Swapping)
    }

    /// Gives the first path at which someone else has written, unless it is to go on past those.
    fn swap_all<'s>(
        &self,
        folders: &Change,
        steps: &[(Edit, &'s PathBuf)],
        swapped: &mut Vec<(Edit, &'s PathBuf)>,
        go_on: bool,
    ) -> Result<Option<RelPath>> {
        let (root, none) = (self.workspace.root(), Change::default());
        let checkout = Tree::new(self.workspace, &none);
        for deleting in [true, false] {
            for (edit, slot) in steps.iter().filter(|(edit, _)| edit.after.is_none() == deleting) {
                if !checkout.has_file_above(&edit.path, &none) && self.swap(edit, slot)? {
                    swapped.push((edit.clone(), slot));
                } else if !go_on {
                    return Ok(Some(edit.path.clone()));
                }
                crash_point("landing");
            }
            for path in folders.removed_dirs.iter().rev().filter(|path| deleting && checkout.is_dir(path)) {
                let _ = std::fs::remove_dir(path.under(root));
                crash_point("landing");
            }
            let is_free = |path: &RelPath| !checkout.has_file_above(&path.join("*"), &none);
            for path in folders.made_dirs.iter().filter(|path| deleting && is_free(path)) {
                make_folder(&path.under(root))?;
                crash_point("landing");
            }
        }
        let paths = steps.iter().map(|(edit, _)| &edit.path).chain(&folders.made_dirs).chain(&folders.removed_dirs);
        for folder in paths.filter_map(RelPath::parent).collect::<BTreeSet<_>>() {
            if checkout.is_dir(&folder) {
                fs_err::File::open(folder.under(root))?.sync_all()?;
            }
        }
        Ok(None)
    }

    /// False if the checkout's file was not as `edit` expects. It is then left as it was.
    fn swap(&self, edit: &Edit, slot: &Path) -> Result<bool> {
        let (place, replaces) = (edit.path.under(self.workspace.root()), edit.before.and(edit.after).is_some());
        if edit.before.is_none() {
            place.parent().map(make_folder).transpose()?;
            remove_empty_folders(&place);
        } else if !place.symlink_metadata().is_ok_and(|meta| !meta.is_dir()) {
            return Ok(false);
        }
        let (from, to) = if edit.after.is_some() { (slot, &*place) } else { (&*place, slot) };
        match self.kernel.move_or_swap(from, to, replaces) {
            Err(Errno::EXIST | Errno::NOENT) => return Ok(false),
            moved => moved.with_context(|| format!("cannot replace `{}`", place.display()))?,
        }
        // In this order, since a writer that has closed the file has also changed it.
        if edit.before.is_none()
            || !self.kernel.is_being_written(slot) && entry_at(slot, None).ok() == Some(edit.before)
        {
            return Ok(true);
        }
        let _ = self.kernel.move_or_swap(slot, &place, replaces);
        match entry_at(slot, Some(self.workspace.store()))? {
            Some(other) if Some(other) != edit.after => {
                self.workspace.store().keep(self.run, Held::Blob(other.blob()));
                let (path, blob) = (&edit.path, other.blob());
                let why = format!("`{path}` was saved twice as it landed; one version is kept as {blob}");
                bail!(Kind::CONFLICT.because(why))
            }
            _ => Ok(false),
        }
    }
}

/// A rename cannot leave a mount, and says so before it looks for the file.
fn can_rename_between(one: &Path, other: &Path) -> bool {
    rustix::fs::rename(one.join(".swarm-none"), other.join(".swarm-none")) == Err(Errno::NOENT)
}

/// What is made takes the owner and group of what it replaces, or else of its folder, as far as this user may give them.
fn take_owner(made: &Path, place: &Path) {
    if let Some(like) = place.ancestors().find_map(|place| place.symlink_metadata().ok()) {
        let is_root = rustix::process::geteuid().is_root();
        let group = (is_root || !like.is_dir() || like.mode() & 0o2000 != 0).then(|| like.gid());
        let _ = std::os::unix::fs::lchown(made, is_root.then(|| like.uid()), group);
    }
}

fn make_folder(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent().filter(|_| !path.is_dir()) {
        make_folder(parent)?;
        fs_err::create_dir(path)?;
        take_owner(path, parent);
    }
    Ok(())
}

fn remove_empty_folders(path: &Path) {
    if path.symlink_metadata().is_ok_and(|meta| meta.is_dir()) {
        entries(path).into_iter().flatten().for_each(|entry| remove_empty_folders(&entry.path()));
        let _ = std::fs::remove_dir(path);
    }
}
