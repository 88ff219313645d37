//! What becomes of landed work when an edited script does something else in its place.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::change::{Trails, trails};
use crate::{
    engine::{Effect, Run},
    model::{Edit, EffectId, Hash, Request, is_isolated},
    store::{Cause, Recorded},
};

fn change_of(row: &Recorded) -> Option<Hash> {
    row.receipt.as_ref()?.change
}

/// The applies that earlier versions of a task made. An isolate whose first steps are replayed does not see their work.
#[derive(Default)]
pub struct ReplacedApplies {
    effects: HashSet<EffectId>,
    trails: Trails,
}

impl ReplacedApplies {
    /// What they landed since the file was as `edit` expects it, newest first.
    pub fn unseen_by(&self, edit: &Edit) -> Vec<Edit> {
        let trail = self.trails.get(&edit.path).map_or(&[][..], Vec::as_slice);
        let since = trail.iter().rposition(|(_, step)| step.before == edit.before).unwrap_or(trail.len());
        // A staged run's applies reach the checkout through `swarm apply`.
        let is_replaced = |cause: &Cause| {
            if let Cause::Effect(id) = cause { self.effects.contains(id) } else { *cause == Cause::Applied }
        };
        trail[since..].iter().rev().filter(|(cause, _)| is_replaced(cause)).map(|(_, step)| step.clone()).collect()
    }
}

pub async fn replaced_applies(effect: &Effect) -> Result<Option<ReplacedApplies>> {
    let (run, intent) = (effect.run(), &effect.keyed().intent);
    let is_alike = |row: &&Recorded| row.kind == intent.kind && row.task == intent.task && change_of(row).is_some();
    let mut effects = HashSet::new();
    if matches!(effect.keyed().call.request, Request::Apply(_)) {
        effects.extend(run.replay().unclaimed().filter(is_alike).map(|row| row.id));
    }
    if effects.is_empty() {
        return Ok(None);
    }
    run.store().sync().await?;
    effects
        .extend(run.store().recorded(run.id())?.iter().filter(is_alike).filter(|row| row.superseded).map(|row| row.id));
    Ok(Some(ReplacedApplies { effects, trails: trails(run.store(), run.id())? }))
}

/// Withdraws the results that the script did not ask for, and whose work it wrote over in the effects after position
/// `recorded`. If it were changed back, they would tell of work that is not there. A script that has not `finished`
/// may yet ask for a result, unless that result's own task has gone another way.
pub fn retire_overwritten(run: &Run, recorded: u32, finished: bool) -> Result<()> {
    let (store, replay) = (run.store(), run.replay());
    let unclaimed: HashMap<_, _> = replay
        .unclaimed()
        .filter(|row| change_of(row).is_some() && !is_isolated(&row.task))
        .map(|row| (row.id, &row.task))
        .collect();
    if unclaimed.is_empty() || !run.branch().is_checkout() {
        return Ok(());
    }
    store.sync_blocking()?;
    let rows = store.recorded(run.id())?;
    let new: HashMap<_, _> = rows.iter().filter(|row| row.position > recorded).map(|row| (row.id, &row.task)).collect();
    for trail in trails(store, run.id())?.values() {
        let by = |effects: &HashMap<EffectId, &String>, cause: &Cause| match cause {
            Cause::Effect(id) => effects.get(id).map(|task| (*id, task.to_string())),
            _ => None,
        };
        let writers: HashSet<_> = trail.iter().filter_map(|(cause, _)| Some(by(&new, cause)?.1)).collect();
        let Some((_, last)) = trail.last().filter(|_| !writers.is_empty()) else { continue };
        for ((id, task), edit) in trail.iter().filter_map(|(cause, edit)| Some((by(&unclaimed, cause)?, edit))) {
            if (finished || writers.contains(&task)) && !run.workspace().keeps(edit, last.after)? {
                store.supersede(run.id(), id);
            }
        }
    }
    Ok(())
}
