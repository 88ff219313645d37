//! The end of a run: the host itself gets a result for each gate on the final revision.

use std::{collections::BTreeMap, rc::Rc};

use anyhow::Result;
use serde_json::Value;

use super::{
    dispatcher::{Dispatcher, Ended},
    state::Run,
};
use crate::{
    engine::{CallId, Delivery, Order, Script, land::change_to_review, replay::VERDICT_TASK},
    model::{Answer, Call, Failure, Gate, GateReport, Hash, Kind, Report, Request, tail},
    workspace::{Detail, Snapshot, is_same_change, snapshot},
};

/// The final revision is the snapshot taken now. Reports each gate's result on it, and the files that have changed since.
pub async fn decide(run: &Rc<Run>, report: &mut Report) -> Result<Ended> {
    if let Some(wait) = run.wait_for_branch() {
        return Ok(Ended::Paused(vec![wait]));
    }
    // Nothing else is running, so the walks can have this thread.
    let checkout = snapshot(run.workspace(), Detail::ALL)?;
    run.branch().freeze(checkout.clone());
    let (sources, (pending, faults)) = (checkout.clone().with(run.branch().files().change()), Default::default());
    let mut verdict = Verdict { run, report, revision: sources.revision(), pending, faults, last_call: 0 };
    verdict.carry_reviews(&sources)?;
    let orders = verdict.advance(None);
    let (ended, _) = Dispatcher::new(run, None).drive(&mut verdict, orders).await;
    if let Some(Ok(now)) = (verdict.last_call > 0).then(|| snapshot(run.workspace(), Detail::HASHES)) {
        report.changed_after.extend(checkout.changed_files(&now).iter().map(ToString::to_string));
    }
    Ok(ended)
}

/// A script of the host's own, so that its checks take the same path as any effect.
struct Verdict<'a> {
    run: &'a Run,
    report: &'a mut Report,
    revision: Hash,
    pending: BTreeMap<CallId, String>,
    /// Why a gate gave no answer at all.
    faults: BTreeMap<String, Failure>,
    last_call: CallId,
}

impl Verdict<'_> {
    /// A review holds for any revision in which the run's change is the one that it judged.
    fn carry_reviews(&mut self, sources: &Snapshot) -> Result<()> {
        let (run, store) = (self.run, self.run.store());
        for (name, gate) in run.gates().all().into_iter().filter(|(_, gate)| matches!(gate, Gate::Review(..))) {
            store.sync_blocking()?;
            match change_to_review(run.workspace(), run.id(), run.branch().files().change(), sources) {
                Ok(change) => {
                    let is_of_change = |subject| is_same_change(store, &store.get_change(subject)?, &change);
                    run.gates().results().carry_review(&gate, self.revision, is_of_change)?;
                }
                Err(error) => drop(self.faults.insert(name, error.downcast()?)),
            }
        }
        Ok(())
    }

    fn next_round(&mut self) -> Result<Vec<Order>> {
        let (run, revision, gates) = (self.run, self.revision, self.run.gates().all());
        let (layers, mut due, mut refused) = (run.recipes().names(&run.branch().files()), Vec::new(), None);
        let guidance = run.steering().last_addition()?;
        self.report.gates.clear();
        for (name, gate) in &gates {
            let known = run.gates().results().on(gate, revision, &layers, guidance);
            match if self.faults.contains_key(name) { Some(false) } else { known } {
                Some(ok) => {
                    self.report.gates.insert(name.clone(), GateReport { ok, revision: Some(revision) });
                    refused = refused.or((!ok).then_some((name, gate)));
                }
                None => due.push((name, gate)),
            }
        }
        // Quota and a person's time are spent only on work that has passed what is cheaper.
        let price = |gate: &Gate| (matches!(gate, Gate::Approval(_)), matches!(gate, Gate::Review(..)));
        let cheapest = due.iter().map(|(_, gate)| price(gate)).min().filter(|_| refused.is_none());
        due.retain(|(_, gate)| price(gate) == cheapest.unwrap_or_default());
        if due.is_empty() {
            let failure = refused.map(|(name, gate)| self.refusal(name, gate)).transpose()?;
            return Ok(vec![Order::End(failure.map_or(Ok(Value::Null), Err))]);
        }
        Ok(due.into_iter().map(|(name, gate)| self.call(name, gate)).collect())
    }

    fn call(&mut self, name: &str, gate: &Gate) -> Order {
        self.last_call += 1;
        self.pending.insert(self.last_call, name.into());
        let request = Request::Gate { name: name.into(), definition: gate.clone() };
        let (phase, site) = (Some(VERDICT_TASK.into()), self.run.header().site.clone());
        let call = Box::new(Call { request, deadlines: gate.deadlines(), label: None, phase, site });
        Order::Call { id: self.last_call, task: 0, call, isolate: None }
    }

    fn refusal(&self, name: &str, gate: &Gate) -> Result<Failure> {
        let output = self.run.gates().results().output(gate, self.revision);
        let output = output.map_or(Ok(Vec::new()), |output| self.run.store().get(output))?;
        let message = match (self.faults.get(name), gate) {
            (Some(fault), _) => format!("gate `{name}` could not pass: {}", fault.message),
            (None, Gate::Review(..)) => {
                format!("the reviewer of gate `{name}` said no\n{}", String::from_utf8_lossy(&output))
            }
            (None, Gate::Approval(_)) => format!("gate `{name}` was rejected"),
            (None, Gate::Check(exec, _)) => {
                format!("gate `{name}` (`{}`) does not pass on the final revision\n{}", exec.summary(), tail(&output))
            }
        };
        Ok(Kind::GATE.because(message.trim_end()).at(self.run.header().site.clone()))
    }
}

impl Script for Verdict<'_> {
    fn advance(&mut self, delivery: Option<Delivery>) -> Vec<Order> {
        if let Some(Delivery { call, receipt, .. }) = delivery {
            let has_judged = matches!(&receipt.answer, Answer::Gate(gate) if gate.revision == Some(self.revision));
            let cut_off = || (!has_judged).then(|| Kind::GATE.because("it did not run to its end"));
            self.faults.extend(self.pending.remove(&call).zip(receipt.failure().cloned().or_else(cut_off)));
        }
        if !self.pending.is_empty() {
            return Vec::new();
        }
        self.next_round().unwrap_or_else(|error| vec![Order::End(Err(Kind::HOST.because(format!("{error:#}"))))])
    }
}
