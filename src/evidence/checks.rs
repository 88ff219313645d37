//! A run's gates: each one's result, and whether that is for today's checkout.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::Result;
use serde::Serialize;

use super::{Cut, Dossier, recheck::script_name};
use crate::{
    model::{Answer, Body, Deadlines, EffectId, Gate, GateAnswer, Hash, Request, RunId},
    store::{EffectDetail, Store},
    verify::definition_hash,
};

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    /// `check`, `review` or `approval`.
    pub kind: &'static str,
    /// Its command, criteria or question.
    pub definition: String,
    /// None if it never gave a result.
    pub ok: Option<bool>,
    pub revision: Option<Hash>,
    /// The result is for the checkout's revision today, which leaves out the environment.
    pub fresh: bool,
    pub effect: Option<EffectId>,
    /// The `swarm verify` that gave the result, if the run itself did not.
    pub rechecked_by: Option<RunId>,
    /// It saw ignored files that earlier commands of the run had made.
    pub saw_layers: bool,
    pub output: String,
}

impl Check {
    pub fn holds(&self) -> bool {
        self.fresh && self.ok == Some(true)
    }
}

struct Given<'a> {
    effect: &'a EffectDetail,
    answer: &'a GateAnswer,
    recheck: Option<&'a RunId>,
}

impl Dossier<'_> {
    pub(super) fn checks(&self, today: Option<Hash>, cut: &mut Cut) -> Result<Vec<Check>> {
        let rechecks = self.rechecks()?;
        let sources = rechecks.iter().map(|(run, effects)| (Some(run), effects)).chain([(None, &self.effects)]);
        let mut results = HashMap::<Hash, Vec<Given>>::new();
        for (recheck, effect) in sources.flat_map(|(run, effects)| effects.iter().map(move |effect| (run, effect))) {
            if let Some(receipt) = effect.receipt.as_ref().filter(|receipt| receipt.is_result())
                && let Answer::Gate(answer) = &receipt.answer
                && !(answer.tainted || effect.superseded && answer.ok)
            {
                results.entry(answer.definition).or_default().push(Given { effect, answer, recheck });
            }
        }
        let check = |(name, gate): (&String, &Gate)| {
            let verdict = self.report.as_ref().and_then(|report| report.gates.get(name));
            let at_end = verdict.and_then(|verdict| verdict.revision);
            // A review is bound to the run's change, and the verdict carries it to the final revision.
            let bound_to = |Given { answer, .. }: &Given| {
                let is_carried = answer.review.is_some() && verdict.is_some_and(|verdict| verdict.ok == answer.ok);
                at_end.filter(|_| is_carried).or(answer.revision)
            };
            let is_for = |given: &Given, revision: Option<Hash>| revision.is_some() && bound_to(given) == revision;
            // Today's files count most, then those that the run ended with; among equals the latest decides.
            let given = results.get(&definition_hash(gate)).into_iter().flatten().max_by_key(|given| {
                let fresh = is_for(given, today);
                (fresh, !fresh && is_for(given, at_end), given.effect.ended, given.effect.id)
            });
            let (kind, definition) = match gate {
                Gate::Check(exec, _) => ("check", exec.command_line()),
                Gate::Review(criteria, _) => ("review", criteria.clone()),
                Gate::Approval(question) => ("approval", question.clone()),
            };
            let output = given.and_then(|given| given.answer.output).map(|output| self.store.get(output));
            Ok(Check {
                name: self.mask(name),
                kind,
                definition: self.beginning(definition, 500, cut),
                ok: given.map(|given| given.answer.ok),
                revision: given.and_then(bound_to),
                fresh: given.is_some_and(|given| is_for(given, today)),
                effect: given.filter(|given| given.recheck.is_none()).map(|given| given.effect.id),
                rechecked_by: given.and_then(|given| given.recheck.cloned()),
                saw_layers: given.is_some_and(|given| given.recheck.is_none() && !given.answer.saw_layers.is_empty()),
                output: self.ending(&output.transpose()?.unwrap_or_default(), cut),
            })
        };
        self.gates.iter().map(check).collect()
    }

    /// The effects of each `swarm verify` of this run.
    fn rechecks(&self) -> Result<Vec<(RunId, Vec<EffectDetail>)>> {
        let (name, runs) = (script_name(&self.run.id), self.store.runs(Some(&self.run.workspace), u32::MAX)?);
        let rechecks = runs.into_iter().filter(|run| run.program.script.name == name);
        rechecks.map(|run| self.store.effect_details(&run.id, None).map(|effects| (run.id, effects))).collect()
    }
}

/// The gates that the script added since the objective was last replaced, read back from the journal.
pub fn added_gates(effects: &[EffectDetail], store: &Store) -> Result<BTreeMap<String, Gate>> {
    let (mut gates, mut objective) = (BTreeMap::new(), 0);
    for effect in effects.iter().filter(|effect| !effect.superseded) {
        match effect.receipt.as_ref().filter(|receipt| receipt.is_ok()).map(|receipt| &receipt.answer) {
            Some(Answer::Guidance(guidance)) => {
                if let Some(replacement) = guidance.iter().rfind(|sent| sent.replace && sent.id > objective) {
                    (gates, objective) = (BTreeMap::new(), replacement.id);
                }
            }
            Some(answer) if effect.kind == "add_gate" => {
                let Request::AddGate { name, mut definition } = effect.read_request()? else { continue };
                // A request holds neither deadlines nor the bytes of a check's input.
                match &mut definition {
                    Gate::Check(exec, deadlines) => {
                        let seconds = if let Answer::Value(seconds) = answer { seconds.as_f64() } else { None };
                        deadlines.timeout = seconds.map(Duration::from_secs_f64);
                        if let Some(input) = &mut exec.stdin {
                            *input = Body::new(&store.get(input.hash)?);
                        }
                    }
                    Gate::Review(_, deadlines) => *deadlines = Deadlines::AGENT,
                    Gate::Approval(_) => {}
                }
                gates.insert(name, definition);
            }
            _ => {}
        }
    }
    Ok(gates)
}
