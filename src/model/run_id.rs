//! The six characters that name a run, and the numbers of its effects.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Counts from 1 within a run.
pub type EffectId = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunId(pub String);

impl RunId {
    /// Leaves out `0 1 i l o`, which people misread.
    const ALPHABET: &[u8] = b"23456789abcdefghjkmnpqrstuvwxyz";

    pub fn random() -> Self {
        Self((0..6).map(|_| char::from(Self::ALPHABET[fastrand::usize(..Self::ALPHABET.len())])).collect())
    }

    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == 6 && text.bytes().all(|byte| Self::ALPHABET.contains(&byte))).then(|| Self(text.into()))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
