//! What came of a request. Receipts are stored as JSON, and name everything large by its hash.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Agent, Author, Deadlines, EffectId, Failure, Hash, Kind, Pick, RelPath, Usage, Withheld, is_default};

#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub outcome: Outcome,
    pub answer: Answer,
    /// The change that the task's tree took.
    pub change: Option<Hash>,
    pub changed: Vec<RelPath>,
    /// The change's blobs that hold a secret, each with a copy in which that is masked.
    pub masked: Vec<(Hash, Hash)>,
    /// The change that it did not take.
    pub kept: Option<Hash>,
    /// The effects whose layers of ignored files the tree took.
    pub layers: Vec<EffectId>,
    /// Set after a timeout, which replays only while these stay the same.
    pub expired: Option<Deadlines>,
    /// For an outward action that came after a gate, the revision that it left.
    pub left: Option<Hash>,
    /// What its job, which did not succeed, was kept from.
    pub withheld: Vec<Withheld>,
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
    Review(Box<ReviewAnswer>),
    Guidance(Vec<Guidance>),
    Blob(Hash),
    Ref(Hash),
    Paths(Vec<RelPath>),
    Value(Value),
}

/// What a person sent with `swarm steer`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guidance {
    pub id: u32,
    pub text: String,
    /// It is the new objective.
    pub replace: bool,
}

impl Answer {
    /// Also that of a review gate.
    pub fn review(&self) -> Option<&ReviewAnswer> {
        match self {
            Self::Review(review) | Self::Gate(GateAnswer { review: Some(review), .. }) => Some(review),
            _ => None,
        }
    }

    /// The agent behind it, also when that was a reviewer.
    pub fn agent(&self) -> Option<&AgentAnswer> {
        if let Self::Agent(agent) = self { Some(agent) } else { self.review().map(|review| &review.by) }
    }

    /// The stdout and stderr of each of its processes, in order. A gate's two were captured as one.
    pub fn streams(&self) -> Vec<[Option<Hash>; 2]> {
        match (self.agent(), self) {
            (Some(agent), _) => agent.attempts.iter().map(|attempt| [attempt.stdout, attempt.stderr]).collect(),
            (_, Self::Command { stdout, stderr, .. }) => vec![[*stdout, *stderr]],
            (_, Self::Gate(gate)) => vec![[gate.output, None]],
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentAnswer {
    pub text: Hash,
    /// With a schema, the JSON that fits it.
    pub value: Option<Hash>,
    /// The CLI ended its turn and exited 0, so any verdict of `content` rests on the text alone.
    pub finished: bool,
    /// It was cut short after it had got somewhere, so the next attempt goes on from `session`.
    pub resumable: bool,
    pub pool: String,
    pub family: String,
    /// Those who began the work, before it moved to this pool.
    #[serde(default, skip_serializing_if = "is_default")]
    pub coauthors: BTreeSet<Author>,
    /// What it wrote and was not kept: ignored paths, other than caches and by-products, and stray new files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dropped: Vec<RelPath>,
    pub model: Option<String>,
    pub session: Option<Hash>,
    pub usage: Usage,
    pub attempts: Vec<Attempt>,
    pub route: Pick,
    /// The state of every pool when the route was picked.
    pub inventory: Hash,
    /// Stands for what it was asked. A review gate's key does not, since its subject is whatever the run has changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<Hash>,
}

impl AgentAnswer {
    pub fn is_to(&self, agent: &Agent) -> bool {
        self.request.is_none_or(|request| request == agent.hash())
    }

    pub fn authors(&self) -> BTreeSet<Author> {
        let last = Author { pool: self.pool.clone(), family: self.family.clone() };
        self.coauthors.iter().cloned().chain([last]).collect()
    }
}

/// One process of an agent call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub purpose: Purpose,
    pub text: Hash,
    pub stdout: Option<Hash>,
    pub stderr: Option<Hash>,
    pub usage: Usage,
    pub history: Option<Carried>,
}

/// Why an attempt was made. The last three name what it was to repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Call,
    Continuation,
    Answer,
    Scope,
    Schema,
}

/// How an earlier conversation reached an attempt, and how many of its events did not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    pub passage: Passage,
    /// The target cannot take them.
    pub left_out: u64,
    /// The history was too long: these lost their middles, and these went altogether.
    pub clipped: u64,
    pub dropped: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Passage {
    /// The CLI forked its own.
    #[default]
    Forked,
    /// In the CLI's own format.
    Written,
    /// In the prompt.
    Retold,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewAnswer {
    pub ok: bool,
    pub summary: String,
    pub concerns: Vec<String>,
    pub subject: Hash,
    /// The reviewer's model family is not an author's.
    pub independent: bool,
    pub by: AgentAnswer,
}

impl ReviewAnswer {
    /// The summary, and a line for each concern.
    pub fn text(&self) -> String {
        self.concerns.iter().fold(self.summary.clone(), |text, concern| text + "\n- " + concern)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GateAnswer {
    pub ok: bool,
    pub output: Option<Hash>,
    /// None if it was cut off, and so proves nothing.
    pub revision: Option<Hash>,
    pub definition: Hash,
    pub saw_layers: Vec<String>,
    /// For a review, the last guidance that was among its criteria.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guidance: u32,
    /// It saw a child script's layers, so it does not count towards the verdict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tainted: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub review: Option<Box<ReviewAnswer>>,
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

    /// Its command began and was stopped before its end, so what it was to do may or may not have happened.
    pub fn was_cut_short(&self) -> bool {
        let was_stopped =
            |failure: &Failure| [Kind::TIMEOUT, Kind::REJECTED, Kind::OUTPUT_LIMIT].contains(&failure.kind);
        matches!(self.answer, Answer::Command { .. }) && (!self.is_result() || self.failure().is_some_and(was_stopped))
    }

    /// The same work, with its change kept instead of taken.
    pub fn refused(self, mut failure: Failure) -> Self {
        let kept = self.change.or(self.kept);
        if let Some(kept) = kept {
            failure.message += &format!("\nNothing landed; the change is kept as {kept}");
        }
        let Self { answer, expired, withheld, .. } = self;
        Self { outcome: Outcome::Failed(failure), answer, kept, expired, withheld, ..Self::default() }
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
