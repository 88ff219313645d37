//! `swarm list`

use super::prelude::*;
use crate::{authoring::Listed, report::one_line};

/// List the workflows that run by name: the project's, drafts, libraries' and built-in ones
#[derive(Args)]
pub struct List {}

pub(super) fn run(_: List, context: &Context) -> Result<u8> {
    let all = authoring::list_workflows(&context.host, &context.workspace()?)?;
    let width = all.iter().map(|listed| listed.name.chars().count()).max().unwrap_or(0);
    let line = |Listed { name, origin, description, problem }: &Listed| {
        let about = problem.as_ref().map(|problem| format!("({problem})")).or(description.clone());
        format!("{}\n", format!("{name:<width$}  {origin:<8}  {}", one_line(&about.unwrap_or_default())).trim_end())
    };
    context.succeed(&json!({ "workflows": all }), || all.iter().map(line).collect())
}
