//! What differs in a run under test: time is skipped, and nothing acts outside the workspace.

use std::{
    cell::Cell,
    rc::Rc,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;

use super::{Clock, Undo, Virtual};
use crate::{
    engine::{Effect, Run},
    exec::Stop,
    model::{Exec, Hash, Millis, Outcome, Receipt, Request, WaitKind, millis, now},
    router::PoolRecords,
    store::{Store, locked},
    verify::Exit,
};

/// Longer than a call that waits for a pool goes without looking.
const SETTLING: Duration = Duration::from_millis(300);

/// Says what came of an `external`, in place of running it.
pub type Outside = Rc<dyn Fn(&Exec) -> Result<Receipt>>;

/// A call under way, as a stub agent sees it.
pub struct Stint {
    pub kind: &'static str,
    pub label: String,
    pub task: String,
    timeout: Duration,
    taken: Cell<Duration>,
}

tokio::task_local! {
    static OUTSIDE: Outside;
    static STINT: Rc<Stint>;
}

/// Hands `run` a virtual clock for its host. With a seed to `shuffle` by, jobs finish in an order that it decides.
pub fn simulate<T>(shuffle: Option<u64>, outside: Outside, run: impl FnOnce(Clock) -> T) -> T {
    let clock = Clock(Some(Arc::new(Mutex::new(Virtual { shuffle, ..Virtual::default() }))));
    OUTSIDE.sync_scope(outside, || run(clock))
}

impl Stint {
    /// For a connector, while it launches a call of a simulated run.
    pub fn current() -> Result<Rc<Self>> {
        Ok(STINT.try_with(Rc::clone)?)
    }

    /// Makes the call last this much longer. If that overruns its timeout, a failure of the job counts as one.
    pub fn take(&self, duration: Duration) {
        self.taken.set(self.taken.get().saturating_add(duration));
    }

    pub fn has_overrun(&self) -> bool {
        self.taken.get() > self.timeout
    }
}

/// Holds back the result of `work` for the time that it is said to take. No process slot is held meanwhile.
pub async fn in_simulation(effect: &Effect, work: impl Future<Output = Result<Receipt>>) -> Result<Receipt> {
    let (clock, intent, call) = (&effect.host().clock, &effect.keyed().intent, &effect.keyed().call);
    let Some(state) = &clock.0 else { return work.await };
    let (label, task, timeout) =
        (intent.label.clone(), intent.task.clone(), call.deadlines.timeout.unwrap_or_default());
    let stint = Rc::new(Stint { kind: intent.kind.name(), label, task, timeout, taken: Cell::default() });
    let mut receipt = STINT.scope(stint.clone(), work).await?;

    let is_job = call.request.calls_agent() || matches!(call.request, Request::Exec(_) | Request::Gate { .. });
    let jitter = locked(state).shuffle.filter(|_| is_job).map(|seed| jitter(seed, intent.key));
    let delay = stint.taken.get().min(timeout) + jitter.unwrap_or_default();
    if !delay.is_zero() {
        locked(state).lingering += 1;
        let _lingering = Undo(state, |state: &mut Virtual| state.lingering -= 1);
        effect.run().waits().wake();
        effect.unless_cancelled(clock.sleep(delay)).await?;
    }
    let stopped = Exit { stopped: stint.has_overrun().then_some(Stop::Timeout), ..Exit::default() };
    if let Some(failure) = stopped.cut_short("the agent", call.deadlines) {
        (receipt.outcome, receipt.expired) = (Outcome::Failed(failure), Some(call.deadlines));
    }
    Ok(receipt)
}

pub fn pretend(effect: &Effect, external: &Exec) -> Result<Receipt> {
    effect.announce()?;
    OUTSIDE.try_with(Rc::clone)?(external)
}

/// Under a second. It depends on the call and not on when the call came, so that a seed always gives the same order.
fn jitter(seed: u64, key: Hash) -> Duration {
    let Hash([a, b, c, ..]) = Hash::of_parts(&[&seed.to_le_bytes(), &key.0]);
    Duration::from_nanos(u64::from_le_bytes([a, b, c, 0, 0, 0, 0, 0]) + 1)
}

/// If none of the `live` calls can move, jumps to the next moment at which one can.
pub fn skip_ahead(run: &Rc<Run>, live: usize) -> Result<()> {
    let Some(shared) = &run.host().clock.0 else { return Ok(()) };
    let mut state = locked(shared);
    let next = state.alarms.first_key_value().map(|((at, _), bell)| (*at - state.skipped, bell.clone()));
    let waking = state.settling || next.as_ref().is_some_and(|(_, bell)| bell.is_cancelled());
    if waking || run.waits().parked() + state.lingering < live {
        return Ok(());
    }
    let pool_back = if run.waits().includes(WaitKind::Quota) { next_bench_end(run.store())? } else { None };
    let Some(jump) = next.iter().map(|(left, _)| *left).chain(pool_back).min() else { return Ok(()) };
    state.skipped += jump;
    run.budget().spend(|spent| spent.time += jump);
    // Pools go by the real clock, so their benches are brought forward instead.
    PoolRecords::update(run.store(), |records| {
        let benches = records.pools.values_mut().filter_map(|record| record.bench.as_mut());
        benches.for_each(|bench| bench.until -= jump.as_millis() as Millis);
    })?;
    if let Some((_, bell)) = next.filter(|_| pool_back != Some(jump)) {
        bell.cancel();
        return Ok(());
    }
    state.settling = true;
    let (run, shared) = (run.clone(), shared.clone());
    tokio::task::spawn_local(async move {
        tokio::time::sleep(SETTLING).await;
        locked(&shared).settling = false;
        run.waits().wake();
    });
    Ok(())
}

fn next_bench_end(store: &Store) -> Result<Option<Duration>> {
    let (records, now) = (PoolRecords::load(store)?, now());
    let benches = records.pools.values().filter_map(|record| record.bench_at(now));
    Ok(benches.map(|bench| millis(bench.until - now)).min())
}
