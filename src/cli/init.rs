//! `swarm init`

use super::prelude::*;

/// Start a project: swarm.toml, a workflow with a test, and types for your editor. No file is overwritten
#[derive(Args)]
pub struct Init {}

pub(super) fn run(_: Init, context: &Context) -> Result<u8> {
    let done = authoring::libraries::init(&context.workspace()?)?;
    context.succeed(&done, || {
        let advice = match done.kept.iter().any(|path| path == ".luarc.json") {
            true => "For completion, `workspace.library` in .luarc.json must list \".swarm/types\".\n",
            false => "",
        };
        let files = report::path_lines("wrote", &done.written) + &report::path_lines("kept", &done.kept);
        format!("{files}\n{advice}`swarm list` shows what runs, and `swarm test` runs the tests.\n")
    })
}
