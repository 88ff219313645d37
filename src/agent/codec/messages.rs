//! Events as the messages that every model API takes, and back again.
//!
//! What a vendor has no place for becomes a marker, which a model can read and swarm can recognise.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Said;

const OPENING: &str = "[The start of this conversation is not on record]";
const INTERRUPTION: &str = "[Request interrupted by user]";
const COMPACTION: &str = "[A note on the conversation so far]\n";
const NO_RESULT: &str = "[No result: the call was interrupted]";
/// Wraps the input of a tool that takes plain text.
const RAW_INPUT: &str = "raw_input";

#[derive(Debug, Serialize)]
pub struct Message {
    role: &'static str,
    text: Option<String>,
    calls: Vec<Call>,
}

#[derive(Debug, Serialize)]
struct Call {
    id: String,
    name: String,
    arguments: String,
    raw: Option<String>,
    result: String,
    failed: bool,
}

impl Message {
    fn new(role: &'static str, text: Option<&str>) -> Self {
        Self { role, text: text.map(Into::into), calls: Vec::new() }
    }
}

impl Call {
    fn unanswered(id: String, name: &str, input: &str) -> Self {
        let raw = serde_json::from_str::<Map<_, _>>(input).is_err().then(|| input.to_owned());
        let arguments = raw.as_ref().map_or(input.into(), |raw| json!({ RAW_INPUT: raw }).to_string());
        Self { id, name: identifier(name, 64), arguments, raw, result: NO_RESULT.into(), failed: true }
    }
}

/// What every API takes as a name or an id.
fn identifier(text: &str, longest: usize) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if text.is_empty() { "_".into() } else { text.chars().take(longest).map(plain).collect() }
}

impl Said {
    /// The first is the user's, none is blank, and each call has an id of its own and a result.
    pub fn as_messages(events: &[Self]) -> Vec<Message> {
        let (mut messages, mut places, mut taken) = (Vec::<Message>::new(), HashMap::new(), HashSet::new());
        let mut takes_calls = false;
        for event in events {
            match event {
                Self::User { text } | Self::Assistant { text } if text.trim().is_empty() => continue,
                Self::Other { .. } => continue,
                Self::User { text } => messages.push(Message::new("user", Some(text))),
                Self::Assistant { text } => messages.push(Message::new("assistant", Some(text))),
                Self::Interruption => messages.push(Message::new("user", Some(INTERRUPTION))),
                Self::Compaction { text } => messages.push(Message::new("user", Some(&format!("{COMPACTION}{text}")))),
                Self::ToolCall { id, name, input } => {
                    messages.extend((!takes_calls).then(|| Message::new("assistant", None)));
                    let (mut unique, mut serial) = (identifier(id, 40), taken.len()..);
                    while !taken.insert(unique.clone()) {
                        unique = format!("call_{}", serial.next().unwrap_or_default());
                    }
                    let last = messages.len() - 1;
                    places.insert(id, (last, messages[last].calls.len()));
                    messages[last].calls.push(Call::unanswered(unique, name, input));
                }
                Self::ToolResult { id, text, failed } => {
                    let Some(&(message, call)) = places.get(id) else { continue };
                    let call = &mut messages[message].calls[call];
                    (call.result, call.failed) = match call.result.as_str() {
                        NO_RESULT => (text.clone(), *failed),
                        earlier => (format!("{earlier}\n{text}"), call.failed || *failed),
                    };
                }
            }
            takes_calls = matches!(event, Self::Assistant { .. } | Self::ToolCall { .. });
        }
        if messages.first().is_none_or(|first| first.role != "user") {
            messages.insert(0, Message::new("user", Some(OPENING)));
        }
        messages
    }

    /// Turns a marker back into what it stood for.
    pub(super) fn unmarked(self) -> Option<Self> {
        Some(match self {
            Self::User { text } if text == OPENING => return None,
            Self::ToolResult { text, .. } if text == NO_RESULT => return None,
            Self::User { text } if text == INTERRUPTION => Self::Interruption,
            Self::User { text } if text.starts_with(COMPACTION) => {
                Self::Compaction { text: text[COMPACTION.len()..].into() }
            }
            Self::ToolCall { id, name, input } => {
                let fields = serde_json::from_str::<Map<_, Value>>(&input).ok().filter(|fields| fields.len() == 1);
                let raw = fields.and_then(|fields| Some(fields.get(RAW_INPUT)?.as_str()?.to_owned()));
                Self::ToolCall { id, name, input: raw.unwrap_or(input) }
            }
            event => event,
        })
    }
}
