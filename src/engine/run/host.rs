//! What a run is given by whoever starts it.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{masks::Masks, recorder::Recorder, sealed::sealed_values};
use crate::{
    config::Settings,
    engine::clock::Clock,
    model::{Event, Observer, RunId, Secrets},
    store::{Program, Store, locked},
    workspace::{env_files_near, find_secrets},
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
    masks: Arc<Mutex<Masks>>,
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
            masks: Arc::default(),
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
        Self { secrets: Arc::default(), masks: Arc::default(), recorder, observer, ..self.clone() }
    }

    /// From here on, events go to the journal of `run` too.
    pub(super) fn record_events(&self, run: &RunId) {
        locked(&self.recorder).attach(&self.store, run);
    }

    /// The header's and the pools', which no change may hold.
    pub fn secrets(&self) -> Secrets {
        self.secrets.get().cloned().unwrap_or_default()
    }

    pub(super) fn keep_secret(&self, values: Vec<&[u8]>) -> Result<()> {
        let _ = self.secrets.set(Secrets::new(values.iter().copied())?);
        locked(&self.masks).add(values)
    }

    /// Those, and the values that are plainly secret.
    pub fn masks(&self) -> Secrets {
        locked(&self.masks).secrets()
    }

    /// Call before the script starts, since it may print at once.
    pub fn look_for_secrets(&self, root: &Path, program: &Program) -> Result<()> {
        let environment = &self.settings.environment;
        let variables = find_secrets(environment, root, [""; 0]).into_values();
        locked(&self.masks).add(variables.chain(sealed_values(program, environment, root)?))?;
        self.refresh_masks(root, env_files_near(root))
    }

    pub(crate) fn refresh_masks(&self, root: &Path, env_files: Vec<PathBuf>) -> Result<()> {
        locked(&self.masks).refresh(root, env_files)
    }

    pub fn tell(&self, mut event: Event) {
        if let Event::Note(text) | Event::Phase(text) = &mut event {
            *text = self.masks().redact_text(text);
        }
        (self.observer)(event);
    }

    pub fn note(&self, text: String) {
        self.tell(Event::Note(text));
    }
}
