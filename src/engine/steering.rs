//! What people send to a run from outside, and the gates that a script adds to its objective.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use tokio_util::sync::CancellationToken;

use super::{effect::Effect, last_report, run::Run, tasks::Keyed};
use crate::{
    model::{Answer, EffectId, Failure, Gate, Guidance, Kind, Millis, Receipt, Report, Request, RunId, Status, now},
    store::{Lock, Message, Program, RunRecord, Sent, Store},
};

pub const POLL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Steering {
    /// The last guidance that the script has taken.
    taken: Cell<u32>,
    /// The replacement that set the current objective, or 0 for the first.
    objective: Cell<u32>,
    added_gates: RefCell<BTreeMap<String, Gate>>,
    /// The effects that a person could cancel, and those that one has.
    running: RefCell<HashMap<EffectId, CancellationToken>>,
    revoked: RefCell<HashSet<EffectId>>,
}

impl Steering {
    pub fn watch(&self, effect: EffectId, cancel: &CancellationToken) {
        self.running.borrow_mut().insert(effect, cancel.clone());
    }

    pub fn was_revoked(&self, effect: EffectId) -> bool {
        self.revoked.borrow().contains(&effect)
    }

    pub fn forget(&self, effect: EffectId) {
        self.running.borrow_mut().remove(&effect);
    }

    pub fn absorb(&self, keyed: &Keyed, receipt: &Receipt) {
        match (&keyed.call.request, &receipt.answer) {
            (Request::AddGate { name, definition }, _) if receipt.is_ok() => {
                self.added_gates.borrow_mut().insert(name.clone(), definition.clone());
            }
            (_, Answer::Guidance(guidance)) => {
                self.taken.set(guidance.last().map_or(self.taken.get(), |last| last.id));
                // Two tasks that ask at once can both be given the same replacement.
                if let Some(replacement) = guidance.iter().rfind(|sent| sent.replace && sent.id > self.objective.get())
                {
                    self.objective.set(replacement.id);
                    self.added_gates.take();
                }
            }
            _ => {}
        }
    }
}

impl Run {
    /// The header's gates, and those added since the objective was last replaced.
    pub fn all_gates(&self) -> BTreeMap<String, Gate> {
        self.header.gates.clone().into_iter().chain(self.steering.added_gates.borrow().clone()).collect()
    }

    pub fn is_gate(&self, name: &str, definition: &Gate) -> bool {
        self.header.gates.get(name) == Some(definition)
            || self.steering.added_gates.borrow().get(name) == Some(definition)
    }

    /// A run cannot succeed at an objective that was replaced while it was not looking.
    pub fn check_objective(&self) -> Result<()> {
        let message =
            "the objective was replaced, and the script ended without calling `swarm.steering` to take the new one";
        ensure!(
            self.store().latest_replacement(&self.id)? <= self.steering.objective.get(),
            Kind::REJECTED.because(message)
        );
        Ok(())
    }

    /// Acts on requests to cancel, and says whether one is for the whole run.
    pub fn take_cancellations(&self) -> Result<bool> {
        let mut whole = false;
        for sent in self.store().messages(&self.id)?.into_iter().filter(|sent| sent.settled.is_none()) {
            let Message::Cancel(effect) = sent.message else { continue };
            match effect.map(|effect| (effect, self.steering.running.borrow().get(&effect).cloned())) {
                None => whole = true,
                Some((effect, Some(cancel))) => {
                    self.steering.revoked.borrow_mut().insert(effect);
                    cancel.cancel();
                }
                Some((_, None)) => self.store().settle_cancellations(&self.id, Some(sent.id)),
            }
        }
        Ok(whole)
    }
}

impl Effect {
    pub fn guidance(&self) -> Result<Receipt> {
        ensure!(!self.keyed.scope.is_child(), Kind::DENIED.because("only the run's own script can take steering"));
        let sent =
            self.run.store().messages(&self.run.id)?.into_iter().filter(|sent| sent.id > self.run.steering.taken.get());
        let guidance = sent.filter_map(|Sent { id, message, .. }| match message {
            Message::Steer { text, replace } => Some(Guidance { id, text, replace }),
            Message::Cancel(_) => None,
        });
        Ok(Answer::Guidance(guidance.collect()).into())
    }

    pub fn add_gate(&self, name: &str, definition: &Gate) -> Result<Receipt> {
        let known =
            self.run.header.gates.contains_key(name) || self.run.steering.added_gates.borrow().contains_key(name);
        let changed = || {
            Kind::DENIED.because(format!(
                "there is a gate `{name}` already, and a script can never change one; use another name"
            ))
        };
        ensure!(!known || self.run.is_gate(name, definition), changed());
        // A request holds neither a check's input nor its timeout, and `swarm verify` needs both.
        let Gate::Check(exec, deadlines) = definition else { return Ok(Receipt::default()) };
        exec.stdin.iter().try_for_each(|input| self.run.store().put(&input.bytes).map(drop))?;
        Ok(Answer::Value(deadlines.timeout.map(|timeout| timeout.as_secs_f64()).into()).into())
    }

    /// Why this call may no longer change anything, if its task still works on an objective that was replaced.
    pub fn obsolete(&self) -> Result<Option<Failure>> {
        let replaced = self.run.store().latest_replacement(&self.run.id)? > self.keyed.objective;
        Ok(replaced.then(|| Kind::REJECTED.because("the objective was replaced; `swarm.steering` gives the new one")))
    }
}

/// Returns the guidance's number. The script gets it from its next `swarm.steering`.
pub fn steer(store: &Store, run: &RunRecord, text: &str, replace: bool) -> Result<u32> {
    ensure!(!text.trim().is_empty(), "the guidance is empty");
    ensure!(!run.status.is_success(), "run {} has ended, so there is nothing to steer", run.id);
    // Guidance would be dropped, and a replacement would fail the run for good.
    ensure!(
        takes_steering(store, &run.program)?,
        "the script of run {} has no call of `swarm.steering`, so nothing was sent; `swarm cancel {0}` stops the run",
        run.id
    );
    store.send_message(&run.id, &Message::Steer { text: text.into(), replace })
}

/// Judged from the text of the script and its modules. A child's have a `:` in their names, and cannot take any.
fn takes_steering(store: &Store, program: &Program) -> Result<bool> {
    let own = program.modules.iter().filter(|(name, _)| !name.contains(':')).map(|(_, source)| source);
    for source in [&program.script].into_iter().chain(own) {
        if String::from_utf8_lossy(&store.get(source.hash)?).contains("swarm.steering") {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Takes a run's lock. Requests to cancel that an earlier owner left are void; any later one is for this process.
pub fn take_over(store: &Store, run: &RunId) -> Result<Lock> {
    let owner = store.lock_run(run)?;
    if store.messages(run)?.iter().any(|sent| matches!(sent.message, Message::Cancel(_)) && sent.settled.is_none()) {
        store.settle_cancellations(run, None);
        store.sync_blocking()?;
    }
    Ok(owner)
}

pub fn is_to_be_cancelled(store: &Store, run: &RunId) -> Result<bool> {
    Ok(store.messages(run)?.iter().any(|sent| matches!(sent.message, Message::Cancel(None)) && sent.settled.is_none()))
}

/// Stops a run or one of its effects, and returns how long its processes took to go.
pub fn cancel(store: &Store, run: &RunRecord, effect: Option<EffectId>) -> Result<Millis> {
    match effect {
        Some(id) => {
            let running = run.status == Status::Running
                && store.effect_details(&run.id, Some(id))?.pop().is_some_and(|effect| effect.ended.is_none());
            ensure!(
                running,
                "effect {id} of run {} is not running; `swarm runs show {0}` lists those that are",
                run.id
            );
        }
        None if matches!(run.status, Status::Running | Status::Paused | Status::Interrupted) => {}
        // It is being resumed, and has yet to get the checkout.
        None if !run.status.is_success() && store.is_live(&run.id) => {}
        None => bail!("run {} has ended already, as {}", run.id, run.status.name()),
    }
    let (sent, id) = (now(), store.send_message(&run.id, &Message::Cancel(effect))?);
    while store.messages(&run.id)?.iter().any(|sent| sent.id == id && sent.settled.is_none()) {
        // With no owner, nothing is running, and the record is this process's to make.
        if let Some(_owner) = (!store.is_live(&run.id)).then(|| store.lock_run(&run.id).ok()).flatten() {
            let report = last_report(store, &run.id)?;
            if effect.is_none() && matches!(report.status, Status::Paused | Status::Interrupted) {
                store.close_waits(&run.id, None);
                store.stop_run(&run.id, &Report { status: Status::Cancelled, waiting: Vec::new(), ..report });
            }
            store.settle_cancellations(&run.id, None);
            store.sync_blocking()?;
        } else {
            std::thread::sleep(POLL / 10);
        }
    }
    Ok(now() - sent)
}
