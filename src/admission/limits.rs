//! What a run has used, against its limits.

use std::time::Duration;

use serde_json::Value;

use crate::model::{Limit, Limits, Usage};

/// Counts calls in flight too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub agents: u64,
    pub effects: u64,
    pub time: Duration,
    pub usage: Usage,
    pub agents_in_flight: u64,
    /// The most tokens, and the highest cost, of any finished call.
    pub dearest: Option<(u64, f64)>,
}

impl Spent {
    fn of(&self, limit: Limit) -> f64 {
        match limit {
            Limit::Agents => self.agents as f64,
            Limit::Effects => self.effects as f64,
            Limit::Time => self.time.as_secs_f64(),
            Limit::Tokens => self.usage.tokens() as f64,
            Limit::Cost => self.usage.amounts.cost.unwrap_or(0.0),
            Limit::Concurrency | Limit::Depth => 0.0,
        }
    }

    /// The first of `which` that has nothing left, with its value.
    pub fn reached(&self, limits: &Limits, which: &[Limit]) -> Option<(Limit, f64)> {
        which.iter().find_map(|&limit| Some((limit, limits.get(limit).filter(|most| self.of(limit) >= *most)?)))
    }

    pub fn finish_agent(&mut self, usage: &Usage) {
        let (tokens, cost) = self.dearest.unwrap_or_default();
        self.dearest = Some((tokens.max(usage.tokens()), cost.max(usage.amounts.cost.unwrap_or(0.0))));
    }

    /// A call's usage is known only when it ends, so each in flight is taken to be as dear as the dearest so far.
    pub fn has_room_for_agent(&self, limits: &Limits) -> bool {
        let fits = |limit, each: Option<f64>| {
            limits.get(limit).is_none_or(|most| {
                each.is_some_and(|each| self.of(limit) + each * (self.agents_in_flight + 1) as f64 <= most)
            })
        };
        self.agents_in_flight == 0
            || (fits(Limit::Tokens, self.dearest.map(|dearest| dearest.0 as f64))
                && fits(Limit::Cost, self.dearest.map(|dearest| dearest.1)))
    }

    /// What `swarm.budget` returns.
    pub fn left(&self, limits: &Limits) -> Value {
        let left = Limit::ALL.into_iter().filter_map(|limit| {
            let left = (limits.get(limit)? - self.of(limit)).max(0.0);
            let value =
                if matches!(limit, Limit::Time | Limit::Cost) { Value::from(left) } else { Value::from(left as u64) };
            Some((limit.name(), value))
        });
        left.collect()
    }
}
