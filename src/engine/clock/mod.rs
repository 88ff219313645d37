//! The time that a script sees: the real one, or in a test one that jumps ahead whenever every call is waiting.

mod simulation;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio_util::sync::CancellationToken;

pub use simulation::{Outside, Stint, simulate};
pub(super) use simulation::{in_simulation, pretend, skip_ahead};

use crate::{
    model::{Millis, now},
    store::locked,
};

#[derive(Clone, Debug, Default)]
pub struct Clock(Option<Arc<Mutex<Virtual>>>);

#[derive(Debug, Default)]
struct Virtual {
    skipped: Duration,
    shuffle: Option<u64>,
    /// By the value of `skipped` at which each rings. One stays until its sleeper has woken.
    alarms: BTreeMap<(Duration, u64), CancellationToken>,
    last_alarm: u64,
    /// Calls that have done their work, and wait for the time that it is said to take.
    lingering: usize,
    /// A pool has come back, and the calls that wait for one have yet to look.
    settling: bool,
}

/// Undoes a change to the clock's books, also when the call that made it is cancelled.
struct Undo<'a, F: FnMut(&mut Virtual)>(&'a Mutex<Virtual>, F);

impl<F: FnMut(&mut Virtual)> Drop for Undo<'_, F> {
    fn drop(&mut self) {
        (self.1)(&mut locked(self.0));
    }
}

impl Clock {
    pub fn is_virtual(&self) -> bool {
        self.0.is_some()
    }

    /// How far it is ahead of the real one.
    pub fn skipped(&self) -> Duration {
        self.0.as_ref().map_or(Duration::ZERO, |state| locked(state).skipped)
    }

    pub fn now(&self) -> Millis {
        now() + self.skipped().as_millis() as Millis
    }

    pub async fn sleep(&self, duration: Duration) {
        let Some(state) = &self.0 else { return tokio::time::sleep(duration).await };
        let bell = CancellationToken::new();
        let alarm = {
            let mut state = locked(state);
            state.last_alarm += 1;
            let alarm = (state.skipped + duration, state.last_alarm);
            state.alarms.insert(alarm, bell.clone());
            alarm
        };
        let _set = Undo(state, |state: &mut Virtual| drop(state.alarms.remove(&alarm)));
        bell.cancelled().await;
    }
}
