//! The path of one live call, from admission to receipt.

use std::{cell::Cell, fmt, rc::Rc, time::Duration};

use anyhow::Result;
use tokio::sync::OwnedMutexGuard;
use tokio_util::sync::CancellationToken;

use super::{
    CallId, Delivery,
    replay::Past,
    run::{Run, next},
    tasks::Keyed,
};
use crate::{
    admission::admit,
    model::{
        Allow, Answer, EffectId, EffectInfo, Event, Failure, Hash, Kind, Limit, Outcome, Receipt, Request, WaitKind,
        millis, now, show_duration,
    },
    workspace::Moment,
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
    pub run: Rc<Run>,
    pub call: CallId,
    pub keyed: Rc<Keyed>,
    pub past: Past,
    pub cancel: CancellationToken,
    /// When its view opened, and its branch's count of changes then.
    pub built_on: Cell<Option<(Moment, u64)>>,
    /// For a gate, how many paths the run had changed when it began.
    pub changes_before_gate: Cell<Option<usize>>,
    /// The branch's turn, if the work had to take it early.
    pub turn: Cell<Option<OwnedMutexGuard<()>>>,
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
        Self {
            run,
            call,
            keyed,
            past,
            cancel,
            built_on: Cell::default(),
            changes_before_gate: Cell::default(),
            turn: Cell::default(),
            id: Cell::default(),
            announced: Cell::default(),
            limited,
        }
    }

    /// Sends exactly one completion.
    pub async fn perform(self) {
        let result = Box::pin(self.attempt()).await;
        let _ = self.run.completed.send((self.call, result));
    }

    /// Nothing is awaited after a receipt gets its position, so the script gets results in the journal's order.
    async fn attempt(&self) -> Result<Option<Delivery>> {
        let receipt = match self.in_simulation(Box::pin(self.work())).await {
            Ok(receipt) => receipt,
            Err(error) if error.is::<Cancelled>() && self.run.stop.is_cancelled() => return Ok(None),
            Err(error) if error.is::<Cancelled>() => Outcome::Cancelled.into(),
            Err(error) => error.downcast::<Failure>()?.into(),
        };
        if matches!(receipt.outcome, Outcome::Abandoned(_)) {
            self.abandon(receipt)?;
            return Ok(None);
        }
        let receipt = self.settle(receipt).await?;
        Ok(Some(Delivery { call: self.call, effect: self.id.get(), receipt }))
    }

    async fn work(&self) -> Result<Receipt> {
        let (run, request, clock) = (&self.run, &self.keyed.call.request, &self.run.host.clock);
        if let Some(row) = self.past.cut_off().filter(|row| row.basis == self.keyed.intent.basis)
            && let Some(finished) = row.proposal.as_ref().filter(|proposal| proposal.is_result())
        {
            self.id.set(Some(row.id));
            // Its layer was built for a tree that may have moved since.
            return Ok(Receipt { layers: Vec::new(), ..*finished.clone() });
        }
        self.unless_cancelled(self.reserve()).await??;
        // A child may call its parent's gates, whatever they run.
        let is_runs_gate = matches!(request, Request::Gate { name, definition } if run.is_gate(name, definition));
        admit(request, if is_runs_gate { &run.header.allow } else { self.allow() }, !self.keyed.branch.is_checkout())?;
        if let Some(refusal) = self.keyed.refusal.clone().map_or_else(
            || request.acts().then(|| self.obsolete()).transpose().map(Option::flatten),
            |refusal| Ok(Some(refusal)),
        )? {
            return Err(refusal.into());
        }
        Ok(match request {
            Request::Exec(exec) if exec.external && clock.is_virtual() => self.pretend(exec)?,
            Request::Exec(exec) if exec.external => Box::pin(self.external(exec)).await?,
            Request::Exec(exec) => Box::pin(self.command(exec)).await?,
            Request::Agent(agent) => Box::pin(self.agent(agent)).await?,
            Request::Gate { name, definition } => Box::pin(self.gate(name, definition)).await?,
            Request::Review(review) => Box::pin(self.review(review, &Ok)).await?,
            Request::Pools => Answer::Value(serde_json::to_value(Box::pin(run.router.statuses(false)).await?)?).into(),
            Request::Pick(wanted, session) => Answer::Value(serde_json::to_value(
                Box::pin(run.pick(&self.demand(wanted, self.session_named(session.as_ref())?, Vec::new())?)).await?,
            )?)
            .into(),
            Request::AddGate { name, definition } => self.add_gate(name, definition)?,
            Request::Steering => self.guidance()?,
            Request::Expand(child) | Request::Check(child) => Answer::Ref(child.source.hash).into(),
            Request::Ask(question) => Box::pin(self.ask(question)).await?,
            Request::Apply(change) => self.apply(*change)?,
            Request::Read(path) => Box::pin(self.read(path)).await?,
            Request::List(globs) => Box::pin(self.list(globs)).await?,
            Request::Write { path, data } => Box::pin(self.write(path, Some(data))).await?,
            Request::Remove(path) => Box::pin(self.write(path, None)).await?,
            Request::Put(data) => Answer::Ref(data.hash).into(),
            Request::Get(hash) => {
                run.store().copy_blob(*hash, &mut std::io::sink()).map(|()| Answer::Blob(*hash))?.into()
            }
            Request::Sleep(duration) => {
                let left = duration.saturating_sub(self.resume_or_begin()?);
                let message = format!("a sleep that has {} left", show_duration(left));
                let _parked = self.park(self.keyed.intent.key, WaitKind::Timer, message, None, !run.host.no_wait);
                if !left.is_zero() {
                    self.unless_cancelled(clock.sleep(left)).await?;
                }
                Receipt::default()
            }
            Request::Now => Answer::Value((clock.now() as f64 / 1000.0).into()).into(),
            Request::Budget => Answer::Value(self.keyed.scope.budget(run.spent().left(&run.limits))).into(),
        })
    }

    pub fn allow(&self) -> &Allow {
        &self.keyed.scope.allow
    }

    async fn reserve(&self) -> Result<()> {
        if self.limited && !self.past.is_counted() {
            self.within(&[Limit::Effects]).await?;
            self.run.spend(|spent| spent.effects += 1);
        }
        Ok(())
    }

    pub fn is_beyond(&self, limits: &[Limit]) -> bool {
        self.reached(limits).is_some()
    }

    /// The host's own gates are held to the limits on what agents spend, and to no others.
    fn reached(&self, limits: &[Limit]) -> Option<(Limit, f64)> {
        let binding = limits.iter().filter(|limit| self.limited || **limit != Limit::Time);
        binding.into_iter().find_map(|limit| self.run.spent().reached(&self.run.limits, &[*limit]))
    }

    /// Parks the call for good if one of these limits is used up: only a resume can raise it.
    pub async fn within(&self, limits: &[Limit]) -> Result<()> {
        let Some((limit, most)) = self.reached(limits) else {
            return Ok(());
        };
        let (name, more) = (limit.name(), (most * 2.0).ceil().max(1.0));
        let shown = limit.show(most);
        let (message, flags) = (format!("the `{name}` limit of {shown} is used up"), format!("--limit {name}={more}"));
        let _parked = self.park(Hash::of(name.as_bytes()), WaitKind::Limit, message, Some(flags), false);
        self.unless_cancelled(std::future::pending()).await
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => Err(Cancelled.into()),
            output = work => Ok(output),
        }
    }

    /// The attempt's id. The first use queues its bodies and then its intent.
    pub fn id(&self) -> Result<EffectId> {
        if let Some(id) = self.id.get() {
            return Ok(id);
        }
        let (store, mut id) = (self.run.store(), next(&self.run.last_effect));
        // An earlier owner may have opened a view under this id, and died before its intent was on disk.
        while self.run.shelf.unfinished_dir(id).exists() {
            id = next(&self.run.last_effect);
        }
        self.keyed.call.request.bodies().iter().try_for_each(|body| store.put(&body.bytes).map(drop))?;
        self.past.0.last().filter(|row| !row.superseded).inspect(|row| store.supersede(&self.run.id, row.id));
        store.record_intent(&self.run.id, id, self.keyed.intent.clone(), now());
        self.id.set(Some(id));
        Ok(id)
    }

    /// How long ago the call began, if that was under an earlier owner.
    fn resume_or_begin(&self) -> Result<Duration> {
        let earlier = self.past.cut_off().inspect(|row| self.id.set(Some(row.id)));
        self.id().map(|_| earlier.map_or(Duration::ZERO, |row| millis(now() - row.started)))
    }

    /// Shows the attempt to whoever watches.
    pub fn announce(&self) -> Result<EffectId> {
        let (id, intent) = (self.id()?, &self.keyed.intent);
        if !self.announced.replace(true) {
            self.run.steering.watch(id, &self.cancel);
            self.run.host.tell(Event::Started(EffectInfo {
                id,
                kind: intent.kind,
                label: intent.label.clone(),
                task: intent.task.clone(),
            }));
        }
        Ok(id)
    }

    pub fn report_end(&self, receipt: &Receipt) -> Result<()> {
        if self.announced.get() || receipt.change.is_some() || receipt.failure().is_some() {
            self.run.host.tell(Event::Ended { effect: self.announce()?, receipt: Box::new(receipt.clone()) });
            self.run.steering.forget(self.id()?);
        }
        Ok(())
    }

    /// Ends an attempt that gave no result. The next one gets its own row.
    pub fn abandon(&self, receipt: Receipt) -> Result<()> {
        self.run.store().record_receipt(&self.run.id, self.id()?, &receipt, 0);
        self.report_end(&receipt)?;
        self.id.set(None);
        self.announced.set(false);
        Ok(())
    }

    /// What to record for a job that was stopped through the call's token.
    pub fn cancelled_outcome(&self) -> Outcome {
        if self.run.stop.is_cancelled() { Outcome::Abandoned("the run stopped".into()) } else { Outcome::Cancelled }
    }

    /// Whether the task's tree is still what the view showed.
    pub fn is_current(&self, (moment, changes): (Moment, u64)) -> bool {
        self.run.workspace.is_still(&moment) && self.keyed.branch.changes() == changes
    }

    pub fn invalid<T>(message: String) -> Result<T> {
        Err(Kind::INVALID.because(message).into())
    }
}
