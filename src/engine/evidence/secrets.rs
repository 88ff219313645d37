//! Output was masked as it came, but a secret can also stand in a script, an input or an old file.

use anyhow::Result;

use super::files::LARGEST_FILE;
use crate::{
    model::{Change, Hash, Secrets, excerpt},
    store::Store,
};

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

/// For `Receipt::masked`. The copies are made during the run, since a secret may have another value by its report.
pub fn mask_replaced(change: &Change, secrets: &Secrets, store: &Store) -> Result<Vec<(Hash, Hash)>> {
    let mut masked = Vec::new();
    for blob in change.edits().filter_map(|edit| Some(edit.before?.blob())) {
        let may_show = !secrets.is_empty() && store.large_blob_size(blob) <= Some(LARGEST_FILE);
        // What cannot be read here cannot be shown either.
        if may_show
            && let Ok(bytes) = store.get(blob)
            && secrets.appear_in(&bytes[..])?
        {
            masked.push((blob, store.put(&secrets.redact(&bytes))?));
        }
    }
    Ok(masked)
}
