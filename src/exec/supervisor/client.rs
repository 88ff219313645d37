//! The host's end of a keeper: deadlines and stopping.

use std::{net::TcpListener, ops::ControlFlow, sync::Mutex, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe::{Receiver, Sender},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    descriptors,
    fork_server::{self, Line},
    protocol::{Confinement, Order, Process, Refusal, Reply, Stream, decode, encode},
};
use crate::model::{Bytes, HEARTBEAT, awake};

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// A job whose output is no longer wanted gets this long to end by itself, so that its last words are kept.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// A keeper that was started before it was needed.
static EARLY: Mutex<Option<Line>> = Mutex::new(None);

/// Lets the first keeper make its namespaces while the host gets ready. Call it before any thread starts.
pub fn start_keeper_early() {
    // A fault shows again, with its cause, when a keeper is needed.
    if let Ok(mut early) = EARLY.lock() {
        *early = fork_server::fork_from_host().and_then(|()| fork_server::new_keeper(true)).ok();
    }
}

pub struct Keeper {
    orders: Sender,
    replies: Receiver,
    received: Vec<u8>,
    is_pristine: bool,
    listeners: Vec<TcpListener>,
    /// Why its jobs' calls are not intercepted.
    blindness: Option<String>,
    refusals: Vec<Refusal>,
}

pub struct Watch<'a> {
    pub timeout: Duration,
    pub idle: Option<Duration>,
    pub cancel: &'a CancellationToken,
    /// Skips what is left of the grace period.
    pub hurry: &'a CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Timeout,
    Idle,
    Cancelled,
    Unwanted,
}

#[derive(Debug)]
pub enum Ending {
    NotStarted(String),
    /// A death by signal has the code 128 plus the signal's number.
    Exited {
        code: i32,
        stopped: Option<Stop>,
    },
}

impl Keeper {
    /// The inner error is the kernel's refusal of this kind of confinement. `record` is the file for a recorded process.
    pub async fn start(confinement: Confinement, record: Option<Bytes>) -> Result<Result<Self, String>> {
        let is_offline = matches!(confinement, Confinement::Namespaces { services: Some(_), .. });
        let has_proxy = is_offline || matches!(confinement, Confinement::Landlock { services: Some(_), .. });
        let early = EARLY.lock().ok().filter(|_| is_offline).and_then(|mut early| early.take());
        let line = early.map_or_else(|| fork_server::new_keeper(false), Ok).context("cannot start a keeper process")?;
        let (orders, replies) =
            (Sender::from_owned_fd(line.orders.into())?, Receiver::from_owned_fd(line.replies.into())?);
        let (received, listeners, blindness, refusals) = Default::default();
        let mut keeper = Self { orders, replies, received, is_pristine: false, listeners, blindness, refusals };
        keeper.send(&Order::Confine(confinement, record)).await?;
        match keeper.receive().await? {
            Reply::Confined(Err(why)) => Ok(Err(why)),
            Reply::Confined(Ok(blindness)) => {
                let sent = has_proxy.then(|| descriptors::receive(line.listeners)).transpose()?;
                let (_, listeners) = sent.flatten().unwrap_or_default();
                Ok(Ok(Self { listeners: listeners.into_iter().map(Into::into).collect(), blindness, ..keeper }))
            }
            _ => bail!("a keeper spoke out of turn"),
        }
    }

    /// For an outward action, which runs as the user would run it.
    pub async fn unconfined() -> Result<Self> {
        Self::start(Confinement::None, None).await?.map_err(anyhow::Error::msg)
    }

    /// Whether its last process ended, and left nothing in its private folders.
    pub fn is_pristine(&self) -> bool {
        self.is_pristine
    }

    /// The proxy's, and then the services'. None for a job with the machine's own network.
    pub fn take_listeners(&mut self) -> Vec<TcpListener> {
        std::mem::take(&mut self.listeners)
    }

    pub fn blindness(&self) -> Option<&str> {
        self.blindness.as_deref()
    }

    /// Of its last process.
    pub fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    /// Returns when no process of the job is left. `output` breaks when it wants no more.
    ///
    /// The keeper prepares the job while `clearance` is awaited. If that fails, the program does not run, and the
    /// keeper is of no further use.
    pub async fn run(
        &mut self,
        job: Process,
        clearance: impl Future<Output = Result<()>>,
        watch: Watch<'_>,
        mut output: impl FnMut(Stream, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<Ending> {
        (self.is_pristine, self.refusals) = (false, Vec::new());
        self.send(&Order::Prepare(job)).await?;
        clearance.await?;
        self.send(&Order::Go).await?;
        let (mut heard, mut stopped, mut kill_at) = (awake(), None, None);
        let mut limit = (heard + watch.timeout, Stop::Timeout);
        loop {
            let silence = watch.idle.map(|idle| (heard + idle, Stop::Idle));
            let (now, (due, reason)) = (awake(), silence.filter(|silence| silence.0 < limit.0).unwrap_or(limit));
            // Decided from the clock, since a flood of output would starve a timer.
            if stopped.is_none() && (watch.cancel.is_cancelled() || now >= limit.0) {
                stopped = Some(if watch.cancel.is_cancelled() { Stop::Cancelled } else { limit.1 });
                kill_at = Some(now + GRACE);
                self.send(&Order::Terminate).await?;
            }
            if kill_at.take_if(|at| watch.hurry.is_cancelled() || now >= *at).is_some() {
                self.send(&Order::Kill).await?;
            }
            let nap = if stopped.is_none() { due.saturating_sub(now).min(HEARTBEAT) } else { HEARTBEAT };
            tokio::select! {
                biased;
                reply = self.receive() => match reply? {
                    Reply::Output(stream, bytes) => {
                        heard = awake();
                        if output(stream, &bytes)?.is_break() && heard + LAST_WORDS < limit.0 {
                            limit = (heard + LAST_WORDS, Stop::Unwanted);
                        }
                    }
                    Reply::Exited { code, signalled, pristine } => {
                        self.is_pristine = pristine;
                        return Ok(Ending::Exited { code, stopped: stopped.filter(|_| signalled) });
                    }
                    Reply::Refused(refusals) => self.refusals = refusals,
                    Reply::NotStarted(why) => return Ok(Ending::NotStarted(why)),
                    _ => bail!("a keeper spoke out of turn"),
                },
                () = watch.cancel.cancelled(), if stopped.is_none() => {}
                () = watch.hurry.cancelled(), if kill_at.is_some() => {}
                () = sleep(nap) => if awake() >= due {
                    limit = (due, reason);
                },
            }
        }
    }

    async fn send(&mut self, order: &Order) -> Result<()> {
        // If the keeper has gone, its last reply says why.
        let _ = self.orders.write_all(&encode(order)?).await;
        Ok(())
    }

    /// Safe to cancel: what has arrived stays in the buffer.
    async fn receive(&mut self) -> Result<Reply> {
        loop {
            match decode(&mut self.received)? {
                Some(Reply::Fault(why)) => bail!("{why}"),
                Some(reply) => return Ok(reply),
                None => {}
            }
            self.received.reserve(16 << 10);
            if self.replies.read_buf(&mut self.received).await.context("a keeper process has gone")? == 0 {
                bail!("a keeper process has gone");
            }
        }
    }
}
