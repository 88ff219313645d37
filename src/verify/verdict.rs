//! What is known about each gate on each revision.

use std::collections::HashMap;

use crate::model::{Gate, GateAnswer, GateReport, Hash, RelPath};

pub fn definition_hash(gate: &Gate) -> Hash {
    Hash::of(&serde_json::to_vec(gate).expect("a gate has only string keys"))
}

#[derive(Clone, Copy, Debug)]
struct Known {
    ok: bool,
    this_invocation: bool,
    refusals: u32,
    output: Option<Hash>,
    /// How many changed paths came before it. None once it no longer counts.
    changes: Option<usize>,
}

#[derive(Default)]
pub struct GateResults {
    by_revision: HashMap<(Hash, Hash), Known>,
    latest: HashMap<Hash, GateReport>,
    changed: Vec<RelPath>,
}

impl GateResults {
    /// In the order in which the results came, since the latest decides.
    pub fn record(&mut self, answer: &GateAnswer, this_invocation: bool) {
        if answer.tainted {
            return;
        }
        self.latest.insert(answer.definition, GateReport { ok: answer.ok, revision: answer.revision });
        if let Some(revision) = answer.revision {
            let refusals = self.refusals(answer.definition, revision) + u32::from(!answer.ok);
            self.by_revision.insert(
                (answer.definition, revision),
                Known {
                    ok: answer.ok,
                    this_invocation: this_invocation || answer.review.is_some(),
                    refusals,
                    output: answer.output,
                    changes: Some(self.changed.len()),
                },
            );
        }
    }

    /// For what the run's own tree takes, in its place among the results.
    pub fn note_change(&mut self, paths: &[RelPath]) {
        self.changed.extend_from_slice(paths);
    }

    pub fn changed(&self) -> &[RelPath] {
        &self.changed
    }

    /// A change to an ignored path leaves the revision as it is, and may turn any gate that came before it.
    pub fn discount_outdated<E>(
        &mut self,
        revision: Hash,
        any_ignored: impl Fn(&[RelPath]) -> Result<bool, E>,
    ) -> Result<(), E> {
        for (_, known) in self.by_revision.iter_mut().filter(|((_, seen), _)| *seen == revision) {
            if known.changes.map_or(Ok(false), |before| any_ignored(&self.changed[before..]))? {
                known.changes = None;
            }
        }
        Ok(())
    }

    /// None if the gate must be run. A resume asks again after a no, whose cause may lie outside the
    /// revision; but not a reviewer, or resuming would be a way to roll for a yes.
    pub fn on(&self, gate: &Gate, revision: Hash) -> Option<bool> {
        self.by_revision
            .get(&(definition_hash(gate), revision))
            .filter(|known| known.changes.is_some() && (known.ok || known.this_invocation))
            .map(|known| known.ok)
    }

    pub fn output(&self, gate: &Gate, revision: Hash) -> Option<Hash> {
        self.by_revision.get(&(definition_hash(gate), revision))?.output
    }

    pub fn refusals(&self, definition: Hash, revision: Hash) -> u32 {
        self.by_revision.get(&(definition, revision)).map_or(0, |known| known.refusals)
    }

    pub fn latest(&self, gate: &Gate) -> Option<GateReport> {
        self.latest.get(&definition_hash(gate)).cloned()
    }
}
