//! What a run's events add up to: lines that stay, and a picture of this moment.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use console::{StyledObject, style};

use super::{inert, one_line, say, summary::waiting, text::paint};
use crate::model::{
    Answer, EffectId, EffectInfo, Event, Outcome, Receipt, RunId, Wait, WaitKind, count, excerpt, show_duration,
    show_task,
};

/// An observer for commands that run no script.
pub fn say_notes(event: Event) {
    if let Event::Note(_) = event {
        say(&(Board::new(false, false).take(event, Instant::now()).unwrap_or_default() + "\n"));
    }
}

struct Running {
    info: EffectInfo,
    since: Instant,
    activity: String,
}

pub struct Board {
    /// With a live picture, what it shows needs no lines of its own.
    pub live: bool,
    /// Questions are put at a prompt, so they need no lines that say how to answer.
    pub prompts: bool,
    started: Instant,
    pub run: Option<RunId>,
    phase: String,
    running: BTreeMap<EffectId, Running>,
    pub waits: BTreeMap<u32, Wait>,
    done: u64,
    failed: u64,
    reused: u64,
    queued: usize,
}

impl Board {
    pub fn new(live: bool, prompts: bool) -> Self {
        let (run, phase, running, waits, done, failed, reused, queued) = Default::default();
        Self { live, prompts, started: Instant::now(), run, phase, running, waits, done, failed, reused, queued }
    }

    /// The line that the event leaves behind, if any.
    pub fn take(&mut self, event: Event, at: Instant) -> Option<String> {
        match event {
            Event::Began { run, name, resumed } => {
                let verb = if resumed { "resuming" } else { "running" };
                let line = format!("{verb} {} (run {run})", paint(one_line(&name)).bold());
                (self.run, self.started) = (Some(run), at);
                return Some(if self.phase.is_empty() { line } else { format!("{line}\n{}", self.phase_line()) });
            }
            Event::Phase(title) if one_line(&title) != self.phase => {
                self.phase = one_line(&title);
                // A script reaches its first phase before the run is admitted.
                return self.run.is_some().then(|| self.phase_line());
            }
            Event::Log(text) => return Some(inert(&text)),
            Event::Note(text) => return Some(format!("{} {}", paint("note:").yellow(), inert(&text))),
            Event::Started(info) => {
                let line = (!self.live && info.kind == "agent").then(|| format!("   start {}", title(&info)));
                self.running.insert(info.id, Running { info, since: at, activity: String::new() });
                return line;
            }
            Event::Activity { effect, text } => {
                let running = self.running.get_mut(&effect)?;
                running.activity = one_line(&text);
                return (!self.live).then(|| format!("         #{effect} {}", running.activity));
            }
            Event::Ended { effect, receipt } => return self.ended(effect, &receipt, at),
            Event::Waiting(wait) => {
                // A wait for quota can last hours, and must not look like a hang.
                let is_told = wait.kind == WaitKind::Quota || !self.prompts && wait.kind.needs_answer();
                let run = self.run.as_ref().filter(|_| is_told);
                let line = run.map(|run| waiting(run, &wait).trim_end().to_owned());
                self.waits.insert(wait.id, wait);
                return line;
            }
            Event::WaitOver(id) => drop(self.waits.remove(&id)),
            Event::Queued(queued) => self.queued = queued,
            Event::Reused(reused) => self.reused = reused,
            Event::Phase(_) | Event::Print(_) | Event::Stuck(_) | Event::Stopped { .. } | Event::Notified { .. } => {}
        }
        None
    }

    fn phase_line(&self) -> String {
        paint(format!("== {}", self.phase)).cyan().bold().to_string()
    }

    fn ended(&mut self, effect: EffectId, receipt: &Receipt, at: Instant) -> Option<String> {
        let Running { info, since, .. } = self.running.remove(&effect)?;
        // The journal has every effect, where a run's own observer hears only of those that are worth a line.
        let is_work = matches!(info.kind, "agent" | "exec" | "external" | "gate" | "review");
        if !is_work && receipt.is_ok() && receipt.change.is_none() {
            return None;
        }
        self.done += u64::from(receipt.is_ok());
        self.failed += u64::from(receipt.failure().is_some());
        let plain_command = info.kind == "exec" && receipt.is_ok() && receipt.changed.is_empty();
        if self.live && plain_command && at - since < Duration::from_secs(1) {
            return None;
        }
        let (word, detail) = outcome(receipt);
        let time = paint(show_duration(at - since)).dim();
        Some(format!("{:>8} {} {time}{detail}", word.for_stderr(), title(&info)))
    }

    /// At most `height` lines.
    pub fn picture(&self, height: usize) -> Vec<String> {
        const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
        let elapsed = self.started.elapsed();
        let spinner = paint(SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()]).cyan();
        let (mut lines, mut shown) = (Vec::new(), 0);
        for Running { info, since, activity } in self.running.values() {
            if lines.len() + 4 > height {
                break;
            }
            lines.push(format!("{:>8} {}", paint(show_duration(since.elapsed())).dim(), title(info)));
            lines.extend((!activity.is_empty()).then(|| format!("           {}", paint(activity).dim())));
            shown += 1;
        }
        lines.extend((shown < self.running.len()).then(|| format!("         and {} more", self.running.len() - shown)));
        let sleeping = self.waits.values().filter(|wait| wait.kind == WaitKind::Timer).count() as u64;
        let counts = [
            (self.running.len() as u64, "running"),
            (self.queued as u64, "queued"),
            (sleeping, "sleeping"),
            (self.waits.len() as u64 - sleeping, "waiting"),
            (self.done, "done"),
            (self.reused, "reused"),
            (self.failed, "failed"),
        ];
        let counts = counts.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}"));
        let phase = (!self.phase.is_empty()).then(|| paint(&self.phase).bold().to_string());
        let facts: Vec<_> = phase.into_iter().chain(counts).chain([show_duration(elapsed)]).collect();
        lines.push(format!("{spinner} {}", facts.join(" · ")));
        lines
    }
}

fn title(info: &EffectInfo) -> String {
    let task = Some(show_task(&info.task)).filter(|task| !info.label.contains(task));
    let task = task.map(|task| format!(" [{}]", one_line(&excerpt(&task, 40)))).unwrap_or_default();
    format!("{} {} {}{}", paint(format!("#{}", info.id)).dim(), info.kind, one_line(&info.label), paint(task).dim())
}

/// One word for how an effect ended, and what there is to add.
fn outcome(receipt: &Receipt) -> (StyledObject<&'static str>, String) {
    let kept = receipt.kept.map(|kept| format!(" (change kept as {})", kept.short())).unwrap_or_default();
    match (&receipt.outcome, &receipt.answer) {
        (Outcome::Ok, Answer::Gate(gate)) if gate.ok => (style("pass").green(), String::new()),
        (Outcome::Ok, Answer::Gate(_)) => (style("no").yellow(), String::new()),
        (Outcome::Ok, Answer::Review(review)) if !review.ok => (style("no").yellow(), String::new()),
        (Outcome::Ok, _) if receipt.changed.is_empty() => (style("ok").green(), String::new()),
        (Outcome::Ok, _) => (style("ok").green(), format!(" → {}", count(receipt.changed.len(), "file"))),
        (Outcome::Failed(failure), _) => {
            let first = excerpt(failure.message.lines().next().unwrap_or_default().trim_end_matches(':'), 300);
            (style("failed").red(), format!("\n         {}: {}", one_line(&failure.kind.0), one_line(&first)))
        }
        (Outcome::Cancelled, _) => (style("stopped").dim(), kept),
        (Outcome::Abandoned(why), _) => (style("stopped").yellow(), format!(": {}{kept}", one_line(why))),
    }
}
