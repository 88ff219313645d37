//! Reads YAML and JSON into one tree that knows its lines.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, value::RawValue};
use serde_saphyr::Spanned;

use super::node::{Content, Node};
use crate::model::{Failure, Kind, Site, json_fault, jsonc};

/// Of YAML. A scalar is one part, and a list or a mapping two.
const MOST_PARTS: usize = 1_000_000;
const MOST_TEXT: usize = 64 << 20;
const DEEPEST: usize = 64;

fn unreadable(format: &str, problem: impl fmt::Display, line: Option<u32>) -> Failure {
    Kind::INVALID.because(format!("this is not valid {format}: {problem}")).at(Site { file: None, line })
}

pub fn yaml(text: &str) -> Result<Node, Failure> {
    // The count of parts bounds aliases too. The parser's own rule for those refuses defaults that 100 jobs share.
    let budget = serde_saphyr::budget! {
        max_depth: DEEPEST, max_events: MOST_PARTS, max_total_scalar_bytes: MOST_TEXT, enforce_alias_anchor_ratio: false,
        max_aliases: MOST_PARTS, max_anchors: MOST_PARTS, max_merge_keys: MOST_PARTS,
    };
    let options = serde_saphyr::options! {
        budget: budget, strict_booleans: true, reject_unsupported_tags: true, with_snippet: false
    };
    let content = serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let (mut problem, line) = (error.to_string(), error.location().map(|place| place.line() as u32));
        if ["budget breached", "recursion limit", "alias replay"].iter().any(|sign| problem.starts_with(sign)) {
            let most = format!("{DEEPEST} levels, {MOST_PARTS} parts or {} MiB of text", MOST_TEXT >> 20);
            problem = format!("with its aliases written out, it has more than {most}");
        }
        unreadable("YAML", problem, line)
    })?;
    Ok(Node { name: None, line: 1, content })
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element::<Spanned<Content>>()? {
            list.push(Node { name: None, line: item.referenced.line() as u32, content: item.value });
        }
        Ok(Content::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, content)) = entries.next_entry::<Spanned<String>, Content>()? {
            fields.push(Node::field_of(key.value, key.defined.line() as u32, content));
        }
        Ok(Content::Fields(fields))
    }
}

pub fn json(text: &str) -> Result<Node, Failure> {
    let (text, _) = jsonc::blank_out(text);
    let located = |error: serde_json::Error| unreadable("JSON", json_fault(&error), Some(error.line() as u32));
    // This also bounds the depth.
    serde_json::from_str::<Value>(&text).map_err(located)?;
    let breaks: Vec<usize> = text.match_indices('\n').map(|(index, _)| text.as_ptr().addr() + index).collect();
    serde_json::from_str(&text).and_then(|whole| json_node(whole, &breaks)).map_err(located)
}

/// `breaks` are the addresses of the line breaks in the text that `raw` is a part of.
fn json_node(raw: &RawValue, breaks: &[usize]) -> serde_json::Result<Node> {
    let text = raw.get();
    let content = if text.starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text)?;
        Content::List(items.into_iter().map(|item| json_node(item, breaks)).collect::<Result<_, _>>()?)
    } else if text.starts_with('{') {
        let field = |(name, raw): (&RawValue, _)| {
            let node = json_node(raw, breaks)?;
            Ok(Node::field_of(serde_json::from_str(name.get())?, node.line, node.content))
        };
        Content::Fields(jsonc::members(text)?.into_iter().map(field).collect::<serde_json::Result<_>>()?)
    } else {
        Content::Scalar(serde_json::from_str(text)?)
    };
    Ok(Node { name: None, line: breaks.partition_point(|at| *at < text.as_ptr().addr()) as u32 + 1, content })
}
