//! What a run knows of its project from the start. It is stored with the run, so that no edit of the run's changes it.

use serde::{Deserialize, Serialize};

use super::{Globs, is_default};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// A shell line.
    pub check: Option<String>,
    /// Globs.
    pub sources: Vec<String>,
    /// From `swarm.toml`. It takes the place of those that are detected.
    pub setup: Option<Setup>,
    /// Grants, which count only if they are trusted.
    pub needs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// A shell line.
    pub run: String,
    pub when: Globs,
}
