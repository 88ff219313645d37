//! Sends one message in a conversation, as a run.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::{ScriptSource, Start, start_program};
use crate::{
    config::Grants,
    engine::Host,
    model::{Globs, Report},
    sessions::Conversation,
    store::Program,
};

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub text: String,
    /// In order of preference.
    pub pools: Vec<String>,
    /// What the agent may change.
    pub write: Vec<String>,
    pub workspace: PathBuf,
    pub grants: Grants,
}

/// An error is a refusal: nothing was sent.
pub fn send(host: &Host, conversation: &Conversation, message: Message) -> Result<Report> {
    let Message { text, pools, write, workspace, grants } = message;
    ensure!(!text.trim().is_empty(), "the message is empty");
    Globs::parse(&write).map_err(|why| anyhow!("`--write`: {why}"))?;
    conversation.open(&host.store)?;
    let lists = [("write", json!(write).to_string()), ("pools", json!(pools).to_string())];
    // By its id, so that a retry goes on from whatever has been said since.
    let inputs = lists.into_iter().chain([("session", conversation.id.clone()), ("text", text)]);
    let inputs = inputs.map(|(name, value)| (name.into(), value)).collect();
    let source =
        ScriptSource::Text { name: "continue.lua".into(), text: include_bytes!("../../lua/continue.lua").into() };
    let start = Start { source, workspace, inputs, grants, stage: false, ceiling: None };
    let program = Program { is_message: true, ..start.source.store(None, start.inputs.clone(), &host.store)? };
    start_program(host, &start, program)
}
