//! Between a CLI's own history files and neutral events.

mod messages;
mod pieces;

use std::{collections::BTreeMap, io::BufRead};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use super::Said;
use crate::model::list;

/// Turns one piece of a history into events, with None for whatever it does not understand. The end has no piece.
pub type Reader<'a> = Box<dyn FnMut(Option<&[u8]>) -> Result<Vec<Option<Said>>> + 'a>;

pub trait Codec {
    fn recognises(&self, start: &[u8]) -> Result<bool>;
    fn is_one_document(&self) -> bool;
    /// For a history that goes on from another: that one's id, and how many of its bytes come first.
    fn base(&self, first_line: &[u8]) -> Result<Option<(String, u64)>>;
    /// A file in the CLI's state that `write` needs to see.
    fn index(&self) -> Option<String>;
    fn reader(&self) -> Result<Reader<'_>>;
    fn write(&self, events: &[Said], target: &Target) -> Result<Written>;
    /// The command with which a person opens a conversation.
    fn open(&self, id: &str) -> Result<Vec<String>>;
    /// For a CLI that keeps no files: the arguments that print a history, and those that take one in.
    fn export(&self, id: &str) -> Result<Option<Vec<String>>>;
    fn import(&self, file: &str) -> Result<Option<Vec<String>>>;
}

#[derive(Debug, Serialize)]
pub struct Target {
    pub id: String,
    pub time: String,
    pub millis: i64,
    pub cwd: String,
    pub cwd_sha256: String,
    pub version: Option<String>,
    pub model: Option<String>,
    pub index: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    pub id: String,
    pub path: Option<String>,
    pub text: String,
    pub left_out: u64,
    pub env: BTreeMap<String, String>,
}

/// Hands over each event as it is read, and returns the numbers of the lines that were set aside, in whole or in part.
pub fn read_history(
    codec: &dyn Codec,
    source: impl BufRead,
    mut each: impl FnMut(Said) -> Result<()>,
) -> Result<Vec<u64>> {
    let (mut reader, mut set_aside) = (codec.reader()?, Vec::new());
    let take = |pieces::Piece { line, text, unended }: pieces::Piece| {
        let events = text.and_then(|text| reader(Some(text)).ok()).unwrap_or_else(|| vec![None]);
        let is_cut_off = || unended && text.is_some_and(|text| serde_json::from_slice::<IgnoredAny>(text).is_err());
        if events.contains(&None) && set_aside.last() != Some(&line) && !is_cut_off() {
            set_aside.push(line);
        }
        events.into_iter().flatten().filter_map(Said::unmarked).try_for_each(&mut each)
    };
    if codec.is_one_document() { pieces::of_document(source, take) } else { pieces::of_lines(source, take) }?;
    reader(None)?.into_iter().flatten().filter_map(Said::unmarked).try_for_each(each)?;
    Ok(set_aside)
}

/// What to tell a person of the lines that `read_history` set aside, if there are any.
pub fn describe_set_aside(lines: &[u64]) -> Option<String> {
    let noun = if lines.len() == 1 { "line" } else { "lines" };
    (!lines.is_empty()).then(|| {
        format!("what was over {} MiB or not understood in {noun} {} was set aside", pieces::LONGEST >> 20, list(lines))
    })
}
