//! Output was masked as it came, but a secret can also stand in a script, an input or an old file.

use anyhow::Result;

use crate::model::{Secrets, excerpt};

/// Shorter pieces of a secret are too common in ordinary text.
const SHORTEST_LINE: usize = 8;
const SHORTEST_START: usize = 4;
/// No label keeps more characters of its subject.
const LONGEST_START: usize = 200;

/// Finds `values` also where a diff has split them into lines, or a label has quoted or shortened them.
pub fn in_any_spelling<'a>(values: impl Iterator<Item = &'a [u8]>) -> Result<Secrets> {
    let mut spellings = Vec::new();
    for value in values {
        spellings.push(value.to_vec());
        let text = String::from_utf8_lossy(value);
        for whole in [text.replace('\'', "'\\''"), text.into_owned()] {
            let lines = whole.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
            spellings.extend(lines.map(Vec::from));
            spellings.extend((SHORTEST_START..=LONGEST_START).map(|most| excerpt(&whole, most).into_bytes()));
            spellings.push(whole.into_bytes());
        }
    }
    spellings.sort_unstable();
    spellings.dedup();
    Secrets::new(spellings.iter().map(Vec::as_slice))
}
