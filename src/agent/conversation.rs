//! The events of a conversation, in terms that fit any vendor, and the rule that shortens a long one.

use std::collections::{HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::model::Carried;

/// The most text that is handed to another CLI: about 100,000 tokens, which leaves any current model room to work.
pub const CAPACITY: usize = 400 << 10;
/// In a history that is too long, no one event keeps more than this.
const LONGEST_EVENT: usize = 16 << 10;

/// A connector may leave it out.
type Text = String;

/// `Other` is something that only its own vendor can use, such as signed reasoning. Its `text` says what it was.
#[serde_with::apply(Text => #[serde(default)], bool => #[serde(default)])]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Said {
    User { text: Text },
    Assistant { text: Text },
    ToolCall { id: String, name: String, input: Text },
    ToolResult { id: String, text: Text, failed: bool },
    Interruption,
    Compaction { text: Text },
    Other { text: Text },
}

impl Said {
    pub fn speaker(&self) -> &'static str {
        match self {
            Self::User { .. } => "user",
            Self::Assistant { .. } => "assistant",
            Self::ToolCall { .. } => "tool call",
            Self::ToolResult { failed: true, .. } => "tool failure",
            Self::ToolResult { .. } => "tool result",
            Self::Interruption => "interruption",
            Self::Compaction { .. } => "compaction",
            Self::Other { .. } => "other",
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::ToolCall { name, input, .. } => format!("{name} {input}"),
            Self::Interruption => String::new(),
            Self::User { text }
            | Self::Assistant { text }
            | Self::ToolResult { text, .. }
            | Self::Compaction { text }
            | Self::Other { text } => text.clone(),
        }
    }

    /// Every event costs a little, even one with no text.
    fn size(&self) -> usize {
        64 + self.text().len()
    }

    /// Keeps the start and the end of a long text.
    fn clip(&mut self) -> bool {
        let (text, is_input) = match self {
            Self::ToolCall { input, .. } => (input, true),
            Self::User { text }
            | Self::Assistant { text }
            | Self::ToolResult { text, .. }
            | Self::Compaction { text } => (text, false),
            Self::Interruption | Self::Other { .. } => return false,
        };
        if text.len() <= LONGEST_EVENT {
            return false;
        }
        let (start, end) =
            (text.floor_char_boundary(LONGEST_EVENT / 2), text.ceil_char_boundary(text.len() - LONGEST_EVENT / 2));
        text.replace_range(start..end, &format!("\n[{} bytes left out]\n", end - start));
        if is_input {
            *text = serde_json::json!({ "shortened": text }).to_string();
        }
        true
    }
}

/// Takes a history of any length, one event at a time, and keeps what fits.
///
/// What fits is kept whole. Otherwise long events lose their middles, and then the oldest events go, but for the first.
#[derive(Default)]
pub struct Shortener {
    first: Option<Said>,
    rest: VecDeque<Said>,
    size: usize,
    clipping: bool,
    carried: Carried,
}

impl Shortener {
    pub fn push(&mut self, mut event: Said) {
        if matches!(event, Said::Other { .. }) {
            self.carried.left_out += 1;
            return;
        }
        if !self.clipping && self.size + event.size() > CAPACITY {
            self.clipping = true;
            self.carried.clipped +=
                self.first.iter_mut().chain(&mut self.rest).map(|event| u64::from(event.clip())).sum::<u64>();
            self.size = self.first.iter().chain(&self.rest).map(Said::size).sum();
        }
        self.carried.clipped += u64::from(self.clipping && event.clip());
        self.size += event.size();
        match self.first {
            None => self.first = Some(event),
            Some(_) => self.rest.push_back(event),
        }
        while let Some(oldest) = self.rest.pop_front_if(|_| self.size > CAPACITY) {
            self.size -= oldest.size();
            self.carried.dropped += 1;
        }
    }

    pub fn finish(mut self) -> (Vec<Said>, Carried) {
        // No vendor takes a result without its call.
        let (mut calls, before) = (HashSet::new(), self.rest.len());
        let mut is_whole = |event: &Said| {
            if let Said::ToolCall { id, .. } = event {
                calls.insert(id.clone());
            }
            !matches!(event, Said::ToolResult { id, .. } if !calls.contains(id))
        };
        // The first stays whatever it is, but may be a call.
        self.first.as_ref().map(&mut is_whole);
        self.rest.retain(is_whole);
        let orphans = (before - self.rest.len()) as u64;
        *(if self.carried.dropped > 0 { &mut self.carried.dropped } else { &mut self.carried.left_out }) += orphans;
        let gap = (self.carried.dropped > 0).then(|| Said::Compaction {
            text: format!("{} earlier events were left out here, for length.", self.carried.dropped),
        });
        (self.first.into_iter().chain(gap).chain(self.rest).collect(), self.carried)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shorten(events: impl IntoIterator<Item = Said>) -> (Vec<Said>, Carried) {
        let mut shortener = Shortener::default();
        events.into_iter().for_each(|event| shortener.push(event));
        shortener.finish()
    }

    #[test]
    fn a_history_that_fits_loses_only_what_no_other_vendor_can_take() {
        let kept =
            [Said::User { text: "é".repeat(50_000) }, Said::Compaction { text: "so far".into() }, Said::Interruption];
        let (events, carried) = shorten(kept.iter().cloned().chain([Said::Other { text: "reasoning".into() }]));
        assert_eq!((events, carried), (kept.to_vec(), Carried { left_out: 1, ..Carried::default() }));
    }

    #[test]
    fn a_long_history_keeps_its_first_event_and_its_end_with_no_result_cut_from_its_call() {
        let exchange = |n: usize| {
            let id = n.to_string();
            [
                Said::ToolCall { id: id.clone(), name: "sh".into(), input: "x".repeat(9000) },
                Said::ToolResult { id, text: "é".repeat(20_001), failed: true },
            ]
        };
        let (events, carried) =
            shorten([Said::User { text: "the task".into() }].into_iter().chain((0..100).flat_map(exchange)));
        assert_eq!(events[..3].iter().map(Said::speaker).collect::<Vec<_>>(), ["user", "compaction", "tool call"]);
        assert!(matches!(events.last(), Some(Said::ToolResult { id, failed: true, .. }) if id == "99"));
        assert!(events.iter().map(Said::size).sum::<usize>() <= CAPACITY + 200);
        assert_eq!((carried.dropped as usize + events.len() - 1, carried.clipped), (201, 100));
    }
}
