//! Opens sandboxes for one run's jobs, takes what the jobs leave, and lets an untouched sandbox serve the next command.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Result, anyhow, bail};
use tokio::task::JoinSet;

use super::{
    composer::{Composer, Left},
    exposure::{Exposure, Needs},
    git::preparations,
    harvest::{Harvest, Policy},
    job::{Files, Job, Keep, Role},
    list::list,
    run_dir::{RECORD, RunDir},
    sandbox::{Opened, Sandbox},
    stack::Stacked,
    supervisor::{Confinement, Keeper, Process},
    view::{Copy, View, salvage},
};
use crate::{
    config::{Environment, Settings},
    model::{Bytes, EffectId, Globs, Hash, RelPath, RunId},
    store::{Held, RunRecord, locked},
    workspace::{Snapshot, Tree, Workspace, remove_tree, revive},
};

/// How often git is made ready before a failure is no longer put down to a person's own git command at that moment.
const PREPARATIONS: u32 = 3;

/// What became of a job's result once its view was looked at.
#[derive(PartialEq)]
pub enum Closed {
    /// The checkout moved beneath it. That part is now pinned, and the job is to be run again.
    Void,
    Sound,
    /// Sound, and the effect has a layer.
    Layered,
}

pub struct Executor {
    run: RunId,
    composer: Arc<Composer>,
    exposure: Exposure,
    settings: Settings,
    /// None while views are overlays.
    copies: RefCell<Option<Arc<Mutex<Vec<Copy>>>>>,
    is_confined: Cell<bool>,
    most_spares: usize,
    spares: RefCell<Vec<Sandbox>>,
    held: RefCell<HashSet<Held>>,
    removals: RefCell<JoinSet<()>>,
}

impl Executor {
    pub fn new(
        run: &RunRecord,
        workspace: Arc<Workspace>,
        exposure: Exposure,
        settings: &Settings,
        most_spares: usize,
    ) -> Self {
        let dir = RunDir::open(workspace.store().run_dir(&run.id));
        let (composer, (copies, spares, held, removals)) =
            (Composer::new(workspace, dir, run.created).into(), Default::default());
        let (run, settings, is_confined) = (run.id.clone(), settings.clone(), true.into());
        Self { run, composer, exposure, settings, copies, is_confined, most_spares, spares, held, removals }
    }

    /// Finds out which kind of view this machine allows. The trial view serves the first command.
    pub async fn probe(&self, may_run_unconfined: bool) -> Result<()> {
        let forced = self.settings.environment.get("SWARM_VIEWS").map(|kind| kind.text());
        let no_overlay = match forced.as_deref() {
            Some("copy") => "`SWARM_VIEWS=copy` rules them out".into(),
            None if !self.composer.workspace().is_users_own() => "the workspace has another owner or group".into(),
            None | Some("overlay") => match self.try_open(Job::default()).await? {
                Ok((sandbox, _)) => {
                    self.spares.borrow_mut().push(sandbox);
                    return Ok(());
                }
                Err(why) if forced.is_some() => bail!("`SWARM_VIEWS=overlay`, but {why}"),
                Err(why) => why,
            },
            Some(other) => bail!("`SWARM_VIEWS` is `overlay` or `copy`, not `{other}`"),
        };
        self.copies.replace(Some(Arc::default()));
        if let Err(no_landlock) = Keeper::start(Confinement::Landlock { rules: Vec::new() }, None).await? {
            if !may_run_unconfined {
                bail!(
                    "jobs cannot be confined on this machine. Overlay views: {no_overlay}. Copy views: {no_landlock}. \
                     To run in private copies that nothing keeps a job inside, pass `--allow unconfined`"
                );
            }
            self.is_confined.set(false);
        }
        Ok(())
    }

    /// Whether an agent's own sandbox can start inside a job's.
    pub fn can_nest(&self) -> bool {
        self.copies.borrow().is_none() || !self.is_confined.get()
    }

    pub fn dir(&self) -> &RunDir {
        self.composer.dir()
    }

    /// Does file work off the run's thread.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Composer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let composer = self.composer.clone();
        tokio::task::spawn_blocking(move || work(&composer)).await?
    }

    /// It fails with `Stale` if one of the job's layers must first be made again.
    pub async fn open(&self, job: Job) -> Result<Sandbox> {
        let version = self.composer.version();
        let stale: Vec<_> = self.spares.borrow_mut().extract_if(.., |spare| !spare.is_fresh(version)).collect();
        stale.into_iter().for_each(|spare| self.discard(spare));
        let fitting = self.spares.borrow().iter().rposition(|spare| spare.opened().job == job);
        if let Some(index) = fitting {
            return Ok(self.spares.borrow_mut().remove(index));
        }
        let mut attempt = 0;
        loop {
            let (mut sandbox, processes) =
                (self.try_open(job.clone()).await?).map_err(|why| anyhow!("cannot open a view: {why}"))?;
            attempt += 1;
            match sandbox.prepare(processes).await {
                Ok(()) => return Ok(sandbox),
                Err(error) if attempt == PREPARATIONS => return Err(error),
                Err(_) => self.discard(sandbox),
            }
        }
    }

    async fn try_open(&self, job: Job) -> Result<Result<(Sandbox, Vec<Process>), String>> {
        let (copies, version) = (self.copies.borrow().clone(), self.composer.version());
        let (opened, processes) =
            self.blocking(move |composer| open_view(composer, job, copies.as_deref(), version)).await?;
        let (workspace, needs) = (self.composer.workspace(), &opened.job.needs);
        let confinement = opened.view.confinement(workspace, self.exposure.rules(needs), &opened.job);
        let record = matches!(opened.job.role, Role::Agent(_)).then(|| Bytes::from_os(opened.view.dir().join(RECORD)));
        let keeper =
            Keeper::start(if self.is_confined.get() { confinement } else { Confinement::None }, record).await?;
        let (root, environment) = (opened.view.root(workspace).to_owned(), self.environment(&opened.view, needs));
        Ok(keeper.map(|keeper| (Sandbox::new(opened, keeper, root, environment), processes)))
    }

    fn environment(&self, view: &View, needs: &Needs) -> Environment {
        let (settings, real, temp) = (&self.settings, self.composer.workspace().root(), view.temp());
        let (mut env, root) = (settings.job_environment(), view.root(self.composer.workspace()));
        if needs.network {
            env.merge(settings.environment.proxies());
        }
        if root != real {
            let moved = |dir: PathBuf| dir.strip_prefix(real).map_or(dir.clone(), |rest| root.join(rest));
            env.set("PATH", std::env::join_paths(env.search_path().into_iter().map(moved)).unwrap_or_default());
        }
        // A view is a file system of its own, and git would not look above it for the repository.
        env.set("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
        env.set("TMPDIR", &temp);
        env.set("TERM", "dumb");
        if settings.depth() + 1 < settings.max_depth() {
            env.set("SWARM_HOME", temp.join("swarm"));
            env.set("SWARM_MAX_DEPTH", settings.max_depth().to_string());
        }
        self.exposure.redirect_caches(view.is_copy(), needs, &temp, &mut env);
        env
    }

    /// Lets a later owner of the run `salvage` what is written in the sandbox from now on.
    pub async fn allow_rescue(&self, sandbox: &Sandbox) -> Result<()> {
        let opened = sandbox.opened().clone();
        let needed = self.blocking(move |_| opened.view.allow_rescue()).await?;
        let new = needed.into_iter().filter(|blob| self.held.borrow_mut().insert(*blob));
        new.for_each(|blob| self.composer.workspace().store().keep(&self.run, blob));
        Ok(())
    }

    pub async fn salvage(&self, dir: &Path, policy: Policy) -> Result<Harvest> {
        let dir = dir.to_owned();
        self.blocking(move |composer| salvage(composer.workspace(), &dir, &policy)).await
    }

    /// What the job changed.
    pub async fn harvest(&self, sandbox: &Sandbox, policy: Policy) -> Result<Harvest> {
        let opened = sandbox.opened().clone();
        if opened.view.is_untouched() {
            return Ok(Harvest::default());
        }
        self.blocking(move |composer| opened.view.harvest(composer.workspace(), &opened.job, &policy)).await
    }

    /// The sources that it shows, if they had to be known.
    pub fn snapshot(&self, sandbox: &Sandbox) -> Option<Snapshot> {
        sandbox.opened().view.composed().snapshot.clone()
    }

    /// What the command that made this layer started from, if that was in this process.
    pub fn made_from(&self, layer: EffectId) -> Option<Snapshot> {
        self.composer.made_from(layer)
    }

    /// Makes jobs start from an `earlier` snapshot again, if there is one.
    pub async fn rewind(&self, files: &mut Files, earlier: Option<Snapshot>) -> Result<()> {
        if let Some(earlier) = earlier {
            files.freeze(self.blocking(move |composer| revive(composer.workspace(), &earlier)).await?);
        }
        Ok(())
    }

    /// Whether the job is worth running again, since it may have been shown someone's work half done.
    pub async fn is_misled(&self, sandbox: &Sandbox, harvest: &Harvest, succeeded: bool) -> Result<bool> {
        let opened = sandbox.opened().clone();
        match opened.job.role {
            Role::Check if !succeeded => self.blocking(move |it| Ok(it.unpin_outdated(opened.view.composed()))).await,
            // With its snapshot's version of a file gone, a second run would write over the new one.
            Role::Command => Ok(succeeded && harvest.is_overtaken && harvest.lost.is_none() && !opened.view.is_copy()),
            _ => Ok(false),
        }
    }

    /// Looks whether the checkout stayed still beneath a check, or a job that leaves a layer, and keeps that layer.
    /// `attempt` counts the runs of this job from 1.
    pub async fn close(
        &self,
        sandbox: Sandbox,
        effect: EffectId,
        harvest: &Harvest,
        keep: Keep,
        attempt: u32,
    ) -> Result<Closed> {
        let (opened, job) = (sandbox.opened().clone(), &sandbox.opened().job);
        let roots = match keep {
            _ if keep == Keep::Nothing || harvest.dropped_edits => Vec::new(),
            Keep::All => harvest.environment.clone(),
            _ => harvest.caches.clone(),
        };
        if job.role != Role::Check && roots.is_empty() {
            let is_clean = || sandbox.is_pristine() && opened.view.is_untouched();
            let is_reusable = job.role == Role::Command && !job.writes && is_clean();
            drop(opened);
            self.release(sandbox, is_reusable);
            return Ok(Closed::Sound);
        }
        // What a failed command leaves is not worth another run.
        let (attempt, harvest) = ((job.role == Role::Check || keep == Keep::All).then_some(attempt), harvest.clone());
        let closed = self.blocking(move |composer| {
            let Opened { job, view, survey, .. } = &*opened;
            let checked = if survey.is_some() { None } else { composer.check(job.role, view.composed(), attempt)? };
            let Some(survey) = survey.as_ref().or(checked.as_ref()) else {
                return Ok(if attempt.is_some() { Closed::Void } else { Closed::Sound });
            };
            let left = Left { effect, keep, roots, harvest: &harvest };
            let is_own = !left.roots.is_empty() && composer.keep(job, view.composed(), &view.upper(), left, survey)?;
            Ok(if is_own { Closed::Layered } else { Closed::Sound })
        });
        let closed = closed.await;
        self.discard(sandbox);
        closed
    }

    fn release(&self, sandbox: Sandbox, is_reusable: bool) {
        let mut spares = self.spares.borrow_mut();
        if is_reusable {
            spares.push(sandbox)
        } else {
            self.discard(sandbox)
        }
        if spares.len() > self.most_spares {
            self.discard(spares.remove(0));
        }
    }

    pub fn discard(&self, sandbox: Sandbox) {
        let Some((composed, copy, dir)) = sandbox.into_opened().map(|opened| opened.view.close()) else { return };
        self.copies.borrow().iter().zip(copy).for_each(|(copies, copy)| locked(copies).push(copy));
        let (rest, mut removals) = (self.composer.recycle(composed), self.removals.borrow_mut());
        while removals.try_join_next().is_some() {}
        removals.spawn_blocking(move || drop((remove_tree(&dir), rest)));
    }

    /// Looks at single files as a job would see them. It fails with `Stale` as `open` does.
    pub async fn look<T: Send + 'static>(
        &self,
        files: Files,
        work: impl FnOnce(Tree) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking(move |composer| {
            let ((folders, _in_use), workspace) = (composer.environment(&files)?, composer.workspace());
            let (shown, _no_landing) = (Stacked::root(folders)?, workspace.pause_landings());
            work(Tree::new(workspace, files.change()).over(&|path| shown.find(path)?.into_item()))
        })
        .await
    }

    /// Sorted. Ignored files are listed only for a glob that names them.
    pub async fn list(&self, files: Files, globs: Globs) -> Result<Vec<RelPath>> {
        self.blocking(move |composer| list(composer, &files, &globs)).await
    }

    /// Shows checks the caches that runs with the same `checks` have left, and leaves theirs to later ones.
    pub async fn use_caches(&self, checks: Hash) -> Result<()> {
        self.blocking(move |composer| {
            composer.use_caches(checks);
            Ok(())
        })
        .await
    }

    pub async fn drop_layer(&self, effect: EffectId) -> Result<()> {
        self.blocking(move |composer| composer.drop_layer(effect)).await
    }

    /// After the run itself has written to the checkout, outside any view.
    pub async fn note_outward_action(&self) -> Result<()> {
        self.blocking(|composer| {
            composer.unpin();
            Ok(())
        })
        .await
    }

    pub fn close_spares(&self) {
        self.spares.take().into_iter().for_each(|spare| self.discard(spare));
    }

    /// Waits until the folders of closed views are gone. A runtime that is dropped skips what is still in its queue.
    pub async fn finish_removing(&self) {
        self.removals.take().join_all().await;
    }

    /// With `keep`, what a resume needs stays.
    pub fn finish(&self, keep: bool) {
        self.composer.close(keep);
    }
}

/// A copy is checked as soon as it is made, since nothing can move beneath it later.
fn open_view(
    composer: &Composer,
    job: Job,
    copies: Option<&Mutex<Vec<Copy>>>,
    version: u64,
) -> Result<(Opened, Vec<Process>)> {
    let (workspace, dirs) = (composer.workspace(), composer.dir());
    let dir = match job.role {
        Role::Agent(effect) => dirs.unfinished_dir(effect).join(format!("{:08x}", fastrand::u32(..))),
        _ => dirs.temporary_dir(),
    };
    let mut copy = copies.map(|copies| locked(copies).pop().unwrap_or_else(|| Copy::new(dirs.temporary_dir())));
    let mut attempt = 0;
    let (view, survey) = loop {
        attempt += 1;
        let mut view = View::open(workspace, composer.compose(&job, copy.is_none())?, dir.clone(), copy)?;
        (job.role == Role::Check).then(|| view.keep_git_still(workspace)).transpose()?;
        if !view.is_copy() || job.role != Role::Check {
            break (view, None);
        } else if let Some(survey) = composer.check(job.role, view.composed(), Some(attempt))? {
            break (view, Some(survey));
        }
        copy = view.close().1;
    };
    let processes = preparations(workspace, &view, &job)?;
    Ok((Opened { job, view, survey, version }, processes))
}
