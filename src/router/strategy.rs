//! Which of a pool's models serves each effort. It is a preference: selection still checks the model.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::status::{Plan, PoolStatus};
use crate::{
    agent::Control,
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
        let choosing = pools
            .iter()
            .filter(|pool| pool.controls.contains(&Control::Model) && pool.model.is_none() && !pool.models.is_empty());
        (self.proposed, self.refreshed) =
            (choosing.map(|pool| (pool.name.clone(), choices(pool))).collect(), Some(now));
    }

    /// Without `model`, takes an assignment back.
    pub fn assign(&mut self, pool: &PoolStatus, effort: Effort, model: Option<&str>) -> Result<()> {
        if let Some(name) = model {
            ensure!(pool.controls.contains(&Control::Model), "`{}` cannot be told which model to run", pool.name);
            ensure!(pool.model.is_none(), "`{}` runs the `model` in its config; take that out first", pool.name);
            let known = || pool.models.iter().map(|model| &model.name);
            ensure!(
                known().any(|known| known == name),
                "`{}` has no model `{name}`; {}",
                pool.name,
                suggest(name, known())
            );
        }
        let assigned = self.assigned.entry(pool.name.clone()).or_default();
        assigned.remove(&effort);
        assigned.extend(model.map(|name| (effort, name.to_owned())));
        Ok(())
    }

    pub(super) fn plan(&self, pool: &str) -> Plan {
        let Subscription { cost, reserve, .. } = self.subscriptions.get(pool).cloned().unwrap_or_default();
        Plan { preferred: self.preferences(pool), cost, reserve }
    }

    pub fn preferences(&self, pool: &str) -> BTreeMap<Effort, String> {
        let proposed = self.proposed.get(pool).filter(|_| self.approved_for.is_some());
        proposed
            .into_iter()
            .chain(self.assigned.get(pool))
            .flatten()
            .map(|(effort, model)| (*effort, model.clone()))
            .collect()
    }
}
