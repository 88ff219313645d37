//! Whether a command or an agent succeeded.

use super::{NonAnswer, non_answer};
use crate::{
    agent::{Setback, Signatures, Transcript},
    exec::{Harvest, OUTPUT_LIMIT, Stop},
    model::{Answer, Deadlines, Failure, Globs, Hash, Kind, Millis, Withheld, excerpt, list, show_duration, tail},
};

/// How a job's process ended, and what it printed.
#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub code: i32,
    pub stopped: Option<Stop>,
    pub overflowed: bool,
    /// The end of its errors, or else of its output.
    pub last_words: String,
    pub stdout: Option<Hash>,
    pub stderr: Option<Hash>,
    pub withheld: Vec<Withheld>,
    /// Many programs ask a name server in passing, so this is only mentioned.
    pub was_refused_lookup: bool,
    /// What else may be why it failed.
    pub remarks: Vec<String>,
}

fn with_last_words(message: String, words: &str) -> String {
    if words.is_empty() { message } else { format!("{message}:\n{words}") }
}

impl Exit {
    pub fn is_clean(&self) -> bool {
        self.code == 0 && self.stopped.is_none()
    }

    pub fn was_cancelled(&self) -> bool {
        self.stopped == Some(Stop::Cancelled)
    }

    /// Lines to follow its failure, each after a line break.
    pub fn circumstances(&self) -> String {
        const MOST: usize = 20;
        let mut lines = self.remarks.clone();
        lines.extend(self.withheld.iter().take(MOST).map(ToString::to_string));
        lines.extend(self.withheld.get(MOST).map(|_| format!("swarm withheld {} more", self.withheld.len() - MOST)));
        if self.was_refused_lookup && self.withheld.is_empty() {
            lines.push(
                "swarm withheld the name server; a program that uses no proxy needs `--allow network:all`".into(),
            );
        }
        lines.iter().map(|line| format!("\n{line}")).collect()
    }

    pub fn answer(&self) -> Answer {
        Answer::Command { code: self.code, stdout: self.stdout, stderr: self.stderr }
    }

    /// Why the host cut the job short, if it did.
    pub fn cut_short(&self, name: &str, deadlines: Deadlines) -> Option<Failure> {
        let stopped = |limit: Option<_>, of: &str, option: &str| {
            let after = show_duration(limit.unwrap_or_default());
            Kind::TIMEOUT.because(format!("{name} was stopped after {after}{of}; raise `{option}` if it needs longer"))
        };
        match self.stopped {
            _ if self.overflowed => Some(Kind::OUTPUT_LIMIT.because(format!(
                "{name} printed more than {} MiB to one stream, of which the start and the end are kept; have it write to a file",
                OUTPUT_LIMIT >> 20
            ))),
            Some(Stop::Timeout) => Some(stopped(deadlines.timeout, "", "timeout")),
            Some(Stop::Idle) => Some(stopped(deadlines.idle, " of silence", "idle")),
            _ => None,
        }
    }
}

/// A command is judged by its exit code, never by what it printed.
pub fn judge_exit(name: &str, exit: &Exit, deadlines: Deadlines) -> Option<Failure> {
    let failed =
        || Kind::EXIT.because(with_last_words(format!("{name} exited with code {}", exit.code), &exit.last_words));
    exit.cut_short(name, deadlines).or_else(|| (exit.code != 0).then(failed))
}

pub fn judge_change(name: &str, harvest: &Harvest, write: &Globs, ceiling: &Globs) -> Option<Failure> {
    if !harvest.holding_secrets.is_empty() {
        let paths = list(&harvest.holding_secrets);
        return Some(Kind::DENIED.because(format!("{name} wrote a secret into {paths}; list such files in `scratch`")));
    }
    if !harvest.out_of_scope.is_empty() {
        let (field, scope) = match harvest.out_of_scope.iter().all(|path| write.matches(path)) {
            true => ("allow.write", ceiling),
            false => ("write", write),
        };
        let paths = list(&harvest.out_of_scope);
        return Some(Kind::SCOPE.because(format!(
            "{name} changed {paths}, but may write {scope}; widen `{field}`, or list by-products in `scratch`"
        )));
    }
    harvest.lost.clone()
}

#[derive(Debug, PartialEq)]
pub enum Judgement {
    Answered,
    /// The CLI says that it has answered, and the text does not look so.
    Doubted(NonAnswer),
    Failed(Failure),
    Unserved(Unserved),
}

/// The pool could not serve, which says nothing about the call.
#[derive(Debug, PartialEq)]
pub struct Unserved {
    pub setback: Setback,
    pub resets: Option<Millis>,
    pub message: String,
}

/// Agents exit 0 after failing, and print errors while succeeding. So a CLI with events is judged by those and its exit
/// code alone, and one without by its text too.
pub fn judge_agent(
    name: &str,
    exit: &Exit,
    deadlines: Deadlines,
    transcript: &Transcript,
    worked: bool,
    signatures: &Signatures,
) -> Judgement {
    let unserved = |setback, resets_at: Option<i64>, words: &str| {
        let resets = resets_at.map(|seconds| seconds.saturating_mul(1000));
        Judgement::Unserved(Unserved { setback, resets, message: excerpt(words, 200) })
    };
    let failed = |kind: Kind, how: &str, words: &str| {
        Judgement::Failed(kind.because(with_last_words(format!("{name} {how}"), words)))
    };
    if let Some(failure) = exit.cut_short(name, deadlines) {
        return Judgement::Failed(failure);
    }
    let (answer, has_events) = (transcript.answer.trim(), !signatures.without_events);
    let (words, setback, resets_at) = match (&transcript.ending, non_answer(answer, worked, signatures)) {
        (Some(Err(it)), _) => (it.message.as_str(), it.setback.or_else(|| signatures.find(&it.message)), it.resets_at),
        (_, Some(NonAnswer::Error(Some(setback)))) if !has_events => return unserved(setback, None, answer),
        (Some(Ok(())), None) if exit.code == 0 => return Judgement::Answered,
        (Some(Ok(())), Some(doubt)) if exit.code == 0 && has_events => return Judgement::Doubted(doubt),
        (Some(Ok(())), Some(fault)) if exit.code == 0 => {
            return failed(Kind::CONTENT, fault.describe(), &tail(answer.as_bytes()));
        }
        // Its last words would be the answer, which may be about anything.
        _ if has_events && exit.stderr.is_none() && !answer.is_empty() => (exit.last_words.as_str(), None, None),
        _ => (exit.last_words.as_str(), signatures.find(&exit.last_words), None),
    };
    match setback {
        Some(setback) => unserved(setback, resets_at, words),
        None if exit.code != 0 => failed(Kind::EXIT, &format!("exited with code {}", exit.code), words),
        None => failed(Kind::CONTENT, "ended without finishing its turn", words),
    }
}
