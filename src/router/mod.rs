//! Pools, what is known about each, and which of them serves a call.

mod native;
mod pool;
mod probe;
mod records;
mod select;
mod status;
mod strategy;

use std::{collections::BTreeMap, iter::zip, rc::Rc};

use anyhow::{Context, Result};
use tokio::sync::OnceCell;

pub use native::{Native, with_bases};
pub use pool::Pool;
pub use probe::Findings;
pub use records::{Bench, Benching, Flight, PoolRecord, PoolRecords};
pub use select::{Demand, select};
pub use status::{PoolState, PoolStatus};
pub use strategy::{Strategy, Subscription};

use crate::{
    agent::{Connector, Model},
    config::{PoolConfig, Settings},
    exec::PoolPaths,
    model::{Price, now, suggest},
    store::Store,
};

/// By name.
pub type Connectors = BTreeMap<String, Rc<dyn Connector>>;

pub struct Router {
    pools: Vec<Pool>,
    /// Of every connector, with or without a pool.
    pub state: Vec<PoolPaths>,
    settings: Settings,
    store: Store,
    /// In the order of `pools`. Probing waits until an agent is wanted.
    findings: OnceCell<Vec<Findings>>,
}

impl Router {
    pub fn new(connectors: &Connectors, settings: &Settings, store: &Store) -> Result<Self> {
        let pool = |name: &str, config: &PoolConfig| Pool::new(name, config, connectors, settings);
        let plain = connectors.keys().map(|name| pool(name, &PoolConfig::default())).collect::<Result<Vec<_>>>()?;
        let configured = settings.config.pools.iter().map(|(name, it)| pool(name, it)).collect::<Result<Vec<_>>>()?;
        let state = plain.iter().chain(&configured).map(|pool| pool.paths.clone()).collect();
        let installed = plain.into_iter().filter(|pool| pool.program.is_some());
        let pools = if configured.is_empty() { installed.collect() } else { configured };
        Ok(Self { pools, state, settings: settings.clone(), store: store.clone(), findings: OnceCell::new() })
    }

    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    pub fn pool(&self, name: &str) -> Result<&Pool> {
        let unknown = || format!("there is no pool `{name}`; {}", suggest(name, self.pools.iter().map(|it| &it.name)));
        self.pools.iter().find(|pool| pool.name == name).with_context(unknown)
    }

    /// Probes each pool once in a process. With `afresh`, no cached finding is used, and benches without a stated end are lifted.
    pub async fn survey(&self, afresh: bool) -> Result<&[Findings]> {
        let findings = self.findings.get_or_try_init(|| async {
            let due = Strategy::load(&self.store)?.is_due(now());
            let probe = |pool| probe::findings(self, pool, afresh || due);
            let findings = futures_util::future::try_join_all(self.pools.iter().map(probe)).await?;
            if afresh {
                PoolRecords::update(&self.store, PoolRecords::lift_guesses)?;
            }
            if due {
                let statuses = Vec::from_iter(zip(&self.pools, &findings).map(|(pool, it)| PoolStatus::new(pool, it)));
                Strategy::update(&self.store, |strategy| strategy.refresh(&statuses, now()))?;
            }
            anyhow::Ok(findings)
        });
        Ok(findings.await?)
    }

    /// Empty before a survey.
    pub fn statuses_with(&self, records: &PoolRecords, strategy: &Strategy) -> Vec<PoolStatus> {
        let (now, unused) = (now(), PoolRecord::default());
        let status = |(pool, found): (&Pool, _)| {
            let record = records.pools.get(&pool.name).unwrap_or(&unused);
            strategy.apply(&pool.config, PoolStatus::new(pool, found)).with_record(record, now)
        };
        self.pools.iter().zip(self.findings.get().into_iter().flatten()).map(status).collect()
    }

    pub async fn statuses(&self, afresh: bool) -> Result<Vec<PoolStatus>> {
        self.survey(afresh).await?;
        Ok(self.statuses_with(&PoolRecords::load(&self.store)?, &Strategy::load(&self.store)?))
    }

    /// For a caller that has no async runtime.
    pub fn statuses_blocking(&self, afresh: bool) -> Result<Vec<PoolStatus>> {
        block_on(self.statuses(afresh))
    }

    /// The config's price, or else that of the named model or the default one.
    pub fn price(&self, pool: &Pool, model: Option<&String>) -> Option<Price> {
        let mut models = self.findings_of(pool).into_iter().flat_map(|found| &found.inventory.models);
        let is_run = |known: &&Model| model.map_or(known.default, |name| *name == known.name);
        pool.config.price.or_else(|| models.find(is_run)?.price)
    }

    fn findings_of(&self, pool: &Pool) -> Option<&Findings> {
        self.findings.get()?.get(self.pools.iter().position(|other| other.name == pool.name)?)
    }

    /// Whether a pool was found to have a login of its own.
    pub fn has_login(&self, pool: &Pool) -> bool {
        self.findings_of(pool).is_some_and(|found| found.inventory.login)
    }
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
