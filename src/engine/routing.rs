//! Gets a call its pool, waiting if none can serve yet, and tells every other run how the pool fared.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use tokio::sync::SemaphorePermit;

use super::{effect::Effect, run::Run};
use crate::{
    agent::{Meter, Session},
    model::{Hash, Kind, Limit, Pick, WaitKind, Wanted, now},
    router::{Demand, Flight, Pool, Standings, Strategy, select},
    verify::Unserved,
};

/// Other runs and other terminals change what the pools can do.
const POLL: Duration = Duration::from_millis(250);

/// A call's place on a pool, given up when this is dropped.
pub struct Seat<'a> {
    run: &'a Run,
    pub pool: &'a Pool,
    pub pick: Pick,
    /// The pools as they were at the pick, in the CAS.
    pub inventory: Hash,
    /// It charged the call to the `agents` limit, and no CLI has run yet. As in the journal, such a call does not count.
    pub refundable: Cell<bool>,
    flight: Flight,
    _slot: Vec<SemaphorePermit<'a>>,
}

impl Seat<'_> {
    /// Returns the call's share of the pool's longest window, if the meters show it.
    pub fn report(&self, meters: &[Meter], unserved: Option<&Unserved>) -> Result<Option<f64>> {
        Standings::update(self.run.store(), |standings| {
            let (standing, now) = (standings.of(&self.pool.name), now());
            let longest = meters.iter().max_by_key(|meter| meter.minutes);
            let before = longest
                .and_then(|new| standing.meters.iter().find(|old| old.minutes == new.minutes))
                .map(|old| old.at(now).used);
            let share = longest.zip(before).map(|(new, before)| (new.used - before).max(0.0));
            meters.iter().for_each(|meter| standing.read_meter(*meter));
            match unserved {
                Some(Unserved { setback, resets, message }) => {
                    standings.bench(&self.pool.name, *setback, *resets, message.clone(), now)
                }
                None => standing.succeeded(now),
            }
            share
        })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.run.spend(|spent| spent.agents_in_flight -= 1);
        self.run.spend(|spent| spent.agents -= u64::from(self.refundable.get()));
        // If this fails, the flight is forgotten when the run ends.
        let _ =
            Standings::update(self.run.store(), |standings| standings.retain_flights(|flight| *flight != self.flight));
    }
}

impl Run {
    /// The route that a call would get now.
    pub async fn pick(&self, demand: &Demand) -> Result<Pick> {
        Ok(select(&self.router.statuses(false).await?, demand))
    }
}

impl Effect {
    pub fn demand(&self, wanted: &Wanted, session: Option<Hash>, avoided_families: Vec<String>) -> Result<Demand> {
        let home = session
            .map(|session| Session::load(self.run.store(), session))
            .transpose()?
            .and_then(|session| session.pool);
        Ok(Demand { wanted: wanted.clone(), allowed: self.allow().agents.clone(), avoided_families, home })
    }

    /// `counted` says whether the call has been charged to the `agents` limit, which happens once.
    pub async fn seat(&self, demand: &Demand, counted: &mut bool) -> Result<Seat<'_>> {
        let run = &*self.run;
        // A call that no pool could ever serve fails before it can be parked at a limit.
        let mut pick = self.unless_cancelled(run.pick(demand)).await??;
        let mut parked = None;
        loop {
            if pick.pool.is_none() && !pick.waits {
                return Err(Kind::NO_ROUTE.because(pick.reason).into());
            }
            let limits = [Limit::Time, Limit::Tokens, Limit::Cost, Limit::Agents];
            if pick.pool.is_some() {
                parked = None;
                let slot = self.slot(&limits[..if *counted { 3 } else { 4 }]).await?;
                if run.spent().has_room_for_agent(&run.limits)
                    && let Some(seat) = self.take_seat(demand, slot)?
                {
                    seat.refundable.set(!std::mem::replace(counted, true));
                    run.spend(|spent| spent.agents += u64::from(seat.refundable.get()));
                    return Ok(seat);
                }
            } else if run.may_retry_pools.take() {
                // A resume is a person's way to say that the cause has been dealt with.
                Standings::update(run.store(), Standings::lift_guesses)?;
            } else if pick.until != Some(0) && parked.as_ref().is_none_or(|(until, _)| *until != pick.until) {
                let stays_up = pick.until.is_some() && !run.host.no_wait;
                let subject = Hash::of(&serde_json::to_vec(&(&demand.wanted, pick.until))?);
                parked = Some((pick.until, self.park(subject, WaitKind::Quota, pick.reason, None, stays_up)));
            } else if pick.until == Some(0) {
                parked = None;
            }
            self.unless_cancelled(tokio::time::sleep(POLL)).await?;
            pick = run.pick(demand).await?;
        }
    }

    /// Picking and departing are one step, so that a burst from any number of runs spreads.
    fn take_seat<'a>(&'a self, demand: &Demand, slot: Vec<SemaphorePermit<'a>>) -> Result<Option<Seat<'a>>> {
        let (run, strategy) = (&*self.run, Strategy::load(self.run.store())?);
        let flight = Flight { run: run.id.clone(), process: std::process::id(), call: self.call };
        let (pick, statuses) = Standings::update(run.store(), |standings| {
            standings.retain_flights(|other| other.run != flight.run || other.process == flight.process);
            let statuses = run.router.statuses_with(standings, &strategy);
            let pick = select(&statuses, demand);
            pick.pool.iter().for_each(|pool| standings.depart(pool, &demand.wanted, flight.clone()));
            (pick, statuses)
        })?;
        let Some(pool) = pick.pool.as_ref().map(|name| run.router.pool(name)).transpose()? else { return Ok(None) };
        let inventory = run.store().put(&serde_json::to_vec(&statuses)?)?;
        run.spend(|spent| spent.agents_in_flight += 1);
        // From here on, a bench is news.
        run.may_retry_pools.set(false);
        Ok(Some(Seat { run, pool, pick, inventory, refundable: Cell::default(), flight, _slot: slot }))
    }
}
