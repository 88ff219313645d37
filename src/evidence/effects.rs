//! Lists of a run's effects, and what they used.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{Cut, Dossier, MOST_BYTES, MOST_ITEMS};
use crate::{
    model::{Answer, EffectId, Failure, Hash, Millis, Receipt, ReviewAnswer, Site, Usage, show_task},
    store::{EffectDetail, EffectStatus},
};

#[derive(Debug, Serialize)]
pub struct Entry {
    pub effect: EffectId,
    pub kind: String,
    pub label: String,
    pub task: String,
    #[serde(flatten)]
    pub site: Site,
    /// `ok`, `no`, `failed`, `stopped`, `skipped` or `unended`.
    pub outcome: &'static str,
    pub took_ms: Millis,
    pub pool: Option<String>,
    /// A later attempt took its place.
    pub superseded: bool,
    /// What the list that it is in is about: a failure's message, a command, an agent's words.
    pub text: String,
}

#[derive(Debug, Serialize)]
pub struct Reviewed {
    /// Its text is the reviewer's summary and concerns.
    #[serde(flatten)]
    pub entry: Entry,
    pub subject: Hash,
    /// The reviewer's model family is not an author's.
    pub independent: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Cost {
    pub name: String,
    pub calls: u64,
    /// The sum of the calls' times.
    pub took_ms: Millis,
    pub usage: Usage,
}

/// Of agent calls and reviews, those that were given up included.
#[derive(Debug, Serialize)]
pub struct Costs {
    pub total: Cost,
    pub by_pool: Vec<Cost>,
    pub by_phase: Vec<Cost>,
}

pub fn outcome(effect: &EffectDetail) -> &'static str {
    let receipt = effect.receipt.as_ref();
    match EffectStatus::of(receipt) {
        EffectStatus::Ok if receipt.is_some_and(|receipt| receipt.answer == Answer::Skipped) => "skipped",
        status => status.into(),
    }
}

impl Dossier<'_> {
    pub(super) fn entry(&self, effect: &EffectDetail, text: impl AsRef<[u8]>, cut: &mut Cut) -> Entry {
        Entry {
            effect: effect.id,
            kind: effect.kind.clone(),
            label: self.beginning(&effect.label, 400, cut),
            task: self.beginning(show_task(&effect.task), 400, cut),
            site: effect.site.clone(),
            outcome: outcome(effect),
            took_ms: self.end_of(effect) - effect.started,
            pool: effect.receipt.as_ref().and_then(|receipt| receipt.answer.agent()).map(|agent| agent.pool.clone()),
            superseded: effect.superseded,
            text: self.beginning(text, MOST_BYTES, cut),
        }
    }

    /// The effects in whose receipts `find` finds something.
    fn having<'a, T>(&'a self, find: impl Fn(&'a Receipt) -> Option<T>) -> Vec<(&'a EffectDetail, T)> {
        self.effects.iter().filter_map(|effect| Some((effect, find(effect.receipt.as_ref()?)?))).collect()
    }

    pub(super) fn reviews(&self, cut: &mut Cut) -> Vec<Reviewed> {
        let found = cut.last(self.having(|receipt| receipt.answer.review()), "reviews");
        let reviewed = |(effect, review): (_, &ReviewAnswer)| {
            let entry = self.entry(effect, review.text(), cut);
            Reviewed { entry, subject: review.subject, independent: review.independent }
        };
        found.into_iter().map(reviewed).collect()
    }

    pub(super) fn failures(&self, cut: &mut Cut) -> Vec<Entry> {
        let found = cut.last(self.having(Receipt::failure), "failures").into_iter();
        let text = |failure: &Failure| format!("{}: {}", failure.kind.0, failure.message);
        found.map(|(effect, failure)| self.entry(effect, text(failure), cut)).collect()
    }

    pub(super) fn outward(&self, cut: &mut Cut) -> Vec<Entry> {
        let found = self.effects.iter().filter(|effect| effect.kind == "external").collect();
        cut.last(found, "outward actions").into_iter().map(|effect| self.entry(effect, b"", cut)).collect()
    }

    pub(super) fn statements(&self, cut: &mut Cut) -> Result<Vec<Entry>> {
        let said = self.having(|receipt| match &receipt.answer {
            Answer::Agent(agent) if receipt.is_result() => Some(agent.text),
            _ => None,
        });
        let found = cut.last(said, "answers of agents").into_iter();
        found.map(|(effect, text)| Ok(self.entry(effect, self.store.get(text)?, cut))).collect()
    }

    pub(super) fn kinds(&self) -> BTreeMap<String, usize> {
        let mut kinds = BTreeMap::new();
        self.effects.iter().for_each(|effect| *kinds.entry(effect.kind.clone()).or_default() += 1);
        kinds
    }

    pub(super) fn costs(&self, cut: &mut Cut) -> Costs {
        let (mut total, mut pools, mut phases) = (Cost::default(), BTreeMap::new(), BTreeMap::new());
        for (effect, agent) in self.having(|receipt| receipt.answer.agent()) {
            let phase = effect.phase.as_deref().unwrap_or("(no phase)");
            for cost in [&mut total, pools.entry(agent.pool.as_str()).or_default(), phases.entry(phase).or_default()] {
                cost.calls += 1;
                cost.took_ms += self.end_of(effect) - effect.started;
                cost.usage.add(&agent.usage);
            }
        }
        let mut dearest_first = |costs: BTreeMap<&str, Cost>, what| {
            let mut costs: Vec<_> =
                costs.into_iter().map(|(name, cost)| Cost { name: self.mask(name), ..cost }).collect();
            costs.sort_by_key(|cost| std::cmp::Reverse((cost.usage.tokens(), cost.calls)));
            cut.first(costs, MOST_ITEMS, what)
        };
        let (by_pool, by_phase) = (dearest_first(pools, "pools"), dearest_first(phases, "phases"));
        Costs { total: Cost { name: "total".into(), ..total }, by_pool, by_phase }
    }
}
