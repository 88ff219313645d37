//! A view: the private, writable picture of its files that one job works in, as an overlay or as a copy.

use std::{
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use super::{
    composer::Composed,
    exposure::Needs,
    harvest::{Harvest, Harvester, Policy, refs_differ},
    job::{Job, Role},
    mirror::{Exceptions, Mirror},
    run_dir::STAMPS,
    stack::{Stacked, names_in, replaces},
    supervisor::{Confinement, Overlay, Rule},
};
use crate::{
    model::{Bytes, Kind, RelPath},
    store::Held,
    workspace::{Detail, Kept, Repository, Snapshot, Stamp, Workspace, entries, remove_tree, snapshot_of},
};

/// In an agent's view, for whoever takes over if the host dies.
const SNAPSHOT: &str = "snapshot-1";
const STILL: &str = "git-still";

/// The folders of a copy view. They serve one view after another.
pub struct Copy {
    dir: PathBuf,
    files: Option<Mirror>,
    git: Option<Mirror>,
}

impl Copy {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, files: None, git: None }
    }

    /// The copy has the names of the workspace and the folders above it in its repository, which tools go by.
    fn update(&mut self, workspace: &Workspace, shown: &Stacked, repository: Option<&Repository>) -> Result<()> {
        let (root, real_top) = (workspace.root(), repository.map_or(workspace.root(), |git| git.top()));
        let top = self.dir.join("top").join(real_top.file_name().unwrap_or_default());
        let within = |real: &Path, base: &Path, copy: &Path| {
            copy.iter().chain(real.strip_prefix(base).unwrap_or(Path::new(""))).collect::<PathBuf>()
        };
        let refresh = |mirror: &mut Option<Mirror>, place: PathBuf, real: &Path, tree: &Stacked, exceptions| {
            mirror.take_if(|mirror| mirror.dir() != place);
            mirror.get_or_insert_with(|| Mirror::new(place, real)).update(tree, exceptions)
        };
        let apart = repository.filter(|_| real_top == root).map(|_| ".git");
        let exceptions = Exceptions { hidden: &workspace.limits().hidden, apart, ..Exceptions::default() };
        refresh(&mut self.files, within(root, real_top, &top), root, shown, &exceptions)?;
        let Some(repository) = repository else {
            self.git = None;
            return Ok(());
        };
        let (common, is_plain) = (repository.common_dir(), repository.own_dir() == real_top.join(".git"));
        let git = if is_plain { top.join(".git") } else { self.dir.join("git") };
        refresh(&mut self.git, git.clone(), common, &Stacked::root([common])?, &Exceptions::default())?;
        for above in root.ancestors().skip(1).take_while(|above| above.starts_with(real_top)) {
            let _ = std::fs::copy(above.join(".gitignore"), within(above, real_top, &top).join(".gitignore"));
        }
        if !is_plain {
            let own = within(repository.own_dir(), common, &git);
            remove_tree(&top.join(".git"));
            fs_err::write(top.join(".git"), [b"gitdir: ", own.as_os_str().as_bytes()].concat())?;
            // A submodule's settings name its folder from the old place.
            if own == git {
                let folder = Path::new("..").join(top.strip_prefix(&self.dir)?).to_string_lossy().into_owned();
                let mut config = fs_err::OpenOptions::new().append(true).open(git.join("config"))?;
                writeln!(config, "\n[core]\nworktree = {}", serde_json::to_string(&folder)?)?;
            }
        }
        Ok(())
    }
}

pub struct View {
    dir: PathBuf,
    composed: Composed,
    copy: Option<Copy>,
    /// One whose own files are not among the folders that the view is made of.
    repository: Option<Arc<Repository>>,
}

impl View {
    /// With `copy`, a copy view; without, an overlay view.
    pub fn open(workspace: &Workspace, composed: Composed, dir: PathBuf, mut copy: Option<Copy>) -> Result<Self> {
        let shows = |git: &Arc<Repository>| {
            git.common_dir().starts_with(workspace.root()) && composed.folders.iter().any(|it| it == workspace.root())
        };
        let repository = workspace.repository().filter(|git| copy.is_some() || !shows(git));
        let git_folders = repository.iter().flat_map(|_| ["git-upper", "git-work"]);
        ["upper", "work"].into_iter().chain(git_folders).try_for_each(|name| fs_err::create_dir_all(dir.join(name)))?;
        if let Some(copy) = &mut copy {
            let _no_landing = workspace.pause_landings();
            copy.update(workspace, &Stacked::root(&composed.folders)?, repository.as_deref())?;
        }
        Ok(Self { dir, composed, copy, repository })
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
        self.copy.is_some()
    }

    /// Holds all that the job wrote, once it has been harvested.
    pub fn upper(&self) -> PathBuf {
        self.dir.join("upper")
    }

    fn mirror(&self) -> Option<&Mirror> {
        self.copy.as_ref()?.files.as_ref()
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

    pub fn confinement(&self, workspace: &Workspace, mut rules: Vec<(Bytes, Rule)>, job: &Job) -> Confinement {
        if let Some(copy) = &self.copy {
            // Otherwise an editable install would lead a test to the real checkout.
            rules.retain(|(path, _)| !path.as_path().starts_with(workspace.root()));
            let writable =
                copy.files.iter().chain(&copy.git).map(|mirror| mirror.dir().to_owned()).chain([self.temp()]);
            let closed = [(workspace.root().into(), Rule::Hidden), (copy.dir.clone(), Rule::ReadOnly)];
            let own = writable.map(|path| (path, Rule::Writable)).chain(closed);
            rules.extend(own.map(|(path, rule)| (Bytes::from_os(path), rule)));
            return Confinement::Landlock { rules };
        }
        let overlay = |target: &Path, lowers: &[PathBuf], name: &str| Overlay {
            target: Bytes::from_os(target),
            lowers: lowers.iter().map(Bytes::from_os).collect(),
            upper: Bytes::from_os(self.dir.join(format!("{name}upper"))),
            work: Bytes::from_os(self.dir.join(format!("{name}work"))),
        };
        let lowers =
            |real: &Path| Vec::from_iter([self.dir.join(STILL), real.into()].into_iter().filter(|it| it.exists()));
        let git = self.repository.iter().map(|git| overlay(git.common_dir(), &lowers(git.common_dir()), "git-"));
        let overlays = [overlay(workspace.root(), &self.composed.folders, "")].into_iter().chain(git).collect();
        let Needs { network, nested_sandbox, .. } = job.needs;
        Confinement::Namespaces { rules, overlays, network, nested_sandbox }
    }

    /// Lets another process gather the job's writes if this one dies. Gives the blobs that it would need.
    pub fn allow_rescue(&self) -> Result<Vec<Held>> {
        self.mirror().map(|mirror| mirror.save(&self.dir.join(STAMPS))).transpose()?;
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
        if let Some(copy) = &self.copy {
            copy.files.iter().try_for_each(|files| files.extract(&upper))?;
            copy.git.iter().try_for_each(|git| git.extract(&git_upper))?;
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
        (self.composed, self.copy, self.dir)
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
