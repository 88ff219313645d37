//! A private copy of a tree, for a copy view or a pin. It is kept, and brought up to date.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::stack::{Stacked, whiteout};
use crate::workspace::{Stamp, entries, remove_tree, unlock};

pub struct Mirror {
    dir: PathBuf,
    workspace: PathBuf,
    known: Folder,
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
    pub apart: Option<&'a str>,
    /// Files that have changed since are left out.
    pub until: Option<i64>,
    /// The name in the tree's root that is to be copied, if not all are.
    pub only: Option<&'a OsStr>,
}

impl Mirror {
    /// Absolute links into `workspace` are made to lead into the copy.
    pub fn new(dir: PathBuf, workspace: &Path) -> Self {
        Self { dir, workspace: workspace.into(), known: Folder::default() }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// For a copy that was saved to `file`, if any was, and moved to `dir`. Its links are kept as they are.
    pub fn reopen(file: &Path, dir: &Path) -> Self {
        Self { known: Self::load(file).map(|saved| saved.known).unwrap_or_default(), ..Self::new(dir.into(), dir) }
    }

    pub fn update(&mut self, tree: &Stacked, exceptions: &Exceptions) -> Result<()> {
        let hidden: Vec<_> = exceptions.hidden.iter().map(|path| self.dir.join(path)).collect();
        fs_err::create_dir_all(&self.dir)?;
        let plan = Plan { hidden, exceptions, workspace: &self.workspace, copy: &self.dir };
        self.known = update(tree, &self.dir, std::mem::take(&mut self.known), &plan)?;
        Ok(())
    }

    pub fn save(&self, file: &Path) -> Result<()> {
        Ok(fs_err::write(file, postcard::to_stdvec(&(self.dir.as_os_str(), self.workspace.as_os_str(), &self.known))?)?)
    }

    pub fn load(file: &Path) -> Result<Self> {
        let (dir, workspace, known): (OsString, OsString, _) = postcard::from_bytes(&fs_err::read(file)?)?;
        Ok(Self { dir: dir.into(), workspace: workspace.into(), known })
    }

    /// Moves what a job changed into `upper`, as an overlay would have left it. If it is cut off, it can be repeated.
    pub fn extract(&self, upper: &Path) -> Result<()> {
        extract(&self.dir, &self.known, upper)?;
        self.redirect_links(upper, &upper.with_file_name("link"))
    }

    /// Makes the links in `folder` that lead into the copy lead into the workspace. Each is made at `draft` first.
    fn redirect_links(&self, folder: &Path, draft: &Path) -> Result<()> {
        for entry in entries(folder).unwrap_or_default() {
            let kind = entry.file_type()?;
            if kind.is_dir() {
                self.redirect_links(&entry.path(), draft)?;
            } else if kind.is_symlink()
                && let Ok(target) = entry.path().read_link()
                && let Some(target) = rerooted(&target, &self.dir, &self.workspace)
            {
                remove_tree(draft);
                fs_err::os::unix::fs::symlink(target, draft)?;
                unlock(folder, &fs_err::symlink_metadata(folder)?);
                fs_err::rename(draft, entry.path())?;
            }
        }
        Ok(())
    }
}

struct Plan<'a> {
    /// Places in the copy.
    hidden: Vec<PathBuf>,
    exceptions: &'a Exceptions<'a>,
    workspace: &'a Path,
    copy: &'a Path,
}

/// None if `target` is not in `from`. The rest of its text is kept as it is.
fn rerooted(target: &Path, from: &Path, to: &Path) -> Option<OsString> {
    let rest = target.as_os_str().as_bytes().strip_prefix(from.as_os_str().as_bytes())?;
    target.starts_with(from).then(|| OsString::from_vec([to.as_os_str().as_bytes(), rest].concat()))
}

fn update(source: &Stacked, copy: &Path, mut known: Folder, plan: &Plan) -> Result<Folder> {
    unlock(copy, &fs_err::symlink_metadata(copy)?);
    let mut present: HashMap<_, _> =
        entries(copy)?.iter().filter_map(|entry| Some((entry.file_name(), entry.metadata().ok()?))).collect();
    let (apart, only) = if copy == plan.copy { (plan.exceptions.apart, plan.exceptions.only) } else { (None, None) };
    let mut children = source.children()?;
    children.retain(|(name, _)| only.is_none_or(|only| only == name) && apart.is_none_or(|apart| name != apart));
    let wanted = children.into_iter().map(|(name, node)| (known.0.remove(&name), present.remove(&name), name, node));
    let wanted: Vec<_> = wanted.collect();
    present.retain(|name, _| apart.is_none_or(|apart| name != apart));
    present.keys().for_each(|stray| remove_tree(&copy.join(stray)));
    let copied = wanted.into_par_iter().map(|(known, present, name, node)| {
        let place = copy.join(&name);
        let copied = match (known, present) {
            (Some(Copied::Folder(known)), Some(present)) if node.is_dir() && present.is_dir() => {
                Copied::Folder(update(&node, &place, known, plan)?)
            }
            (Some(known @ Copied::File { source, copy }), Some(present))
                if source == Some(node.stamp()) && copy == Some(Stamp::of(&present)) =>
            {
                known
            }
            _ => {
                remove_tree(&place);
                duplicate(&node, &place, plan)?
            }
        };
        Ok((name, copied))
    });
    copied.chain(apart.map(|name| Ok((name.into(), Copied::Apart)))).collect::<Result<_>>().map(Folder)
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
            let inside = rerooted(&target, plan.workspace, plan.copy);
            return fs_err::os::unix::fs::symlink(inside.unwrap_or(target.into()), place);
        }
        let (mut from, mut to) = (std::fs::File::open(node.location())?, std::fs::File::create_new(place)?);
        std::io::copy(&mut from, &mut to)?;
        to.set_permissions(node.meta().permissions())?;
        // Build tools judge their caches by these times.
        to.set_modified(node.meta().modified()?)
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
