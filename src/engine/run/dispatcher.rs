//! Drives a script. Recorded results are delivered first, oldest first; live effects start only when none is wanted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    rc::Rc,
};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{control, scope::Scope, state::Run};
use crate::{
    engine::{
        CallId, Delivery, Effect, Keyed, Order, Past, Script,
        clock::skip_ahead,
        effects::perform,
        land::{absorb, fits},
        replay::{Reliance, Tasks},
    },
    model::{Answer, Counts, EffectId, Event, Failure, Gate, Kind, Millis, Receipt, RelPath, Request, Wait},
    store::{Held, Program},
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

/// A call that has neither been delivered nor started.
struct Asked {
    keyed: Keyed,
    past: Past,
    cancelled: bool,
}

pub struct Dispatcher<'a> {
    run: &'a Rc<Run>,
    tasks: Tasks,
    reliance: Reliance,
    /// The script's calls are replayed and counted; the host's own are neither.
    program: Option<&'a mut Program>,
    asked: BTreeMap<CallId, Asked>,
    reused: Vec<EffectId>,
    tally: Tally,
    replayable: BTreeSet<(u32, CallId)>,
    sealed: VecDeque<Delivery>,
    program_grew: bool,
    live: HashMap<CallId, (Rc<Keyed>, CancellationToken)>,
    completions: mpsc::UnboundedSender<Completion>,
    completed: mpsc::UnboundedReceiver<Completion>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(run: &'a Rc<Run>, task: &str, program: Option<&'a mut Program>) -> Self {
        let (asked, reused, tally, replayable, sealed, program_grew, live) = Default::default();
        let (completions, completed) = mpsc::unbounded_channel();
        Self {
            run,
            tasks: Tasks::new(
                task,
                run.branch().clone(),
                Scope::root(run.header().allow.clone(), run.budget().limits()),
            ),
            reliance: Reliance::default(),
            program,
            asked,
            reused,
            tally,
            replayable,
            sealed,
            program_grew,
            live,
            completions,
            completed,
        }
    }

    pub fn reused(&self) -> &[EffectId] {
        &self.reused
    }

    /// The calls that would start next.
    pub fn waiting(&self) -> impl Iterator<Item = (&Keyed, &Past)> {
        self.asked.values().map(|asked| (&asked.keyed, &asked.past))
    }

    /// Returns once nothing of the script is running.
    pub async fn drive(mut self, script: &mut dyn Script, orders: Vec<Order>) -> (Ended, Tally) {
        let ended = self.until_ended(script, orders).await;
        if !self.live.is_empty() {
            self.run.stop().cancel();
        }
        while !self.live.is_empty() {
            let Some((call, result)) = self.completed.recv().await else { break };
            match (self.live.remove(&call), result) {
                (Some((keyed, _)), Ok(Some(late))) => {
                    self.count(&late.receipt, false);
                    self.reliance.learn(&keyed, late.effect, &late.receipt);
                }
                // A resume goes on with what the agent has done so far.
                (Some((keyed, _)), _) if keyed.call.request.calls_agent() => self.reliance.settle(keyed.task),
                _ => {}
            }
        }
        self.reliance.built_on().iter().for_each(|failure| self.run.store().mark_built_on(self.run.id(), *failure));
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
                    skip_ahead(self.run, self.live.len())?;
                }
                tokio::select! {
                    biased;
                    () = self.run.host().halt.cancelled() => return Ok(Ended::Interrupted),
                    _ = poll.tick() => if self.run.steering().take_cancellations()? {
                        return Ok(Ended::Cancelled);
                    },
                    Some(completion) = self.completed.recv() => break completion,
                    () = self.run.waits().woken() => {}
                }
            };
            let (keyed, _) = self.live.remove(&call).expect("only live calls complete");
            let Some(delivery) = result? else { return Ok(Ended::Interrupted) };
            self.count(&delivery.receipt, false);
            self.learn(&keyed, &delivery);
            orders = script.advance(Some(delivery));
        }
    }

    fn learn(&mut self, keyed: &Keyed, delivery: &Delivery) {
        self.tasks.learn(keyed, &delivery.receipt);
        self.reliance.learn(keyed, delivery.effect, &delivery.receipt);
        self.tally.dropped.extend(delivery.receipt.answer.agent().into_iter().flat_map(|agent| agent.dropped.clone()));
    }

    /// A parked call that has been cancelled or answered is about to move, though it does not know that yet.
    fn reasons_to_pause(&self) -> Result<Option<Vec<Wait>>> {
        let Some(waits) = self.run.waits().all_stuck(self.live.len()) else { return Ok(None) };
        for wait in waits.iter().filter(|wait| wait.kind.needs_answer()) {
            if self.run.store().answer_to(self.run.id(), wait.id)?.is_some() {
                return Ok(None);
            }
        }
        Ok((!self.is_cancelling()).then_some(waits))
    }

    fn is_cancelling(&self) -> bool {
        self.live.values().any(|(_, token)| token.is_cancelled())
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
            let Some(delivery) =
                self.sealed.pop_front().map_or_else(|| self.oldest_recorded(), |sealed| Ok(Some(sealed)))?
            else {
                break None;
            };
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
                self.reliance.tell(task, parent);
                self.tasks.fork(task, parent, &key, isolated)
            }
            Order::Lend { task, allow, limits } => self.tasks.lend(task, *allow, limits),
            Order::Deliver(delivery) => self.sealed.push_back(*delivery),
            Order::Join { task, child } => {
                self.reliance.tell(task, child);
                self.tasks.join(task, child)
            }
            Order::Call { id, task, call, isolate } => {
                let keyed = self.tasks.key(task, *call, isolate);
                let past =
                    if self.program.is_some() { self.run.replay().claim(keyed.intent.key) } else { Past::default() };
                self.ask(id, Asked { keyed, past, cancelled: false });
            }
            Order::Seal { id, isolate } => {
                if let Some(task) = self.tasks.parent(isolate) {
                    self.reliance.tell(task, isolate);
                    self.tasks.take_reads(task, isolate);
                }
                let change = self.tasks.branch(isolate).held_change();
                let stored = self.run.store().put_change(&change)?;
                // The script gets its ref, and a seal has no row.
                self.run.store().keep(self.run.id(), Held::Change(stored));
                let receipt = Receipt { changed: change.paths(), ..Answer::Ref(stored).into() };
                self.sealed.push_back(Delivery { call: id, effect: None, receipt });
            }
            Order::Cancel(id) => match self.asked.remove(&id) {
                Some(asked) => self.ask(id, Asked { cancelled: true, ..asked }),
                None => self.live.get(&id).into_iter().for_each(|(_, token)| token.cancel()),
            },
            Order::End(result) => return Ok(Some(Ended::Script(result))),
            Order::Refuse(failure) => return Ok(Some(Ended::Script(Err(failure)))),
        }
        Ok(None)
    }

    fn ask(&mut self, id: CallId, asked: Asked) {
        // A child's limit that has been raised since lets the call through.
        let lifted = asked.keyed.refusal.is_none()
            && asked.past.limit_met().is_some_and(|met| !asked.keyed.scope.ran_out_of_time(met));
        if let Some(position) =
            asked.past.replayable(&asked.keyed.intent, asked.keyed.call.deadlines, asked.cancelled).filter(|_| !lifted)
        {
            self.replayable.insert((position, id));
        }
        self.asked.insert(id, asked);
    }

    fn oldest_recorded(&mut self) -> Result<Option<Delivery>> {
        let call = loop {
            let Some((_, call)) = self.replayable.pop_first() else { return Ok(None) };
            let Asked { keyed, past, .. } = &self.asked[&call];
            // One that does not fit, or has to land again, stays asked, and so goes live.
            let is_displaced = past.current().is_some_and(|row| self.run.ledger().is_displaced(row.id));
            if !is_displaced
                && fits(self.run, keyed, past.attempts().last().and_then(|row| row.receipt.as_ref()?.change))?
            {
                break call;
            }
        };
        let Asked { keyed, past, .. } = self.asked.remove(&call).expect("a replayable call was asked");
        let row = past.into_last().unwrap_or_default();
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
        self.count(&receipt, true);
        self.reused.extend(receipt.is_result().then_some(row.id));
        let delivery = Delivery { call, effect: Some(row.id), receipt };
        self.learn(&keyed, &delivery);
        Ok(Some(delivery))
    }

    fn start_live(&mut self) {
        for (id, Asked { keyed, past, cancelled }) in std::mem::take(&mut self.asked) {
            let (keyed, token) = (Rc::new(keyed), self.run.stop().child_token());
            if cancelled {
                token.cancel();
            }
            self.live.insert(id, (keyed.clone(), token.clone()));
            let effect = Effect::new(self.run.clone(), id, keyed, past, token, self.program.is_some());
            let completions = self.completions.clone();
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
