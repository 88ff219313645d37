//! Keeps replies short. What does not fit is stored, and can be read by its ref.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    model::{Hash, plain_text},
    store::Store,
};

/// Bytes of JSON.
const LONGEST: usize = 6000;
/// What is shown of a stored part.
const START: usize = 600;
const PIECE: usize = 16_000;

/// Stores the largest fields of `document` until it fits.
pub async fn shorten(mut document: Value, store: &Store) -> Result<String> {
    let size = |value: &Value| value.to_string().len();
    while size(&document) > LONGEST {
        let largest = document.as_object().and_then(|fields| fields.iter().max_by_key(|(_, field)| size(field)));
        let name = largest.filter(|(_, field)| size(field) > 3 * START).map(|(name, _)| name.clone());
        let part = match &name {
            Some(name) if document[name]["start"].is_null() => &mut document[name],
            _ => &mut document,
        };
        let text = plain_text(part);
        let start = &text[..text.floor_char_boundary(START)];
        *part = json!({ "ref": store.put(text.as_bytes())?, "bytes": text.len(), "start": start });
        store.sync().await?;
    }
    Ok(document.to_string())
}

/// Holds the blob that is part read, since to get one is to read and hash all of it.
#[derive(Default)]
pub struct Reader(Option<(Hash, Vec<u8>)>);

impl Reader {
    /// A piece never ends inside a character.
    pub fn piece(&mut self, store: &Store, blob: Hash, offset: usize) -> Result<Value> {
        let held = self.0.take().filter(|(held, _)| *held == blob);
        let bytes = held.map_or_else(|| store.get(blob), |(_, bytes)| Ok(bytes))?;
        ensure!(offset <= bytes.len(), "the offset is past the end, at {} bytes", bytes.len());
        let most = bytes.len().min(offset + PIECE);
        let is_boundary = |at: &usize| bytes.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
        let end = (offset + 1..=most).rev().take(4).find(is_boundary).unwrap_or(most);
        let next = (end < bytes.len()).then_some(end);
        let piece = json!({ "text": String::from_utf8_lossy(&bytes[offset..end]), "bytes": bytes.len(), "next": next });
        self.0 = next.map(|_| (blob, bytes));
        Ok(piece)
    }
}
