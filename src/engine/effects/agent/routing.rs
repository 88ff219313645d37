//! Gets a call its pool, waiting if none can serve yet, and tells every other run how the pool fared.

use std::{cell::Cell, time::Duration};

use anyhow::{Result, ensure};
use tokio::sync::SemaphorePermit;

use crate::{
    agent::{Meter, Session},
    engine::{Effect, Run},
    model::{AgentAnswer, Hash, Kind, Limit, Pick, WaitKind, Wanted, now},
    router::{Demand, Flight, Pool, PoolRecords, Router, Strategy, select},
    verify::Unserved,
};

/// Other runs and other terminals change what the pools can do.
const POLL: Duration = Duration::from_millis(250);

/// A call's place on a pool, given up when this is dropped.
pub struct PoolLease<'a> {
    run: &'a Run,
    pool: &'a Pool,
    pick: Pick,
    /// The pools as they were at the pick, in the CAS.
    inventory: Hash,
    /// It charged the call to the `agents` limit, and no CLI has run yet. As in the journal, such a call does not count.
    refundable: Cell<bool>,
    flight: Flight,
    _slot: Vec<SemaphorePermit<'a>>,
}

impl PoolLease<'_> {
    pub fn pool(&self) -> &Pool {
        self.pool
    }

    pub fn model(&self) -> Option<&String> {
        self.pick.model.as_ref()
    }

    /// An answer that says only where the call went, and why.
    pub fn answer(&self) -> AgentAnswer {
        let (pool, family) = (self.pool.name.clone(), self.pick.family.clone().unwrap_or_default());
        AgentAnswer { pool, family, route: self.pick.clone(), inventory: self.inventory, ..AgentAnswer::default() }
    }

    /// A CLI has run, so the call counts.
    pub fn charge(&self) {
        self.refundable.set(false);
    }
}

/// Returns the call's share of the pool's longest window, if the meters show it.
pub fn report(run: &Run, pool: &str, meters: &[Meter], unserved: Option<&Unserved>) -> Result<Option<f64>> {
    PoolRecords::update(run.store(), |records| {
        let (record, now) = (records.of(pool), now());
        let longest = meters.iter().max_by_key(|meter| meter.minutes);
        let before = longest
            .and_then(|new| record.meters.iter().find(|old| old.minutes == new.minutes))
            .map(|old| old.at(now).used);
        let share = longest.zip(before).map(|(new, before)| (new.used - before).max(0.0));
        meters.iter().for_each(|meter| record.read_meter(*meter));
        match unserved {
            Some(Unserved { setback, resets, message }) => records.bench(pool, *setback, *resets, message.clone(), now),
            None => record.succeeded(now),
        }
        share
    })
}

impl Drop for PoolLease<'_> {
    fn drop(&mut self) {
        self.run.budget().spend(|spent| spent.agents_in_flight -= 1);
        self.run.budget().spend(|spent| spent.agents -= u64::from(self.refundable.get()));
        // If this fails, the flight is forgotten when the run ends.
        let _ =
            PoolRecords::update(self.run.store(), |records| records.retain_flights(|flight| *flight != self.flight));
    }
}

/// The route that a call would get now.
pub async fn route(router: &Router, demand: &Demand) -> Result<Pick> {
    Ok(select(&router.statuses(false).await?, demand))
}

/// `session` is the conversation that the call goes on with.
pub fn demand(effect: &Effect, wanted: &Wanted, session: Option<Hash>) -> Result<Demand> {
    let home = session.map(|session| Session::load(effect.store(), session)).transpose()?.and_then(|it| it.pool);
    Ok(Demand { wanted: wanted.clone(), allowed: effect.allow().agents.clone(), avoided_families: Vec::new(), home })
}

/// `counted` says whether the call has been charged to the `agents` limit, which happens once.
pub async fn lease_pool<'a>(effect: &'a Effect, demand: &Demand, counted: &mut bool) -> Result<PoolLease<'a>> {
    let run = effect.run();
    // A call that no pool could ever serve fails before it can be parked at a limit.
    let mut pick = effect.unless_cancelled(route(run.router(), demand)).await??;
    let mut parked = None;
    loop {
        ensure!(pick.pool.is_some() || pick.waits, Kind::NO_ROUTE.because(pick.reason));
        let limits = [Limit::Time, Limit::Tokens, Limit::Cost, Limit::Agents];
        if pick.pool.is_some() {
            parked = None;
            let slot = effect.slot(&limits[..if *counted { 3 } else { 4 }]).await?;
            if run.budget().has_room_for_agent()
                && let Some(lease) = try_lease(effect, demand, slot)?
            {
                lease.refundable.set(!std::mem::replace(counted, true));
                run.budget().spend(|spent| spent.agents += u64::from(lease.refundable.get()));
                return Ok(lease);
            }
        } else if run.take_pool_retry() {
            // A resume is a person's way to say that the cause has been dealt with.
            PoolRecords::update(run.store(), PoolRecords::lift_guesses)?;
        } else if pick.until != Some(0) && parked.as_ref().is_none_or(|(until, _)| *until != pick.until) {
            let stays_up = pick.until.is_some() && !run.host().no_wait;
            let subject = Hash::of(&serde_json::to_vec(&(&demand.wanted, pick.until))?);
            parked = Some((pick.until, run.waits().park_for(subject, WaitKind::Quota, pick.reason, None, stays_up)));
        } else if pick.until == Some(0) {
            parked = None;
        }
        effect.unless_cancelled(tokio::time::sleep(POLL)).await?;
        pick = route(run.router(), demand).await?;
    }
}

/// Picking and departing are one step, so that a burst from any number of runs spreads.
fn try_lease<'a>(effect: &'a Effect, demand: &Demand, slot: Vec<SemaphorePermit<'a>>) -> Result<Option<PoolLease<'a>>> {
    let (run, strategy) = (effect.run(), Strategy::load(effect.store())?);
    let flight = Flight { run: run.id().clone(), process: std::process::id(), call: effect.keyed().id };
    let (pick, statuses) = PoolRecords::update(run.store(), |records| {
        records.retain_flights(|other| other.run != flight.run || other.process == flight.process);
        let statuses = run.router().statuses_with(records, &strategy);
        let pick = select(&statuses, demand);
        pick.pool.iter().for_each(|pool| records.depart(pool, &demand.wanted, flight.clone()));
        (pick, statuses)
    })?;
    let Some(pool) = pick.pool.as_ref().map(|name| run.router().pool(name)).transpose()? else { return Ok(None) };
    let inventory = run.store().put(&serde_json::to_vec(&statuses)?)?;
    run.budget().spend(|spent| spent.agents_in_flight += 1);
    // From here on, a bench is news.
    run.take_pool_retry();
    Ok(Some(PoolLease { run, pool, pick, inventory, refundable: Cell::default(), flight, _slot: slot }))
}
