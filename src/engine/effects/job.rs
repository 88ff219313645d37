//! Runs one process for an effect: its environment, its output and its receipt.

use std::ops::ControlFlow;

use anyhow::Result;

use super::live_log::LiveLog;
use crate::{
    engine::{Effect, Run},
    exec::{Capture, Ending, Keeper, Process, Stop, Stream, Watch},
    model::{Access, Bytes, Change, Deadlines, Exec, Failure, Kind, Outcome, Receipt, tail},
    store::{BlobWriter, Store},
    verify::Exit,
};

/// Where a job's streams go.
pub enum Listen<'a> {
    Apart,
    /// Apart, and not in the effect's log, since the process is not its own.
    Aside,
    /// Both to stdout, in the order in which they came.
    Together,
    /// Apart, and stdout is also handed over as it comes: as it is, and masked.
    Live(Listener<'a>),
}

type Listener<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

/// Adds what any job gets, and the secrets that this one names, to its environment.
pub fn finish_environment(run: &Run, mut job: Process, access: &Access) -> Process {
    let settings = &run.host().settings;
    job.env.0.retain(|name, _| !run.header().allow.secrets.contains(name));
    job.env.merge(settings.environment.only(&access.secrets));
    job.env.set("PWD", job.cwd.as_path());
    job.env.set("SWARM_DEPTH", (settings.depth() + 1).to_string());
    job
}

/// Puts a command's own arguments, variables and input into a job.
pub fn with_command(mut job: Process, exec: &Exec) -> Process {
    job.argv.clone_from(&exec.argv);
    job.env.0.extend(exec.env.clone());
    job.stdin = exec.stdin.as_ref().map(|stdin| Bytes(stdin.bytes.to_vec())).unwrap_or_default();
    job
}

/// The caller has queued the intent; the program runs once that is on disk.
pub async fn supervise(
    effect: &Effect,
    keeper: &mut Keeper,
    job: Process,
    deadlines: Deadlines,
    mut listen: Listen<'_>,
) -> Result<Exit> {
    let (store, secrets) = (effect.store(), effect.run().fresh_masks()?);
    tracing::debug!(program = ?job.argv.first(), cwd = ?job.cwd, "starting a process");
    let clearance = async {
        // Handing the journal to its own thread takes time, and is worth it only while other jobs need this one.
        if effect.run().budget().has_one_job() { store.sync_blocking() } else { store.sync().await }?;
        effect.unless_cancelled(async {}).await
    };
    let mut captures = [(); 2].map(|()| Capture::new(store.blob_writer()));
    // Each stream is redacted alone, as a secret may be cut in two by the other's output.
    let mut redactors = [(); 2].map(|()| secrets.redactor());
    let id = (!matches!(listen, Listen::Aside)).then(|| effect.id()).transpose()?;
    let log = LiveLog::new(id.map(|id| store.live_log(effect.run().id(), id)), matches!(listen, Listen::Live(_)));
    let mut fault = None;
    let mut take = |stream: Stream, raw: &[u8], last: bool| {
        let piece = redactors[stream as usize].feed(raw, last);
        let place = if matches!(listen, Listen::Together) { 0 } else { stream as usize };
        let capture = &mut captures[place];
        // Stopping an agent here would throw away its last words, which its keeper can still record.
        fault = fault.take().or(capture.feed(&piece).err());
        if capture.overflowed() {
            return Ok(ControlFlow::Break(()));
        }
        log.feed(place, &piece);
        if let (Listen::Live(listener), Stream::Stdout) = (&mut listen, stream) {
            return Ok(listener(raw, &piece));
        }
        Ok(ControlFlow::Continue(()))
    };
    let timeout = deadlines.timeout.unwrap_or(Deadlines::COMMAND);
    let watch = Watch { timeout, idle: deadlines.idle, cancel: effect.cancellation(), hurry: &effect.host().hurry };
    let ending = log.during(keeper.run(job, clearance, watch, |stream, piece| take(stream, piece, false))).await?;
    tracing::debug!(?ending, "a process has ended");
    let (code, stopped) = match ending {
        Ending::NotStarted(why) => return invalid(why),
        Ending::Exited { code, stopped } => (code, stopped),
    };
    [Stream::Stdout, Stream::Stderr].into_iter().try_for_each(|stream| take(stream, b"", true).map(drop))?;
    fault.map_or_else(|| exit_of(store, code, stopped, captures), |fault| Err(fault.into()))
}

/// `captures` have all of its stdout and stderr, masked.
pub fn exit_of(store: &Store, code: i32, stopped: Option<Stop>, captures: [Capture<BlobWriter>; 2]) -> Result<Exit> {
    let [mut stdout, mut stderr] = captures;
    let last_words = tail(if stderr.is_empty() { stdout.tail() } else { stderr.tail() });
    let overflowed = stdout.overflowed() || stderr.overflowed();
    let keep = |capture: Capture<BlobWriter>| {
        let printed = Some(capture).filter(|capture| !capture.is_empty());
        printed.map(|it| it.finish().map_or_else(|ends| store.put(&ends), BlobWriter::finish)).transpose()
    };
    Ok(Exit { code, stopped, overflowed, last_words, stdout: keep(stdout)?, stderr: keep(stderr)?, ..Exit::default() })
}

/// The receipt of a job that has ended, but for its answer. Its change is stored whether or not it may land.
pub fn conclude(effect: &Effect, exit: &Exit, change: &Change, failure: Option<Failure>) -> Result<Receipt> {
    let wanted = if failure.is_some() || exit.was_cancelled() { change.changes_files() } else { !change.is_empty() };
    let stored = wanted.then(|| effect.store().put_change(change)).transpose()?;
    if exit.was_cancelled() {
        let has_stopped = effect.run().stop().is_cancelled();
        let outcome = if has_stopped { Outcome::Abandoned("the run stopped".into()) } else { Outcome::Cancelled };
        return Ok(Receipt { outcome, kept: stored, ..Receipt::default() });
    }
    let expired = failure.as_ref().filter(|failure| failure.kind == Kind::TIMEOUT).map(|_| effect.deadlines());
    let receipt = Receipt { change: stored, changed: change.paths(), expired, ..Receipt::default() };
    Ok(match failure {
        Some(Failure { kind, message, site }) => {
            let failure = Failure { kind, message: message + &exit.circumstances(), site };
            Receipt { withheld: exit.withheld.clone(), ..receipt }.refused(failure)
        }
        None => receipt,
    })
}

pub fn invalid<T>(message: String) -> Result<T> {
    Err(Kind::INVALID.because(message).into())
}
