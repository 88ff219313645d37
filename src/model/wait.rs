//! Something that a parked call waits for.

use serde::{Deserialize, Serialize};

use super::Question;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    Approval,
    Question,
    Limit,
    Quota,
    Timer,
    UnknownOutcome,
    /// For the checkout to be on the run's git branch again.
    Branch,
}

impl WaitKind {
    pub fn needs_answer(self) -> bool {
        matches!(self, Self::Approval | Self::Question | Self::UnknownOutcome)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub id: u32,
    pub kind: WaitKind,
    pub message: String,
    /// The form that an answer must take.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<Question>,
    /// Flags that `swarm resume` needs to get past it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flags: Option<String>,
}
