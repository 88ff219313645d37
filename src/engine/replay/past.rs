//! What the journal says about a call: whether its result can be used again, and what was tried before.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{
    admission::Spent,
    model::{Answer, Deadlines, EffectId, EffectKind, Failure, GateAnswer, Hash, Kind, Outcome},
    store::{Intent, Recorded},
    verify::GateResults,
};

/// A script's task paths are empty or begin with `/`.
pub const VERDICT_TASK: &str = "verdict";

/// Every attempt at one key, oldest first.
#[derive(Debug, Default)]
pub struct Past(Vec<Recorded>);

impl Past {
    pub fn attempts(&self) -> &[Recorded] {
        &self.0
    }

    pub fn take_last(&mut self) -> Option<Recorded> {
        self.0.pop()
    }

    /// The last attempt, unless it has been superseded.
    pub fn current(&self) -> Option<&Recorded> {
        self.0.last().filter(|row| !row.superseded)
    }

    /// Its position in the order of delivery, if it can be delivered again.
    pub fn replayable(&self, intent: &Intent, deadlines: Deadlines, cancelled: bool) -> Option<u32> {
        let row = self.current().filter(|row| row.basis == intent.basis)?;
        let receipt = row.receipt.as_ref()?;
        let holds = match receipt.outcome {
            Outcome::Ok | Outcome::Failed(_) => receipt.expired.is_none_or(|expired| expired == deadlines),
            Outcome::Cancelled => cancelled,
            Outcome::Abandoned(_) => false,
        };
        holds.then_some(row.position)
    }

    pub fn limit_met(&self) -> Option<&Failure> {
        self.current()?.receipt.as_ref()?.failure().filter(|failure| failure.kind == Kind::LIMIT)
    }

    /// The attempt that was under way when an earlier owner stopped.
    pub fn cut_off(&self) -> Option<&Recorded> {
        self.current().filter(|row| row.receipt.is_none())
    }

    /// Whether this call is already counted against the limits.
    pub fn is_counted(&self) -> bool {
        self.0.last().is_some_and(|row| !is_final(row))
    }
}

fn is_final(row: &Recorded) -> bool {
    row.receipt.as_ref().is_some_and(|receipt| !matches!(receipt.outcome, Outcome::Abandoned(_)))
}

/// Whether an outward action may have happened.
pub fn may_have_acted(row: &Recorded) -> bool {
    row.receipt.as_ref().is_none_or(|receipt| matches!(receipt.answer, Answer::Command { .. } | Answer::Skipped))
}

#[derive(Default)]
pub struct Replay {
    unclaimed: HashMap<Hash, Past>,
    /// The outward actions that no call has claimed.
    outward: BTreeSet<EffectId>,
    /// For each task, the last effect that was paid for, or went outward.
    last_costly: HashMap<String, EffectId>,
}

impl Replay {
    pub fn new(rows: Vec<Recorded>) -> Self {
        let is_costly =
            |row: &&Recorded| [EffectKind::Agent, EffectKind::Review, EffectKind::External].contains(&row.kind);
        let last_costly = rows.iter().filter(is_costly).map(|row| (row.task.clone(), row.id)).collect();
        let mut replay = Self { unclaimed: HashMap::with_capacity(rows.len()), outward: BTreeSet::new(), last_costly };
        for row in rows {
            if row.kind == EffectKind::External && may_have_acted(&row) {
                replay.outward.insert(row.id);
            }
            // Nearly every key has one attempt, and an empty list would grow to hold four.
            replay.unclaimed.entry(row.key).or_insert_with(|| Past(Vec::with_capacity(1))).0.push(row);
        }
        replay
    }

    pub fn claim(&mut self, key: Hash) -> Past {
        let past = self.unclaimed.remove(&key).unwrap_or_default();
        for row in &past.0 {
            self.outward.remove(&row.id);
        }
        past
    }

    /// The grants that a call lacked, if nothing costly came after it in its task, or in one above or below that.
    pub fn lacked<'a>(&self, past: &'a Past) -> impl Iterator<Item = &'a String> + use<'a> {
        let is_within =
            |task: &str, above: &str| task.strip_prefix(above).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        let is_built_on = |row: &Recorded| {
            self.last_costly
                .iter()
                .any(|(task, id)| *id > row.id && (is_within(task, &row.task) || is_within(&row.task, task)))
        };
        let lacking = past.current().filter(|row| row.receipt.as_ref().is_some_and(|it| !it.withheld.is_empty()));
        let is_free = |row: &&Recorded| [EffectKind::Exec, EffectKind::Gate].contains(&row.kind) && !is_built_on(row);
        let receipt = lacking.filter(is_free).and_then(|row| row.receipt.as_ref());
        receipt.into_iter().flat_map(|receipt| &receipt.withheld).map(|it| &it.grant)
    }

    /// The oldest outward action that the script no longer accounts for. Any new one could be its repeat.
    pub fn orphan(&self) -> Option<EffectId> {
        self.outward.first().copied()
    }

    /// The current attempts that no call has asked for.
    pub fn unclaimed(&self) -> impl Iterator<Item = &Recorded> {
        self.unclaimed.values().filter_map(Past::current)
    }
}

/// A call that was cut off and made again counts once.
pub fn spent(rows: &[Recorded]) -> Spent {
    let (mut spent, mut unfinished) = (Spent::default(), HashSet::new());
    for row in rows {
        let answer = row.latest().map(|receipt| &receipt.answer);
        let agent = answer.and_then(Answer::agent);
        if let Some(agent) = agent {
            spent.usage.add(&agent.usage);
            spent.finish_agent(&agent.usage);
        }
        let repeat = if is_final(row) {
            !unfinished.is_empty() && unfinished.remove(&row.key)
        } else {
            !unfinished.insert(row.key)
        };
        if !repeat {
            spent.effects += u64::from(row.task != VERDICT_TASK);
            spent.agents += u64::from(
                agent.is_some() || (!is_final(row) && matches!(row.kind, EffectKind::Agent | EffectKind::Review)),
            );
        }
    }
    spent
}

/// A check's pass that is to be redone counts as a no, which a resume asks for again. A reviewer's no would stand.
pub fn gate_results(rows: &[Recorded]) -> GateResults {
    let mut ended: Vec<_> = rows.iter().filter_map(|row| Some((row, row.latest()?))).collect();
    ended.retain(|(row, _)| row.kind == EffectKind::Gate);
    // A review that was paid for, and cut off before its receipt, has no position.
    ended.sort_by_key(|(row, _)| (row.receipt.is_none(), row.position));
    let mut results = GateResults::default();
    for (row, receipt) in ended {
        if let Answer::Gate(answer) = &receipt.answer
            && (!row.superseded || answer.review.is_none())
        {
            results.record(&GateAnswer { ok: answer.ok && !row.superseded, ..answer.clone() }, false)
        }
    }
    results
}
