//! A private copy of a tree, for a copy view or a pin. It is kept, and brought up to date.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    relocation::Relocation,
    stack::{Stacked, whiteout},
};
use crate::workspace::{Stamp, entries, is_env_file, remove_tree, unlock};

pub struct Mirror {
    dir: PathBuf,
    moved: Relocation,
    known: Folder,
    /// Since it was loaded.
    has_changed: bool,
}

/// What the copy held when it was last brought up to date.
#[derive(Default, Serialize, Deserialize)]
struct Folder(HashMap<OsString, Copied>);

#[derive(Serialize, Deserialize)]
enum Copied {
    File { source: Option<Stamp>, copy: Option<Stamp> },
    Folder(Folder),
    Apart,
}

/// What is not simply copied. Paths are from the tree's root.
#[derive(Default)]
pub struct Exceptions<'a> {
    pub hidden: &'a [PathBuf],
    /// What the copy has there is left alone.
    pub apart: &'a [PathBuf],
    /// Whether a file that records the original's path is to get the copy's.
    pub is_movable: Option<&'a (dyn Fn(&Path) -> bool + Sync)>,
    /// Files that have changed since are left out.
    pub until: Option<i64>,
    /// The name in the tree's root that is to be copied, if not all are.
    pub only: Option<&'a OsStr>,
}

impl<'a> Exceptions<'a> {
    pub fn hiding(hidden: &'a [PathBuf]) -> Self {
        Self { hidden, ..Self::default() }
    }
}

impl Mirror {
    pub fn new(dir: PathBuf, moved: Relocation) -> Self {
        Self { dir, moved, known: Folder::default(), has_changed: true }
    }

    pub fn moved(&self) -> &Relocation {
        &self.moved
    }

    pub fn set_moved(&mut self, moved: Relocation) {
        self.moved = moved;
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed
    }

    pub fn remove_env_files(&self) {
        fn remove(folder: &Folder, place: &Path) {
            for (name, copied) in &folder.0 {
                match copied {
                    Copied::Folder(folder) => remove(folder, &place.join(name)),
                    Copied::File { .. } if is_env_file(name) => remove_tree(&place.join(name)),
                    _ => {}
                }
            }
        }
        remove(&self.known, &self.dir);
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// For a copy that was saved to `file`, if any was, and moved to `dir`. Its links are kept as they are.
    pub fn reopen(file: &Path, dir: &Path) -> Self {
        Self {
            known: Self::load(file).map(|saved| saved.known).unwrap_or_default(),
            ..Self::new(dir.into(), Relocation::none())
        }
    }

    pub fn update(&mut self, tree: &Stacked, exceptions: &Exceptions) -> Result<()> {
        let [hidden, apart] =
            [exceptions.hidden, exceptions.apart].map(|all| all.iter().map(|it| self.dir.join(it)).collect());
        fs_err::create_dir_all(&self.dir)?;
        let plan = Plan { hidden, apart, exceptions, moved: &self.moved, copy: &self.dir, has_copied: false.into() };
        self.known = update(tree, &self.dir, std::mem::take(&mut self.known), &plan)?;
        self.has_changed |= plan.has_copied.into_inner();
        Ok(())
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        let (from, to) = self.moved.ends();
        Ok(fs_err::write(file, postcard::to_stdvec(&(self.dir.as_os_str(), from, &self.known, to))?)?)
    }

    pub fn load(file: &Path) -> Result<Self> {
        let bytes = fs_err::read(file)?;
        let ((dir, from, known), rest): ((OsString, OsString, _), _) = postcard::take_from_bytes(&bytes)?;
        // A paused run's copy may be of the workspace alone.
        let to = postcard::from_bytes(rest).unwrap_or_else(|_| dir.clone());
        Ok(Self { dir: dir.into(), moved: Relocation::new(from.as_ref(), to.as_ref()), known, has_changed: false })
    }

    /// Moves what a job changed into `upper`, as an overlay would have left it. If it is cut off, it can be repeated.
    pub fn extract(&self, upper: &Path) -> Result<()> {
        extract(&self.dir, &self.known, upper)?;
        move_back(upper, &self.dir, &self.moved.back(), &upper.with_file_name("link"))
    }
}

/// Makes the links and the files in `folder` name the original in place of the copy. Each is made at `draft` first.
fn move_back(folder: &Path, was_at: &Path, back: &Relocation, draft: &Path) -> Result<()> {
    for entry in entries(folder).unwrap_or_default() {
        let (place, meta, was_at) = (entry.path(), entry.metadata()?, was_at.join(entry.file_name()));
        if meta.is_dir() {
            move_back(&place, &was_at, back, draft)?;
            continue;
        } else if let Some(target) = meta.is_symlink().then(|| back.link(&place.read_link().ok()?)).flatten() {
            remove_tree(draft);
            fs_err::os::unix::fs::symlink(target, draft)?;
        } else if let Some(text) = meta.is_file().then(|| back.content(&place, meta.len(), &was_at).ok()?).flatten() {
            remove_tree(draft);
            write_like(draft, &meta, |file| file.write_all(&text))?;
        } else {
            continue;
        }
        unlock(folder, &fs_err::symlink_metadata(folder)?);
        fs_err::rename(draft, place)?;
    }
    Ok(())
}

fn write_like(place: &Path, model: &Metadata, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let mut file = File::create_new(place)?;
    fill(&mut file)?;
    file.set_permissions(model.permissions())?;
    // Build tools judge their caches by these times.
    file.set_modified(model.modified()?)
}

struct Plan<'a> {
    /// These two are places in the copy.
    hidden: Vec<PathBuf>,
    apart: Vec<PathBuf>,
    exceptions: &'a Exceptions<'a>,
    moved: &'a Relocation,
    copy: &'a Path,
    has_copied: AtomicBool,
}

fn update(source: &Stacked, copy: &Path, mut known: Folder, plan: &Plan) -> Result<Folder> {
    unlock(copy, &fs_err::symlink_metadata(copy)?);
    let mut present: HashMap<_, _> =
        entries(copy)?.iter().filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))).collect();
    let apart: Vec<_> =
        plan.apart.iter().filter(|it| it.parent() == Some(copy)).filter_map(|it| it.file_name()).collect();
    let only = plan.exceptions.only.filter(|_| copy == plan.copy);
    let mut children = source.children()?;
    children.retain(|(name, _)| only.is_none_or(|only| only == name) && !apart.contains(&&**name));
    let wanted = children.into_iter().map(|(name, node)| (known.0.remove(&name), present.remove(&name), name, node));
    let wanted: Vec<_> = wanted.collect();
    present.retain(|name, _| !apart.contains(&&**name));
    present.keys().for_each(|stray| remove_tree(&copy.join(stray)));
    let copied = wanted.into_par_iter().map(|(known, present, name, node)| {
        let place = copy.join(&name);
        let copied = match (known, present) {
            (Some(Copied::Folder(known)), Some(present))
                if node.is_dir() && present.is_dir() && !plan.hidden.contains(&place) =>
            {
                Copied::Folder(update(&node, &place, known, plan)?)
            }
            (Some(known @ Copied::File { source, copy }), Some(present))
                if source == Some(node.stamp())
                    && copy == Some(Stamp::of(&present))
                    && !plan.hidden.contains(&place) =>
            {
                known
            }
            // What is apart may be in it.
            (None, Some(present))
                if node.is_dir() && present.is_dir() && plan.apart.iter().any(|it| it.starts_with(&place)) =>
            {
                Copied::Folder(update(&node, &place, Folder::default(), plan)?)
            }
            _ => {
                plan.has_copied.store(true, Relaxed);
                remove_tree(&place);
                duplicate(&node, &place, plan)?
            }
        };
        Ok((name, copied))
    });
    copied.chain(apart.into_par_iter().map(|name| Ok((name.into(), Copied::Apart)))).collect::<Result<_>>().map(Folder)
}

fn duplicate(node: &Stacked, place: &Path, plan: &Plan) -> Result<Copied> {
    if plan.hidden.iter().any(|path| path == place) {
        // Nothing can be read or made there, whereas a job could write a missing file afresh, over the real one.
        fs_err::os::unix::fs::symlink("/proc/hidden", place)?;
        return Ok(Copied::File { source: None, copy: Stamp::at(place) });
    }
    if node.is_dir() {
        fs_err::create_dir(place)?;
        return update(node, place, Folder::default(), plan).map(Copied::Folder);
    }
    if plan.exceptions.until.is_some_and(|until| node.stamp().changed > until) {
        return Ok(Copied::File { source: None, copy: None });
    }
    let source = Some(node.stamp()).filter(Stamp::is_settled);
    let copy = || {
        if node.meta().is_symlink() {
            let target = fs_err::read_link(node.location())?;
            return fs_err::os::unix::fs::symlink(plan.moved.link(&target).unwrap_or(target.into()), place);
        }
        let moved = plan.exceptions.is_movable.map(|is_movable| {
            let real = plan.moved.back().link(place).unwrap_or_default();
            let text = plan.moved.content(node.location(), node.meta().len(), real.as_ref())?;
            io::Result::Ok(text.filter(|_| is_movable(place.strip_prefix(plan.copy).unwrap_or(place))))
        });
        match moved.transpose()?.flatten() {
            Some(text) => write_like(place, node.meta(), |file| file.write_all(&text)),
            None => File::open(node.location())
                .and_then(|mut from| write_like(place, node.meta(), |to| io::copy(&mut from, to).map(drop))),
        }
    };
    match copy() {
        // A file that cannot be read, or has just gone, is not in the copy.
        Err(error) if matches!(error.kind(), std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::NotFound) => {}
        copied => copied.with_context(|| format!("cannot copy `{}`", node.location().display()))?,
    }
    Ok(Copied::File { source, copy: Stamp::at(place) })
}

fn extract(copy: &Path, known: &Folder, upper: &Path) -> Result<()> {
    unlock(copy, &fs_err::symlink_metadata(copy)?);
    let present: HashMap<_, _> = entries(copy)?.into_iter().map(|entry| (entry.file_name(), entry)).collect();
    for (name, was) in &known.0 {
        let is_missing = !present.contains_key(name) && !matches!(was, Copied::File { copy: None, .. } | Copied::Apart);
        if is_missing && Stamp::at(&upper.join(name)).is_none() {
            fs_err::create_dir_all(upper)?;
            whiteout(&upper.join(name))?;
        }
    }
    present.par_iter().try_for_each(|(name, entry)| {
        let meta = entry.metadata()?;
        match known.0.get(name) {
            Some(Copied::Folder(known)) if meta.is_dir() => extract(&entry.path(), known, &upper.join(name)),
            Some(Copied::File { copy, .. }) if *copy == Some(Stamp::of(&meta)) => Ok(()),
            Some(Copied::Apart) => Ok(()),
            _ => {
                fs_err::create_dir_all(upper)?;
                if meta.is_dir() {
                    unlock(&entry.path(), &meta);
                }
                Ok(fs_err::rename(entry.path(), upper.join(name))?)
            }
        }
    })
}
