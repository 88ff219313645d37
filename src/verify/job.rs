//! Whether a command or an agent succeeded.

use crate::{
    agent::{Setback, Signatures, Transcript},
    model::{Deadlines, Failure, Globs, Kind, list, show_duration},
    supervisor::{OUTPUT_LIMIT, Stop},
    workspace::{Harvest, conflict},
};

/// How a job's process ended.
#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub code: i32,
    pub stopped: Option<Stop>,
    pub overflowed: bool,
    /// The end of its errors, or else of its output.
    pub last_words: String,
}

fn with_last_words(message: String, words: &str) -> String {
    if words.is_empty() { message } else { format!("{message}:\n{words}") }
}

impl Exit {
    /// Why the host cut the job short, if it did.
    pub fn cut_short(&self, name: &str, deadlines: Deadlines) -> Option<Failure> {
        let after = |limit: Option<_>| show_duration(limit.unwrap_or_default());
        match self.stopped {
            _ if self.overflowed => Some(Kind::OUTPUT_LIMIT.because(format!(
                "{name} printed more than {} MiB to one stream, of which the start and the end are kept; have it write to a file",
                OUTPUT_LIMIT >> 20
            ))),
            Some(Stop::Timeout) => Some(Kind::TIMEOUT.because(format!(
                "{name} was stopped after {}; raise `timeout` if it needs longer",
                after(deadlines.timeout)
            ))),
            Some(Stop::Idle) => Some(Kind::TIMEOUT.because(format!(
                "{name} was stopped after {} of silence; raise `idle` if it needs longer",
                after(deadlines.idle)
            ))),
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
    (!harvest.moved.is_empty())
        .then(|| conflict(&harvest.moved, &format!("changed outside this run while {name} worked")))
}

#[derive(Debug, PartialEq)]
pub enum Judgement {
    Answered,
    Failed(Failure),
    /// The pool could not serve, which says nothing about the call.
    Unserved(Setback, String),
}

/// Agents exit 0 after failing, and print errors while succeeding, so the stream's terminal event is read first.
pub fn judge_agent(
    name: &str,
    exit: &Exit,
    deadlines: Deadlines,
    transcript: &Transcript,
    signatures: &Signatures,
) -> Judgement {
    if let Some(failure) = exit.cut_short(name, deadlines) {
        return Judgement::Failed(failure);
    }
    let (words, stated) = match &transcript.ending {
        Some(Err(failed)) => (failed.message.as_str(), failed.setback),
        Some(Ok(())) if exit.code == 0 && transcript.answer.trim().is_empty() => {
            return Judgement::Failed(Kind::CONTENT.because(format!("{name} gave an empty answer")));
        }
        Some(Ok(())) if exit.code == 0 => return Judgement::Answered,
        _ => (exit.last_words.as_str(), None),
    };
    match stated.or_else(|| signatures.find(words)) {
        Some(setback) => Judgement::Unserved(setback, words.into()),
        None if exit.code != 0 => Judgement::Failed(
            Kind::EXIT.because(with_last_words(format!("{name} exited with code {}", exit.code), words)),
        ),
        None => Judgement::Failed(
            Kind::CONTENT.because(with_last_words(format!("{name} ended without finishing its turn"), words)),
        ),
    }
}
