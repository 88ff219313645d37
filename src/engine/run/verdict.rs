//! The end of a run: the host itself gets a result for each gate on the final revision.

use std::{collections::BTreeMap, rc::Rc};

use anyhow::Result;
use serde_json::Value;

use super::state::Run;
use crate::{
    engine::{CallId, Delivery, Order, Script, replay::VERDICT_TASK},
    model::{Call, Failure, Gate, GateReport, Hash, Kind, Request, tail},
};

/// How often a gate is run again because files changed under it.
const TRIES: u32 = 3;

/// A script of the host's own, so that its checks take the same path as any effect.
pub struct Verdict {
    run: Rc<Run>,
    pending: BTreeMap<CallId, String>,
    tries: BTreeMap<String, u32>,
    /// Why a gate gave no answer at all.
    faults: BTreeMap<String, Failure>,
    last_call: CallId,
    gates: BTreeMap<String, GateReport>,
}

impl Verdict {
    pub fn new(run: &Rc<Run>) -> Self {
        let (pending, tries, faults, gates) = Default::default();
        Self { run: run.clone(), pending, tries, faults, last_call: 0, gates }
    }

    pub fn into_gates(self) -> BTreeMap<String, GateReport> {
        self.gates
    }

    fn next_round(&mut self) -> Result<Vec<Order>> {
        let run = self.run.clone();
        // Nothing else is running, so the walk can have this thread.
        let root = run.branch().tree.borrow().base(run.workspace(), run.views().kind())?;
        let revision = run.workspace().revision(&root)?.hash;
        run.gates().results().discount_outdated(revision, |paths| run.workspace().ignores_any(&root, paths))?;
        let known = |name: &String, gate| {
            if self.faults.contains_key(name) { Some(false) } else { run.gates().results().on(gate, revision) }
        };
        let gates = run.gates().all();
        let results: Vec<_> = gates.iter().map(|(name, gate)| (name, gate, known(name, gate))).collect();
        self.gates = results
            .iter()
            .filter_map(|(name, _, ok)| Some(((*name).clone(), GateReport { ok: (*ok)?, revision: Some(revision) })))
            .collect();
        let mut due: Vec<_> = results.iter().filter(|result| result.2.is_none()).collect();
        let refused = results.iter().find(|result| result.2 == Some(false));
        // Quota and a person's time are spent only on work that has passed what is cheaper.
        let rank = |gate: &Gate| {
            [matches!(gate, Gate::Review(..)), matches!(gate, Gate::Approval(_))].iter().rposition(|is| *is)
        };
        let cheapest = if refused.is_some() { None } else { due.iter().map(|(_, gate, _)| rank(gate)).min().flatten() };
        due.retain(|(_, gate, _)| rank(gate) == cheapest);
        if let Some((name, ..)) = due.iter().find(|(name, ..)| self.tries.get(*name) >= Some(&TRIES)) {
            let message = format!(
                "files kept changing while gate `{name}` ran, {TRIES} times, so it proves nothing; resume when the checkout is still"
            );
            return Ok(vec![Order::End(Err(Kind::GATE.because(message)))]);
        }
        if due.is_empty() {
            let failure = refused.map(|(name, gate, _)| self.refusal(name, gate, revision)).transpose()?;
            return Ok(vec![Order::End(failure.map_or(Ok(Value::Null), Err))]);
        }
        Ok(due.into_iter().map(|(name, gate, _)| self.call(name, gate)).collect())
    }

    fn call(&mut self, name: &str, gate: &Gate) -> Order {
        self.last_call += 1;
        self.pending.insert(self.last_call, name.into());
        *self.tries.entry(name.into()).or_default() += 1;
        let request = Request::Gate { name: name.into(), definition: gate.clone() };
        let call = Call {
            request,
            deadlines: gate.deadlines(),
            label: None,
            phase: Some(VERDICT_TASK.into()),
            site: self.run.header().site.clone(),
        };
        Order::Call { id: self.last_call, task: 0, call: Box::new(call), isolate: None }
    }

    fn refusal(&self, name: &str, gate: &Gate, revision: Hash) -> Result<Failure> {
        let output =
            self.run.gates().results().output(gate, revision).map(|output| self.run.store().get(output)).transpose()?;
        let message = match (self.faults.get(name), gate) {
            (Some(fault), _) => format!("gate `{name}` could not pass: {}", fault.message),
            (None, Gate::Review(..)) => format!(
                "the reviewer of gate `{name}` said no\n{}",
                String::from_utf8_lossy(&output.unwrap_or_default())
            ),
            (None, Gate::Approval(_)) => format!("gate `{name}` was rejected"),
            (None, Gate::Check(exec, _)) => {
                format!(
                    "gate `{name}` (`{}`) does not pass on the final revision\n{}",
                    exec.summary(),
                    tail(&output.unwrap_or_default())
                )
            }
        };
        Ok(Kind::GATE.because(message.trim_end()).at(self.run.header().site.clone()))
    }
}

impl Script for Verdict {
    fn advance(&mut self, delivery: Option<Delivery>) -> Vec<Order> {
        if let Some(Delivery { call, receipt, .. }) = delivery {
            self.faults.extend(self.pending.remove(&call).zip(receipt.failure().cloned()));
        }
        if !self.pending.is_empty() {
            return Vec::new();
        }
        self.next_round().unwrap_or_else(|error| vec![Order::End(Err(Kind::HOST.because(format!("{error:#}"))))])
    }
}
