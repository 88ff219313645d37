//! What is known about each gate on each revision.

use std::collections::HashMap;

use crate::model::{Gate, GateAnswer, GateReport, Hash};

pub fn definition_hash(gate: &Gate) -> Hash {
    Hash::of(&serde_json::to_vec(gate).expect("a gate has only string keys"))
}

#[derive(Clone, Copy, Debug)]
struct Known {
    ok: bool,
    this_invocation: bool,
    refusals: u32,
    output: Option<Hash>,
}

#[derive(Default)]
pub struct GateResults {
    by_revision: HashMap<(Hash, Hash), Known>,
    latest: HashMap<Hash, GateReport>,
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
                },
            );
        }
    }

    /// None if the gate must be run. A resume asks again after a no, whose cause may lie outside the
    /// revision; but not a reviewer, or resuming would be a way to roll for a yes.
    pub fn on(&self, gate: &Gate, revision: Hash) -> Option<bool> {
        self.by_revision
            .get(&(definition_hash(gate), revision))
            .filter(|known| known.ok || known.this_invocation)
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
