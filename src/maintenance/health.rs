//! Checks the judging itself: saved answers against today's rules, and benchings that come in clusters.

use anyhow::Result;
use serde::Serialize;

use crate::{
    agent::{Setback, Signatures},
    model::{EffectId, Kind, Millis, Outcome, RunId, excerpt, now},
    router::{Benching, PoolRecords, Router},
    store::Store,
    verify::{NonAnswer, non_answer},
};

/// Pools that fail this close together probably share a cause, such as the network or a wrong signature.
const CLUSTER: Millis = 10 * 60 * 1000;

#[derive(Debug, Default, Serialize)]
pub struct Health {
    pub ok: bool,
    pub judged: u64,
    pub disagreements: Vec<Disagreement>,
    pub clusters: Vec<Vec<Benching>>,
}

#[derive(Debug, Serialize)]
pub struct Disagreement {
    pub run: RunId,
    pub effect: EffectId,
    pub pool: String,
    /// Whether it counted as an answer, then and now.
    pub passed_then: bool,
    pub passes_now: bool,
    pub fault_now: Option<&'static str>,
    pub text: String,
}

pub fn health(store: &Store, router: &Router, most_runs: u32) -> Result<Health> {
    let (mut health, none) = (Health::default(), Signatures::default());
    for run in store.runs(None, most_runs)? {
        for (row, receipt) in store.recorded(&run.id)?.iter().filter_map(|row| Some((row, row.receipt.as_ref()?))) {
            let agent = receipt.answer.agent().filter(|agent| agent.finished && receipt.outcome != Outcome::Cancelled);
            let Some(agent) = agent else { continue };
            let text = String::from_utf8_lossy(&store.get(agent.text)?).into_owned();
            let signatures = router.pool(&agent.pool).map_or(&none, |pool| &pool.connector.facts().signatures);
            let worked = !receipt.changed.is_empty() || receipt.kept.is_some();
            let is_fault = |fault: &NonAnswer| signatures.without_events || *fault == NonAnswer::Empty && !worked;
            let fault_now = non_answer(&text, worked, signatures).filter(is_fault).map(NonAnswer::describe);
            let passed_then =
                receipt.is_result() && receipt.failure().is_none_or(|failure| failure.kind != Kind::CONTENT);
            health.judged += 1;
            if passed_then != fault_now.is_none() {
                let (run, effect, pool, text) = (run.id.clone(), row.id, agent.pool.clone(), excerpt(&text, 200));
                let passes_now = !passed_then;
                health.disagreements.push(Disagreement { run, effect, pool, passed_then, passes_now, fault_now, text });
            }
        }
    }
    let mut benchings = PoolRecords::load(store)?.benchings;
    // Backing off from a burst limit is routine, and so are clusters that are long past.
    benchings.retain(|benching| benching.setback != Setback::Rate && now() - benching.at < 7 * 24 * 60 * 60 * 1000);
    let clusters = benchings.chunk_by(|a, b| b.at - a.at < CLUSTER).filter(|cluster| cluster.len() > 1);
    health.clusters = clusters.map(<[_]>::to_vec).collect();
    health.ok = health.disagreements.is_empty() && health.clusters.is_empty();
    Ok(health)
}
