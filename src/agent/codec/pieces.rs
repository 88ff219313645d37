//! Cuts a history into pieces that are read one at a time, so that memory does not grow with it.

use std::io::{BufRead, Read};

use anyhow::Result;

/// A piece is held in memory whole.
pub const LONGEST: usize = 64 << 20;

pub struct Piece<'a> {
    /// Where it starts.
    pub line: u64,
    /// None if it is too long.
    pub text: Option<&'a [u8]>,
    /// A last line that has no end, as a CLI that was killed leaves it.
    pub unended: bool,
}

fn trimmed(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}

pub fn of_lines(mut source: impl BufRead, mut each: impl FnMut(Piece) -> Result<()>) -> Result<()> {
    let mut text = Vec::new();
    for line in 1.. {
        text.clear();
        match source.by_ref().take(LONGEST as u64).read_until(b'\n', &mut text)? {
            0 => break,
            LONGEST if !text.ends_with(b"\n") => {
                source.skip_until(b'\n')?;
                each(Piece { line, text: None, unended: false })?;
            }
            _ if trimmed(&text).is_empty() => {}
            _ => each(Piece { line, text: Some(trimmed(&text)), unended: !text.ends_with(b"\n") })?,
        }
    }
    Ok(())
}

/// Cuts one JSON object into objects of the same shape, each with one field, or one item of a field that is a list.
///
/// Only brackets and quotes are followed, so a piece that is malformed in any other way costs no other.
pub fn of_document(source: impl BufRead, mut each: impl FnMut(Piece) -> Result<()>) -> Result<()> {
    let (mut text, mut list_name) = (Vec::new(), None::<Vec<u8>>);
    let (mut depth, mut quoted, mut escaped, mut line, mut start) = (0_u64, false, false, 1, 1);
    let mut emit = |text: &mut Vec<u8>, list_name: Option<&[u8]>, line| {
        let (fits, inner) = (text.len() < LONGEST, std::mem::take(text));
        let whole = match list_name {
            _ if trimmed(&inner).is_empty() => return Ok(()),
            Some(name) => [b"{", name, b"[", &inner, b"]}"].concat(),
            None => [b"{", &inner[..], b"}"].concat(),
        };
        drop(inner);
        each(Piece { line, text: fits.then_some(&whole), unended: false })
    };
    for byte in source.bytes() {
        let byte = byte?;
        line += u64::from(byte == b'\n');
        // No string spans lines, so a stray quote does its harm on one line only.
        quoted = (quoted ^ (byte == b'"' && !escaped)) && byte != b'\n';
        escaped = quoted && byte == b'\\' && !escaped;
        let level = depth;
        match byte {
            _ if quoted => {}
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        match (level, byte) {
            (0, b'{') | (1, b',' | b'}') if !quoted => emit(&mut text, None, start)?,
            (1, b'[') if !quoted => list_name = Some(std::mem::take(&mut text)),
            (2, b',' | b']') if !quoted && list_name.is_some() => {
                emit(&mut text, list_name.as_deref(), start)?;
                list_name.take_if(|_| byte == b']');
            }
            _ if text.is_empty() && byte.is_ascii_whitespace() || text.len() == LONGEST => {}
            _ => {
                start = if text.is_empty() { line } else { start };
                text.push(byte);
            }
        }
    }
    // A document that stops short has lost something, wherever it stops.
    if depth > 0 || !trimmed(&text).is_empty() {
        each(Piece { line: if text.is_empty() { line } else { start }, text: None, unended: false })?;
    }
    Ok(())
}
