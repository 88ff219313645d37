//! One live call: its row in the journal, its limits, and what it has seen so far.

use std::{cell::Cell, rc::Rc};

use anyhow::Result;
use tokio::sync::{OwnedMutexGuard, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::{Host, Keyed, Past, Run, branch::Branch, errors::unless_cancelled, script::CallId};
use crate::{
    model::{Allow, Deadlines, EffectId, EffectInfo, Event, Hash, Limit, Outcome, Receipt, WaitKind},
    store::Store,
};

pub struct Effect {
    run: Rc<Run>,
    call: CallId,
    keyed: Rc<Keyed>,
    past: Past,
    cancel: CancellationToken,
    /// The branch's turn, if the work had to take it early.
    turn: Cell<Option<OwnedMutexGuard<()>>>,
    /// The journal's row for the current attempt, once it has one.
    id: Cell<Option<EffectId>>,
    announced: Cell<bool>,
    limited: bool,
}

impl Effect {
    pub fn new(
        run: Rc<Run>,
        call: CallId,
        keyed: Rc<Keyed>,
        past: Past,
        cancel: CancellationToken,
        limited: bool,
    ) -> Self {
        let (turn, id, announced) = Default::default();
        Self { run, call, keyed, past, cancel, turn, id, announced, limited }
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn host(&self) -> &Host {
        self.run.host()
    }

    pub fn store(&self) -> &Store {
        self.run.store()
    }

    pub fn call(&self) -> CallId {
        self.call
    }

    pub fn keyed(&self) -> &Keyed {
        &self.keyed
    }

    pub fn branch(&self) -> &Rc<Branch> {
        &self.keyed.branch
    }

    pub fn deadlines(&self) -> Deadlines {
        self.keyed.call.deadlines
    }

    pub fn allow(&self) -> &Allow {
        self.keyed.scope.allow()
    }

    pub fn past(&self) -> &Past {
        &self.past
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    pub async fn reserve(&self) -> Result<()> {
        if self.limited && !self.past.is_counted() {
            self.within(&[Limit::Effects]).await?;
            self.run.budget().spend(|spent| spent.effects += 1);
        }
        Ok(())
    }

    /// The host's own gates are held to the limits on what agents spend, and to no others.
    fn reached(&self, limits: &[Limit]) -> Option<(Limit, f64)> {
        let binding = limits.iter().filter(|limit| self.limited || **limit != Limit::Time);
        binding.into_iter().find_map(|limit| self.run.budget().spent().reached(self.run.budget().limits(), &[*limit]))
    }

    /// Parks the call for good if one of these limits is used up: only a resume can raise it.
    async fn within(&self, limits: &[Limit]) -> Result<()> {
        let Some((limit, most)) = self.reached(limits) else {
            return Ok(());
        };
        let (name, more) = (limit.name(), (most * 2.0).ceil().max(1.0));
        let shown = limit.show(most);
        let (message, flags) = (format!("the `{name}` limit of {shown} is used up"), format!("--limit {name}={more}"));
        let _parked =
            self.run.waits().park_for(Hash::of(name.as_bytes()), WaitKind::Limit, message, Some(flags), false);
        self.unless_cancelled(std::future::pending()).await
    }

    /// Waits for a process slot, of the run and of each child script that the call is in.
    pub async fn slot(&self, limits: &[Limit]) -> Result<Vec<SemaphorePermit<'_>>> {
        loop {
            self.within(limits).await?;
            let mut permits = Vec::new();
            for lent in self.keyed.scope.process_limits() {
                permits.push(self.unless_cancelled(lent.acquire()).await??);
            }
            let permit = self.run.budget().slot(self.host(), &self.cancel).await?;
            // A limit may have run out in the queue. A parked call must not hold a slot.
            if self.reached(limits).is_none() {
                permits.push(permit);
                return Ok(permits);
            }
        }
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        unless_cancelled(&self.cancel, work).await
    }

    /// The attempt's id. The first use queues its intent.
    pub fn id(&self) -> Result<EffectId> {
        if let Some(id) = self.id.get() {
            return Ok(id);
        }
        let journal = self.run.journal();
        let mut id = journal.next_effect();
        // An earlier owner may have opened a view under this id, and died before its intent was on disk.
        while self.run.executor().dir().unfinished_dir(id).exists() {
            id = journal.next_effect();
        }
        journal.begin(id, &self.keyed, &self.past)?;
        self.id.set(Some(id));
        Ok(id)
    }

    pub fn has_id(&self, id: EffectId) -> bool {
        self.id.get() == Some(id)
    }

    /// Goes on under the row of an attempt that an earlier owner began.
    pub fn resume_as(&self, id: EffectId) {
        self.id.set(Some(id));
    }

    /// Shows the attempt to whoever watches.
    pub fn announce(&self) -> Result<EffectId> {
        let (id, intent) = (self.id()?, &self.keyed.intent);
        if !self.announced.replace(true) {
            self.run.steering().watch(id, &self.cancel);
            self.host().tell(Event::Started(EffectInfo {
                id,
                kind: intent.kind.name(),
                label: intent.label.clone(),
                task: intent.task.clone(),
            }));
        }
        Ok(id)
    }

    /// For work that was paid for, or cannot be repeated: after this, no crash loses it.
    pub async fn secure(&self, receipt: &Receipt) -> Result<()> {
        self.store().record_proposal(self.run.id(), self.id()?, receipt);
        self.store().sync().await
    }

    pub fn report_end(&self, receipt: &Receipt) -> Result<()> {
        if self.announced.get() || receipt.change.is_some() || receipt.failure().is_some() {
            self.host().tell(Event::Ended { effect: self.announce()?, receipt: Box::new(receipt.clone()) });
            self.run.steering().forget(self.id()?);
        }
        Ok(())
    }

    /// Ends an attempt that gave no result. The next one gets its own row.
    pub fn abandon(&self, receipt: Receipt) -> Result<()> {
        self.store().record_receipt(self.run.id(), self.id()?, &receipt, 0);
        self.report_end(&receipt)?;
        self.id.set(None);
        self.announced.set(false);
        Ok(())
    }

    /// What to record for a job that was stopped through the call's token.
    pub fn cancelled_outcome(&self) -> Outcome {
        if self.run.stop().is_cancelled() { Outcome::Abandoned("the run stopped".into()) } else { Outcome::Cancelled }
    }

    /// Takes the branch's turn early, and holds it until the receipt.
    pub async fn hold_turn(&self) {
        self.turn.set(Some(self.branch().turn().lock_owned().await));
    }

    pub fn take_turn(&self) -> Option<OwnedMutexGuard<()>> {
        self.turn.take()
    }
}
