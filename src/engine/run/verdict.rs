//! The end of a run: the host itself gets a result for each gate on the final revision.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use anyhow::Result;
use serde_json::Value;

use super::{
    dispatcher::{Dispatcher, Ended},
    state::Run,
};
use crate::{
    engine::{CallId, Delivery, Order, Script, land::change_to_review, replay::VERDICT_TASK},
    model::{Answer, Call, Failure, Gate, GateReport, Hash, Kind, Request, tail},
    workspace::{Detail, Snapshot, is_same_change, snapshot},
};

type Reports = BTreeMap<String, GateReport>;

/// The final revision is the snapshot taken now. Gives each gate's result on it, and the files that have changed since.
pub async fn decide(run: &Rc<Run>, changed_after: &mut Vec<String>) -> (Ended, Option<Reports>) {
    if let Some(wait) = run.wait_for_branch() {
        return (Ended::Paused(vec![wait]), None);
    }
    // Nothing else is running, so the walks can have this thread.
    let mut verdict = match snapshot(run.workspace(), Detail::ALL).and_then(|checkout| Verdict::new(run, checkout)) {
        Ok(verdict) => verdict,
        Err(error) => return (Ended::Script(Err(Failure::from_error(error, Kind::HOST))), None),
    };
    let orders = verdict.advance(None);
    let (ended, _) = Dispatcher::new(run, VERDICT_TASK, None).drive(&mut verdict, orders).await;
    if let Some(Ok(now)) = (verdict.last_call > 0).then(|| snapshot(run.workspace(), Detail::HASHES)) {
        let files = |path: &_| [&verdict.checkout, &now].map(|side| side.find(path).map(|node| node.files(path)));
        let changed: BTreeSet<_> =
            verdict.checkout.differences(&now).iter().flat_map(files).flatten().flatten().collect();
        changed_after.extend(changed.iter().map(ToString::to_string));
    }
    (ended, Some(verdict.gates))
}

/// A script of the host's own, so that its checks take the same path as any effect.
struct Verdict {
    run: Rc<Run>,
    checkout: Snapshot,
    revision: Hash,
    pending: BTreeMap<CallId, String>,
    /// Why a gate gave no answer at all.
    faults: BTreeMap<String, Failure>,
    last_call: CallId,
    gates: Reports,
}

impl Verdict {
    fn new(run: &Rc<Run>, checkout: Snapshot) -> Result<Self> {
        run.branch().freeze(checkout.clone());
        let (sources, (pending, faults, gates)) =
            (checkout.clone().with(run.branch().files().change()), Default::default());
        let mut verdict =
            Self { run: run.clone(), checkout, revision: sources.revision(), pending, faults, last_call: 0, gates };
        verdict.carry_reviews(&sources).map(|()| verdict)
    }

    /// A review holds for any revision in which the run's change is the one that it judged.
    fn carry_reviews(&mut self, sources: &Snapshot) -> Result<()> {
        let (run, store) = (&self.run, self.run.store());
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
        let (run, revision) = (self.run.clone(), self.revision);
        let layers = run.recipes().names(&run.branch().files());
        let known = |name: &String, gate| {
            if self.faults.contains_key(name) { Some(false) } else { run.gates().results().on(gate, revision, &layers) }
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
        if due.is_empty() {
            let failure = refused.map(|(name, gate, _)| self.refusal(name, gate, revision)).transpose()?;
            return Ok(vec![Order::End(failure.map_or(Ok(Value::Null), Err))]);
        }
        Ok(due.into_iter().map(|(name, gate, _)| self.call(name, gate)).collect())
    }

    fn call(&mut self, name: &str, gate: &Gate) -> Order {
        self.last_call += 1;
        self.pending.insert(self.last_call, name.into());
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
