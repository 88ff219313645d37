//! What the journal says about a call: whether its result can be used again, and what was tried before.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, ensure};

use crate::{
    admission::Spent,
    model::{Answer, Deadlines, EffectId, Failure, Hash, Kind, Outcome, Receipt, RunId},
    store::{Intent, Recorded},
};

/// Which recorded results a resume does not want.
#[derive(Clone, Debug, Default)]
pub struct Retry {
    pub all_failures: bool,
    pub trailing_failures: bool,
    pub effects: Vec<EffectId>,
}

/// Every attempt at one key, oldest first.
#[derive(Debug, Default)]
pub struct Past(pub Vec<Recorded>);

impl Past {
    fn standing(&self) -> Option<&Recorded> {
        self.0.last().filter(|row| !row.superseded)
    }

    /// Its position in the order of delivery, if it can be delivered again.
    pub fn replayable(&self, intent: &Intent, deadlines: Deadlines, cancelled: bool) -> Option<u32> {
        let row = self.standing().filter(|row| row.basis == intent.basis)?;
        let receipt = row.receipt.as_ref()?;
        let holds = match receipt.outcome {
            Outcome::Ok | Outcome::Failed(_) => receipt.expired.is_none_or(|expired| expired == deadlines),
            Outcome::Cancelled => cancelled,
            Outcome::Abandoned(_) => false,
        };
        holds.then_some(row.position)
    }

    pub fn limit_met(&self) -> Option<&Failure> {
        self.standing()?.receipt.as_ref()?.failure().filter(|failure| failure.kind == Kind::LIMIT)
    }

    /// The attempt that was under way when an earlier owner stopped.
    pub fn cut_off(&self) -> Option<&Recorded> {
        self.standing().filter(|row| row.receipt.is_none())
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
}

impl Replay {
    /// Also returns the effects that `retry` supersedes.
    pub fn new(rows: Vec<Recorded>, retry: &Retry) -> (Self, Vec<EffectId>) {
        let trailing = if retry.trailing_failures { trailing_failures(&rows) } else { HashSet::new() };
        let mut superseded = Vec::new();
        let mut replay = Self { unclaimed: HashMap::with_capacity(rows.len()), outward: BTreeSet::new() };
        for mut row in rows {
            if row.kind == "external" && may_have_acted(&row) {
                replay.outward.insert(row.id);
            }
            let unwanted = (retry.all_failures && has_failed(&row))
                || trailing.contains(&row.id)
                || retry.effects.contains(&row.id);
            if unwanted && !row.superseded {
                row.superseded = true;
                superseded.push(row.id);
            }
            // Nearly every key has one attempt, and an empty list would grow to hold four.
            replay.unclaimed.entry(row.key).or_insert_with(|| Past(Vec::with_capacity(1))).0.push(row);
        }
        (replay, superseded)
    }

    pub fn claim(&mut self, key: Hash) -> Past {
        let past = self.unclaimed.remove(&key).unwrap_or_default();
        for row in &past.0 {
            self.outward.remove(&row.id);
        }
        past
    }

    /// The oldest outward action that the script no longer accounts for. Any new one could be its repeat.
    pub fn orphan(&self) -> Option<EffectId> {
        self.outward.first().copied()
    }

    /// The standing attempts that no call has asked for.
    pub fn unclaimed(&self) -> impl Iterator<Item = &Recorded> {
        self.unclaimed.values().filter_map(Past::standing)
    }
}

/// Redoing an attempt that a later one has replaced would do nothing.
pub fn check_redo(run: &RunId, rows: &[Recorded], id: EffectId) -> Result<()> {
    let row = rows.iter().find(|row| row.id == id);
    let row = row.with_context(|| format!("run {run} has no effect {id}; `swarm runs show {run}` lists them"))?;
    let latest = rows.iter().rfind(|later| later.key == row.key).map_or(id, |later| later.id);
    ensure!(latest == id, "effect {id} was run again as effect {latest}; use `--redo {latest}`");
    Ok(())
}

fn has_failed(row: &Recorded) -> bool {
    row.receipt.as_ref().is_some_and(|receipt| receipt.failure().is_some())
}

/// The failures after which their task got nothing done, and that no other task's work was built on.
fn trailing_failures(rows: &[Recorded]) -> HashSet<EffectId> {
    let got_somewhere = |receipt: &Receipt| {
        receipt.is_ok() || !receipt.is_result() && receipt.answer.agent().is_some_and(|agent| agent.resumable)
    };
    let successes = rows.iter().filter(|row| !row.superseded && row.latest().is_some_and(got_somewhere));
    let last_success: HashMap<&str, EffectId> = successes.map(|row| (row.task.as_str(), row.id)).collect();
    let trails = |row: &&Recorded| {
        has_failed(row) && !row.built_on && last_success.get(row.task.as_str()).is_none_or(|last| *last < row.id)
    };
    rows.iter().filter(trails).map(|row| row.id).collect()
}

/// The script's last passes of checks that the verdict has since refused, with no change of its own in between, each
/// with the revision that was refused. Made again, they let it repair what went wrong.
pub fn outdated_passes(rows: &[Recorded]) -> Vec<(EffectId, Hash)> {
    let (mut passes, mut refused) = (HashMap::new(), HashMap::new());
    for (row, receipt) in rows.iter().filter(|row| !row.superseded).filter_map(|row| Some((row, row.receipt.as_ref()?)))
    {
        match &receipt.answer {
            Answer::Gate(gate) if gate.review.is_some() => {}
            Answer::Gate(gate) if row.task == super::verdict::TASK => {
                refused.insert(gate.definition, gate.revision.filter(|_| !gate.ok));
            }
            Answer::Gate(gate) => {
                refused.remove(&gate.definition);
                passes.insert(gate.definition, gate.ok.then_some(row.id));
            }
            _ if !receipt.changed.is_empty() => passes.clear(),
            _ => {}
        }
    }
    passes.into_iter().filter_map(|(gate, pass)| pass.zip(*refused.get(&gate)?)).collect()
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
            spent.effects += u64::from(row.task != super::verdict::TASK);
            spent.agents +=
                u64::from(agent.is_some() || (!is_final(row) && matches!(row.kind.as_str(), "agent" | "review")));
        }
    }
    spent
}
