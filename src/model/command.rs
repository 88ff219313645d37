//! A command, as a script or a gate asks for it, and the options that it shares with an agent.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Body, Bytes, Globs, Network, RelPath, excerpt, is_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deadlines {
    pub timeout: Option<Duration>,
    pub idle: Option<Duration>,
}

impl Deadlines {
    pub const COMMAND: Duration = Duration::from_secs(30 * 60);
    pub const AGENT: Self =
        Self { timeout: Some(Duration::from_secs(2 * 60 * 60)), idle: Some(Duration::from_secs(15 * 60)) };

    pub fn or(self, defaults: Self) -> Self {
        Self { timeout: self.timeout.or(defaults.timeout), idle: self.idle.or(defaults.idle) }
    }
}

/// The options that commands and agents share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    #[serde(default, skip_serializing_if = "Globs::is_empty")]
    pub write: Globs,
    #[serde(default, skip_serializing_if = "Globs::is_empty")]
    pub scratch: Globs,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cwd: RelPath,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Exec {
    /// Never empty.
    pub argv: Vec<Bytes>,
    #[serde(flatten)]
    pub access: Access,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Bytes>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin: Option<Body>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    #[serde(default, skip_serializing_if = "is_default")]
    pub external: bool,
    /// Any exit code is a result.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_fail: bool,
}

impl Exec {
    /// As a person would type it into a shell.
    pub fn command_line(&self) -> String {
        shell_words::join(self.argv.iter().map(Bytes::text))
    }

    pub fn summary(&self) -> String {
        excerpt(&self.command_line(), 80)
    }
}
