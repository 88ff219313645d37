//! Sends a person's guidance to a run whose script can take it.

use anyhow::{Result, ensure};

use super::check::uses_call;
use crate::{
    engine::refuse_typed_secret,
    model::Answer,
    store::{Message, Recorded, RunRecord, Store},
};

/// Returns the guidance's number. The script gets it from its next `swarm.steering`.
pub fn steer(store: &Store, run: &RunRecord, text: &str, replace: bool) -> Result<u32> {
    ensure!(!text.trim().is_empty(), "the guidance is empty");
    ensure!(!run.status.is_success(), "run {} has ended, so there is nothing to steer", run.id);
    // Guidance would be dropped, and a replacement would fail the run for good.
    ensure!(
        takes_steering(store, run)?,
        "the script of run {} has no call of `swarm.steering`, so nothing was sent; `swarm cancel {0}` stops the run",
        run.id
    );
    refuse_typed_secret(run, text)?;
    store.send_message(&run.id, &Message::Steer { text: text.into(), replace })
}

/// The journal shows the calls that the syntax does not, such as one by a computed name.
fn takes_steering(store: &Store, run: &RunRecord) -> Result<bool> {
    let mut own = run.program.clone();
    // A child's modules have a `:` in their names, and a child is refused steering.
    own.modules.retain(|name, _| !name.contains(':'));
    let has_taken = |row: &Recorded| {
        !row.superseded && row.latest().is_some_and(|receipt| matches!(receipt.answer, Answer::Guidance(_)))
    };
    Ok(uses_call(store, &own, "steering")? || store.recorded(&run.id)?.iter().any(has_taken))
}
