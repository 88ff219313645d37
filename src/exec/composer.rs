//! Puts together the folders that show a job its files, and checks afterwards that they stayed still.
//!
//! From the top: sources that differ from what lies below, commands' layers, gates' caches, pins, and the checkout.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use anyhow::Result;

use super::{
    caches::Caches,
    harvest::Harvest,
    job::{Files, Job, Keep, Role},
    layer::{Deadlines, Layer, Layers, Origin, deadlines},
    machine::Moment,
    pins::Pins,
    run_dir::RunDir,
    sources::{Cover, SourceLayer},
    survey::{Moved, Survey},
};
use crate::{
    model::{EffectId, Entry, Hash, Millis, RelPath},
    store::locked,
    workspace::{Detail, Kept, Snapshot, Tree, Workspace, clock, latest_snapshot, snapshot, snapshot_of},
};

/// An overlay shows a writing agent copies of this many uncommitted files, and as many small committed ones.
const MOST_STILL: usize = 1000;
const SMALL: u64 = 256 << 10;

pub struct Composer {
    workspace: Arc<Workspace>,
    dir: RunDir,
    /// When the run was first started, and when this process took it over, as file times.
    created: i64,
    started: i64,
    layers: Mutex<Layers>,
    caches: Mutex<Caches>,
    pins: Mutex<Pins>,
    idle: Mutex<Vec<SourceLayer>>,
    /// The sources that each command's layer was made from.
    made_from: Mutex<HashMap<EffectId, Snapshot>>,
    version: AtomicU64,
}

/// What one view shows.
pub struct Composed {
    pub opened: Moment,
    /// Topmost first.
    pub folders: Vec<PathBuf>,
    /// None for a job that can change nothing, if its view needed no walk.
    pub snapshot: Option<Snapshot>,
    has_hashes: bool,
    pins: Pins,
    caches: Vec<Arc<Layer>>,
    layers: Vec<Arc<Layer>>,
    deadlines: Deadlines,
    sources: Option<SourceLayer>,
}

impl Composer {
    pub fn new(workspace: Arc<Workspace>, dir: RunDir, created: Millis) -> Self {
        let caches = Caches::new(workspace.store().workspace_dir(workspace.root()).join("caches")).into();
        let (layers, pins, idle, made_from, version) = Default::default();
        let created = created * 1_000_000;
        Self { workspace, dir, created, started: clock(), layers, caches, pins, idle, made_from, version }
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    /// Differs whenever the same job would be shown something else through the run's own doing. Never blocks.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed) + self.workspace.writes()
    }

    fn changing<'a, T>(&self, part: &'a Mutex<T>) -> std::sync::MutexGuard<'a, T> {
        let guard = locked(part);
        self.version.fetch_add(1, Ordering::Relaxed);
        guard
    }

    pub fn use_caches(&self, checks: Hash) {
        self.changing(&self.caches).use_for(checks, &self.dir);
    }

    pub fn drop_layer(&self, effect: EffectId) -> Result<()> {
        self.changing(&self.layers).set(effect, None, &self.dir)
    }

    pub fn made_from(&self, effect: EffectId) -> Option<Snapshot> {
        locked(&self.made_from).get(&effect).cloned()
    }

    /// The same job would be shown other caches now.
    pub fn note_change(&self) {
        self.version.fetch_add(1, Ordering::Relaxed);
    }

    /// Views show the checkout itself again.
    pub fn unpin(&self) {
        *self.changing(&self.pins) = Pins::default();
    }

    /// No view may be open.
    pub fn close(&self, keep: bool) {
        self.unpin();
        // The next run builds them again.
        let _ = locked(&self.caches).save();
        self.dir.close(keep);
    }

    /// The folders of the environment that `files` have, topmost first, down to the checkout.
    pub fn environment(&self, files: &Files) -> Result<(Vec<PathBuf>, impl Sized + use<>)> {
        let layers = locked(&self.layers).named(files.layers(), &self.dir)?;
        let caches = locked(&self.caches).beneath(&layers);
        let folders = self.folders(&layers, &caches)?.into_iter().chain([self.workspace.root().into()]);
        Ok((folders.collect(), caches))
    }

    fn folders(&self, layers: &[Arc<Layer>], caches: &[Arc<Layer>]) -> Result<Vec<PathBuf>> {
        let condensed = locked(&self.layers).condense(layers, &self.dir)?;
        for (top, layer) in condensed.iter().map(|layer| (layer.files(), layer)) {
            layer.roots().for_each(|root| self.workspace.note_environment(&top, root));
        }
        Ok(caches.iter().chain(&condensed).rev().map(|layer| layer.files()).collect())
    }

    pub fn compose(&self, job: &Job, is_overlay: bool) -> Result<Composed> {
        let (workspace, files, opened, is_check) =
            (&*self.workspace, &job.files, Moment::now(), job.role == Role::Check);
        is_check.then(|| opened.let_pass());
        let all_pins = locked(&self.pins).clone();
        // An agent's result is never void, and its git must be the checkout's as it is now.
        let pins = if matches!(job.role, Role::Agent(_)) { all_pins.without_sources() } else { all_pins.clone() };
        let layers = locked(&self.layers).named(files.layers(), &self.dir)?;
        let mut caches = locked(&self.caches).beneath(&layers);
        let walked = is_check.then(|| snapshot(workspace, Detail::ALL)).transpose()?;
        if !caches.is_empty() {
            let sources = files.snapshot().or(walked.as_ref()).cloned();
            let sources = sources.map_or_else(|| latest_snapshot(workspace, Detail::HASHES), Ok)?.with(files.change());
            caches
                .truncate(caches.iter().rposition(|cache| cache.origin().leads_to(&sources)).map_or(0, |top| top + 1));
        }
        let origins: Vec<_> = caches.last().into_iter().chain(&layers).map(|layer| layer.origin()).collect();
        let surveys = !origins.is_empty() && (job.role != Role::Command || !files.steps().is_empty());
        let is_apart = pins.has_sources() || files.snapshot().is_some();
        let has_hashes = is_check || !origins.is_empty() || is_apart;
        let (is_whole, detail) = (
            job.writes || is_check || surveys || is_apart || !is_overlay,
            Detail { hashes: has_hashes, contents: true },
        );
        let checkout = match walked {
            Some(checkout) => checkout,
            None if is_whole => snapshot(workspace, detail)?,
            None => self.part_for(job, &origins, detail)?,
        };
        let last_build = if surveys {
            let survey = all_pins.survey(workspace, checkout.clone())?;
            let environment = self.discard_undermined(&caches, &layers, &survey);
            if let Some(environment) = environment {
                self.changing(&self.pins).extend(Moved { environment, ..Moved::default() }, 0, workspace, &self.dir)?;
                return self.compose(job, is_overlay);
            }
            survey.last_build()
        } else if origins.is_empty() {
            clock()
        } else {
            0
        };

        let shown = job.shown(files.snapshot().unwrap_or(&checkout).clone());
        let (mut cover, deadlines) = (Cover::default(), deadlines(&origins, &shown));
        // Someone may have been building from the old version of such a file while it changed.
        let arrived = |sources: &Snapshot| sources.root().arrived_after(&RelPath::default(), self.created);
        let mut raced = if is_check { [arrived(&shown), arrived(&checkout)].concat() } else { Vec::new() };
        // Build tools take a link's time from what it leads to.
        let is_link =
            |path: &&RelPath| shown.file(path).is_some_and(|file| matches!(file.entry(), Some(Entry::Symlink { .. })));
        let tree = Tree::new(workspace, files.change());
        let links = raced.iter().chain(files.steps().keys()).filter(is_link).filter_map(|link| tree.resolve(link).ok());
        raced.extend(links.flat_map(|end| shown.find(&end).map(|node| node.files(&end))).flatten().collect::<Vec<_>>());
        raced.retain(|path| shown.file(path).is_some_and(|file| !file.is_output && file.stamp.modified <= last_build));
        let redated =
            deadlines.keys().chain(files.steps().keys()).chain(&raced).filter(|path| shown.file(path).is_some());
        // Equal contents will not do: another version may have been built in between, and a pin has its old time.
        let differing = [checkout.moved(&shown), pins.over(checkout).moved(&shown)].concat();
        differing.iter().chain(&job.unseen).chain(redated).for_each(|path| cover.add(&shown, path, false));
        // What was environment when it was copied or made, and is a source now, must not be covered.
        let roots = caches.iter().chain(&layers).flat_map(|layer| layer.roots()).chain(pins.environment());
        let is_claimed =
            |root: &&RelPath| shown.find(root).is_some() || root.ancestors().any(|it| shown.file(&it).is_some());
        roots.filter(is_claimed).for_each(|root| cover.add(&shown, root, true));
        date(&mut cover, files, &deadlines, last_build.max(self.created));
        if is_overlay && job.is_writing_agent() {
            // An agent is not run again, and would take an edit that it saw in passing for its own.
            cover.add_recent(&shown, MOST_STILL, |file| file.kept == Kept::Store && !file.is_output);
            cover.add_recent(&shown, MOST_STILL, |file| matches!(file.kept, Kept::Git(_)) && file.stamp.size <= SMALL);
        }

        let take_idle = || locked(&self.idle).pop().unwrap_or_else(|| SourceLayer::new(self.dir.temporary_dir()));
        let sources = (!cover.is_empty()).then(|| take_idle().showing(cover, workspace)).transpose()?;
        let mut folders = Vec::from_iter(sources.as_ref().map(|sources| sources.dir().to_owned()));
        folders.extend(self.folders(&layers, &caches)?.into_iter().chain(pins.folders(workspace.root())));
        let snapshot = is_whole.then_some(shown);
        Ok(Composed { opened, folders, snapshot, has_hashes, pins, caches, layers, deadlines, sources })
    }

    /// Only the paths that the view may have to cover, so that a job that can change nothing needs no walk.
    fn part_for(&self, job: &Job, origins: &[&Origin], detail: Detail) -> Result<Snapshot> {
        let (change, mut paths) = (job.files.change(), job.unseen.clone());
        if !origins.is_empty() {
            paths.extend(deadlines(origins, &latest_snapshot(&self.workspace, Detail::HASHES)?).into_keys());
        }
        let paths = paths.iter().chain(job.files.steps().keys()).chain(&change.made_dirs).chain(&change.removed_dirs);
        let wanted: HashSet<_> = paths.flat_map(RelPath::lineage).collect();
        match wanted.is_empty() {
            true => Ok(Snapshot::new(Arc::default())),
            false => snapshot_of(&self.workspace, detail, &|path, _| wanted.contains(path)),
        }
    }

    /// None if the checkout is as it was beneath all of them. Otherwise, the paths that are worth pinning.
    fn discard_undermined(
        &self,
        caches: &[Arc<Layer>],
        layers: &[Arc<Layer>],
        survey: &Survey,
    ) -> Option<BTreeSet<RelPath>> {
        let mut found: Option<BTreeSet<_>> = None;
        for (index, layer) in caches.iter().chain(layers).enumerate() {
            let paths = layer.undermined(survey);
            if !paths.is_empty() {
                self.changing(&self.caches).forget(layer);
                self.changing(&self.layers).mark_stale(layer);
                // Whoever did it is likely to be at work still, and each time would cost a command.
                let is_recent = index >= caches.len() && layer.origin().ended() > self.started;
                found.get_or_insert_default().extend(paths.into_iter().filter(|_| is_recent));
            }
        }
        found
    }

    /// None if the checkout has moved beneath the view or its layers. With an `attempt`, what moved is then pinned.
    pub fn check(&self, role: Role, view: &Composed, attempt: Option<u32>) -> Result<Option<Survey>> {
        let detail = if view.snapshot.is_some() && view.has_hashes { Detail::STAMPS } else { Detail::ALL };
        let survey = view.pins.survey(&self.workspace, snapshot(&self.workspace, detail)?)?;
        // A script that lands changes beside a command has not said which comes first.
        let is_own = |path: &RelPath, stamp| role != Role::Check && self.workspace.has_landed(path, Some(stamp));
        let mut moved = survey.moved_since(view.opened, &|path, stamp| view.pins.covers(path) || is_own(path, stamp));
        let undermined = self.discard_undermined(&view.caches, &view.layers, &survey);
        if moved.is_empty() && undermined.is_none() {
            return Ok(Some(survey));
        }
        if let Some(attempt) = attempt {
            moved.environment.extend(undermined.into_iter().flatten());
            self.changing(&self.pins).extend(moved, attempt, &self.workspace, &self.dir)?;
        }
        Ok(None)
    }

    /// Lets go of all pins if one of the view's may be of work half done.
    pub fn unpin_outdated(&self, view: &Composed) -> bool {
        view.pins.is_outdated(self.workspace.root()).then(|| self.unpin()).is_some()
    }

    /// Makes a layer of what a job wrote in `upper`. Says whether it is the effect's own, and not a shared cache.
    pub fn keep(&self, job: &Job, view: &Composed, upper: &Path, left: Left, survey: &Survey) -> Result<bool> {
        let Left { effect, keep, roots, harvest } = left;
        let sources = view.snapshot.clone().filter(|_| view.has_hashes);
        let sources = sources.unwrap_or_else(|| survey.checkout().clone().with(job.files.change()));
        let is_later = view.opened.precedes();
        let unsure = [sources.paths(|_, file| is_later(file.stamp.changed)), harvest.written.clone()].concat();
        let origin = Origin::new(&sources, &unsure, &view.deadlines);
        let meets = |layers: &[Arc<Layer>]| layers.iter().any(|layer| roots.iter().any(|root| layer.holds(root)));
        if keep == Keep::SharedCaches && !meets(&view.layers) {
            let layer = Layer::gather(self.dir.temporary_dir(), &[], upper, &roots, survey, origin)?;
            self.changing(&self.caches).replace([&view.caches[..], &[layer.into()]].concat(), &self.dir)?;
            return Ok(false);
        }
        let absorbed = if meets(&view.caches) { &view.caches[..] } else { &[] };
        let layer = Layer::gather(self.dir.new_layer_dir()?, absorbed, upper, &roots, survey, origin)?;
        locked(&self.made_from).insert(effect, sources);
        self.changing(&self.layers).set(effect, Some(layer), &self.dir).map(|()| true)
    }

    /// Gives the rest back, whose dropping may remove folders.
    pub fn recycle(&self, mut view: Composed) -> Composed {
        locked(&self.idle).extend(view.sources.take());
        view
    }
}

/// What of a job's environment is to stay.
pub struct Left<'a> {
    pub effect: EffectId,
    pub keep: Keep,
    pub roots: Vec<RelPath>,
    pub harvest: &'a Harvest,
}

/// Makes each source in `cover` newer than any build that was not made from it, and keeps their order among each other.
fn date(cover: &mut Cover, files: &Files, deadlines: &Deadlines, last_build: i64) {
    let after = |path: &RelPath| deadlines.get(path).map_or(last_build, |time| last_build.max(*time));
    let held = files.steps().keys().map(after).max().unwrap_or_default();
    let order: Vec<_> = cover.times().map(|(.., time)| *time).collect::<BTreeSet<_>>().into_iter().collect();
    for (path, file, time) in cover.times() {
        match files.steps().get(path) {
            Some(step) => *time = held + i64::from(*step) * 1000,
            None if file.is_output => {}
            None => *time = (*time).max(after(path) + 1 + order.partition_point(|other| other < time) as i64),
        }
    }
}
