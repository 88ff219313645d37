//! Tells the user's `notify` command when a run ends or needs someone, from a thread of its own.

use std::{
    collections::HashSet,
    ops::ControlFlow,
    sync::mpsc::{self, RecvTimeoutError},
    time::Duration,
};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use crate::{
    engine::Host,
    exec::{Ending, Keeper, Process, Watch},
    model::{Bytes, Hash, Report, Status, Wait, count, excerpt, now, show_duration, tail},
    router::block_on,
    store::RunRecord,
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A question is left this long to the pause that usually follows it, so that one message tells of both.
const SETTLE: Duration = Duration::from_millis(500);

/// Returns what to call with the report, once that is on disk. None if the config has no `notify`.
pub fn start(host: &Host, run: &RunRecord) -> Option<impl FnOnce(&Report) + use<>> {
    host.settings.config.notify.first()?;
    let (end, ended) = mpsc::channel();
    let mut notifier = Notifier { host: host.clone(), run: run.clone(), tried: HashSet::new() };
    let thread = std::thread::spawn(move || {
        loop {
            let outcome = match ended.recv_timeout(SETTLE) {
                Ok(report) => notifier.tell_of_stop(&report),
                Err(RecvTimeoutError::Timeout) => notifier.tell_of_questions(),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            if let Err(error) = outcome {
                notifier.host.note(format!("the `notify` command failed: {error:#}"));
            }
        }
    });
    // All that waits for the command is the end of the process.
    Some(move |report: &Report| {
        let _ = end.send(report.clone());
        drop(end);
        let _ = thread.join();
    })
}

struct Notifier {
    host: Host,
    run: RunRecord,
    /// Questions that were passed on while the run was live. One that did not arrive is tried again when it stops.
    tried: HashSet<Hash>,
}

/// A wait keeps its id from one resume to the next. A limit that was raised and reached again has new flags.
fn subject_of(wait: &Wait) -> Hash {
    Hash::of(json!([wait.id, wait.flags]).to_string().as_bytes())
}

impl Notifier {
    fn tell_of_questions(&mut self) -> Result<()> {
        let mut open = self.host.store.waits(&self.run.id, true)?;
        open.retain(|asked| now() - asked.asked >= SETTLE.as_millis() as i64);
        let waiting: Vec<Wait> = open.into_iter().map(|asked| asked.wait).collect();
        let fresh: Vec<Hash> = waiting.iter().map(subject_of).filter(|subject| self.tried.insert(*subject)).collect();
        let report = Report { run: Some(self.run.id.clone()), status: Status::Running, waiting, ..Report::default() };
        self.tell(&report, fresh)
    }

    fn tell_of_stop(&self, report: &Report) -> Result<()> {
        let result = json!([report.status, report.value, report.error, report.changed, report.gates]);
        match report.status {
            // Whoever sent the signal knows, and wants the process gone.
            Status::Interrupted => Ok(()),
            Status::Paused => self.tell(report, report.waiting.iter().map(subject_of).collect()),
            _ => self.tell(report, vec![Hash::of(result.to_string().as_bytes())]),
        }
    }

    /// Does nothing unless one of the subjects is news.
    fn tell(&self, report: &Report, mut subjects: Vec<Hash>) -> Result<()> {
        let (store, run) = (&self.host.store, &self.run);
        if !subjects.is_empty() {
            let told = HashSet::<Hash>::from_iter(store.notices(&run.id)?);
            subjects.retain(|subject| !told.contains(subject));
        }
        if subjects.is_empty() {
            return Ok(());
        }
        let mut document = json!(report);
        (document["name"], document["workspace"]) = (json!(run.name), json!(run.workspace.to_string_lossy()));
        document["message"] = message(run, report).into();
        let outcome = block_on(self.run_command(&document));
        store.record_notice(&run.id, subjects, outcome.as_ref().err().map(|error| format!("{error:#}")));
        store.sync_blocking().and(outcome)
    }

    async fn run_command(&self, document: &Value) -> Result<()> {
        let Host { settings, halt, hurry, .. } = &self.host;
        let mut argv: Vec<Bytes> = settings.config.notify.iter().map(|word| word.as_str().into()).collect();
        argv[0] = Bytes::from_os(settings.dirs.expand(&settings.config.notify[0]));
        let job = Process {
            argv,
            env: settings.environment.clone(),
            // Not the workspace, whose files an agent may have written.
            cwd: Bytes::from_os(&settings.dirs.home),
            stdin: Bytes(self.host.masks().redact(format!("{document}\n").as_bytes())),
            ..Process::default()
        };
        let mut keeper = Keeper::unconfined().await?;
        let (watch, mut said) = (Watch { timeout: TIMEOUT, idle: None, cancel: halt, hurry }, Vec::new());
        let ending = keeper.run(job, async { Ok(()) }, watch, |_, piece| {
            said.extend_from_slice(piece);
            said.drain(..said.len().saturating_sub(64 << 10));
            Ok(ControlFlow::Continue(()))
        });
        match ending.await? {
            Ending::NotStarted(why) => bail!(why),
            Ending::Exited { stopped: Some(_), .. } if halt.is_cancelled() => bail!("it was interrupted"),
            Ending::Exited { stopped: Some(_), .. } => bail!("it did not end within {}", show_duration(TIMEOUT)),
            Ending::Exited { code: 0, .. } => Ok(()),
            Ending::Exited { code, .. } => bail!("it exited with {code}: {}", tail(&self.host.masks().redact(&said))),
        }
    }
}

/// A few lines for a person, short enough for any chat service.
fn message(run: &RunRecord, report: &Report) -> String {
    let state = if report.status == Status::Running { "needs an answer" } else { report.status.name() };
    let mut lines = vec![format!("{} (run {}): {state}", run.name, run.id)];
    lines.extend(report.error.iter().map(ToString::to_string));
    lines.extend(report.waiting.iter().take(3).map(|wait| format!("Waiting: {}", wait.message)));
    if let Some(more @ 1..) = report.waiting.len().checked_sub(3) {
        lines.push(format!("Waiting: and {more} more"));
    }
    match &report.value {
        Value::Null => {}
        Value::String(text) => lines.push(text.clone()),
        value => lines.push(value.to_string()),
    }
    if !report.changed.is_empty() {
        let verb = if report.staged.is_some() { "Staged" } else { "Changed" };
        lines.push(format!("{verb} {}: {}", count(report.changed.len(), "file"), report.changed.join(", ")));
    }
    let lines = lines.iter().map(|line| excerpt(line, 500).replace(char::is_control, ""));
    lines.collect::<Vec<_>>().join("\n")
}
