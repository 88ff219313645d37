//! The neutral events of one agent call, and what they add up to.

use std::borrow::Cow;

use serde::Deserialize;

use super::{Meter, Parser, Setback};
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

/// Makes a transcript of a CLI's stdout as it comes.
pub struct StreamReader<'a> {
    /// Without one, all of the output is the answer.
    parser: Option<Parser>,
    tell: &'a dyn Fn(&str),
    lines: Lines,
    plain: Vec<u8>,
    transcript: Transcript,
    has_failed: bool,
    unreadable: Option<anyhow::Error>,
}

impl<'a> StreamReader<'a> {
    /// `tell` gets what the agent is doing.
    pub fn new(parser: Option<Parser>, tell: &'a dyn Fn(&str)) -> Self {
        let (lines, plain, transcript, has_failed, unreadable) = Default::default();
        Self { parser, tell, lines, plain, transcript, has_failed, unreadable }
    }

    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Plain lines are told from the `masked` stream, since a secret may have several.
    pub fn feed(&mut self, raw: &[u8], masked: &[u8]) {
        self.plain.extend(if self.parser.is_none() { raw } else { &[] });
        self.read(if self.parser.is_none() { masked } else { raw }, false);
    }

    fn read(&mut self, piece: &[u8], last: bool) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.feed(piece, last, |line| match self.parser {
            // A spinner's frames end in a carriage return, and the line is written over them.
            Some(_) => without_escapes(line)
                .rsplit(|byte| *byte == b'\r')
                .map(<[u8]>::trim_ascii)
                .find(|it| !it.is_empty())
                .map_or((), |it| self.parse(Some(it))),
            None => (self.tell)(&String::from_utf8_lossy(line)),
        });
        self.lines = lines;
    }

    fn parse(&mut self, line: Option<&[u8]>) {
        // One line that a connector trips over must not cost the work that is under way.
        let events = self
            .parser
            .as_mut()
            .and_then(|parser| parser(line).map_err(|error| self.unreadable.get_or_insert(error)).ok());
        for event in events.unwrap_or_default() {
            match &event {
                AgentEvent::Activity { text } => (self.tell)(text),
                AgentEvent::Failed(_) => self.has_failed = true,
                _ => {}
            }
            self.transcript.take(event);
        }
    }

    /// With the connector's first error, if it had one.
    pub fn finish(mut self) -> (Transcript, Option<anyhow::Error>) {
        self.read(b"", true);
        self.parse(None);
        if self.parser.is_none() {
            let answer = String::from_utf8_lossy(&without_escapes(&self.plain)).trim_end().into();
            (self.transcript.answer, self.transcript.ending) = (answer, Some(Ok(())));
        }
        (self.transcript, self.unreadable)
    }
}

/// CLIs colour their output, set the terminal's title and hide its cursor, even when they write to a pipe.
fn without_escapes(text: &[u8]) -> Cow<'_, [u8]> {
    let has_any = b"\x1b\x07\x08".iter().any(|byte| text.contains(byte));
    if has_any { anstream::adapter::strip_bytes(text).into_vec().into() } else { text.into() }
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
