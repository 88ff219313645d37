//! Which of a pool's models serves each effort. It is a preference: selection still checks the model.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::PoolStatus;
use crate::{
    agent::Control,
    config::PoolConfig,
    model::{Effort, Millis, suggest},
    store::Store,
};

const KEY: &str = "strategy";

/// By pool, and then by effort.
type Choices = BTreeMap<String, BTreeMap<Effort, String>>;

/// The config's values for a pool come before these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub plan: Option<String>,
    pub cost: Option<f64>,
    pub reserve: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Strategy {
    /// From the latest refresh. They serve only once approved.
    pub proposed: Choices,
    /// A person's own, which come first and outlast a refresh.
    pub assigned: Choices,
    pub subscriptions: BTreeMap<String, Subscription>,
    pub refreshed: Option<Millis>,
    /// Set by approval: how long a refresh lasts.
    pub approved_for: Option<Millis>,
}

impl Strategy {
    pub fn load(store: &Store) -> Result<Self> {
        store.shared(KEY)
    }

    pub fn update<T>(store: &Store, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        store.update_shared(KEY, change)
    }

    pub fn is_due(&self, now: Millis) -> bool {
        self.approved_for.is_some_and(|interval| now - self.refreshed.unwrap_or(0) >= interval)
    }

    /// Proposes, for each effort, the best model of the lowest tier that suits it.
    pub fn refresh(&mut self, pools: &[PoolStatus], now: Millis) {
        let choices = |pool: &PoolStatus| {
            let usable = || pool.models.iter().filter(|model| pool.allow_data_retention || !model.retains_data);
            let nearest = |effort: Effort| {
                usable().min_by_key(|model| (model.tier < effort.tier(), model.tier.abs_diff(effort.tier())))
            };
            Effort::ALL.into_iter().filter_map(|effort| Some((effort, nearest(effort)?.name.clone()))).collect()
        };
        let chooses =
            |it: &&PoolStatus| it.controls.contains(&Control::Model) && it.model.is_none() && !it.models.is_empty();
        self.proposed = pools.iter().filter(chooses).map(|pool| (pool.name.clone(), choices(pool))).collect();
        self.refreshed = Some(now);
    }

    /// Without `model`, takes an assignment back.
    pub fn assign(&mut self, pool: &PoolStatus, effort: Effort, model: Option<&str>) -> Result<()> {
        if let Some(name) = model {
            let (known, own) = (|| pool.models.iter().map(|model| &model.name), &pool.name);
            ensure!(pool.controls.contains(&Control::Model), "`{own}` cannot be told which model to run");
            ensure!(pool.model.is_none(), "`{own}` runs the `model` in its config; take that out first");
            ensure!(known().any(|known| known == name), "`{own}` has no model `{name}`; {}", suggest(name, known()));
        }
        let assigned = self.assigned.entry(pool.name.clone()).or_default();
        assigned.remove(&effort);
        assigned.extend(model.map(|name| (effort, name.to_owned())));
        Ok(())
    }

    pub(super) fn apply(&self, config: &PoolConfig, pool: PoolStatus) -> PoolStatus {
        let Subscription { cost, reserve, .. } = self.subscriptions.get(&pool.name).cloned().unwrap_or_default();
        let (cost, reserve) = (config.cost.or(cost).unwrap_or(0.0), config.reserve.or(reserve).unwrap_or(0.0));
        let proposed = self.proposed.get(&pool.name).filter(|_| self.approved_for.is_some());
        let preferred = proposed.into_iter().chain(self.assigned.get(&pool.name)).flat_map(Clone::clone).collect();
        PoolStatus { preferred, cost, reserve, ..pool }
    }
}
