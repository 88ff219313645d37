//! One live call: its row in the journal, its limits, and what it has seen so far.

use std::{cell::Cell, fmt, rc::Rc};

use anyhow::Result;
use tokio::sync::{OwnedMutexGuard, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::{Branch, Host, Keyed, Past, Run, VERDICT_TASK};
use crate::{
    model::{
        Allow, Deadlines, EffectId, EffectInfo, Event, Hash, Kind, Limit, Outcome, Receipt, WaitKind, masked_receipt,
        masked_request, now,
    },
    store::{Landing, Store},
};

/// Raised at any wait of a call whose task was cancelled, or whose run is stopping.
#[derive(Debug)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}

pub struct Effect {
    run: Rc<Run>,
    keyed: Keyed,
    cancel: CancellationToken,
    /// A person has cancelled it.
    revoked: Cell<bool>,
    /// The branch's turn, if the work had to take it early.
    turn: Cell<Option<OwnedMutexGuard<()>>>,
    /// The journal's row for the current attempt, once it has one.
    id: Cell<Option<EffectId>>,
    announced: Cell<bool>,
}

impl Effect {
    pub fn new(run: Rc<Run>, keyed: Keyed) -> Self {
        let (cancel, (revoked, turn, id, announced)) = (run.stop().child_token(), Default::default());
        Self { run, keyed, cancel, revoked, turn, id, announced }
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
        &self.keyed.past
    }

    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Cancels it at a person's request, if `id` is the attempt that they can see.
    pub fn revoke(&self, id: EffectId) -> bool {
        let is_meant = self.announced.get() && self.has_id(id);
        if is_meant {
            self.revoked.set(true);
            self.cancel.cancel();
        }
        is_meant
    }

    fn is_scripts(&self) -> bool {
        self.keyed.intent.task != VERDICT_TASK
    }

    pub async fn reserve(&self) -> Result<()> {
        if self.is_scripts() && !self.past().is_counted() {
            self.within(&[Limit::Effects]).await?;
            self.run.budget().spend(|spent| spent.effects += 1);
        }
        Ok(())
    }

    /// The host's own gates are held to the limits on what agents spend, and to no others.
    fn reached(&self, limits: &[Limit]) -> Option<(Limit, f64)> {
        let mut binding = limits.iter().filter(|limit| self.is_scripts() || **limit != Limit::Time);
        binding.find_map(|limit| self.run.budget().reached(*limit))
    }

    /// Parks the call for good if one of these limits is used up: only a resume can raise it.
    async fn within(&self, limits: &[Limit]) -> Result<()> {
        let Some((limit, most)) = self.reached(limits) else { return Ok(()) };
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
            let permit = self.run.budget().slot(self.host(), &self.cancel).await.ok_or(Cancelled)?;
            // A limit may have run out in the queue. A parked call must not hold a slot.
            if self.reached(limits).is_none() {
                permits.push(permit);
                return Ok(permits);
            }
        }
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Cancelled.into()),
            output = work => Ok(output),
        }
    }

    /// The attempt's id. The first use queues its bodies and then its intent, in place of any attempt that stands.
    pub fn id(&self) -> Result<EffectId> {
        if let Some(id) = self.id.get() {
            return Ok(id);
        }
        let mut id = self.run.next_effect();
        // An earlier owner may have opened a view under this id, and died before its intent was on disk.
        while self.run.executor().dir().unfinished_dir(id).exists() {
            id = self.run.next_effect();
        }
        let (masks, mut intent) = (self.host().masks(), self.keyed.intent.clone());
        let request = masked_request(&self.keyed.call.request, &masks);
        if !masks.is_empty() {
            intent.request = request.to_json();
        }
        request.bodies().iter().try_for_each(|body| self.store().put(&body.bytes).map(drop))?;
        self.past().current().inspect(|row| self.store().supersede(self.run.id(), row.id));
        self.store().record_intent(self.run.id(), id, intent, now());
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
            let (kind, label, task) = (intent.kind.name(), intent.label.clone(), intent.task.clone());
            self.host().tell(Event::Started(EffectInfo { id, kind, label, task }));
        }
        Ok(id)
    }

    /// For work that was paid for, or cannot be repeated: after this, no crash loses it.
    pub async fn secure(&self, receipt: &Receipt) -> Result<()> {
        self.store().record_proposal(self.run.id(), self.id()?, &masked_receipt(receipt.clone(), &self.host().masks()));
        self.store().sync().await
    }

    /// Gives its result the next position, in one write with the end of its landing.
    pub fn end(&self, mut receipt: Receipt, landing: Option<Landing>) -> Result<Receipt> {
        if receipt.outcome == Outcome::Cancelled && self.revoked.get() {
            receipt = receipt.refused(Kind::REJECTED.because("it was cancelled with `swarm cancel`"));
        }
        let (id, position) = (self.id()?, self.run.next_position());
        match landing {
            Some(landing) => self.store().end_landing(&landing, receipt.is_ok(), Some((&receipt, position))),
            None => self.store().record_receipt(self.run.id(), id, &receipt, position),
        }
        Ok(receipt)
    }

    pub fn report_end(&self, receipt: &Receipt) -> Result<()> {
        if self.announced.get() || receipt.change.is_some() || receipt.failure().is_some() {
            self.host().tell(Event::Ended { effect: self.announce()?, receipt: Box::new(receipt.clone()) });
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

    /// Takes the branch's turn early, and holds it until the receipt.
    pub async fn hold_turn(&self) {
        self.turn.set(Some(self.branch().turn().lock_owned().await));
    }

    pub fn take_turn(&self) -> Option<OwnedMutexGuard<()>> {
        self.turn.take()
    }
}
