//! Drives a script. Recorded results are delivered first, oldest first; live effects start only when none is wanted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    rc::Rc,
};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{control, scope::Scope, state::Run};
use crate::{
    engine::{
        CallId, Delivery, Effect, Keyed, Order, Script,
        clock::skip_ahead,
        effects::perform,
        land::{absorb, stands},
        replay::{Preview, Tasks, VERDICT_TASK, explain},
    },
    model::{Answer, Counts, EffectId, Event, Failure, Gate, Kind, Millis, Receipt, RelPath, Request, Wait, awake},
    store::{Held, Message, Program},
};

/// How a live call ended: with a receipt, with none because the run is stopping, or with a fault of the host.
type Completion = (CallId, Result<Option<Delivery>>);

pub enum Ended {
    Script(Result<Value, Failure>),
    Paused(Vec<Wait>),
    Interrupted,
    Cancelled,
}

/// What the script's calls came to in this invocation.
#[derive(Default)]
pub struct Tally {
    pub counts: Counts,
    /// The ignored paths that agents wrote, and that were not kept.
    pub dropped: BTreeSet<RelPath>,
}

pub struct Dispatcher<'a> {
    run: &'a Rc<Run>,
    tasks: Tasks,
    /// The script's calls are replayed and counted; the host's own are neither.
    program: Option<&'a mut Program>,
    program_grew: bool,
    calls: Calls,
    tally: Tally,
    completions: mpsc::UnboundedSender<Completion>,
    completed: mpsc::UnboundedReceiver<Completion>,
}

#[derive(Default)]
struct Calls {
    /// Neither delivered nor started. The flag says whether the script has cancelled it.
    asked: BTreeMap<CallId, (Keyed, bool)>,
    /// Those of them that have a recorded result, by its position.
    replayable: BTreeSet<(u32, CallId)>,
    sealed: VecDeque<Delivery>,
    live: HashMap<CallId, Rc<Effect>>,
    reused: Vec<EffectId>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(run: &'a Rc<Run>, program: Option<&'a mut Program>) -> Self {
        let scope = Scope::root(run.header().allow.clone(), run.budget().limits());
        let tasks = Tasks::new(if program.is_some() { "" } else { VERDICT_TASK }, run.branch().clone(), scope);
        let ((completions, completed), (program_grew, calls, tally)) = (mpsc::unbounded_channel(), Default::default());
        Self { run, tasks, program, program_grew, calls, tally, completions, completed }
    }

    /// What has been reused, and what would start next.
    pub fn preview(&self) -> Result<Preview> {
        let next = self.calls.asked.values().map(|(keyed, _)| keyed);
        explain(self.run.store(), self.run.id(), &self.run.replay(), &self.calls.reused, next)
    }

    /// Returns once nothing of the script is running.
    pub async fn drive(mut self, script: &mut dyn Script, orders: Vec<Order>) -> (Ended, Tally) {
        let ended = self.until_ended(script, orders).await;
        if !self.calls.live.is_empty() {
            self.run.stop().cancel();
        }
        while !self.calls.live.is_empty() {
            let Some((call, result)) = self.completed.recv().await else { break };
            let Some(effect) = self.calls.live.remove(&call) else { continue };
            if let Ok(Some(late)) = result {
                self.count(&late.receipt, false);
                self.tasks.learn(effect.keyed(), late.effect, &late.receipt);
            } else if effect.keyed().call.request.calls_agent() {
                // A resume goes on with what the agent has done so far.
                self.tasks.settle(effect.keyed().task);
            }
        }
        self.tasks.built_on().iter().for_each(|failure| self.run.store().mark_built_on(self.run.id(), *failure));
        (ended.unwrap_or_else(|error| Ended::Script(Err(Kind::HOST.because(format!("{error:#}"))))), self.tally)
    }

    async fn until_ended(&mut self, script: &mut dyn Script, mut orders: Vec<Order>) -> Result<Ended> {
        let mut poll = tokio::time::interval_at(tokio::time::Instant::now() + control::POLL, control::POLL);
        poll.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let ended = self.replay(script, orders)?;
            if let Some(program) = self.program.as_ref().filter(|_| std::mem::take(&mut self.program_grew)) {
                self.run.store().update_program(self.run.id(), program);
            }
            if let Some(ended) = ended {
                return Ok(ended);
            }
            self.start_live();
            let (call, result) = loop {
                if let Some(waits) = self.reasons_to_pause()? {
                    return Ok(Ended::Paused(waits));
                }
                if self.run.host().clock.is_virtual() && !self.is_cancelling() {
                    skip_ahead(self.run, self.calls.live.len())?;
                }
                tokio::select! {
                    biased;
                    () = self.run.host().halt.cancelled() => return Ok(Ended::Interrupted),
                    _ = poll.tick() => if self.take_cancellations()? {
                        return Ok(Ended::Cancelled);
                    },
                    Some(completion) = self.completed.recv() => break completion,
                    () = self.run.waits().woken() => {}
                }
            };
            let effect = self.calls.live.remove(&call).expect("only live calls complete");
            let Some(delivery) = result? else { return Ok(Ended::Interrupted) };
            self.learn(effect.keyed(), &delivery, false);
            orders = script.advance(Some(delivery));
        }
    }

    /// Acts on requests to cancel, and says whether one is for the whole run.
    fn take_cancellations(&self) -> Result<bool> {
        let (store, mut whole, _heartbeat) = (self.run.store(), false, awake());
        for sent in store.messages(self.run.id())?.into_iter().filter(|sent| sent.settled.is_none()) {
            match sent.message {
                Message::Cancel(None) => whole = true,
                Message::Cancel(Some(id)) if !self.calls.live.values().any(|effect| effect.revoke(id)) => {
                    store.settle_cancellations(self.run.id(), Some(sent.id))
                }
                _ => {}
            }
        }
        Ok(whole)
    }

    fn learn(&mut self, keyed: &Keyed, delivery: &Delivery, reused: bool) {
        self.count(&delivery.receipt, reused);
        self.tasks.learn(keyed, delivery.effect, &delivery.receipt);
        self.tally.dropped.extend(delivery.receipt.answer.agent().into_iter().flat_map(|agent| agent.dropped.clone()));
    }

    /// A parked call that has been cancelled or answered is about to move, though it does not know that yet.
    fn reasons_to_pause(&self) -> Result<Option<Vec<Wait>>> {
        let Some(waits) = self.run.waits().all_stuck(self.calls.live.len()) else { return Ok(None) };
        for wait in waits.iter().filter(|wait| wait.kind.needs_answer()) {
            if self.run.store().answer_to(self.run.id(), wait.id)?.is_some() {
                return Ok(None);
            }
        }
        Ok((!self.is_cancelling()).then_some(waits))
    }

    fn is_cancelling(&self) -> bool {
        self.calls.live.values().any(|effect| effect.cancellation().is_cancelled())
    }

    /// Goes as far as the journal can take the script.
    pub fn replay(&mut self, script: &mut dyn Script, mut orders: Vec<Order>) -> Result<Option<Ended>> {
        let reused = self.tally.counts.reused;
        let ended = loop {
            if self.run.host().halt.is_cancelled() {
                break Some(Ended::Interrupted);
            }
            if let Some(ended) = orders.into_iter().find_map(|order| self.obey(order).transpose()).transpose()? {
                break Some(ended);
            }
            let Some(delivery) = self.next_recorded()? else { break None };
            orders = script.advance(Some(delivery));
        };
        if self.tally.counts.reused > reused {
            self.run.host().tell(Event::Reused(self.tally.counts.reused));
        }
        Ok(ended)
    }

    fn obey(&mut self, order: Order) -> Result<Option<Ended>> {
        match order {
            Order::Header(_) => {}
            Order::Module(name, source) => {
                if let Some(program) = &mut self.program {
                    program.modules.insert(name, source);
                    self.program_grew = true;
                }
            }
            Order::Reference(text) => {
                if let Some(program) = &mut self.program {
                    self.program_grew |= program.reference.replace(text).is_none();
                }
            }
            Order::Fork { task, parent, key, isolated } => {
                self.tasks.fork(task, parent, &self.run.sealed().redact_text(&key), isolated)
            }
            Order::Lend { task, allow, limits } => self.tasks.lend(task, *allow, limits),
            Order::Deliver(delivery) => self.calls.sealed.push_back(*delivery),
            Order::Join { task, child } => self.tasks.join(task, child),
            Order::Call { id, task, call, isolate } => {
                let mut keyed = self.tasks.key(id, task, *call, isolate, [self.run.sealed(), &self.run.host().masks()]);
                let past = self.run.replay().claim(keyed.intent.key);
                // The verdict is never replayed, but a review that was under way has been paid for.
                if self.program.is_some()
                    || past.cut_off().is_some_and(|row| !row.latest().is_some_and(Receipt::is_result))
                {
                    keyed.past = past;
                }
                self.ask(keyed, false);
            }
            Order::Seal { id, isolate } => {
                let change = self.tasks.seal(isolate);
                let stored = self.run.store().put_change(&change)?;
                // The script gets its ref, and a seal has no row.
                self.run.store().keep(self.run.id(), Held::Change(stored));
                let receipt = Receipt { changed: change.paths(), ..Answer::Ref(stored).into() };
                self.calls.sealed.push_back(Delivery { call: id, effect: None, receipt });
            }
            Order::Cancel(id) => match self.calls.asked.remove(&id) {
                Some((keyed, _)) => self.ask(keyed, true),
                None => self.calls.live.get(&id).into_iter().for_each(|effect| effect.cancellation().cancel()),
            },
            Order::End(result) => return Ok(Some(Ended::Script(result))),
            Order::Refuse(failure) => return Ok(Some(Ended::Script(Err(failure)))),
        }
        Ok(None)
    }

    fn ask(&mut self, keyed: Keyed, cancelled: bool) {
        let Keyed { id, call, intent, past, scope, refusal, .. } = &keyed;
        // A child's limit that has been raised since lets the call through.
        let lifted = refusal.is_none() && past.limit_met().is_some_and(|met| !scope.ran_out_of_time(met));
        // So does a grant that its job lacked.
        let lifted =
            lifted || self.run.replay().lacked(past).any(|it| it.parse().is_ok_and(|it| self.run.is_granted(&it)));
        let position = past.replayable(intent, call.deadlines, cancelled).filter(|_| !lifted);
        self.calls.replayable.extend(position.map(|position| (position, *id)));
        self.calls.asked.insert(*id, (keyed, cancelled));
    }

    /// A result that needs no work: a seal's, or else the oldest in the journal.
    fn next_recorded(&mut self) -> Result<Option<Delivery>> {
        if let Some(sealed) = self.calls.sealed.pop_front() {
            return Ok(Some(sealed));
        }
        let call = loop {
            let Some((_, call)) = self.calls.replayable.pop_first() else { return Ok(None) };
            // One that does not fit, or has to land again, stays asked, and so goes live.
            if stands(self.run, &self.calls.asked[&call].0)? {
                break call;
            }
        };
        let (mut keyed, _) = self.calls.asked.remove(&call).expect("a replayable call was asked");
        let row = keyed.past.take_last().unwrap_or_default();
        let receipt = row.receipt.unwrap_or_default();
        // A wait for a person may have spanned a pause, which no limit counts.
        let request = &keyed.call.request;
        if !request.is_external()
            && !matches!(request, Request::Ask { .. } | Request::Gate { definition: Gate::Approval(_), .. })
        {
            let ended = row.ended.unwrap_or(row.started);
            // So may a sleep, beyond its own length.
            let due =
                if let Request::Sleep(length) = request { row.started + length.as_millis() as Millis } else { ended };
            keyed.scope.relive(row.started, ended.min(due));
        }
        absorb(self.run, &keyed, row.id, &receipt)?;
        self.calls.reused.extend(receipt.is_result().then_some(row.id));
        let delivery = Delivery { call, effect: Some(row.id), receipt };
        self.learn(&keyed, &delivery, true);
        Ok(Some(delivery))
    }

    fn start_live(&mut self) {
        for (id, (keyed, cancelled)) in std::mem::take(&mut self.calls.asked) {
            let (effect, completions) = (Rc::new(Effect::new(self.run.clone(), keyed)), self.completions.clone());
            if cancelled {
                effect.cancellation().cancel();
            }
            self.calls.live.insert(id, effect.clone());
            tokio::task::spawn_local(async move {
                let _ = completions.send((id, Box::pin(perform(&effect)).await));
            });
        }
    }

    fn count(&mut self, receipt: &Receipt, reused: bool) {
        let counts = &mut self.tally.counts;
        if self.program.is_some() && receipt.is_result() {
            *(if reused { &mut counts.reused } else { &mut counts.ran }) += 1;
            counts.failed += u64::from(receipt.failure().is_some());
        }
    }
}
