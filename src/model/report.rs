//! How a run ended: the document that `--json` prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Failure, Hash, RunId, Usage, Wait, is_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Verified,
    Finished,
    Failed,
    #[default]
    Refused,
    Paused,
    Interrupted,
    Cancelled,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["running", "verified", "finished", "failed", "refused", "paused", "interrupted", "cancelled"][self as usize]
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Verified | Self::Finished)
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Verified | Self::Finished => 0,
            Self::Failed => 1,
            Self::Refused => 2,
            Self::Paused | Self::Running => 3,
            Self::Interrupted | Self::Cancelled => 130,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// None when the script was refused before it became a run.
    pub run: Option<RunId>,
    pub status: Status,
    pub value: Value,
    pub error: Option<Failure>,
    pub changed: Vec<String>,
    /// The ignored paths and stray new files that agents wrote, which were not kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: Vec<String>,
    /// What has changed in the checkout since the final revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed_after: Vec<String>,
    /// The commands that bring the checkout's environment up to date with what has changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub install: Vec<String>,
    /// With `--stage`, the change that `swarm apply` would land.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<Hash>,
    pub gates: BTreeMap<String, GateReport>,
    pub effects: Counts,
    pub waiting: Vec<Wait>,
    pub usage: RunUsage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateReport {
    pub ok: bool,
    pub revision: Option<Hash>,
}

/// The script's own calls in one invocation. Those that failed are among the ones that ran or were reused.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub ran: u64,
    pub reused: u64,
    pub failed: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RunUsage {
    pub agents: u64,
    #[serde(flatten, skip_serializing_if = "is_default")]
    pub total: Usage,
}

impl Report {
    pub fn refused(error: Failure) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}
