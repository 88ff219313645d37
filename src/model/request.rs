//! What a script asks the host to do. A request's JSON is part of its key, so its shape is a stored format.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, IntoStaticStr};

use super::{
    Access, Allow, Body, Deadlines, Exec, Gate, Globs, Hash, Limits, RelPath, Site, Wanted, excerpt, is_default,
    show_duration,
};

/// A request, and what may change about it without its being run again.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub deadlines: Deadlines,
    pub label: Option<String>,
    pub phase: Option<String>,
    pub site: Site,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Exec(Box<Exec>),
    Agent(Box<Agent>),
    Gate {
        name: String,
        definition: Gate,
    },
    AddGate {
        name: String,
        definition: Gate,
    },
    Expand(Box<Expansion>),
    /// Answered without the engine.
    Check(Box<Expansion>),
    Steering,
    Review(Review),
    Pools,
    /// With the conversation to go on with, if any.
    Pick(Wanted, Option<String>),
    Ask(Question),
    Apply(Hash),
    Read(RelPath),
    List(Globs),
    Write {
        path: RelPath,
        data: Body,
    },
    Remove(RelPath),
    Put(Body),
    Get(Hash),
    Sleep(Duration),
    Now,
    Budget,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub prompt: Body,
    #[serde(flatten)]
    pub access: Access,
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_skip: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: bool,
    /// Text, or the ref of a blob or a change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: BTreeMap<String, Body>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    /// The conversation to go on with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<String>,
    #[serde(flatten)]
    pub wanted: Wanted,
}

impl Agent {
    pub fn hash(&self) -> Hash {
        Hash::of(&serde_json::to_vec(self).expect("a request has only string keys"))
    }
}

/// A child script, and what its parent passes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expansion {
    /// Of a workflow; None for generated source.
    pub name: Option<String>,
    pub source: Body,
    pub inputs: BTreeMap<String, Value>,
    pub allow: Allow,
    pub limits: Limits,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub criteria: String,
    /// Text, or the ref of a blob or a change.
    pub subject: Body,
    /// What the author of a change said about it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: Option<Hash>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub choices: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub schema: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub default: Option<Value>,
}

/// The journal stores their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum EffectKind {
    External,
    #[default]
    Exec,
    Agent,
    Gate,
    Review,
    AddGate,
    Expand,
    Check,
    Steering,
    #[strum(serialize = "router.pools")]
    Pools,
    #[strum(serialize = "router.pick")]
    Pick,
    Ask,
    Apply,
    #[strum(serialize = "fs.read")]
    Read,
    #[strum(serialize = "fs.list")]
    List,
    #[strum(serialize = "fs.write")]
    Write,
    #[strum(serialize = "fs.remove")]
    Remove,
    #[strum(serialize = "cas.put")]
    Put,
    #[strum(serialize = "cas.get")]
    Get,
    Sleep,
    Now,
    Budget,
}

impl EffectKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Request {
    pub fn kind(&self) -> EffectKind {
        match self {
            Self::Exec(exec) if exec.external => EffectKind::External,
            Self::Exec(_) => EffectKind::Exec,
            Self::Agent(_) => EffectKind::Agent,
            Self::Gate { .. } => EffectKind::Gate,
            Self::Review(_) => EffectKind::Review,
            Self::AddGate { .. } => EffectKind::AddGate,
            Self::Expand(_) => EffectKind::Expand,
            Self::Check(_) => EffectKind::Check,
            Self::Steering => EffectKind::Steering,
            Self::Pools => EffectKind::Pools,
            Self::Pick(..) => EffectKind::Pick,
            Self::Ask(_) => EffectKind::Ask,
            Self::Apply(_) => EffectKind::Apply,
            Self::Read(_) => EffectKind::Read,
            Self::List(_) => EffectKind::List,
            Self::Write { .. } => EffectKind::Write,
            Self::Remove(_) => EffectKind::Remove,
            Self::Put(_) => EffectKind::Put,
            Self::Get(_) => EffectKind::Get,
            Self::Sleep(_) => EffectKind::Sleep,
            Self::Now => EffectKind::Now,
            Self::Budget => EffectKind::Budget,
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a request has only string keys")
    }

    pub fn is_external(&self) -> bool {
        self.kind() == EffectKind::External
    }

    pub fn calls_agent(&self) -> bool {
        matches!(self, Self::Agent(_) | Self::Review(_) | Self::Gate { definition: Gate::Review(..), .. })
    }

    /// Whether it is meant to leave a mark on the checkout, the world or the verdict.
    pub fn acts(&self) -> bool {
        match self {
            Self::Exec(exec) => exec.external || !exec.access.write.is_empty(),
            Self::Agent(agent) => !agent.access.write.is_empty(),
            other => matches!(other, Self::Write { .. } | Self::Remove(_) | Self::Apply(_) | Self::AddGate { .. }),
        }
    }

    /// One short line about the subject.
    pub fn summary(&self) -> String {
        match self {
            Self::Exec(exec) => exec.summary(),
            Self::Agent(agent) => excerpt(&agent.prompt.text(), 80),
            Self::Gate { name, .. } | Self::AddGate { name, .. } => name.clone(),
            Self::Expand(child) | Self::Check(child) => child.name.clone().unwrap_or_else(|| child.source.hash.short()),
            Self::Ask(question) => excerpt(&question.text, 80),
            Self::Read(path) | Self::Write { path, .. } | Self::Remove(path) => path.to_string(),
            Self::List(globs) => globs.texts().join(" "),
            Self::Put(Body { hash, .. }) | Self::Get(hash) | Self::Apply(hash) => hash.short(),
            Self::Sleep(duration) => show_duration(*duration),
            Self::Review(review) => excerpt(&review.criteria, 80),
            Self::Now | Self::Budget | Self::Steering | Self::Pools | Self::Pick(..) => String::new(),
        }
    }

    /// What must be in the CAS before this request is in the journal.
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Self::Exec(exec) | Self::Gate { definition: Gate::Check(exec, _), .. } => exec.stdin.iter().collect(),
            Self::Expand(child) => vec![&child.source],
            Self::Agent(agent) => agent.context.values().chain([&agent.prompt]).collect(),
            Self::Write { data, .. } | Self::Put(data) | Self::Review(Review { subject: data, .. }) => vec![data],
            _ => Vec::new(),
        }
    }
}
