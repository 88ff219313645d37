//! Sets or removes one key of a JSON file, and leaves every other byte alone, comments included.

use std::{fmt, ops::Range};

use anyhow::{Context, Result};
use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};

pub struct Json<'a> {
    text: &'a str,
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
    pub fn new(text: &'a str) -> Result<Self> {
        let (uncommented, strict) = blank_out(text);
        serde_json::from_str::<&RawValue>(&strict).context("it is not valid JSON")?;
        Ok(Self { text, uncommented, strict })
    }

    /// How many of the names in `key` are there.
    pub fn depth(&self, key: &[String]) -> Result<usize> {
        Ok(self.follow(key)?.0)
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

    /// How far `key` leads, and to which value.
    fn follow(&self, key: &[String]) -> Result<(usize, Range<usize>)> {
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
        let pairs = serde_json::Deserializer::from_str(&self.strict[object.clone()]).deserialize_map(Pairs)?;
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

struct Pairs;

impl<'de> Visitor<'de> for Pairs {
    type Value = Vec<(&'de RawValue, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}

fn splice(text: &str, range: Range<usize>, with: &str) -> String {
    [&text[..range.start], with, &text[range.end..]].concat()
}

/// The text without comments, and without trailing commas either.
fn blank_out(text: &str) -> (String, String) {
    let (mut uncommented, mut trailing, mut comma) = (String::new(), Vec::new(), None);
    let (mut quoted, mut escaped) = (false, false);
    while let Some(c) = text[uncommented.len()..].chars().next() {
        let rest = &text[uncommented.len()..];
        let comment = match c {
            _ if quoted => None,
            '\u{feff}' => Some(c.len_utf8()),
            '/' if rest.starts_with("//") => Some(rest.find('\n').unwrap_or(rest.len())),
            '/' => rest.strip_prefix("/*").and_then(|inside| inside.find("*/")).map(|length| length + 4),
            _ => None,
        };
        if let Some(length) = comment {
            uncommented.extend(rest[..length].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
            continue;
        }
        if !quoted && !c.is_whitespace() {
            trailing.extend(comma.filter(|_| matches!(c, '}' | ']')));
            comma = (c == ',').then_some(uncommented.len());
        }
        (quoted, escaped) = (quoted != (c == '"' && !escaped), quoted && c == '\\' && !escaped);
        uncommented.push(c);
    }
    let mut strict = uncommented.clone();
    trailing.into_iter().for_each(|at| strict.replace_range(at..=at, " "));
    (uncommented, strict)
}
