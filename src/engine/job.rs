//! Runs one process for an effect: its turn, its environment, its view and its output.

use std::{ops::ControlFlow, path::Path};

use anyhow::Result;
use tokio::sync::SemaphorePermit;

use super::{effect::Effect, run::Run, upkeep::LiveLog, views::Room};
use crate::{
    config::Environment,
    model::{Access, Bytes, Deadlines, Event, Hash, Limit, RelPath, tail},
    store::BlobWriter,
    supervisor::{Capture, Ending, Job, Keeper, Stop, Stream, Watch},
    verify::Exit,
    workspace::{Adopt, Harvest, Needs, Policy, Tree},
};

/// A job's captured output.
pub struct Output {
    pub exit: Exit,
    pub stdout: Option<Hash>,
    pub stderr: Option<Hash>,
    /// It left nothing in its private folders.
    pub pristine: bool,
}

impl Output {
    pub fn was_cancelled(&self) -> bool {
        self.exit.stopped == Some(Stop::Cancelled)
    }
}

/// Where a job's streams go.
pub enum Listen<'a> {
    Apart,
    /// Both to stdout, in the order in which they came.
    Together,
    /// Apart, and stdout is also handed over as it comes. The flag marks its end.
    Live(&'a mut dyn FnMut(&[u8], bool) -> ControlFlow<()>),
}

/// A room, and the version of the branch that it shows.
pub struct Lease {
    pub room: Room,
    version: u64,
}

impl Run {
    pub fn concurrency(&self) -> usize {
        self.limits.get(Limit::Concurrency).unwrap_or(1.0) as usize
    }

    /// Handing the journal to its own thread takes time, and is worth it only while other jobs need this one.
    async fn sync_before_job(&self) -> Result<()> {
        let is_alone = self.processes.available_permits() + 1 == self.concurrency();
        if is_alone { self.store().sync_blocking() } else { self.store().sync().await }
    }

    /// Adds what any job gets, and the secrets that this one names, to `environment`.
    pub fn finish_environment(&self, environment: &mut Environment, cwd: &Path, secrets: &[String]) {
        let own = &self.host.settings.environment;
        environment.0.retain(|name, _| !self.header.allow.secrets.contains(name));
        environment.merge(own.only(secrets));
        environment.set("PWD", cwd);
        environment.set("SWARM_DEPTH", (self.host.settings.depth() + 1).to_string());
    }
}

impl Effect {
    /// Waits for one of the run's process slots.
    pub async fn slot(&self, limits: &[Limit]) -> Result<Vec<SemaphorePermit<'_>>> {
        let run = &self.run;
        let queue = |step| {
            run.queued.set(run.queued.get().saturating_add_signed(step));
            run.host.tell(Event::Queued(run.queued.get()));
        };
        loop {
            self.within(limits).await?;
            let mut permits = Vec::new();
            for lent in self.keyed.scope.process_limits() {
                permits.push(self.unless_cancelled(lent.acquire()).await??);
            }
            let permit = match run.processes.try_acquire() {
                Ok(permit) => permit,
                Err(_) => {
                    queue(1);
                    let permit = self.unless_cancelled(run.processes.acquire()).await;
                    queue(-1);
                    permit??
                }
            };
            // A limit may have run out in the queue. A parked call must not hold a slot.
            if !self.is_beyond(limits) {
                permits.push(permit);
                return Ok(permits);
            }
        }
    }

    /// The task's tree, with any layers that had gone made again.
    pub async fn tree(&self) -> Result<Tree> {
        loop {
            let next =
                self.keyed.branch.missing.borrow().iter().find(|missing| !missing.rebuilt.initialized()).cloned();
            let Some(missing) = next else { return Ok(self.keyed.scope.tree(&self.keyed.branch, &self.run.shelf)) };
            missing.rebuilt.get_or_try_init(|| Box::pin(self.rebuild(&missing))).await?;
        }
    }

    /// `fresh` is for a job that must see the tree as it is now.
    pub async fn lease(&self, needs: Needs, fresh: bool) -> Result<Lease> {
        let (run, branch, tree) = (&self.run, &self.keyed.branch, self.tree().await?);
        let (version, changes) = (branch.version(), branch.changes());
        let room = match (!fresh && !self.keyed.scope.has_layers()).then(|| run.spare_room(branch, &needs)).flatten() {
            Some(room) => room,
            None => run.open_room(tree, needs, run.shelf.temporary_dir()).await?,
        };
        if fresh {
            room.let_clock_tick().await;
        }
        self.built_on.set(Some((room.view.opened.moment, changes)));
        Ok(Lease { room, version })
    }

    /// A view for an agent, which is kept if the host dies.
    pub async fn lease_on(&self, tree: Tree, needs: Needs) -> Result<Lease> {
        let dir = self.run.shelf.unfinished_dir(self.id()?).join(format!("{:08x}", fastrand::u32(..)));
        let room = self.run.open_room(tree, needs, dir).await?;
        room.let_clock_tick().await;
        Ok(Lease { room, version: self.keyed.branch.version() })
    }

    /// The real path of a job's `cwd`, below the workspace.
    pub async fn working_dir_in(&self, tree: &Tree, cwd: &RelPath) -> Result<RelPath> {
        if cwd.is_root() {
            return Ok(RelPath::default());
        }
        let (tree, kind, cwd) = (tree.clone(), self.run.views.kind(), cwd.clone());
        self.run
            .blocking(move |workspace| {
                let visible = tree.visible(workspace, kind)?;
                let real = visible.resolve(&cwd, workspace.root())?;
                match visible.find(&real).is_some_and(|node| node.is_dir()) {
                    true => Ok(real),
                    false => Self::invalid(format!("`cwd` is `{cwd}`, which is not a folder in the workspace")),
                }
            })
            .await
    }

    /// A job for `room`, with nothing of the host's environment but what is harmless or asked for.
    pub fn job_in(&self, room: &Room, needs: &Needs, cwd: &RelPath, access: &Access) -> Job {
        let (run, settings) = (&self.run, &self.run.host.settings);
        let (root, temp) = (room.view.root(&run.workspace), room.view.temp());
        let mut env = run.views.harmless.clone();
        if needs.network {
            env.merge(settings.environment.proxies());
        }
        if root != run.workspace.root() {
            let moved = |dir: std::path::PathBuf| {
                dir.strip_prefix(run.workspace.root()).map_or(dir.clone(), |rest| root.join(rest))
            };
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
        run.views.fence.redirect_caches(run.views.kind(), needs, &temp, &mut env);
        run.finish_environment(&mut env, &cwd.under(root), &access.secrets);
        Job { env, cwd: Bytes::from_os(cwd.under(root)), ..Job::default() }
    }

    /// The caller has queued the intent; the program runs once that is on disk.
    pub async fn supervise(
        &self,
        keeper: &mut Keeper,
        job: Job,
        deadlines: Deadlines,
        mut listen: Listen<'_>,
    ) -> Result<Output> {
        let (store, secrets) = (self.run.store(), self.run.host.secrets());
        tracing::debug!(program = ?job.argv.first(), cwd = ?job.cwd, "starting a process");
        let clearance = async {
            self.run.sync_before_job().await?;
            self.unless_cancelled(async {}).await
        };
        let mut captures = [(); 2].map(|()| Capture::new(store.blob_writer()));
        // Each stream is redacted alone, as a secret may be cut in two by the other's output.
        let mut redactors = [(); 2].map(|()| secrets.redactor());
        let log = self.live_log(matches!(listen, Listen::Live(_)))?;
        let mut take = |stream: Stream, piece: &[u8], last: bool| {
            let piece = redactors[stream as usize].feed(piece, last);
            let place = if matches!(listen, Listen::Together) { 0 } else { stream as usize };
            let capture = &mut captures[place];
            capture.feed(&piece)?;
            if capture.overflowed() {
                return Ok(ControlFlow::Break(()));
            }
            log.feed(place, &piece);
            if let (Listen::Live(listener), Stream::Stdout) = (&mut listen, stream) {
                return Ok(listener(&piece, last));
            }
            Ok(ControlFlow::Continue(()))
        };
        let timeout = deadlines.timeout.unwrap_or(Deadlines::COMMAND);
        let watch = Watch { timeout, idle: deadlines.idle, cancel: &self.cancel, hurry: &self.run.host.hurry };
        let ending = log.during(keeper.run(job, clearance, watch, |stream, piece| take(stream, piece, false))).await?;
        tracing::debug!(?ending, "a process has ended");
        let (code, pristine, stopped) = match ending {
            Ending::NotStarted(why) => return Self::invalid(why),
            Ending::Exited { code, pristine, stopped } => (code, pristine, stopped),
        };
        [Stream::Stdout, Stream::Stderr].into_iter().try_for_each(|stream| take(stream, b"", true).map(drop))?;
        let [mut stdout, mut stderr] = captures;
        let last_words = tail(if stderr.is_empty() { stdout.tail() } else { stderr.tail() });
        let exit = Exit { code, stopped, overflowed: stdout.overflowed() || stderr.overflowed(), last_words };
        let keep = |capture: Capture<BlobWriter>| {
            (!capture.is_empty())
                .then(|| capture.finish().map_or_else(|ends| store.put(&ends), BlobWriter::finish))
                .transpose()
        };
        Ok(Output { exit, stdout: keep(stdout)?, stderr: keep(stderr)?, pristine })
    }

    /// A command that is run again for a missing layer is not this effect's own, so its output is left out.
    fn live_log(&self, agent: bool) -> Result<LiveLog> {
        let rebuilding = self.keyed.branch.missing.borrow().iter().any(|missing| !missing.rebuilt.initialized());
        let id = (agent || !rebuilding).then(|| self.id()).transpose()?;
        Ok(LiveLog::new(id.map(|id| self.run.store().live_log(&self.run.id, id)), agent))
    }

    pub fn policy(&self, access: &Access) -> Policy {
        let (ceiling, write, scratch) = (self.allow().write.clone(), access.write.clone(), access.scratch.clone());
        Policy {
            ceiling,
            write,
            scratch,
            drop_new: false,
            secrets: self.run.host.secrets(),
            search_ignored: !access.secrets.is_empty(),
        }
    }

    /// What the job changed. The view stays open, for its ignored files to be taken.
    pub async fn harvest(&self, lease: Lease, policy: Policy) -> Result<(Lease, Harvest)> {
        self.harvest_with(lease, policy, Adopt::Nothing).await
    }

    /// The same, with what it takes over from the layers.
    pub async fn harvest_with(&self, lease: Lease, policy: Policy, adopt: Adopt) -> Result<(Lease, Harvest)> {
        let (Lease { mut room, version }, shelf) = (lease, self.run.shelf.clone());
        let (view, harvest) = self
            .run
            .blocking(move |workspace| {
                room.view.collect()?;
                let withheld = workspace.adopt(&room.view.opened, &policy, adopt, &shelf)?;
                workspace
                    .harvest(&room.view.opened, &policy)
                    .map(|harvest| (room.view, Harvest { withheld, ..harvest }))
            })
            .await?;
        room.view = view;
        Ok((Lease { room, version }, harvest))
    }

    /// Keeps the job's ignored files as this effect's layer, if they were built from what the tree holds.
    pub async fn keep_layer(&self, lease: &Lease, harvest: Harvest) -> Result<Vec<u32>> {
        if harvest.ignored.is_empty()
            || harvest.dropped_edits
            || !self.built_on.get().is_some_and(|built_on| self.is_current(built_on))
        {
            return Ok(Vec::new());
        }
        let (id, shelf, upper) = (self.id()?, self.run.shelf.clone(), lease.room.view.opened.upper.clone());
        shelf.note_beginning(id, lease.room.view.opened.moment.time)?;
        self.run.blocking(move |_| shelf.keep_layer(id, &upper, &harvest)).await?;
        Ok(vec![id])
    }

    pub fn give_back(&self, lease: Lease, reusable: bool) {
        // A view that shows a child script's layers must not serve anyone else.
        let reusable = reusable && !self.keyed.scope.has_layers();
        self.run.release(lease.room, &self.keyed.branch, reusable.then_some(lease.version));
    }
}
