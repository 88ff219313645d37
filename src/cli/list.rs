//! `swarm list`

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::Context;
use crate::{
    authoring::{Listed, list_workflows},
    report::one_line,
};

/// List the workflows that run by name: the project's, drafts, libraries' and built-in ones
#[derive(Args)]
#[command(after_help = "Examples:\n  swarm list\n  swarm script fix --help")]
pub struct List {}

impl List {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let workspace = &context.workspace()?;
        let all = list_workflows(&context.host, workspace)?;
        let width = all.iter().map(|listed| listed.name.chars().count()).max().unwrap_or(0);
        let line = |Listed { name, origin, description, problem }: &Listed| {
            let about = problem.as_ref().map(|problem| format!("({problem})")).or(description.clone());
            format!("{}\n", format!("{name:<width$}  {origin:<8}  {}", one_line(&about.unwrap_or_default())).trim_end())
        };
        context.output(&json!({ "workflows": all }), || all.iter().map(line).collect());
        Ok(0)
    }
}
