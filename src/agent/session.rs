//! A conversation, as a chain of turns in the CAS. A turn never changes, so continuing one forks it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::{Amounts, Hash, Kind},
    store::Store,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Session {
    pub earlier: Option<Hash>,
    pub prompt: Hash,
    pub answer: Hash,
    pub pool: String,
    /// The CLI's own id for the conversation.
    pub native: Option<String>,
    /// As the CLI reported them for this turn.
    pub reported: Amounts,
}

impl Session {
    pub fn load(store: &Store, hash: Hash) -> Result<Self> {
        let wrong = |_| Kind::INVALID.because("`session` must be the `session` of an earlier agent result").into();
        serde_json::from_slice(&store.get(hash)?).map_err(wrong)
    }

    pub fn save(&self, store: &Store) -> Result<Hash> {
        store.put(&serde_json::to_vec(self)?)
    }

    /// The conversation as context, oldest first, for a CLI that cannot fork one of its own.
    pub fn retell(&self, store: &Store) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let (mut said, mut turn) = (Vec::new(), Some(self.clone()));
        while let Some(Self { earlier, prompt, answer, .. }) = turn {
            said.extend([("your answer", store.get(answer)?), ("earlier message", store.get(prompt)?)]);
            turn = earlier.map(|earlier| Self::load(store, earlier)).transpose()?;
        }
        said.reverse();
        Ok(said)
    }
}
