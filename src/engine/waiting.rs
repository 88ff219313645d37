//! Parked calls: those that wait for a person, a higher limit or the clock.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokio::sync::Notify;

use super::{
    effect::Effect,
    run::{Run, next},
};
use crate::{
    model::{
        Answer, Event, Hash, Kind, Millis, Question, Receipt, RunId, Wait, WaitKind, list, millis, plain_text,
        show_duration,
    },
    store::{Asked, Store},
    verify::read_answer,
};

/// Answers arrive through the journal, from any process.
const POLL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Waits {
    /// The id of each subject, and when it was first waited for.
    known: RefCell<HashMap<Hash, (u32, Millis)>>,
    last_id: Cell<u32>,
    /// Each with the number of calls that it holds up.
    open: RefCell<BTreeMap<u32, (Wait, usize)>>,
    /// The parked calls that the run would rather pause than stay up for.
    stuck: Cell<usize>,
    pub changed: Notify,
}

impl Waits {
    pub fn new(earlier: Vec<Asked>) -> Self {
        let last_id = earlier.iter().map(|asked| asked.wait.id).max().unwrap_or(0).into();
        let known = earlier.into_iter().map(|asked| (asked.subject, (asked.wait.id, asked.asked))).collect();
        Self { known: RefCell::new(known), last_id, ..Self::default() }
    }

    /// What the run is waiting for, if none of its `live` calls can get any further.
    pub fn all_stuck(&self, live: usize) -> Option<Vec<Wait>> {
        (self.stuck.get() == live).then(|| self.open.borrow().values().map(|(wait, _)| wait.clone()).collect())
    }

    pub fn parked(&self) -> usize {
        self.open.borrow().values().map(|(_, calls)| calls).sum()
    }

    pub fn includes(&self, kind: WaitKind) -> bool {
        self.open.borrow().values().any(|(wait, _)| wait.kind == kind)
    }

    fn identify(&self, subject: Hash, now: Millis) -> (u32, Millis) {
        *self.known.borrow_mut().entry(subject).or_insert_with(|| (next(&self.last_id), now))
    }
}

/// The call is parked while this lives.
pub struct Parked<'a> {
    run: &'a Run,
    id: u32,
    stuck: bool,
}

impl<'a> Parked<'a> {
    fn new(run: &'a Run, wait: Wait, stays_up: bool) -> Self {
        let (waits, id) = (&run.waits, wait.id);
        let mut open = waits.open.borrow_mut();
        let (wait, calls) = open.entry(id).or_insert((wait, 0));
        if *calls == 0 {
            run.host.tell(Event::Waiting(wait.clone()));
        }
        *calls += 1;
        waits.stuck.set(waits.stuck.get() + usize::from(!stays_up));
        waits.changed.notify_one();
        Self { run, id, stuck: !stays_up }
    }
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        let waits = &self.run.waits;
        waits.stuck.set(waits.stuck.get() - usize::from(self.stuck));
        let mut open = waits.open.borrow_mut();
        if let Some((wait, calls)) = open.get_mut(&self.id) {
            *calls -= 1;
            if *calls == 0 {
                // What a stopped run has asked can still be answered.
                if wait.kind.needs_answer() && !self.run.stop.is_cancelled() {
                    self.run.store().close_waits(&self.run.id, Some(self.id));
                }
                open.remove(&self.id);
                self.run.host.tell(Event::WaitOver(self.id));
            }
        }
    }
}

impl Effect {
    pub fn park(
        &self,
        subject: Hash,
        kind: WaitKind,
        message: String,
        flags: Option<String>,
        stays_up: bool,
    ) -> Parked<'_> {
        let (id, _) = self.run.waits.identify(subject, self.run.host.clock.now());
        Parked::new(&self.run, Wait { id, kind, message, question: None, flags }, stays_up)
    }

    /// None if `timeout` passed first. It counts from when `subject` was first asked, by any owner of the run.
    pub async fn put_to_person(
        &self,
        subject: Hash,
        kind: WaitKind,
        message: String,
        question: Option<Question>,
        timeout: Option<Duration>,
    ) -> Result<Option<Value>> {
        let (run, store, clock) = (&self.run, self.run.store(), &self.run.host.clock);
        let (id, asked) = run.waits.identify(subject, clock.now());
        let message = String::from_utf8_lossy(&run.host.secrets().redact(message.as_bytes())).into_owned();
        let (wait, mut parked) = (Wait { id, kind, message, question, flags: None }, None);
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(millis(clock.now() - asked)));
            let answer = store.answer_to(&run.id, id)?;
            if answer.is_some() || left == Some(Duration::ZERO) {
                return Ok(answer);
            }
            if parked.is_none() {
                store.open_wait(&run.id, &Asked { subject, wait: wait.clone(), asked });
                store.sync().await?;
                parked =
                    Some(Parked::new(run, wait.clone(), !run.host.no_wait && (run.host.attended || timeout.is_some())));
            } else if let Some(left) = left.filter(|_| clock.is_virtual()) {
                // A test answers at once or never.
                self.unless_cancelled(clock.sleep(left)).await?;
            } else {
                self.unless_cancelled(tokio::time::sleep(left.map_or(POLL, |left| left.min(POLL)))).await?;
            }
        }
    }

    pub async fn ask(&self, question: &Question) -> Result<Receipt> {
        let timeout = self.keyed.call.deadlines.timeout;
        let subject = Hash::of_parts(&[&self.keyed.intent.key.0, &self.past.0.len().to_le_bytes()]);
        let answer = self
            .put_to_person(subject, WaitKind::Question, question.text.clone(), Some(question.clone()), timeout)
            .await?;
        Ok(match answer.or_else(|| question.default.clone()) {
            Some(answer) => Answer::Value(answer).into(),
            None => {
                let message =
                    format!("nobody answered within {}; give a `default`", show_duration(timeout.unwrap_or_default()));
                Receipt { expired: Some(self.keyed.call.deadlines), ..Kind::TIMEOUT.because(message).into() }
            }
        })
    }
}

#[derive(Clone, Copy)]
pub enum Reply<'a> {
    Approve,
    Reject,
    Text(&'a str),
}

/// Answers one of a run's open waits. An approval needs no `id` when it is the only one.
pub fn answer(store: &Store, run: &RunId, id: Option<u32>, reply: Reply) -> Result<Wait> {
    let mut open: Vec<Wait> = store.waits(run, true)?.into_iter().map(|asked| asked.wait).collect();
    open.retain(|wait| id.map_or(wait.kind == WaitKind::Approval, |id| wait.id == id));
    let wait = match (open.as_slice(), id) {
        ([wait], _) => wait,
        ([], Some(id)) => {
            bail!("run {run} is not waiting for an answer to {id}; `swarm runs show {run}` says what it waits for")
        }
        ([], None) => bail!("run {run} is not waiting for an approval; `swarm runs show {run}` says what it waits for"),
        (several, _) => {
            bail!("run {run} is waiting for approvals {}; name one", list(several.iter().map(|wait| wait.id)))
        }
    };
    let value = match (reply, &wait.question) {
        (Reply::Approve | Reply::Reject, None) => matches!(reply, Reply::Approve).into(),
        (Reply::Text(text), Some(question)) => {
            read_answer(question, text).map_err(|why| anyhow!("that answer does not fit: {why}"))?
        }
        (Reply::Text(_), None) => {
            bail!("{} is an approval; use `swarm approve {run} {0}` or `swarm reject {run} {0}`", wait.id)
        }
        (_, Some(_)) => bail!("{} is a question; use `swarm answer {run} {0} VALUE`", wait.id),
    };
    ensure!(store.record_answer(run, wait.id, &value)?, "{} has just been answered", wait.id);
    Ok(wait.clone())
}

/// For what a person types at a prompt: yes or no for an approval, and nothing for a question's default.
pub fn answer_as_typed(store: &Store, run: &RunId, wait: &Wait, typed: &str) -> Result<()> {
    let default = wait.question.as_ref().and_then(|question| question.default.as_ref()).map(plain_text);
    let reply = match (&wait.question, typed.to_lowercase().as_str()) {
        (None, "y" | "yes") => Reply::Approve,
        (None, "n" | "no") => Reply::Reject,
        (None, _) => bail!("type yes or no"),
        (Some(_), "") => Reply::Text(default.as_deref().context("type an answer")?),
        (Some(_), _) => Reply::Text(typed),
    };
    answer(store, run, Some(wait.id), reply).map(drop)
}
