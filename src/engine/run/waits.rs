//! Parked calls: those that wait for a person, a higher limit or the clock.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::host::Host;
use crate::{
    model::{Event, Hash, Millis, RunId, Wait, WaitKind},
    store::Asked,
};

pub struct Waits {
    host: Rc<Host>,
    run: RunId,
    stop: CancellationToken,
    /// The id of each subject, and when it was first waited for.
    known: RefCell<HashMap<Hash, (u32, Millis)>>,
    last_id: Cell<u32>,
    /// Each with the number of calls that it holds up.
    open: RefCell<BTreeMap<u32, (Wait, usize)>>,
    /// The parked calls that the run would rather pause than stay up for.
    stuck: Cell<usize>,
    changed: Notify,
}

impl Waits {
    pub fn new(host: Rc<Host>, run: RunId, stop: CancellationToken, earlier: Vec<Asked>) -> Self {
        let last_id = earlier.iter().map(|asked| asked.wait.id).max().unwrap_or(0).into();
        let known = earlier.into_iter().map(|asked| (asked.subject, (asked.wait.id, asked.asked))).collect();
        let (open, stuck, changed) = Default::default();
        Self { host, run, stop, known: RefCell::new(known), last_id, open, stuck, changed }
    }

    /// What the run is waiting for, if none of its `live` calls can get any further.
    pub fn all_stuck(&self, live: usize) -> Option<Vec<Wait>> {
        (self.stuck.get() == live).then(|| self.open.borrow().values().map(|(wait, _)| wait.clone()).collect())
    }

    pub fn parked(&self) -> usize {
        self.open.borrow().values().map(|(_, calls)| calls).sum()
    }

    pub fn includes(&self, kind: WaitKind) -> bool {
        self.open.borrow().values().any(|(wait, _)| wait.kind == kind)
    }

    /// Has the dispatcher look again at whether any call can move.
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    pub async fn woken(&self) {
        self.changed.notified().await;
    }

    pub fn identify(&self, subject: Hash) -> (u32, Millis) {
        *self.known.borrow_mut().entry(subject).or_insert_with(|| (next(&self.last_id), self.host.clock.now()))
    }

    pub fn park(&self, wait: Wait, stays_up: bool) -> Parked<'_> {
        let (id, mut open) = (wait.id, self.open.borrow_mut());
        let (wait, calls) = open.entry(id).or_insert((wait, 0));
        if *calls == 0 {
            self.host.tell(Event::Waiting(wait.clone()));
        }
        *calls += 1;
        self.stuck.set(self.stuck.get() + usize::from(!stays_up));
        self.wake();
        Parked { waits: self, id, stuck: !stays_up }
    }

    /// For a wait that takes no answer.
    pub fn park_for(
        &self,
        subject: Hash,
        kind: WaitKind,
        message: String,
        flags: Option<String>,
        stays_up: bool,
    ) -> Parked<'_> {
        self.park(Wait { id: self.identify(subject).0, kind, message, question: None, flags }, stays_up)
    }
}

/// The call is parked while this lives.
pub struct Parked<'a> {
    waits: &'a Waits,
    id: u32,
    stuck: bool,
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        let waits = self.waits;
        waits.stuck.set(waits.stuck.get() - usize::from(self.stuck));
        let mut open = waits.open.borrow_mut();
        if let Some((wait, calls)) = open.get_mut(&self.id) {
            *calls -= 1;
            if *calls == 0 {
                // What a stopped run has asked can still be answered.
                if wait.kind.needs_answer() && !waits.stop.is_cancelled() {
                    waits.host.store.close_waits(&waits.run, Some(self.id));
                }
                open.remove(&self.id);
                waits.host.tell(Event::WaitOver(self.id));
            }
        }
    }
}

pub fn next(counter: &Cell<u32>) -> u32 {
    counter.set(counter.get() + 1);
    counter.get()
}
