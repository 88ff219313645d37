//! What a run is given by whoever starts it.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use crate::{
    config::Settings,
    engine::clock::Clock,
    model::{Event, Observer, RunId, Secrets},
    store::{Store, locked},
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
    recorder: Arc<Mutex<Recorder>>,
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
        let recorder = Arc::<Mutex<Recorder>>::default();
        let (ours, theirs) = (recorder.clone(), self.observer.clone());
        let observer = Arc::new(move |event| {
            locked(&ours).take(&event);
            theirs(event);
        });
        Self { secrets: Arc::default(), recorder, observer, ..self.clone() }
    }

    /// From here on, events go to the journal of `run` too.
    pub(super) fn record_events(&self, run: &RunId) {
        locked(&self.recorder).attach(&self.store, run);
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
