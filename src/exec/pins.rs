//! Private copies of the parts of the checkout that someone is at work in. Views show these in their place.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;

use super::{
    mirror::{Exceptions, Mirror},
    relocation::Relocation,
    run_dir::RunDir,
    sources::{Cover, SourceLayer},
    stack::{Stacked, make_opaque, prepare, whiteout},
    survey::{Fingerprint, Moved, Survey},
};
use crate::{
    model::{Hash, RelPath},
    store::locked,
    workspace::{CACHE_TAG, Detail, Snapshot, Workspace, clock, remove_tree, snapshot},
};

/// A folder is taken to be at rest if nothing in it changes for this long.
const REST: Duration = Duration::from_millis(50);
const COPIES: u32 = 3;

/// Cheap to clone. A clone shows what it did, whatever is pinned later.
#[derive(Clone, Default)]
pub struct Pins {
    sources: Option<Arc<Sources>>,
    /// Of each path of the environment, what the checkout's was when it was copied.
    prints: BTreeMap<RelPath, Fingerprint>,
    environment: Option<Arc<Environment>>,
}

struct Sources {
    layer: SourceLayer,
    paths: BTreeSet<RelPath>,
    snapshot: Snapshot,
}

impl Pins {
    pub fn has_sources(&self) -> bool {
        self.sources.is_some()
    }

    pub fn without_sources(&self) -> Self {
        Self { sources: None, ..self.clone() }
    }

    /// Whether the checkout does not show at `path`, since a copy of sources covers it.
    pub fn covers(&self, path: &RelPath) -> bool {
        self.sources.as_ref().is_some_and(|sources| path.lineage().any(|it| sources.paths.contains(&it)))
    }

    pub fn environment(&self) -> impl Iterator<Item = &RelPath> {
        self.prints.keys()
    }

    /// Topmost first, down to the checkout unless all of that is covered.
    pub fn folders(&self, checkout: &Path) -> Vec<PathBuf> {
        let pinned = self.environment.iter().map(|it| &*it.dir).chain(self.sources.iter().map(|it| it.layer.dir()));
        pinned.chain((!self.covers(&RelPath::default())).then_some(checkout)).map(Into::into).collect()
    }

    /// The sources that those folders show.
    pub fn over(&self, mut checkout: Snapshot) -> Snapshot {
        if let Some(sources) = &self.sources {
            sources.paths.iter().for_each(|path| checkout.set(path, sources.snapshot.find(path).cloned()));
        }
        checkout
    }

    pub fn survey(&self, workspace: &Workspace, checkout: Snapshot) -> Result<Survey> {
        Survey::take(workspace.root(), checkout, self.prints.clone(), &|path| self.covers(path))
    }

    /// Whether the checkout has gone on from a copy that no build makes again, which may thus be of work half done.
    pub fn is_outdated(&self, checkout: &Path) -> bool {
        let has_moved = |path: &RelPath, print| Fingerprint::at(&path.under(checkout)).is_ok_and(|now| now != print);
        self.prints
            .iter()
            .any(|(path, print)| !path.under(checkout).join(CACHE_TAG).exists() && has_moved(path, *print))
    }

    /// Pins what has `moved` beneath a job's `attempt`, and more each time, so that the fourth has nothing left to move.
    pub fn extend(&mut self, moved: Moved, attempt: u32, workspace: &Workspace, dir: &RunDir) -> Result<()> {
        let Moved { sources: mut paths, mut environment, root } = moved;
        paths.extend((attempt + u32::from(root) >= 3).then(RelPath::default));
        paths.retain(|path| !self.covers(path));
        if !paths.is_empty() {
            let snapshot = snapshot(workspace, Detail::ALL)?;
            if let Some(earlier) = &self.sources {
                let top = snapshot.root().children().map(|(name, _)| RelPath::default().join(name));
                paths.extend(earlier.paths.iter().cloned().chain(top));
            }
            self.sources = Some(Sources::copy(paths, snapshot, &mut environment, workspace, dir)?.into());
        }
        for path in environment {
            if !path.lineage().any(|it| self.prints.contains_key(&it)) {
                let copies = self.environment.get_or_insert_with(|| Environment::new(workspace, dir).into());
                self.prints.insert(path.clone(), copies.add(path, workspace, dir)?);
            }
        }
        Ok(())
    }
}

impl Sources {
    /// Adds the paths of the environment that the copy covers to `environment`.
    fn copy(
        mut paths: BTreeSet<RelPath>,
        snapshot: Snapshot,
        environment: &mut BTreeSet<RelPath>,
        workspace: &Workspace,
        dir: &RunDir,
    ) -> Result<Self> {
        let (mut cover, mut repositories) = (Cover::default(), Vec::new());
        // What has gone is covered from the outermost folder that went with it.
        let outermost =
            |path: RelPath| path.lineage().take_while(|it| snapshot.find(it).is_none()).last().unwrap_or(path);
        paths = paths.into_iter().map(outermost).collect();
        paths = paths.iter().filter(|path| !path.ancestors().any(|above| paths.contains(&above))).cloned().collect();
        for path in &paths {
            cover.add(&snapshot, path, true);
            let Some(top) = snapshot.find(path) else { continue };
            top.visit(path, &mut |path, node| {
                let Some(folder) = node.folder() else { return };
                environment.extend(folder.environment().iter().map(|name| path.join(name)));
                repositories.extend(folder.has_git().then(|| path.clone()));
            });
        }
        let layer = SourceLayer::new(dir.temporary_dir()).showing(cover, workspace)?;
        for top in repositories {
            let (real, copy) = (top.join(".git").under(workspace.root()), top.join(".git").under(layer.dir()));
            match (real.is_dir(), top.is_root()) {
                // A view shows the workspace's own repository apart, as it is now.
                (true, true) => fs_err::create_dir(copy)?,
                (true, false) => Mirror::new(copy.clone(), Relocation::none())
                    .update(&Stacked::root([real])?, &Exceptions::default())?,
                (false, _) => drop(fs_err::copy(real, copy)?),
            }
        }
        Ok(Self { layer, paths, snapshot })
    }
}

/// These copies can be large, so they are kept for the workspace, and the next run only brings them up to date.
struct Environment {
    dir: PathBuf,
    home: PathBuf,
    /// Each path, with the folder that its copy was made in.
    taken: Mutex<Vec<(RelPath, PathBuf)>>,
}

impl Environment {
    fn new(workspace: &Workspace, dir: &RunDir) -> Self {
        let home = workspace.store().workspace_dir(workspace.root()).join("pins");
        Self { dir: dir.temporary_dir(), home, taken: Mutex::default() }
    }

    fn kept(&self, path: &RelPath) -> PathBuf {
        self.home.join(Hash::of(path.as_bytes()).to_string())
    }

    fn add(&self, path: RelPath, workspace: &Workspace, dir: &RunDir) -> Result<Fingerprint> {
        let (real, place, work) = (path.under(workspace.root()), prepare(&path, &self.dir)?, dir.temporary_dir());
        let (name, parent, copy) = (path.name(), path.parent().unwrap_or_default(), work.join("copy"));
        let _ = std::fs::rename(self.kept(&path), &work);
        let mut mirror = Mirror::reopen(&work.join("stamps"), &copy);
        let from_parent = |hidden: &PathBuf| Some(hidden.strip_prefix(parent.as_path()).ok()?.into());
        let hidden: Vec<_> = workspace.limits().hidden.iter().filter_map(from_parent).collect();
        let mut print = Fingerprint::default();
        for round in 1..=COPIES {
            let until = (round == COPIES && real.is_dir()).then(clock);
            let mut update = || {
                let exceptions = Exceptions { hidden: &hidden, only: Some(&name), until, ..Exceptions::default() };
                Stacked::root([parent.under(workspace.root())])
                    .map_or(Ok(()), |parent| mirror.update(&parent, &exceptions))
            };
            print = Fingerprint::at(&real)?;
            update()?;
            std::thread::sleep(REST.saturating_sub(Duration::from_nanos((clock() - print.newest).max(0) as u64)));
            if Fingerprint::at(&real)? == print {
                break;
            }
            // A build that never rests loses the files that it is writing: a missing one is built again, and half of one is not.
            until.map(|_| update()).transpose()?;
            print = Fingerprint { sum: fastrand::u64(..), newest: clock(), ..print };
        }
        remove_tree(&place);
        let is_hidden = workspace.is_hidden(&path);
        match copy.join(&name).symlink_metadata() {
            Ok(_) if is_hidden => {}
            Ok(meta) => {
                meta.is_dir().then(|| make_opaque(&copy.join(&name))).transpose()?;
                mirror.save(&work.join("stamps"))?;
                fs_err::rename(copy.join(&name), place)?;
                // A copy that outlasts the run could hold one of its secrets.
                locked(&self.taken)
                    .extend((meta.is_dir() && workspace.limits().secrets.is_empty()).then_some((path, work)));
            }
            Err(_) => whiteout(&place)?,
        }
        Ok(print)
    }
}

impl Drop for Environment {
    fn drop(&mut self) {
        for (path, work) in locked(&self.taken).iter() {
            let _ = std::fs::create_dir_all(&self.home)
                .and_then(|()| std::fs::rename(path.under(&self.dir), work.join("copy").join(path.name())))
                .and_then(|()| std::fs::rename(work, self.kept(path)));
        }
        remove_tree(&self.dir);
    }
}
