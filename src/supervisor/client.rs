//! The host's end of a keeper: deadlines and stopping.

use std::{
    ops::ControlFlow,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::{Child, Command, Stdio},
    sync::Mutex,
    thread::JoinHandle,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::protocol::{Confinement, Job, KEEPER_NAME, Order, Reply, Stream, decode, encode};

/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(5);
/// A job whose output is no longer wanted gets this long to end by itself, so that its last words are kept.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Keepers that were told to go. Taking a mount namespace down is slow, so nobody waits for it.
static LEAVING: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// A keeper that was started before it was needed.
static EARLY: Mutex<Option<JoinHandle<Result<Spawned>>>> = Mutex::new(None);

type Spawned = (std::os::unix::net::UnixStream, Child);

/// Starting a keeper and its namespaces takes about as long as the rest of a run's start, so the two go side by side.
pub fn start_keeper_early() {
    if let Ok(mut early) = EARLY.lock() {
        early.get_or_insert_with(|| {
            std::thread::spawn(|| {
                // Signals are for the threads that the program means to have them.
                let _ = nix::sys::signal::SigSet::all().thread_block();
                spawn(true)
            })
        });
    }
}

fn spawn(offline_namespaces: bool) -> Result<Spawned> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(KEEPER_NAME).args(offline_namespaces.then_some("offline"));
    command.env_clear().envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    // Its own process group keeps a terminal's Ctrl-C from it while it starts.
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok((ours, command.spawn().context("cannot start a keeper process")?))
}

pub struct Keeper {
    socket: UnixStream,
    received: Vec<u8>,
    process: Option<Child>,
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
        pristine: bool,
        stopped: Option<Stop>,
    },
}

impl Keeper {
    /// The inner error is the kernel's refusal of this kind of confinement.
    pub async fn start(confinement: Confinement) -> Result<Result<Self, String>> {
        let is_offline = matches!(confinement, Confinement::Namespaces { network: false, .. });
        let early = EARLY.lock().ok().filter(|_| is_offline).and_then(|mut early| early.take()?.join().ok());
        let (ours, process) = early.unwrap_or_else(|| spawn(false))?;
        ours.set_nonblocking(true)?;
        let mut keeper = Self { socket: UnixStream::from_std(ours)?, received: Vec::new(), process: Some(process) };
        keeper.send(&Order::Confine(confinement)).await?;
        match keeper.receive().await? {
            Reply::Confined(result) => Ok(result.map(|()| keeper)),
            _ => bail!("a keeper spoke out of turn"),
        }
    }

    /// Returns when no process of the job is left. `output` breaks when it wants no more.
    pub async fn run(
        &mut self,
        job: Job,
        watch: Watch<'_>,
        mut output: impl FnMut(Stream, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<Ending> {
        self.send(&Order::Run(job)).await?;
        let mut limit = (Instant::now() + watch.timeout, Stop::Timeout);
        let mut heard = Instant::now();
        let (mut stopped, mut kill_at) = (None, None);
        loop {
            let silence = watch.idle.map(|idle| (heard + idle, Stop::Idle));
            let (due, reason) = silence.filter(|silence| silence.0 < limit.0).unwrap_or(limit);
            // Decided from the clock, since a flood of output would starve a timer.
            if stopped.is_none() && (watch.cancel.is_cancelled() || Instant::now() >= limit.0) {
                stopped = Some(if watch.cancel.is_cancelled() { Stop::Cancelled } else { limit.1 });
                kill_at = Some(Instant::now() + GRACE);
                self.send(&Order::Terminate).await?;
            }
            if kill_at.take_if(|at| watch.hurry.is_cancelled() || Instant::now() >= *at).is_some() {
                self.send(&Order::Kill).await?;
            }
            tokio::select! {
                biased;
                reply = self.receive() => match reply? {
                    Reply::Output(stream, bytes) => {
                        heard = Instant::now();
                        if output(stream, &bytes)?.is_break() && heard + LAST_WORDS < limit.0 {
                            limit = (heard + LAST_WORDS, Stop::Unwanted);
                        }
                    }
                    Reply::Exited { code, pristine } => return Ok(Ending::Exited { code, pristine, stopped }),
                    Reply::NotStarted(why) => return Ok(Ending::NotStarted(why)),
                    Reply::Confined(_) => bail!("a keeper spoke out of turn"),
                },
                () = watch.cancel.cancelled(), if stopped.is_none() => {}
                () = sleep_until(due), if stopped.is_none() => limit = (due, reason),
                () = watch.hurry.cancelled(), if kill_at.is_some() => {}
                () = sleep_until(kill_at.unwrap_or(due)), if kill_at.is_some() => {}
            }
        }
    }

    async fn send(&mut self, order: &Order) -> Result<()> {
        self.socket.write_all(&encode(order)?).await.context("a keeper process has gone")
    }

    /// Safe to cancel: what has arrived stays in the buffer.
    async fn receive(&mut self) -> Result<Reply> {
        loop {
            if let Some(reply) = decode(&mut self.received)? {
                return Ok(reply);
            }
            self.received.reserve(16 << 10);
            if self.socket.read_buf(&mut self.received).await.context("a keeper process has gone")? == 0 {
                bail!("a keeper process has gone; a program that embeds swarm must call `swarm::init()` first");
            }
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if let Ok(mut leaving) = LEAVING.lock() {
            leaving.retain_mut(|process| matches!(process.try_wait(), Ok(None)));
            leaving.extend(self.process.take());
        }
    }
}
