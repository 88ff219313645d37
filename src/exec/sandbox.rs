//! A view with the keeper that runs processes in it.

use std::{
    io::Write,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;

use super::{
    job::Job,
    network::Gateway,
    supervisor::{Ending, Keeper, Process, Refusal, Watch},
    survey::Survey,
    tool_layers::ToolOverlays,
    view::View,
    withheld,
};
use crate::{
    config::Environment,
    model::{Bytes, RelPath, Withheld, tail},
};

/// A person's edit may not show in a view that is already mounted, so one is reused for only this long.
const REUSE: Duration = Duration::from_secs(1);
const PREPARATION: Duration = Duration::from_secs(30 * 60);

/// All of a sandbox that file work needs, on any thread.
pub struct Opened {
    pub job: Job,
    pub view: View,
    pub tools: ToolOverlays,
    /// Of a copy that was found to be of one moment.
    pub survey: Option<Survey>,
    /// The composer's, when it was opened.
    pub version: u64,
}

pub struct Sandbox {
    opened: Arc<Opened>,
    keeper: Keeper,
    gateway: Option<Gateway>,
    root: PathBuf,
    /// Nothing of the host's but what is harmless or asked for.
    environment: Environment,
    since: Instant,
}

impl Sandbox {
    pub(super) fn new(
        opened: Opened,
        keeper: Keeper,
        gateway: Option<Gateway>,
        root: PathBuf,
        environment: Environment,
    ) -> Self {
        Self { opened: opened.into(), keeper, gateway, root, environment, since: Instant::now() }
    }

    pub(super) fn opened(&self) -> &Arc<Opened> {
        &self.opened
    }

    pub(super) fn into_opened(self) -> Option<Opened> {
        Arc::into_inner(self.opened)
    }

    pub(super) fn is_fresh(&self, version: u64) -> bool {
        self.opened.version == version && self.since.elapsed() < REUSE
    }

    /// Where its processes find the workspace.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn temp(&self) -> PathBuf {
        self.opened.view.temp()
    }

    /// The host's own folder for it. An agent's outlasts the host.
    pub fn dir(&self) -> &Path {
        self.opened.view.dir()
    }

    /// A process for it, with no program yet.
    pub fn process(&self, cwd: &RelPath) -> Process {
        Process { env: self.environment.clone(), cwd: Bytes::from_os(cwd.under(&self.root)), ..Process::default() }
    }

    pub fn keeper(&mut self) -> &mut Keeper {
        &mut self.keeper
    }

    /// The hosts that the proxy has refused since this was last called. With `waits`, those that were still being
    /// judged are judged to the end.
    pub async fn take_refused_hosts(&self, waits: bool) -> Vec<Withheld> {
        let Some(gateway) = &self.gateway else { return Vec::new() };
        gateway.take_refusals(waits).await
    }

    /// The other connections that its last process was refused.
    pub fn refused_connections(&self) -> Vec<Withheld> {
        withheld::connections(self.keeper.refusals())
    }

    /// Whether its last process asked a name server itself.
    pub fn was_refused_lookup(&self) -> bool {
        self.keeper.refusals().contains(&Refusal::Lookup)
    }

    /// Its processes have left nothing in its private folders.
    pub(super) fn is_pristine(&self) -> bool {
        self.keeper.is_pristine()
    }

    /// Runs the host's own processes, which must succeed.
    pub(super) async fn prepare(&mut self, processes: Vec<Process>) -> Result<()> {
        for process in processes {
            let (never, mut printed) = (CancellationToken::new(), Vec::new());
            let watch = Watch { timeout: PREPARATION, idle: None, cancel: &never, hurry: &never };
            let process = Process { env: self.environment.clone(), ..process };
            let listen = |_, piece: &[u8]| printed.write_all(piece).map(ControlFlow::Continue).map_err(Into::into);
            match self.keeper.run(process, async { Ok(()) }, watch, listen).await? {
                Ending::Exited { code: 0, .. } => {}
                Ending::Exited { .. } => bail!("cannot make git ready in a view: {}", tail(&printed)),
                Ending::NotStarted(why) => bail!("cannot make git ready in a view: {why}"),
            }
        }
        Ok(())
    }
}
