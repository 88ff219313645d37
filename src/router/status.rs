//! Everything that selection knows about one pool at one moment.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Bench, Findings, Pool, PoolRecord};
use crate::{
    agent::{Control, Meter, Model, Setback},
    config::PoolConfig,
    model::{Effort, Millis, list, millis, show_duration},
};

/// A short window stops new work here, leaving room for the calls in flight to finish.
const SHORT_WINDOW_GATE: f64 = 90.0;
/// Meters lag, so each call in flight is taken to have used this many points already.
const POINTS_IN_FLIGHT: f64 = 3.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PoolState {
    #[default]
    Available,
    /// It gets work, with a reservation.
    Constrained,
    Unverified,
    Unavailable,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PoolStatus {
    pub name: String,
    pub connector: String,
    pub state: PoolState,
    pub reason: Option<String>,
    /// What a person can do about it.
    pub fix: Option<String>,
    /// It is unavailable only for now, and comes back by itself at this time.
    pub back_at: Option<Millis>,
    pub program: Option<String>,
    pub version: Option<String>,
    pub family: String,
    /// Of the model that it runs when none is named.
    pub tier: u8,
    /// The config's choice of model.
    pub model: Option<String>,
    pub models: Vec<Model>,
    pub preferred: BTreeMap<Effort, String>,
    pub allow_data_retention: bool,
    pub controls: Vec<Control>,
    /// Its connector lists no hosts.
    pub open_network: bool,
    pub cost: f64,
    pub reserve: f64,
    pub metered: bool,
    pub meters: Vec<Meter>,
    /// Points by which it is behind the pace that would use up its quota. Work in flight counts.
    pub surplus: f64,
    pub in_flight: u32,
    pub most_in_flight: Option<u32>,
    pub bench: Option<Bench>,
    #[serde(skip)]
    pub turn: u64,
}

/// What is wrong with a pool whatever its record: the state that this leaves it in, why, and the fix.
fn fault(pool: &Pool, found: &Findings) -> Option<(PoolState, String, Option<String>)> {
    let (facts, inventory) = (pool.connector.facts(), &found.inventory);
    let (program, probed) = (&facts.command[0], !facts.probes.is_empty());
    let signed_in = if pool.config.base_url.is_some() || !probed { Some(true) } else { inventory.signed_in };
    let unverified = |why| (PoolState::Unverified, why, Some(format!("check that `{program}` runs, and update it")));
    Some(if pool.program.is_none() {
        (PoolState::Unavailable, format!("`{program}` is not on PATH"), Some(format!("install `{program}`")))
    } else if probed && inventory.version.is_none() {
        unverified(found.fault.clone().unwrap_or_else(|| "it did not give its version".into()))
    } else if !inventory.missing.is_empty() {
        unverified(format!("this version lacks {}", list(&inventory.missing)))
    } else if signed_in == Some(false) {
        (PoolState::Unavailable, "it is not signed in".into(), Some(format!("run `{program}` and sign in")))
    } else if signed_in.is_none() {
        (PoolState::Constrained, "its sign-in is not known until a call is made".into(), None)
    } else {
        return None;
    })
}

/// Whether the pool runs it when a call names none.
fn is_usual(config: &PoolConfig, model: &Model) -> bool {
    config.model.as_ref().map_or(model.default, |name| *name == model.name)
}

/// The config's models, and then the CLI's. The config corrects a model's tier, and nothing else that is known of it.
fn models_of(config: &PoolConfig, discovered: &[Model]) -> Vec<Model> {
    // Another server has none of the vendor's models.
    let discovered = if config.base_url.is_none() { discovered } else { &[] };
    let named = config.models.iter().map(|(name, &tier)| match discovered.iter().find(|model| model.name == *name) {
        Some(known) => Model { tier, ..known.clone() },
        None => Model { name: name.clone(), tier, family: None, default: false, retains_data: false, price: None },
    });
    let others = discovered.iter().filter(|model| !config.models.contains_key(&model.name)).cloned();
    let corrected =
        |model: Model| Model { tier: config.tier.filter(|_| is_usual(config, &model)).unwrap_or(model.tier), ..model };
    named.chain(others).map(corrected).collect()
}

impl PoolStatus {
    /// By the config and the probes alone.
    pub(super) fn new(pool: &Pool, found: &Findings) -> Self {
        let (facts, config, inventory) = (pool.connector.facts(), &pool.config, &found.inventory);
        let models = models_of(config, &inventory.models);
        let usual = models.iter().find(|model| is_usual(config, model));
        // A model that nothing is known about is not taken to be as able as the CLI's own.
        let otherwise = if config.model.is_some() || config.base_url.is_some() { 1 } else { facts.tier.unwrap_or(2) };
        let mut status = Self {
            name: pool.name.clone(),
            connector: config.connector.clone().unwrap_or_else(|| pool.name.clone()),
            program: pool.program.as_ref().map(|program| program.display().to_string()),
            version: inventory.version.clone(),
            family: pool.family().into(),
            tier: config.tier.or(usual.map(|model| model.tier)).unwrap_or(otherwise),
            model: config.model.clone(),
            models,
            open_network: facts.hosts.is_none(),
            allow_data_retention: config.allow_data_retention,
            controls: facts.controls.clone(),
            ..Self::default()
        };
        if let Some((state, reason, fix)) = fault(pool, found) {
            (status.state, status.reason, status.fix) = (state, Some(reason), fix);
        }
        status
    }

    pub fn with_record(mut self, record: &PoolRecord, now: Millis) -> Self {
        self.meters = record.meters.iter().map(|meter| meter.at(now)).collect();
        (self.metered, self.in_flight, self.turn) = (!self.meters.is_empty(), record.flights.len() as u32, record.turn);
        (self.most_in_flight, self.bench) = (record.ramp, record.bench_at(now).cloned());
        let long = self.meters.iter().filter(|meter| meter.is_long());
        self.surplus = long.map(|meter| meter.surplus(now) - self.reserve).reduce(f64::min).unwrap_or(0.0)
            - POINTS_IN_FLIGHT * f64::from(self.in_flight);
        if matches!(self.state, PoolState::Unverified | PoolState::Unavailable) {
            return self;
        }
        let spendable = 100.0 - self.reserve;
        let ceiling = |meter: &Meter| if meter.is_long() { spendable } else { SHORT_WINDOW_GATE.min(spendable) };
        let kept =
            if self.reserve > 0.0 { format!(", and {}% is kept in reserve", self.reserve) } else { String::new() };
        let full = self.meters.iter().filter(|meter| meter.used >= ceiling(meter));
        let holds = full
            .map(|meter| (meter.resets(), format!("its {} window is {:.0}% used{kept}", meter.window(), meter.used)));
        let benched =
            self.bench.iter().map(|bench| (bench.until, format!("it {}: {}", bench.setback.describe(), bench.message)));
        if let Some((until, why)) = holds.chain(benched).max() {
            let wait = show_duration(millis(until - now));
            (self.state, self.back_at, self.reason) =
                (PoolState::Unavailable, Some(until), Some(format!("{why} (back in {wait})")));
            self.fix = self.needs_sign_in().then(|| "sign in again, and run `swarm pools --refresh`".into());
        } else if let Some(most) = record.ramp {
            (self.state, self.reason) =
                (PoolState::Constrained, Some(format!("after a setback, it gets at most {most} at once")));
        }
        self
    }

    pub fn needs_sign_in(&self) -> bool {
        self.bench.as_ref().is_some_and(|bench| bench.setback == Setback::Auth)
    }
}
