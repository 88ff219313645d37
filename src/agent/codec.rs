//! Between a CLI's own history files and neutral events.

mod messages;

use std::{
    collections::BTreeMap,
    io::{BufRead, Read},
};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Said;

/// One line, or a history that is one document, is held in memory whole.
const LONGEST_PIECE: u64 = 64 << 20;

/// Turns one piece of a history into events, or gives None for one that it does not know. The end has no piece.
pub type Reader<'a> = Box<dyn FnMut(Option<&[u8]>) -> Result<Option<Vec<Said>>> + 'a>;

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

/// Hands over each event as it is read, and returns the numbers of the lines that were set aside.
pub fn read_history(
    codec: &dyn Codec,
    mut source: impl BufRead,
    mut each: impl FnMut(Said) -> Result<()>,
) -> Result<Vec<u64>> {
    let (mut reader, mut piece, mut set_aside) = (codec.reader()?, Vec::new(), Vec::new());
    for number in 1.. {
        piece.clear();
        let mut limited = source.by_ref().take(LONGEST_PIECE);
        if (if codec.is_one_document() {
            limited.read_to_end(&mut piece)
        } else {
            limited.read_until(b'\n', &mut piece)
        })? == 0
        {
            break;
        }
        if piece.len() as u64 == LONGEST_PIECE {
            ensure!(!codec.is_one_document(), "a history in this format can be at most {} MiB", LONGEST_PIECE >> 20);
            source.skip_until(b'\n')?;
            set_aside.push(number);
            continue;
        }
        let text = piece.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&piece).trim_ascii();
        match if text.is_empty() { Some(Vec::new()) } else { reader(Some(text)).ok().flatten() } {
            Some(events) => events.into_iter().filter_map(Said::unmarked).try_for_each(&mut each)?,
            // A CLI that was killed leaves its last line unfinished.
            None if !piece.ends_with(b"\n") && !codec.is_one_document() => {}
            None => set_aside.push(number),
        }
    }
    reader(None)?.into_iter().flatten().filter_map(Said::unmarked).try_for_each(each)?;
    Ok(set_aside)
}
