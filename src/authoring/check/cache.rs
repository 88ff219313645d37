//! Remembers the warnings of a script that has passed. An error may come from a file that the question does not
//! name, such as a missing module, so none is kept.

use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Diagnostic;
use crate::{
    engine::Host,
    model::{Failure, Hash},
};

#[derive(Default, Serialize, Deserialize)]
struct Slot {
    question: Option<Hash>,
    /// Each with its column.
    answer: Vec<(Failure, Option<u32>)>,
}

pub fn remember(
    host: &Host,
    question: &impl Serialize,
    answer: impl FnOnce() -> Result<Vec<Diagnostic>>,
) -> Result<Vec<Diagnostic>> {
    // The binary stands for the definitions and the lints.
    let binary = crate::exec::own_program()?;
    let hash = Hash::of(&serde_json::to_vec(&(binary.len(), binary.mtime(), binary.mtime_nsec(), question))?);
    // A newer answer takes an older one's slot, so there are never more than 4096.
    let key = format!("check/{}", &hash.short()[..3]);
    let slot: Slot = host.store.shared(&key)?;
    if slot.question == Some(hash) {
        let restore = |(failure, column)| Diagnostic::new(failure, false).at_column(column);
        return Ok(slot.answer.into_iter().map(restore).collect());
    }
    let diagnostics = answer()?;
    let quotes_secret = |it: &Diagnostic| host.masks().redact_text(&it.message) != it.message;
    if !diagnostics.iter().any(|it| it.is_error() || quotes_secret(it)) {
        let answer = diagnostics.iter().map(|it| (it.failure(), it.column)).collect();
        host.store.update_shared(&key, |slot| *slot = Slot { question: Some(hash), answer })?;
    }
    Ok(diagnostics)
}
