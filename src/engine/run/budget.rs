//! A run's limits, what it has spent, and its slots for processes.

use std::{cell::Cell, time::Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::host::Host;
use crate::{
    admission::Spent,
    engine::errors::unless_cancelled,
    model::{Event, Limit, Limits},
};

pub struct Budget {
    limits: Limits,
    used: Cell<Spent>,
    started: Instant,
    concurrency: usize,
    processes: Semaphore,
    queued: Cell<usize>,
}

impl Budget {
    pub fn new(limits: Limits, used: Spent) -> Result<Self> {
        let concurrency = limits.get(Limit::Concurrency).context("no concurrency limit")? as usize;
        let (processes, started) = (Semaphore::new(concurrency), Instant::now());
        Ok(Self { limits, used: used.into(), started, concurrency, processes, queued: Cell::default() })
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency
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

    pub fn left(&self) -> Value {
        self.spent().left(&self.limits)
    }

    pub fn has_room_for_agent(&self) -> bool {
        self.spent().has_room_for_agent(&self.limits)
    }

    pub fn has_one_job(&self) -> bool {
        self.processes.available_permits() + 1 == self.concurrency
    }

    /// Waits for a process slot, and tells `host` how many calls do.
    pub async fn slot(&self, host: &Host, cancel: &CancellationToken) -> Result<SemaphorePermit<'_>> {
        if let Ok(permit) = self.processes.try_acquire() {
            return Ok(permit);
        }
        let queue = |step| {
            self.queued.set(self.queued.get().saturating_add_signed(step));
            host.tell(Event::Queued(self.queued.get()));
        };
        queue(1);
        let permit = unless_cancelled(cancel, self.processes.acquire()).await;
        queue(-1);
        Ok(permit??)
    }
}
