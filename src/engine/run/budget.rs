//! The limits of a run or a child script, what it has spent, and its slots for processes.

use std::{cell::Cell, time::Duration};

use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::host::Host;
use crate::{
    admission::Spent,
    model::{Event, Limit, Limits, awake},
};

pub struct Budget {
    limits: Limits,
    used: Cell<Spent>,
    started: Duration,
    concurrency: usize,
    processes: Semaphore,
    queued: Cell<usize>,
}

impl Budget {
    pub fn new(limits: Limits, used: Spent) -> Self {
        let concurrency = limits.get(Limit::Concurrency).expect("concurrency has a default") as usize;
        let (processes, started) = (Semaphore::new(concurrency), awake());
        Self { limits, used: used.into(), started, concurrency, processes, queued: Cell::default() }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn processes(&self) -> &Semaphore {
        &self.processes
    }

    pub fn reached(&self, limit: Limit) -> Option<(Limit, f64)> {
        self.spent().reached(&self.limits, &[limit])
    }

    pub fn spent(&self) -> Spent {
        let used = self.used.get();
        Spent { time: used.time + (awake() - self.started), ..used }
    }

    pub fn spend(&self, change: impl FnOnce(&mut Spent)) {
        let mut used = self.used.get();
        change(&mut used);
        self.used.set(used);
    }

    pub fn left(&self) -> Value {
        self.spent().left(&self.limits)
    }

    pub fn has_room_for_agent(&self) -> bool {
        self.spent().has_room_for_agent(&self.limits)
    }

    pub fn has_one_job(&self) -> bool {
        self.processes.available_permits() + 1 == self.concurrency
    }

    /// Waits for a process slot, and tells `host` how many calls do. None if `cancel` comes first.
    pub async fn slot(&self, host: &Host, cancel: &CancellationToken) -> Option<SemaphorePermit<'_>> {
        if let Ok(permit) = self.processes.try_acquire() {
            return Some(permit);
        }
        let queue = |step| {
            self.queued.set(self.queued.get().saturating_add_signed(step));
            host.tell(Event::Queued(self.queued.get()));
        };
        queue(1);
        let permit = cancel.run_until_cancelled(self.processes.acquire()).await;
        queue(-1);
        permit?.ok().filter(|_| !cancel.is_cancelled())
    }
}
