//! Tells where a new turn starts in a CLI's history.

use serde::{Deserialize, Serialize};

use super::Said;
use crate::model::Hash;

/// The messages that a CLI was handed, in order. A count would not do: its copy may lack some, such as those before a
/// compaction, and may have others of its own making.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprints(Vec<u64>);

/// A tool's call and result have none, since a format may move or respell them.
fn fingerprint(event: &Said) -> Option<u64> {
    let (Said::User { text } | Said::Assistant { text } | Said::Compaction { text }) = event else { return None };
    let hash = Hash::of_parts(&[event.speaker().as_bytes(), text.trim().as_bytes()]);
    hash.0.first_chunk().copied().map(u64::from_le_bytes)
}

impl Fingerprints {
    pub fn add(&mut self, event: &Said) {
        self.0.extend(fingerprint(event));
    }

    /// Given the events of the CLI's copy in turn, says of each message whether it is one of these.
    pub fn follow(&self) -> impl FnMut(&Said) -> bool {
        let mut ahead = &self.0[..];
        move |event| {
            let place = fingerprint(event).and_then(|mark| ahead.iter().position(|next| *next == mark));
            place.inspect(|place| ahead = &ahead[place + 1..]).is_some()
        }
    }
}
