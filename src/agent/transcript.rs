//! The neutral events of one agent call, and what they add up to.

use serde::Deserialize;

use super::{Meter, Setback};
use crate::model::{Amounts, Usage};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum AgentEvent {
    /// What the agent is doing, for people.
    Activity {
        text: String,
    },
    Session {
        id: String,
    },
    Model {
        name: String,
    },
    /// The latest is the answer.
    Answer {
        text: String,
    },
    /// These are summed.
    Usage(Amounts),
    Meter(Meter),
    Done,
    Failed(Failed),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Failed {
    pub message: String,
    pub setback: Option<Setback>,
    /// Seconds since 1970.
    pub resets_at: Option<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Transcript {
    pub answer: String,
    pub session: Option<String>,
    pub model: Option<String>,
    pub usage: Amounts,
    /// The latest of each window.
    pub meters: Vec<Meter>,
    /// None until a terminal event comes.
    pub ending: Option<Result<(), Failed>>,
}

impl Transcript {
    pub fn take(&mut self, event: AgentEvent) {
        match event {
            AgentEvent::Activity { .. } => {}
            AgentEvent::Session { id } => self.session = Some(id),
            AgentEvent::Model { name } => self.model = Some(name),
            AgentEvent::Answer { text } => self.answer = text,
            // A negative figure would take from what the other events reported.
            AgentEvent::Usage(usage) => self.usage = self.usage.plus(&Usage::new(usage, Amounts::default()).amounts),
            AgentEvent::Meter(meter) => {
                self.meters.retain(|old| old.minutes != meter.minutes);
                self.meters.push(meter);
            }
            AgentEvent::Done => self.ending = Some(Ok(())),
            AgentEvent::Failed(failed) => self.ending = Some(Err(failed)),
        }
    }
}

/// Cuts a stream into lines, wherever its pieces end.
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Lines {
    /// With `last`, an unfinished line counts too.
    pub fn feed(&mut self, piece: &[u8], last: bool, mut each: impl FnMut(&[u8])) {
        for part in piece.split_inclusive(|byte| *byte == b'\n').chain(last.then_some(&b"\n"[..])) {
            self.0.extend_from_slice(part);
            if part.ends_with(b"\n") {
                let line = std::mem::take(&mut self.0);
                Some(line.trim_ascii()).filter(|line| !line.is_empty()).map(&mut each);
            }
        }
    }
}
