//! What is known about each gate on each revision.

use std::collections::HashMap;

use crate::model::{Gate, GateAnswer, GateReport, Hash};

pub fn definition_hash(gate: &Gate) -> Hash {
    Hash::of(&serde_json::to_vec(gate).expect("a gate has only string keys"))
}

#[derive(Clone, Debug)]
struct Known {
    ok: bool,
    this_invocation: bool,
    refusals: u32,
    output: Option<Hash>,
    /// For a check, the commands' layers that it saw.
    layers: Vec<String>,
    /// For a review, the last guidance that it judged.
    guidance: u32,
}

#[derive(Default)]
pub struct GateResults {
    by_revision: HashMap<(Hash, Hash), Known>,
    latest: HashMap<Hash, GateReport>,
    /// For each review gate, the changes that it has judged, oldest first.
    reviews: HashMap<Hash, Vec<(Hash, Known)>>,
}

impl GateResults {
    /// In the order in which the results came, since the latest decides.
    pub fn record(&mut self, answer: &GateAnswer, this_invocation: bool) {
        if answer.tainted {
            return;
        }
        self.latest.insert(answer.definition, GateReport { ok: answer.ok, revision: answer.revision });
        let Some(revision) = answer.revision else { return };
        let known = Known {
            ok: answer.ok,
            this_invocation: this_invocation || answer.review.is_some(),
            refusals: self.refusals(answer.definition, revision) + u32::from(!answer.ok),
            output: answer.output,
            layers: answer.saw_layers.clone(),
            guidance: answer.guidance,
        };
        let reviews = answer.review.iter().map(|review| (review.subject, known.clone()));
        self.reviews.entry(answer.definition).or_default().extend(reviews);
        self.by_revision.insert((answer.definition, revision), known);
    }

    /// Makes the gate's latest review of a change that `is_current` its result on `revision`.
    pub fn carry_review<E>(
        &mut self,
        gate: &Gate,
        revision: Hash,
        is_current: impl Fn(Hash) -> Result<bool, E>,
    ) -> Result<(), E> {
        let definition = definition_hash(gate);
        for (subject, known) in self.reviews.get(&definition).into_iter().flatten().rev() {
            if is_current(*subject)? {
                self.by_revision.insert((definition, revision), known.clone());
                break;
            }
        }
        Ok(())
    }

    /// None if the gate must be run. A resume asks again after a no, whose cause may lie outside the
    /// revision; but not a reviewer, or resuming would be a way to roll for a yes.
    pub fn on(&self, gate: &Gate, revision: Hash, layers: &[String], guidance: u32) -> Option<bool> {
        let known = self.by_revision.get(&(definition_hash(gate), revision))?;
        let has_seen_them = match gate {
            Gate::Check(..) => known.layers == layers,
            Gate::Review(..) => known.guidance >= guidance,
            Gate::Approval(_) => true,
        };
        (has_seen_them && (known.ok || known.this_invocation)).then_some(known.ok)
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
