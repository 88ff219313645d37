//! Sets or removes one key of a JSON file, and leaves every other byte alone, comments included.

use std::ops::Range;

use anyhow::{Context, Result};
use serde_json::{Value, json, value::RawValue};

use crate::model::jsonc;

pub const EMPTY: &str = "{}\n";

pub struct Json<'a> {
    pub text: &'a str,
    /// The text at the same offsets, with spaces for its comments.
    uncommented: String,
    /// And for its trailing commas too.
    strict: String,
}

struct Member {
    name: String,
    start: usize,
    value: Range<usize>,
}

impl<'a> Json<'a> {
    /// A blank file is an empty object.
    pub fn new(text: &'a str) -> Result<Self> {
        let text = if text.trim().is_empty() { EMPTY } else { text };
        let (uncommented, strict) = jsonc::blank_out(text);
        serde_json::from_str::<&RawValue>(&strict).context("it is not valid JSON")?;
        Ok(Self { text, uncommented, strict })
    }

    /// As it is written, and as it reads.
    pub fn get(&self, key: &[String]) -> Result<Option<(&'a str, Value)>> {
        let (depth, at) = self.follow(key)?;
        (depth == key.len()).then(|| Ok((&self.text[at.clone()], serde_json::from_str(&self.strict[at])?))).transpose()
    }

    /// `key` must be there.
    pub fn replace(&self, key: &[String], written: &str) -> Result<String> {
        Ok(splice(self.text, self.follow(key)?.1, written))
    }

    pub fn set(&self, key: &[String], value: &Value) -> Result<String> {
        let (depth, at) = self.follow(key)?;
        let line =
            |depth: usize| format!("{}{}", if self.text.contains("\r\n") { "\r\n" } else { "\n" }, "  ".repeat(depth));
        let Some((name, inner)) = key[depth..].split_first() else {
            return self.replace(key, &format!("{value:#}").replace('\n', &line(depth)));
        };
        let nested = inner.iter().rev().fold(value.clone(), |value, name| json!({ name: value }));
        let member = format!("\n{}: {nested:#}", json!(name)).replace('\n', &line(depth + 1));
        let after = match self.members(&at)?.is_empty() {
            true if at.len() == 2 => line(depth),
            true => String::new(),
            false => ",".into(),
        };
        Ok(splice(self.text, at.start + 1..at.start + 1, &(member + &after)))
    }

    pub fn remove(&self, key: &[String]) -> Result<String> {
        let Some((name, parent)) = key.split_last() else { return Ok(self.text.into()) };
        let object = self.follow(parent)?.1;
        let members = self.members(&object)?;
        let Some(member) = members.iter().rfind(|member| member.name == *name) else { return Ok(self.text.into()) };
        let before = self.uncommented[..member.start].trim_end().len();
        let after = self.text.len() - self.uncommented[member.value.end..].trim_start().len();
        let uncommented = |gap: Range<usize>| self.text[gap].trim().is_empty();
        // The line break after a comment must stay.
        let start = if uncommented(before..member.start) { before } else { member.start };
        Ok(if self.uncommented[after..].starts_with(',') {
            splice(&splice(self.text, after..after + 1, ""), start..member.value.end, "")
        } else if members.len() > 1 {
            splice(&splice(self.text, start..member.value.end, ""), before - 1..before, "")
        } else {
            let end = if start == before && uncommented(member.value.end..after) { after } else { member.value.end };
            splice(self.text, start..end, "")
        })
    }

    /// How many of the names in `key` are there, and the value that those lead to.
    pub fn follow(&self, key: &[String]) -> Result<(usize, Range<usize>)> {
        let mut at = self.place(self.strict.trim());
        for (depth, name) in key.iter().enumerate() {
            let members = self.members(&at).with_context(|| format!("what should hold `{name}` is not an object"))?;
            match members.into_iter().rfind(|member| member.name == *name) {
                Some(member) => at = member.value,
                None => return Ok((depth, at)),
            }
        }
        Ok((key.len(), at))
    }

    fn members(&self, object: &Range<usize>) -> Result<Vec<Member>> {
        let pairs = jsonc::members(&self.strict[object.clone()])?;
        let member = |(name, value): (&RawValue, &RawValue)| {
            let (start, value) = (self.place(name.get()).start, self.place(value.get()));
            Ok(Member { name: serde_json::from_str(name.get())?, start, value })
        };
        pairs.into_iter().map(member).collect()
    }

    fn place(&self, part: &str) -> Range<usize> {
        let start = part.as_ptr().addr() - self.strict.as_ptr().addr();
        start..start + part.len()
    }
}

fn splice(text: &str, range: Range<usize>, with: &str) -> String {
    [&text[..range.start], with, &text[range.end..]].concat()
}
