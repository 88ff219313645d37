//! How each pool has fared, shared by every run on this machine: its meters, its bench and its work in flight.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    agent::{Meter, Setback},
    model::{Millis, RunId, Wanted},
    store::Store,
};

const KEY: &str = "standings";
const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
/// A pool that has taken this many calls at once is no longer held back.
const RAMPED_UP: u32 = 64;
const BENCHINGS_KEPT: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bench {
    pub setback: Setback,
    pub until: Millis,
    /// The provider named that time. Otherwise it is a guess, and a fresh probe lifts the bench.
    pub stated: bool,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benching {
    pub pool: String,
    pub setback: Setback,
    pub at: Millis,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flight {
    pub run: RunId,
    /// Tells this owner of the run from one that died.
    pub process: u32,
    pub call: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolRecord {
    pub meters: Vec<Meter>,
    pub bench: Option<Bench>,
    /// Benchings since its last success.
    strikes: u32,
    /// After a bench, how many calls it may have at once.
    pub ramp: Option<u32>,
    pub flights: Vec<Flight>,
    /// Higher for the pool that was picked more recently.
    pub turn: u64,
}

impl PoolRecord {
    pub fn read_meter(&mut self, meter: Meter) {
        self.meters.retain(|old| old.minutes != meter.minutes);
        self.meters.push(Meter { used: meter.used.clamp(0.0, 100.0), ..meter });
        self.meters.sort_by_key(|meter| meter.minutes);
    }

    /// A person's reading. With no reset time known, the window is taken to be half over.
    pub fn set_meter(&mut self, minutes: u32, used: f64, resets_in: Option<Duration>, now: Millis) {
        let known = self.meters.iter().find(|old| old.minutes == minutes).map(|old| old.at(now).resets_at);
        let stated = resets_in.map(|left| now / SECOND + left.as_secs() as i64);
        let resets_at = stated.or(known).unwrap_or(now / SECOND + i64::from(minutes) * 30);
        self.read_meter(Meter { minutes, used, resets_at });
        self.bench.take_if(|bench| bench.setback == Setback::Quota && used < 100.0);
    }

    pub fn bench_at(&self, now: Millis) -> Option<&Bench> {
        self.bench.as_ref().filter(|bench| bench.until > now)
    }

    /// A call that was sent before a bench began proves nothing about it.
    pub fn succeeded(&mut self, now: Millis) {
        if self.bench_at(now).is_none() {
            (self.bench, self.strikes, self.ramp) =
                (None, 0, self.ramp.map(|ramp| ramp * 2).filter(|ramp| *ramp < RAMPED_UP));
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolRecords {
    pub pools: BTreeMap<String, PoolRecord>,
    pub benchings: Vec<Benching>,
}

impl PoolRecords {
    pub fn load(store: &Store) -> Result<Self> {
        let mut records: Self = store.shared(KEY)?;
        records.forget_dead_runs(store);
        Ok(records)
    }

    /// No other process changes them meanwhile.
    pub fn update<T>(store: &Store, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        store.update_shared(KEY, |records: &mut Self| {
            records.forget_dead_runs(store);
            change(records)
        })
    }

    fn forget_dead_runs(&mut self, store: &Store) {
        let mut alive = BTreeMap::new();
        self.retain_flights(|flight| *alive.entry(flight.run.0.clone()).or_insert_with(|| store.is_live(&flight.run)));
    }

    pub fn retain_flights(&mut self, mut keep: impl FnMut(&Flight) -> bool) {
        self.pools.values_mut().for_each(|record| record.flights.retain(&mut keep));
    }

    pub fn of(&mut self, pool: &str) -> &mut PoolRecord {
        self.pools.entry(pool.into()).or_default()
    }

    /// A call that names its pool or model says nothing about where other work should go.
    pub fn depart(&mut self, pool: &str, wanted: &Wanted, flight: Flight) {
        if wanted.pools.is_empty() && wanted.model.is_none() {
            self.of(pool).turn = self.pools.values().map(|record| record.turn).max().unwrap_or(0) + 1;
        }
        self.of(pool).flights.push(flight);
    }

    /// Calls that were in flight together fail together, and count as one benching.
    pub fn bench(&mut self, pool: &str, setback: Setback, resets: Option<Millis>, message: String, now: Millis) {
        let record = self.of(pool);
        let full = record.meters.iter().filter(|meter| setback == Setback::Quota && meter.used >= 100.0);
        let full = full.map(Meter::resets).max();
        let stated = resets.or(full).filter(|until| *until > now).map(|until| until.min(now + 32 * 24 * 60 * MINUTE));
        let (first, longest) =
            if setback == Setback::Rate { (2 * SECOND, 5 * MINUTE) } else { (10 * MINUTE, 60 * MINUTE) };
        let until = stated.unwrap_or(now + (first << record.strikes.min(10)).min(longest));
        let already = record.bench_at(now).cloned();
        if already.as_ref().is_some_and(|bench| bench.setback == setback && stated.is_none() || bench.until >= until) {
            return;
        }
        record.bench = Some(Bench { setback, until, stated: stated.is_some(), message: message.clone() });
        record.ramp = Some(1);
        if already.is_none() {
            record.strikes += 1;
            self.benchings.push(Benching { pool: pool.into(), setback, at: now, message });
            self.benchings.drain(..self.benchings.len().saturating_sub(BENCHINGS_KEPT));
        }
    }

    /// Gives pools whose return was only guessed at another chance.
    pub fn lift_guesses(&mut self) {
        for record in self.pools.values_mut() {
            record.bench.take_if(|bench| !bench.stated && bench.setback != Setback::Rate);
        }
    }
}
