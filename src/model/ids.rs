//! What runs, effects and tasks are known by.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Counts from 1 within a run.
pub type EffectId = u32;

/// Six characters.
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

const ISOLATE: &str = "(isolate)";
/// These keep a key from passing for two keys, or for an isolate.
const ESCAPES: [(&str, &str); 3] = [("%", "%25"), ("/", "%2F"), ("(", "%28")];

/// A task's path: the keys of its ancestors and its own, each after a `/`. The first task's path is empty.
/// Without a key, the child is an isolate.
pub fn child_task(parent: &str, key: Option<&str>) -> String {
    let escape = |key: &str| ESCAPES.iter().fold(key.to_owned(), |key, (plain, escaped)| key.replace(plain, escaped));
    format!("{parent}/{}", key.map_or(ISOLATE.into(), escape))
}

pub fn is_isolated(task: &str) -> bool {
    task.split('/').any(|key| key == ISOLATE)
}

pub fn show_task(task: &str) -> String {
    let keys = task.split('/').skip(1).collect::<Vec<_>>().join(" > ");
    ESCAPES.iter().rev().fold(keys, |keys, (plain, escaped)| keys.replace(escaped, plain))
}
