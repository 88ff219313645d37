//! Finds secrets in bytes, and masks them in streams that arrive in pieces.

use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::{Bytes, excerpt};

pub const MASK: &str = "[redacted]";
/// Shorter pieces of a secret are too common in ordinary text.
const SHORTEST_LINE: usize = 8;
const SHORTEST_START: usize = 4;

#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<(AhoCorasick, Vec<Vec<u8>>)>>);

impl Secrets {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> anyhow::Result<Self> {
        let mut patterns = Vec::new();
        for value in values.into_iter().map(<[u8]>::trim_ascii).filter(|value| !value.is_empty()) {
            // Agents' streams are JSON, where quotes, backslashes and newlines are spelled differently.
            let quoted = serde_json::to_vec(&String::from_utf8_lossy(value))?;
            patterns.extend([value.to_vec(), quoted[1..quoted.len() - 1].to_vec()]);
        }
        patterns.sort_unstable();
        patterns.dedup();
        Ok(Self(if patterns.is_empty() { None } else { Some(Arc::new((AhoCorasick::new(&patterns)?, patterns))) }))
    }

    /// Finds `values` also where a diff has split them into lines, or a label has quoted them or put them on one line.
    pub fn in_any_spelling<'a>(values: impl Iterator<Item = &'a [u8]>) -> anyhow::Result<Self> {
        let mut spellings = Vec::new();
        for value in values {
            let text = String::from_utf8_lossy(value);
            spellings.extend(text.lines().filter(|line| line.trim().len() >= SHORTEST_LINE).map(Vec::from));
            let quoted = text.replace('\'', "'\\''");
            spellings.extend([&*text, &quoted].map(|whole| excerpt(whole, usize::MAX).into_bytes()));
            spellings.extend([value.into(), quoted.into()]);
        }
        Self::new(spellings.iter().map(Vec::as_slice))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn appear_in(&self, source: impl std::io::Read) -> std::io::Result<bool> {
        let Some((finder, _)) = self.0.as_deref() else { return Ok(false) };
        Ok(finder.stream_find_iter(source).next().transpose()?.is_some())
    }

    pub fn redactor(&self) -> Redactor {
        Redactor { secrets: self.clone(), held: Vec::new(), masked: 0 }
    }

    pub fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        self.redactor().feed(bytes, true).into_owned()
    }

    /// Also masks the start of a secret that an excerpt has cut off.
    pub fn redact_text(&self, text: &str) -> String {
        let Some((finder, _)) = self.0.as_deref() else { return text.into() };
        let mask_end = |piece: &str| {
            let kept = piece.strip_suffix('…').unwrap_or_default();
            let mut starts =
                kept.len().saturating_sub(finder.max_pattern_len())..kept.len().saturating_sub(SHORTEST_START - 1);
            let start = starts.find(|start| kept.get(*start..).is_some_and(|end| self.may_begin(end.as_bytes())));
            start.map_or(piece.into(), |start| format!("{}{MASK}", &kept[..start]))
        };
        String::from_utf8_lossy(&self.redact(String::from_iter(text.split_inclusive('…').map(mask_end)).as_bytes()))
            .into()
    }

    fn may_begin(&self, bytes: &[u8]) -> bool {
        let patterns = self.0.as_deref().map_or(&[][..], |(_, patterns)| patterns);
        patterns.get(patterns.partition_point(|pattern| &pattern[..] < bytes)).is_some_and(|it| it.starts_with(bytes))
    }

    /// Masks its strings, and numbers that are secrets. A mask in its text could leave something that is not JSON.
    pub fn redact_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact_text(text),
            Value::Number(number) if self.redact(number.to_string().as_bytes()) == MASK.as_bytes() => {
                *value = self.redact_text(&number.to_string()).into()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_value(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.redact_value(field));
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, field)| (self.redact_text(&key), field)).collect();
            }
            _ => {}
        }
    }

    /// For another process to make the same.
    pub fn values(&self) -> Vec<Bytes> {
        self.0.iter().flat_map(|finder| &finder.1).cloned().map(Bytes).collect()
    }
}

pub struct Redactor {
    secrets: Secrets,
    /// The end of the input so far, where a secret may have begun.
    held: Vec<u8>,
    /// How many of the held bytes a mask that was already given out covers.
    masked: usize,
}

impl Redactor {
    /// Returns what is safe to pass on. Secrets that overlap get one mask.
    pub fn feed<'a>(&mut self, piece: &'a [u8], last: bool) -> std::borrow::Cow<'a, [u8]> {
        let Some((finder, _)) = self.secrets.0.as_deref() else { return piece.into() };
        self.held.extend_from_slice(piece);
        // Only what could begin a secret waits, since a job may now be silent for long.
        let (end, keep) = (self.held.len(), if last { 0 } else { finder.max_pattern_len() - 1 });
        let settled =
            (end.saturating_sub(keep)..end).find(|start| self.secrets.may_begin(&self.held[*start..])).unwrap_or(end);
        let mut found: Vec<_> = finder.find_overlapping_iter(&self.held).filter(|m| m.start() < settled).collect();
        found.sort_by_key(aho_corasick::Match::start);
        let (mut output, mut done) = (Vec::new(), self.masked);
        for secret in found {
            if secret.start() >= done {
                output.extend_from_slice(&self.held[done..secret.start()]);
                output.extend_from_slice(MASK.as_bytes());
            }
            done = done.max(secret.end());
        }
        output.extend_from_slice(&self.held[done.min(settled)..settled]);
        self.masked = done.saturating_sub(settled);
        self.held.drain(..settled);
        output.into()
    }
}
