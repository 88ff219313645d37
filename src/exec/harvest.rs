//! Turns what a job wrote into a change from its snapshot, and sorts out what may not land.

use std::{ffi::OsStr, io::Read, path::Path, sync::Arc};

use anyhow::Result;

use super::{
    job::Role,
    stack::{Stacked, is_opaque, names_in, replaces},
};
use crate::{
    model::{Change, Edit, Failure, Globs, Kind, RelPath, Secrets},
    workspace::{
        CACHE_TAG, Class, File, Folder, Node, Rules, Snapshot, Stamp, Tree, Workspace, entries, entry_at,
        is_by_product, is_known_cache, open_item, store_file, unlock,
    },
};

#[derive(Clone, Default)]
pub struct Policy {
    /// A path must match both of these to land.
    pub ceiling: Globs,
    pub write: Globs,
    pub scratch: Globs,
    pub secrets: Secrets,
    /// For a job that was given a secret, which later jobs must not find in its layer.
    pub search_ignored: bool,
}

impl Policy {
    pub fn permits(&self, path: &RelPath) -> bool {
        self.write.matches(path) && self.ceiling.matches(path)
    }

    pub fn permits_dir(&self, path: &RelPath) -> bool {
        self.permits(path) || self.permits(&path.join("*"))
    }
}

#[derive(Clone, Default)]
pub struct Harvest {
    /// In scope or not, less any file that holds a secret. Its blobs are in the CAS.
    pub change: Change,
    pub out_of_scope: Vec<RelPath>,
    pub holding_secrets: Vec<RelPath>,
    /// Why the change cannot be merged, if the snapshot's version of one of its files has gone.
    pub lost: Option<Failure>,
    pub moved_refs: bool,
    /// The paths of the environment that the job wrote, and those of them that are caches.
    pub environment: Vec<RelPath>,
    pub caches: Vec<RelPath>,
    /// Those that are neither caches nor by-products, and so may be work.
    pub notable: Vec<RelPath>,
    /// The snapshot's files that it wrote to, also if it left them as they were.
    pub written: Vec<RelPath>,
    /// The job built on edits that were dropped, so its environment is not to be trusted.
    pub dropped_edits: bool,
    /// It may have begun one of its edits from a version that is not the snapshot's.
    pub is_overtaken: bool,
}

/// A job that has ended.
pub struct Harvester<'a> {
    pub workspace: &'a Workspace,
    pub role: Role,
    pub policy: &'a Policy,
    /// Holds all that it wrote.
    pub upper: &'a Path,
    /// What it was shown.
    pub shown: Stacked,
    pub snapshot: &'a Snapshot,
    /// Whether someone else has written this file in the checkout since the job began, given whether there was one.
    pub is_overtaken: &'a dyn Fn(&RelPath, bool) -> bool,
}

/// One folder, as the job left it and as it was.
struct Level<'a> {
    path: RelPath,
    /// In `upper` alone.
    now: Option<Stacked>,
    was: Option<&'a Arc<Folder>>,
    rules: Arc<Rules>,
    /// The job removed it, or removed it and made it again.
    replaced: bool,
}

impl Harvester<'_> {
    pub fn harvest(&self) -> Result<Harvest> {
        let (mut harvest, root) = (Harvest::default(), RelPath::default());
        unlock(self.upper, &fs_err::metadata(self.upper)?);
        self.folder(&mut harvest, None, root, Some(Stacked::root([self.upper])?), self.snapshot.root().folder())?;
        Ok(harvest)
    }

    fn folder(
        &self,
        harvest: &mut Harvest,
        parent: Option<&Level>,
        path: RelPath,
        now: Option<Stacked>,
        was: Option<&Arc<Folder>>,
    ) -> Result<()> {
        let replaced =
            parent.is_some_and(|parent| parent.replaced || now.as_ref().is_none_or(|now| is_opaque(now.location())));
        let mut names = names_in(now.as_ref().map(Stacked::location))?;
        let read = |name: &str| {
            let (path, old) = (path.join(name), was.and_then(|was| was.get(name.as_ref())).and_then(Node::file));
            match name {
                ".git" => was.filter(|was| was.has_git()).map(|_| Vec::new()),
                _ if replaced || names.contains(OsStr::new(name)) => {
                    std::fs::read(now.as_ref()?.child(name).filter(|it| it.meta().is_file())?.location()).ok()
                }
                _ => self.workspace.store().get(store_file(self.workspace, &path, old?).ok()?.blob()).ok(),
            }
        };
        let rules = self.workspace.rules(&path, parent.map(|parent| &parent.rules), &read);
        names.extend(was.filter(|_| replaced).into_iter().flat_map(|was| was.nodes()).map(|(name, _)| name.clone()));
        let level = Level { path, now, was, rules, replaced };
        names.iter().try_for_each(|name| self.entry(harvest, &level, name))
    }

    fn entry(&self, harvest: &mut Harvest, parent: &Level, name: &OsStr) -> Result<()> {
        let path = parent.path.join(name);
        path.check_size().map_err(|why| Kind::INVALID.because(why))?;
        let (now, was) = (parent.now.as_ref().and_then(|it| it.child(name)), parent.was.and_then(|it| it.get(name)));
        now.iter().for_each(|now| unlock(now.location(), now.meta()));
        if name.eq_ignore_ascii_case(".git") {
            harvest.moved_refs |= self.shown.find(&path).is_some_and(|was| refs_differ(&path.under(self.upper), &was));
            return Ok(());
        }
        if self.workspace.is_hidden(&path) {
            return Ok(());
        }
        let is_cache = || now.iter().cloned().chain(self.shown.find(&path)).any(|it| it.child(CACHE_TAG).is_some());
        // A new rule cannot hide an edit of a file of the snapshot.
        let class = match (was, now.clone().or_else(|| self.shown.find(&path))) {
            (Some(Node::File(file)), _) if file.is_output => Class::Output,
            (Some(_), _) => Class::Source,
            (None, Some(it)) if parent.rules.tracked(name, it.is_dir())?.is_some() => Class::Source,
            (None, Some(it)) => self.workspace.class(&parent.rules, &path, it.is_dir(), &is_cache),
            // A pipe, or the deletion of a file that a person deleted too. In a layer it would hide a later file.
            (None, None) => return Ok(()),
        };
        if class == Class::Environment {
            // A virtual environment may be tagged as a cache, but what is in it decides what a check does.
            let is_cache = is_known_cache(name) || !is_by_product(name) && is_cache();
            return self.environment(harvest, path.clone(), now.is_some(), is_cache);
        }
        let (now_dir, now_file) = (now.clone().filter(Stacked::is_dir), now.filter(|now| !now.is_dir()));
        let (was_dir, was_file) = (was.and_then(Node::folder), was.and_then(Node::file));
        if now_file.is_some() || was_file.is_some() {
            // Not every project tells git to ignore what it builds.
            let is_built = class == Class::Output
                || parent.rules.repository().is_some()
                    && parent.rules.tracked(name, false)?.is_none()
                    && now_file.as_ref().is_some_and(is_binary);
            self.file(harvest, &path, now_file.as_ref(), was_file, is_built)?;
        }
        if now_dir.is_none() && was_dir.is_none() {
            return Ok(());
        }
        let (is_left, environment) = (now_dir.is_some(), harvest.environment.len());
        self.folder(harvest, Some(parent), path.clone(), now_dir, was_dir)?;
        // A folder that was made only to hold environment goes where that goes.
        let is_bare = self.policy.permits_dir(&path) && harvest.environment.len() == environment;
        match (was_dir.is_some(), is_left) {
            _ if !is_bare && !harvest.change.touches_below(&path) => {}
            (false, _) if self.policy.secrets.appear_in(path.as_bytes())? => self.note_secret(harvest, &path),
            (false, _) => drop(harvest.change.made_dirs.insert(path)),
            // Git knows no empty folder, so an agent that cleans up cannot tell that this one is somebody's.
            (true, false) if matches!(self.role, Role::Agent(_)) && !harvest.change.touches_below(&path) => {}
            (true, false) => drop(harvest.change.removed_dirs.insert(path)),
            (true, true) => {}
        }
        Ok(())
    }

    fn environment(&self, harvest: &mut Harvest, path: RelPath, is_left: bool, is_cache: bool) -> Result<()> {
        let is_scratch = self.policy.scratch.matches(&path) || self.policy.scratch.matches(&path.join("*"));
        // Python trusts these by the source's size and whole second, so a quick edit would run the old code.
        if is_scratch || is_left && path.name() == "__pycache__" {
            return Ok(());
        }
        if is_left && self.policy.search_ignored {
            self.search(harvest, &path)?;
        }
        if is_cache {
            harvest.caches.extend(is_left.then(|| path.clone()));
        } else if !is_by_product(&path.name()) {
            harvest.notable.push(self.redacted(&path));
        }
        harvest.environment.push(path);
        Ok(())
    }

    fn file(
        &self,
        harvest: &mut Harvest,
        path: &RelPath,
        now: Option<&Stacked>,
        was: Option<&File>,
        is_built: bool,
    ) -> Result<()> {
        let (workspace, is_permitted) = (self.workspace, self.policy.permits(path));
        harvest.written.extend(was.map(|_| path.clone()));
        if !is_permitted && self.policy.scratch.matches(path) {
            harvest.dropped_edits |= was.is_some();
            return Ok(());
        }
        // Gates and agents build to find things out. Only a command is run for what it builds.
        let is_incidental = is_built && self.role != Role::Command || self.role == Role::Check && was.is_none();
        if !is_permitted && is_incidental {
            harvest.notable.extend(is_built.then(|| self.redacted(path)));
            return Ok(());
        }
        let after = now.map(|now| entry_at(now.location(), None)).transpose()?.flatten();
        if was.is_some_and(|was| was.hash.is_some() && was.entry() == after) {
            return Ok(());
        }
        // An overlay shows others' edits as they are made, and a job that touches such a file takes them along.
        let is_overtaken = (self.is_overtaken)(path, was.is_some());
        let place = path.under(workspace.root());
        let is_overtaken_by_person = is_overtaken && !workspace.has_landed(path, Stamp::at(&place));
        if !is_permitted && (is_overtaken_by_person || is_overtaken && entry_at(&place, None)? == after) {
            return Ok(());
        }
        harvest.is_overtaken |= is_overtaken_by_person;
        let before = match was.map(|was| store_file(workspace, path, was)) {
            Some(Ok(entry)) => Some(entry),
            Some(Err(error)) => {
                harvest.lost = Some(error.downcast()?);
                None
            }
            // The job has taken away the rule that ignored it.
            None if self.snapshot.is_environment(path) => Tree::new(workspace, &Change::default()).entry(path, true)?,
            None => None,
        };
        if before == after {
            return Ok(());
        }
        let secrets = &self.policy.secrets;
        if let Some(now) = now.filter(|_| !secrets.is_empty())
            && (secrets.appear_in(open_item(now.location(), now.meta())?)? || secrets.appear_in(path.as_bytes())?)
        {
            self.note_secret(harvest, path);
            return Ok(());
        }
        harvest.out_of_scope.extend((!is_permitted).then(|| path.clone()));
        let after = now.map(|now| entry_at(now.location(), Some(workspace.store()))).transpose()?.flatten();
        harvest.change.push(Edit { path: path.clone(), before, after });
        Ok(())
    }

    /// A secret may be in the name.
    fn redacted(&self, path: &RelPath) -> RelPath {
        RelPath::parse(&self.policy.secrets.redact(path.as_bytes())).unwrap_or_default()
    }

    fn note_secret(&self, harvest: &mut Harvest, path: &RelPath) {
        harvest.holding_secrets.push(self.redacted(path));
    }

    fn search(&self, harvest: &mut Harvest, path: &RelPath) -> Result<()> {
        let (place, secrets) = (path.under(self.upper), &self.policy.secrets);
        let meta = fs_err::symlink_metadata(&place)?;
        unlock(&place, &meta);
        if secrets.appear_in(path.as_bytes())?
            || (meta.is_file() || meta.is_symlink()) && secrets.appear_in(open_item(&place, &meta)?)?
        {
            self.note_secret(harvest, path);
        } else if meta.is_dir() {
            entries(&place)?.iter().try_for_each(|entry| self.search(harvest, &path.join(entry.file_name())))?;
        }
        Ok(())
    }
}

/// As git tells.
fn is_binary(file: &Stacked) -> bool {
    let mut start = Vec::new();
    open_item(file.location(), file.meta()).and_then(|it| it.take(8000).read_to_end(&mut start)).is_ok()
        && start.contains(&0)
}

/// Whether a job, whose writes to a `.git` folder are at `upper`, changed what its branches, tags or `HEAD` point to.
pub fn refs_differ(upper: &Path, was: &Stacked) -> bool {
    let has_moved = |name: &str| differs(&upper.join(name), was.child(name).as_ref(), false);
    let has_moved_inside = |name: &str| {
        let repositories = was.child(name).and_then(|it| it.children().ok()).unwrap_or_default();
        repositories.iter().any(|(inner, was)| refs_differ(&upper.join(name).join(inner), was))
    };
    replaces(upper)
        || ["HEAD", "refs", "packed-refs", "reftable"].into_iter().any(has_moved)
        || ["modules", "worktrees"].into_iter().any(has_moved_inside)
}

fn differs(upper: &Path, was: Option<&Stacked>, is_in_replaced: bool) -> bool {
    let is_replaced = is_in_replaced || replaces(upper);
    let mut names = names_in([upper]).unwrap_or_default();
    let hidden = was.filter(|_| is_replaced).and_then(|was| was.children().ok()).unwrap_or_default();
    names.extend(hidden.into_iter().map(|(name, _)| name));
    let old = was.and_then(|was| entry_at(was.location(), None).ok()?);
    let has_moved = |name: &_| differs(&upper.join(name), was.and_then(|was| was.child(name)).as_ref(), is_replaced);
    is_replaced && entry_at(upper, None).ok().flatten() != old || names.iter().any(has_moved)
}
