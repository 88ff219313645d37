//! The state that a run's effects share. It lives on one thread.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::{Arc, OnceLock},
    time::Instant,
};

use anyhow::Result;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::{
    CallId, Delivery,
    branch::{Branch, Missing},
    clock::Clock,
    replay::Replay,
    review::Authors,
    steering::Steering,
    upkeep::Recorder,
    views::Views,
    waiting::Waits,
};
use crate::{
    admission::Spent,
    config::{Grant, Grants, Settings},
    model::{Counts, EffectId, Event, Header, Limits, Observer, RunId, Secrets},
    router::Router,
    store::Store,
    verify::GateResults,
    workspace::{Shelf, Workspace},
};

/// The surroundings of one invocation.
#[derive(Clone)]
pub struct Host {
    pub settings: Settings,
    pub store: Store,
    pub observer: Observer,
    /// Cancel it to interrupt the run.
    pub halt: CancellationToken,
    /// Cancel it too to kill jobs without their grace period.
    pub hurry: CancellationToken,
    /// Someone is there to answer, so the run waits for them instead of pausing.
    pub attended: bool,
    /// Pause instead of waiting for something with a known end.
    pub no_wait: bool,
    pub clock: Clock,
    secrets: Arc<OnceLock<Secrets>>,
    pub(super) recorder: Arc<Recorder>,
}

impl Host {
    pub fn new(settings: Settings) -> Result<Self> {
        let (store, (halt, hurry)) = (Store::open(&settings.dirs.state)?, Default::default());
        Ok(Self {
            settings,
            store,
            observer: Arc::new(drop),
            halt,
            hurry,
            attended: false,
            no_wait: false,
            clock: Clock::default(),
            secrets: Arc::default(),
            recorder: Arc::default(),
        })
    }

    /// A host for one run, which will learn that run's secrets and journal its events.
    pub fn for_one_run(&self) -> Self {
        let recorder = Arc::<Recorder>::default();
        let (ours, theirs) = (recorder.clone(), self.observer.clone());
        let observer = Arc::new(move |event| {
            ours.take(&event);
            theirs(event);
        });
        Self { secrets: Arc::default(), recorder, observer, ..self.clone() }
    }

    pub fn secrets(&self) -> Secrets {
        self.secrets.get().cloned().unwrap_or_default()
    }

    pub(super) fn keep_secret(&self, secrets: Secrets) {
        let _ = self.secrets.set(secrets);
    }

    pub fn tell(&self, event: Event) {
        (self.observer)(event);
    }

    pub fn note(&self, text: String) {
        self.tell(Event::Note(text));
    }
}

/// How a live call ended: with a receipt, with none because the run is stopping, or with a fault of the host.
pub type Completion = (CallId, Result<Option<Delivery>>);

pub struct Run {
    pub id: RunId,
    pub host: Host,
    pub header: Header,
    pub grants: Grants,
    pub limits: Limits,
    pub workspace: Arc<Workspace>,
    pub shelf: Arc<Shelf>,
    /// The first task's.
    pub branch: Rc<Branch>,
    pub router: Router,
    pub authors: RefCell<Authors>,
    /// Set on a resume, until a pool has been tried.
    pub may_retry_pools: Cell<bool>,
    pub steering: Steering,
    pub views: Views,
    pub waits: Waits,
    pub replay: RefCell<Replay>,
    pub gates: RefCell<GateResults>,
    pub missing: RefCell<HashMap<EffectId, Rc<Missing>>>,
    pub counts: Cell<Counts>,
    pub used: Cell<Spent>,
    pub started: Instant,
    pub processes: Semaphore,
    pub queued: Cell<usize>,
    pub last_effect: Cell<EffectId>,
    pub last_position: Cell<u32>,
    /// Cancelled when the run stops before its script has ended.
    pub stop: CancellationToken,
    pub completed: mpsc::UnboundedSender<Completion>,
}

impl Run {
    pub fn store(&self) -> &Store {
        &self.host.store
    }

    pub fn is_granted(&self, grant: &Grant) -> bool {
        self.grants.allow.contains(grant) || self.host.settings.config.allow.contains(grant)
    }

    pub fn spent(&self) -> Spent {
        let used = self.used.get();
        Spent { time: used.time + self.started.elapsed(), ..used }
    }

    pub fn spend(&self, change: impl FnOnce(&mut Spent)) {
        let mut used = self.used.get();
        change(&mut used);
        self.used.set(used);
    }

    /// Does file work off the run's thread.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || work(&workspace)).await?
    }
}

pub fn next(counter: &Cell<u32>) -> u32 {
    counter.set(counter.get() + 1);
    counter.get()
}
