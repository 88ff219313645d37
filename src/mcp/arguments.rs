//! What each tool takes. The comments are the descriptions that a client sees.

use std::collections::BTreeMap;

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// The Lua text.
    pub source: Option<String>,
    /// In place of `source`: a script's path in the workspace, or a workflow's name.
    pub workflow: Option<String>,
    /// Values for what `swarm.inputs` declares.
    #[serde(default)]
    pub inputs: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Goal {
    /// What is to be true at the end.
    pub goal: String,
    /// Commands that must pass, such as "cargo test". No shell runs them.
    #[serde(default)]
    pub checks: Vec<String>,
    /// Globs of the paths that may change. Default: all.
    #[serde(default)]
    pub write: Vec<String>,
    /// Globs of the paths that must not.
    #[serde(default)]
    pub protect: Vec<String>,
    /// The most planning rounds.
    pub rounds: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// What the agent is to do.
    pub prompt: String,
    /// Commands that must pass afterwards, such as "cargo test". No shell runs them.
    #[serde(default)]
    pub checks: Vec<String>,
    /// Globs of the paths that may change. Default: none.
    #[serde(default)]
    pub write: Vec<String>,
    /// Sets the least tier of model, as for `swarm.agent`.
    pub role: Option<String>,
    /// low, medium or high.
    pub effort: Option<String>,
    /// Pools to use, in order of preference. Default: the router chooses.
    #[serde(default)]
    pub pools: Vec<String>,
    pub model: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// A run's id, or `last`.
    pub run: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// A run's id, or `last`.
    pub run: String,
    /// List the effects that follow this id; 0 is the start. Default: those that matter most.
    pub after: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// A run's id, or `last`.
    pub run: String,
    /// Default, and at most: 50.
    pub seconds: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// A ref from another reply.
    #[serde(rename = "ref")]
    pub blob: String,
    /// The `next` of the piece before.
    #[serde(default)]
    pub offset: usize,
}
