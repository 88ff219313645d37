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
    copy::{Copy, remove_abandoned},
    git::preparations,
    harvest::{Harvest, Policy},
    job::{Files, Job, Keep, Role},
    list::list,
    machine::mounts,
    needs::CacheUse,
    run_dir::{RECORD, RunDir, STAMPS},
    sandbox::{Opened, Sandbox},
    stack::Stacked,
    supervisor::{Confinement, Keeper, Process, Rule},
    surroundings::Surroundings,
    survey::Survey,
    view::{Basis, View, salvage},
};
use crate::{
    config::{Ecosystem, Home},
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

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Overlay,
    Flattened,
    Copy,
}

pub struct Executor {
    run: RunId,
    composer: Arc<Composer>,
    surroundings: Arc<Surroundings>,
    kind: Cell<Kind>,
    idle_copies: Arc<Mutex<Vec<Copy>>>,
    is_confined: Cell<bool>,
    most_spares: usize,
    spares: RefCell<Vec<Sandbox>>,
    held: RefCell<HashSet<Held>>,
    removals: RefCell<JoinSet<()>>,
}

impl Executor {
    pub fn new(run: &RunRecord, workspace: Arc<Workspace>, surroundings: Surroundings, most_spares: usize) -> Self {
        let dir = RunDir::open(workspace.store().run_dir(&run.id));
        let (composer, (kind, idle_copies, spares, held, removals)) =
            (Composer::new(workspace, dir, run.created).into(), Default::default());
        let (run, surroundings, is_confined) = (run.id.clone(), surroundings.into(), true.into());
        Self { run, composer, surroundings, kind, idle_copies, is_confined, most_spares, spares, held, removals }
    }

    /// Finds out which kind of view this machine allows. The trial view serves the first command.
    /// Gives the reason, if the run must make do with copies.
    pub async fn probe(&self, may_run_unconfined: bool) -> Result<Option<String>> {
        let forced = self.surroundings.settings().environment.get("SWARM_VIEWS").map(|kind| kind.text());
        let no_overlay = match forced.as_deref() {
            Some("copy") => "`SWARM_VIEWS=copy` rules them out".into(),
            None if !self.composer.workspace().is_users_own() => "the workspace has another owner or group".into(),
            None | Some("overlay") => match self.try_overlays().await? {
                Ok(caveat) => return Ok(caveat),
                Err(why) if forced.is_some() => bail!("`SWARM_VIEWS=overlay`, but {why}"),
                Err(why) => why,
            },
            Some(other) => bail!("`SWARM_VIEWS` is `overlay` or `copy`, not `{other}`"),
        };
        self.kind.set(Kind::Copy);
        let said = format!("jobs work in copy views. Overlay views: {no_overlay}. `swarm doctor` has more");
        match Keeper::start(Confinement::Landlock { rules: Vec::new(), services: None }, None).await? {
            // Inside another run, that one's rules hold.
            Ok(ref keeper)
                if let Some(why) = keeper.blindness().filter(|_| self.surroundings.settings().depth() == 0) =>
            {
                return Ok(Some(format!("{said}. Nothing holds jobs to the network rules: {why}")));
            }
            Ok(_) => {}
            Err(_) if may_run_unconfined => self.is_confined.set(false),
            Err(no_landlock) => bail!(
                "jobs cannot be confined on this machine. Overlay views: {no_overlay}. Copy views: {no_landlock}. \
                 To run in private copies that nothing keeps a job inside, pass `--allow unconfined`"
            ),
        }
        Ok(forced.is_none().then_some(said))
    }

    async fn try_overlays(&self) -> Result<Result<Option<String>, String>> {
        let mut opened = self.try_open(Job::default()).await?;
        let root = self.composer.workspace().root();
        let mount = opened.is_err().then(mounts).into_iter().flatten().find(|it| it.starts_with(root) && it != root);
        // In a container, where namespaces are refused, a copy for this would be wasted.
        if mount.is_some() && Keeper::start(Confinement::bare_namespaces(), None).await?.is_ok() {
            self.kind.set(Kind::Flattened);
            opened = self.try_open(Job::default()).await?;
        }
        let caveat =
            mount.map(|it| format!("`{}` is a mount, so overlay views lie on a copy of the checkout", it.display()));
        Ok(opened.map(|(sandbox, _)| self.spares.borrow_mut().push(sandbox)).map(|()| caveat))
    }

    /// Whether an agent's own sandbox can start inside a job's.
    pub fn can_nest(&self) -> bool {
        self.kind.get() != Kind::Copy || !self.is_confined.get()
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
        let (kind, idle, version) = (self.kind.get(), self.idle_copies.clone(), self.composer.version());
        let (surroundings, needs) = (self.surroundings.clone(), self.surroundings.widen(&job.needs));
        let open = move |composer: &Composer| {
            let (workspace, exposed) = (composer.workspace(), surroundings.exposed(&needs));
            let hidden = exposed.rules.iter().filter(|(_, rule)| *rule == Rule::Hidden).map(|(path, _)| path);
            let hidden = hidden.chain(exposed.settings.iter().filter(|(_, it)| it.had_secrets).map(|(path, _)| path));
            let (view, survey) =
                open_view(composer, &job, kind, &idle, hidden.cloned().collect(), surroundings.home())?;
            let ((confinement, homes), tools) = match kind {
                Kind::Copy => (surroundings.confine_copy(&view, workspace, &needs, &exposed)?, Default::default()),
                _ => surroundings
                    .confine_overlay(&view, workspace, &needs, &exposed)
                    .map(|it| ((it.0, Default::default()), it.1))?,
            };
            let processes = preparations(workspace, &view, &job)?;
            Ok((Opened { job, view, tools, survey, version }, needs, confinement, homes, processes))
        };
        let (opened, needs, confinement, homes, processes) = self.blocking(open).await?;
        let record = matches!(opened.job.role, Role::Agent(_)).then(|| Bytes::from_os(opened.view.dir().join(RECORD)));
        let confinement = if self.is_confined.get() { confinement } else { Confinement::None };
        let mut keeper = match Keeper::start(confinement, record).await? {
            Ok(keeper) => keeper,
            Err(why) => return Ok(Err(why)),
        };
        let gateway = self.surroundings.gateway(&mut keeper, &needs.reach, kind == Kind::Copy)?;
        let mut environment = self.surroundings.environment(&opened.view, &needs, gateway.as_ref());
        environment.merge(homes);
        let root = opened.view.root(self.composer.workspace()).to_owned();
        Ok(Ok((Sandbox::new(opened, keeper, gateway, root, environment), processes)))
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

    /// Lets later jobs have what this one has added to the tools' caches, if it `is_sound`, less any file with a secret.
    pub async fn keep_tool_caches(&self, sandbox: &Sandbox, is_sound: bool) -> Result<()> {
        let (opened, surroundings) = (sandbox.opened().clone(), self.surroundings.clone());
        if opened.job.needs.has_secrets {
            let (opened, surroundings) = (opened.clone(), surroundings.clone());
            self.blocking(move |composer| {
                surroundings.scrub_caches(&opened.view, &composer.workspace().limits().secrets)
            })
            .await?;
        }
        if !opened.job.needs.credentials.is_empty() {
            surroundings.note_setup();
        }
        if !is_sound || opened.job.needs.caches == CacheUse::Passing || opened.tools.is_untouched() {
            return Ok(());
        }
        self.blocking(move |composer| {
            composer.note_change();
            surroundings.keep_caches(opened.job.needs.caches, &opened.view, composer.dir())
        })
        .await
    }

    /// The project has these, so a host that a job asks for is likely to be one of their registries.
    pub fn expect(&self, tools: impl IntoIterator<Item = &'static Ecosystem>) {
        self.surroundings.registries().expect(tools);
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
            let is_clean = || sandbox.is_pristine() && opened.view.is_untouched() && opened.tools.is_untouched();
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
        locked(&self.idle_copies).extend(copy);
        // The job's edits are of no use to anyone now, and until this has gone they keep the copy from other jobs.
        remove_tree(&dir.join(STAMPS));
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
        let has_secrets = self.surroundings.has_secrets();
        // The next run copies again.
        locked(&self.idle_copies).drain(..).for_each(|copy| drop(copy.put_away(has_secrets)));
        (self.kind.get() != Kind::Overlay).then(|| remove_abandoned(self.composer.workspace()));
    }
}

/// A copy is checked as soon as it is made, since nothing can move beneath it later.
fn open_view(
    composer: &Composer,
    job: &Job,
    kind: Kind,
    idle: &Mutex<Vec<Copy>>,
    hidden: Vec<PathBuf>,
    home: &Home,
) -> Result<(View, Option<Survey>)> {
    let (workspace, dirs) = (composer.workspace(), composer.dir());
    let dir = match job.role {
        Role::Agent(effect) => dirs.unfinished_dir(effect).join(format!("{:08x}", fastrand::u32(..))),
        _ => dirs.temporary_dir(),
    };
    for attempt in 1.. {
        let composed = composer.compose(job, kind != Kind::Copy)?;
        let basis = match kind {
            Kind::Overlay => Basis::Overlay,
            Kind::Flattened => Basis::Flattened(Copy::take(&mut locked(idle), workspace)?),
            Kind::Copy => Basis::Copy(Copy::take(&mut locked(idle), workspace)?),
        };
        let mut view = View::open(workspace, composed, dir.clone(), basis, hidden.clone(), home)?;
        (job.role == Role::Check).then(|| view.keep_git_still(workspace)).transpose()?;
        if kind == Kind::Overlay || job.role != Role::Check {
            return Ok((view, None));
        } else if let Some(survey) = composer.check(job.role, view.composed(), Some(attempt))? {
            return Ok((view, Some(survey)));
        }
        locked(idle).extend(view.close().1);
    }
    bail!("the checkout never stays still")
}
