//! What came of a request. Receipts are stored as JSON, and name everything large by its hash.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Deadlines, EffectId, Failure, Hash, RelPath, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "is_default")]
    pub answer: Answer,
    /// The change that the task's tree took.
    #[serde(skip_serializing_if = "is_default")]
    pub change: Option<Hash>,
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<RelPath>,
    /// The change that it did not take.
    #[serde(skip_serializing_if = "is_default")]
    pub kept: Option<Hash>,
    /// The effects whose layers of ignored files the tree took.
    #[serde(skip_serializing_if = "is_default")]
    pub layers: Vec<EffectId>,
    /// Set after a timeout, which replays only while these stay the same.
    #[serde(skip_serializing_if = "is_default")]
    pub expired: Option<Deadlines>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    Failed(Failure),
    /// The script cancelled the task.
    Cancelled,
    /// Not a result: the run stopped, or the pool could not serve. The call is made again.
    Abandoned(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    #[default]
    None,
    Command {
        code: i32,
        #[serde(default, skip_serializing_if = "is_default")]
        stdout: Option<Hash>,
        #[serde(default, skip_serializing_if = "is_default")]
        stderr: Option<Hash>,
    },
    /// A person chose not to repeat an outward action.
    Skipped,
    Agent(Box<AgentAnswer>),
    Gate(GateAnswer),
    Blob(Hash),
    Ref(Hash),
    Paths(Vec<RelPath>),
    Value(Value),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentAnswer {
    pub text: Hash,
    pub pool: String,
    pub model: Option<String>,
    pub session: Option<String>,
    pub usage: Usage,
    pub stdout: Option<Hash>,
    pub stderr: Option<Hash>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GateAnswer {
    pub ok: bool,
    pub output: Option<Hash>,
    /// None when files changed beneath the check, which then proves nothing.
    pub revision: Option<Hash>,
    pub definition: Hash,
    pub saw_layers: Vec<String>,
}

/// Tokens, and cost in US dollars. `None` is not reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub output: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub cost: Option<f64>,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        [self.input, self.cache_read, self.cache_write, self.output].into_iter().flatten().fold(0, u64::saturating_add)
    }

    pub fn add(&mut self, other: &Self) {
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.input = sum(self.input, other.input);
        self.cache_read = sum(self.cache_read, other.cache_read);
        self.cache_write = sum(self.cache_write, other.cache_write);
        self.output = sum(self.output, other.output);
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b);
    }
}

impl Receipt {
    pub fn failure(&self) -> Option<&Failure> {
        match &self.outcome {
            Outcome::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    pub fn is_result(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::Failed(_))
    }

    /// The same work, with its change kept instead of taken.
    pub fn refused(self, mut failure: Failure) -> Self {
        let kept = self.change.or(self.kept);
        if let Some(kept) = kept {
            failure.message += &format!("\nNothing landed; the change is kept as {kept}");
        }
        Self { outcome: Outcome::Failed(failure), answer: self.answer, kept, expired: self.expired, ..Self::default() }
    }
}

impl From<Answer> for Receipt {
    fn from(answer: Answer) -> Self {
        Self { answer, ..Self::default() }
    }
}

impl From<Outcome> for Receipt {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, ..Self::default() }
    }
}

impl From<Failure> for Receipt {
    fn from(failure: Failure) -> Self {
        Outcome::Failed(failure).into()
    }
}
