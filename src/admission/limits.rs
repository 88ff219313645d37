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
}

impl Spent {
    fn of(&self, limit: Limit) -> f64 {
        match limit {
            Limit::Agents => self.agents as f64,
            Limit::Effects => self.effects as f64,
            Limit::Time => self.time.as_secs_f64(),
            Limit::Tokens => self.usage.tokens() as f64,
            Limit::Cost => self.usage.cost.unwrap_or(0.0),
            Limit::Concurrency | Limit::Depth => 0.0,
        }
    }

    /// The first of `which` that has nothing left, with its value.
    pub fn reached(&self, limits: &Limits, which: &[Limit]) -> Option<(Limit, f64)> {
        which
            .iter()
            .find_map(|limit| limits.get(*limit).filter(|most| self.of(*limit) >= *most).map(|most| (*limit, most)))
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
