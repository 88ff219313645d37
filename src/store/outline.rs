//! A run of any size at a glance: totals over all its effects, and the details of a few.

use std::cmp::Reverse;

use anyhow::Result;
use serde::Serialize;

use super::{EffectDetail, EffectStatus, Store};
use crate::model::{EffectId, RunId};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Totals {
    pub effects: u64,
    pub unended: u64,
    pub failed: u64,
    pub tokens: u64,
    /// US dollars, of the calls whose cost is known.
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// The effects that follow this one. Without it, those that matter most: the unended, then failures, then agents
    /// and gates, then the latest.
    pub after: Option<EffectId>,
    pub most: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub totals: Totals,
    /// In order of id.
    pub effects: Vec<EffectDetail>,
}

impl Store {
    /// All that an effect's processes wrote to stdout (0) or stderr (1).
    pub fn printed(&self, effect: &EffectDetail, stream: usize) -> Result<Vec<u8>> {
        let (processes, mut bytes) = (effect.receipt.iter().flat_map(|receipt| receipt.answer.streams()), Vec::new());
        processes.filter_map(|blobs| blobs[stream]).try_for_each(|blob| self.copy_blob(blob, &mut bytes))?;
        Ok(bytes)
    }

    pub fn outline(&self, run: &RunId, page: Page) -> Result<Outline> {
        let sql = "SELECT id, standing, tokens, cost, kind IN ('agent', 'review', 'gate', 'external')
                   FROM effects WHERE run = ? ORDER BY id";
        let mut totals = Totals::default();
        let mut ranked: Vec<(u8, EffectId)> = self.query(sql, [&run.0], |row| {
            let (status, weighty): (u8, bool) = (row.get(1)?, row.get(4)?);
            let [unended, failed] = [EffectStatus::Unended, EffectStatus::Failed].map(|which| status == which as u8);
            totals.effects += 1;
            totals.unended += u64::from(unended);
            totals.failed += u64::from(failed);
            totals.tokens = totals.tokens.saturating_add(row.get::<_, i64>(2)?.unsigned_abs());
            totals.cost = totals.cost.into_iter().chain(row.get::<_, Option<f64>>(3)?).reduce(|a, b| a + b);
            Ok((4 * u8::from(unended) + 2 * u8::from(failed) + u8::from(weighty), row.get(0)?))
        })?;
        match page.after {
            Some(after) => ranked.retain(|(_, id)| *id > after),
            None => ranked.sort_unstable_by_key(|rank| Reverse(*rank)),
        }
        let mut effects = Vec::new();
        for (_, id) in ranked.into_iter().take(page.most) {
            effects.extend(self.effect_details(run, Some(id))?);
        }
        effects.sort_by_key(|effect| effect.id);
        Ok(Outline { totals, effects })
    }
}
