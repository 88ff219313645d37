//! Finds a workflow by its name.

use std::path::Path;

use anyhow::{Result, bail};

use super::{ScriptSource, builtin};
use crate::model::{Allow, suggest};

pub struct Found {
    pub source: ScriptSource,
    /// The most that it may do, whoever runs it.
    pub ceiling: Option<Allow>,
}

/// The project's `workflows/` come before the built-in ones.
pub fn find_workflow(name: &str, workspace: &Path) -> Result<Found> {
    let plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    let file = format!("workflows/{name}.lua");
    if plain && workspace.join(&file).is_file() {
        return Ok(Found { source: ScriptSource::File { path: workspace.join(&file), name: file }, ceiling: None });
    }
    let Some(source) = builtin::built_in_workflow(name).filter(|_| plain) else {
        bail!("there is no workflow `{name}`; {}", suggest(name, builtin::workflow_names()));
    };
    Ok(Found { source, ceiling: None })
}
