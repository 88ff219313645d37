//! A view: the private, writable picture of its files that one job works in, as an overlay or as a copy.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{
    composer::Composed,
    copy::{Copy, Original},
    harvest::{Harvest, Harvester, Policy, refs_differ},
    job::{Job, Role},
    mirror::Mirror,
    run_dir::STAMPS,
    stack::{Stacked, names_in, replaces},
    supervisor::{Overlay, Rule},
};
use crate::{
    config::{Environment, Home},
    model::{Bytes, Kind, RelPath},
    store::Held,
    workspace::{Detail, Kept, Repository, Snapshot, Stamp, Workspace, entries, remove_tree, snapshot_of},
};

/// In an agent's view, for whoever takes over if the host dies.
const SNAPSHOT: &str = "snapshot-1";
const STILL: &str = "git-still";

/// What a view is made with.
pub enum Basis {
    Overlay,
    /// An overlay on a copy of the checkout, for one that has a mount in it.
    Flattened(Copy),
    Copy(Copy),
}

pub struct View {
    dir: PathBuf,
    composed: Composed,
    basis: Basis,
    /// One whose own files are not among the folders that the view is made of.
    repository: Option<Arc<Repository>>,
}

impl View {
    /// A copy lacks the real paths that are `hidden`.
    pub fn open(
        workspace: &Workspace,
        composed: Composed,
        dir: PathBuf,
        mut basis: Basis,
        hidden: Vec<PathBuf>,
        home: &Home,
    ) -> Result<Self> {
        let shows = |git: &Arc<Repository>| {
            git.common_dir().starts_with(workspace.root()) && composed.folders.iter().any(|it| it == workspace.root())
        };
        let repository = workspace.repository().filter(|git| matches!(basis, Basis::Copy(_)) || !shows(git));
        let git_folders = repository.iter().flat_map(|_| ["git-upper", "git-work"]);
        ["upper", "work"].into_iter().chain(git_folders).try_for_each(|name| fs_err::create_dir_all(dir.join(name)))?;
        match &mut basis {
            Basis::Overlay => {}
            Basis::Flattened(copy) => {
                let _no_landing = workspace.pause_landings();
                copy.flatten(workspace)?;
            }
            Basis::Copy(copy) => {
                let (repository, _no_landing) = (repository.as_deref(), workspace.pause_landings());
                let is_environment = &|real: &Path| is_environment(workspace, &composed, real);
                copy.update(
                    &Stacked::root(&composed.folders)?,
                    &Original { workspace, repository, hidden, home, is_environment },
                )?;
            }
        }
        Ok(Self { dir, composed, basis, repository })
    }

    fn copy(&self) -> Option<&Copy> {
        if let Basis::Copy(copy) = &self.basis { Some(copy) } else { None }
    }

    pub fn is_flattened(&self) -> bool {
        matches!(self.basis, Basis::Flattened(_))
    }

    /// None for a job that has the user's own.
    pub fn home(&self) -> Option<PathBuf> {
        self.copy().map(Copy::home)
    }

    /// Makes the variables that name the checkout, such as `PATH` and `VIRTUAL_ENV`, name the copy.
    pub fn relocate(&self, environment: &mut Environment) {
        for value in environment.0.values_mut() {
            *value = self.mirror().and_then(|it| it.moved().replace(&value.0)).map_or(value.clone(), Bytes);
        }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn composed(&self) -> &Composed {
        &self.composed
    }

    /// Keeps what is staged and checked out as it is now, which an overlay would show as it changes.
    pub fn keep_git_still(&mut self, workspace: &Workspace) -> Result<()> {
        let Some(git) = workspace.repository().filter(|_| !self.is_copy()) else { return Ok(()) };
        let (still, base) =
            (self.dir.join(STILL), self.repository.as_ref().map_or(workspace.root(), |_| git.common_dir()));
        let branch = git.common_dir().join("refs/heads").join(git.branch());
        for real in [git.own_dir().join("index"), git.own_dir().join("HEAD"), branch] {
            let (Ok(mut from), copy) = (std::fs::File::open(&real), still.join(real.strip_prefix(base)?)) else {
                continue;
            };
            copy.parent().map(fs_err::create_dir_all).transpose()?;
            let mut to = std::fs::File::create(copy)?;
            std::io::copy(&mut from, &mut to)?;
            // Git trusts its index only for files that are older.
            to.set_modified(from.metadata()?.modified()?)?;
        }
        self.composed.folders.splice(..0, (self.repository.is_none() && still.exists()).then_some(still));
        Ok(())
    }

    pub fn is_copy(&self) -> bool {
        self.copy().is_some()
    }

    /// Holds all that the job wrote, once it has been harvested.
    pub fn upper(&self) -> PathBuf {
        self.dir.join("upper")
    }

    fn mirror(&self) -> Option<&Mirror> {
        self.copy()?.files()
    }

    /// Where a job finds the workspace.
    pub fn root<'a>(&'a self, workspace: &'a Workspace) -> &'a Path {
        self.mirror().map_or(workspace.root(), |mirror| mirror.dir())
    }

    /// Where the host can put files for a job that has yet to start.
    pub fn writable(&self) -> PathBuf {
        self.mirror().map_or_else(|| self.upper(), |mirror| mirror.dir().into())
    }

    pub fn temp(&self) -> PathBuf {
        if self.is_copy() { self.dir.join("work") } else { "/tmp".into() }
    }

    /// For a copy's own folders.
    pub fn rules(&self) -> Vec<(PathBuf, Rule)> {
        let Some(copy) = self.copy() else { return Vec::new() };
        let writable = copy.files().into_iter().chain(copy.git()).map(|it| it.dir().to_owned()).chain([self.temp()]);
        writable.map(|path| (path, Rule::Writable)).chain([(copy.dir().into(), Rule::ReadOnly)]).collect()
    }

    pub fn overlays(&self, workspace: &Workspace) -> Vec<Overlay> {
        let flat = if let Basis::Flattened(copy) = &self.basis { copy.files() } else { None };
        let mut folders = self.composed.folders.clone();
        folders
            .iter_mut()
            .filter(|it| *it == workspace.root())
            .zip(flat)
            .for_each(|(real, flat)| *real = flat.dir().into());
        let overlay = |target: &Path, lowers: &[PathBuf], name: &str| Overlay {
            target: Bytes::from_os(target),
            lowers: lowers.iter().map(Bytes::from_os).collect(),
            upper: Bytes::from_os(self.dir.join(format!("{name}upper"))),
            work: Bytes::from_os(self.dir.join(format!("{name}work"))),
            is_optional: false,
        };
        let lowers =
            |real: &Path| Vec::from_iter([self.dir.join(STILL), real.into()].into_iter().filter(|it| it.exists()));
        let git = self.repository.iter().map(|git| overlay(git.common_dir(), &lowers(git.common_dir()), "git-"));
        [overlay(workspace.root(), &folders, "")].into_iter().chain(git).collect()
    }

    /// Lets another process gather the job's writes if this one dies. Gives the blobs that it would need.
    pub fn allow_rescue(&self) -> Result<Vec<Held>> {
        self.copy().map(|copy| copy.reserve(&self.dir.join(STAMPS))).transpose()?;
        let Some(snapshot) = &self.composed.snapshot else { return Ok(Vec::new()) };
        fs_err::write(self.dir.join(SNAPSHOT), postcard::to_stdvec(snapshot)?)?;
        Ok(snapshot.gather(|_, node| node.file().filter(|file| file.kept == Kept::Store)?.hash.map(Held::Blob)))
    }

    /// A copy cannot tell without a walk.
    pub fn is_untouched(&self) -> bool {
        let is_empty = |name| entries(&self.dir.join(name)).is_ok_and(|written| written.is_empty());
        !self.is_copy() && is_empty("upper") && (self.repository.is_none() || is_empty("git-upper"))
    }

    pub fn harvest(&self, workspace: &Workspace, job: &Job, policy: &Policy) -> Result<Harvest> {
        let (upper, git_upper) = (self.upper(), self.dir.join("git-upper"));
        if let Some(copy) = self.copy() {
            copy.files().iter().try_for_each(|files| files.extract(&upper))?;
            copy.git().iter().try_for_each(|git| git.extract(&git_upper))?;
            remove_tree(&self.dir.join(STAMPS));
        }
        let snapshot = match self.composed.snapshot.clone() {
            Some(snapshot) => snapshot,
            None => job.shown(written_part(workspace, &upper)?),
        };
        let is_later = self.composed.opened.precedes();
        let is_overtaken = &|path: &RelPath, existed: bool| {
            let has_moved = Stamp::at(&path.under(workspace.root())).map_or(existed, |now| is_later(now.changed));
            // A check is void if the checkout moved beneath it. If it is not, what it changed is its own doing.
            has_moved && job.role != Role::Check && !job.files.steps().contains_key(path)
        };
        let shown = Stacked::root(&self.composed.folders)?;
        let mut harvest =
            Harvester { workspace, role: job.role, policy, upper: &upper, shown, snapshot: &snapshot, is_overtaken }
                .harvest()?;
        if let Some(git) = &self.repository {
            harvest.moved_refs |= refs_differ(&git_upper, &Stacked::root([git.common_dir()])?);
        }
        Ok(harvest)
    }

    /// Gives back the parts that another view can use, and the folder, to be removed.
    pub fn close(self) -> (Composed, Option<Copy>, PathBuf) {
        let copy = if let Basis::Copy(copy) | Basis::Flattened(copy) = self.basis { Some(copy) } else { None };
        (self.composed, copy, self.dir)
    }
}

/// Whether the file that a view shows for this real path is none of its sources.
fn is_environment(workspace: &Workspace, composed: &Composed, real: &Path) -> bool {
    let inside = real.strip_prefix(workspace.root()).ok().and_then(|it| RelPath::try_from(Bytes::from_os(it)).ok());
    match inside.zip(composed.snapshot.as_ref()) {
        Some((path, sources)) => sources.file(&path).is_none(),
        None => workspace.repository().is_some_and(|git| {
            let name = Bytes::from_os(real.strip_prefix(git.top()).unwrap_or(real));
            git.index().ok().flatten().is_some_and(|index| index.entry_index_by_path(name.0[..].into()).is_err())
        }),
    }
}

/// The checkout's files at the paths that a job wrote to, and the rules for them.
fn written_part(workspace: &Workspace, upper: &Path) -> Result<Snapshot> {
    let folders = names_in([upper])?;
    snapshot_of(workspace, Detail::ALL, &|path, _| {
        let is_written =
            || Stamp::at(&path.under(upper)).is_some() || path.ancestors().any(|it| replaces(&it.under(upper)));
        path.name() == ".gitignore" || path.parts().next().is_some_and(|top| folders.contains(top)) && is_written()
    })
}

/// What an agent had changed in the view at `dir` when its host died.
pub fn salvage(workspace: &Workspace, dir: &Path, policy: &Policy) -> Result<Harvest> {
    let upper = dir.join("upper");
    anyhow::ensure!(upper.is_dir(), "its view is gone");
    anyhow::ensure!(!dir.join(STAMPS).exists(), "there is no room on the disk to gather its edits");
    let saved = std::fs::read(dir.join(SNAPSHOT)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
    let is_known = saved.is_some() || policy.write.is_empty();
    let snapshot: Snapshot = saved.map_or_else(|| written_part(workspace, &upper), Ok)?;
    let (shown, role) = (Stacked::root([workspace.root()])?, Role::Agent(0));
    let is_overtaken = &|_: &RelPath, _| policy.write.is_empty();
    let mut harvest =
        Harvester { workspace, role, policy, upper: &upper, shown, snapshot: &snapshot, is_overtaken }.harvest()?;
    if !is_known && harvest.change.changes_files() {
        harvest.lost = Some(Kind::CONFLICT.because("there is no record of the files that it began with"));
    }
    Ok(harvest)
}
