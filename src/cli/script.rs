//! `swarm script`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{
    Context,
    foreground::{Foreground, RunFlags},
};
use crate::script::{self, ScriptSource, Start};

/// Run a Lua workflow
#[derive(Args)]
#[command(
    after_help = "Examples:\n  swarm script workflows/fix.lua --input check='cargo test'\n  echo 'return swarm.exec { \"date\" }' | swarm script -"
)]
pub struct Script {
    /// The script, or `-` to read it from stdin
    file: PathBuf,
    #[command(flatten)]
    flags: RunFlags,
    /// Hold the run's whole change back until `swarm apply`
    #[arg(long)]
    stage: bool,
    /// Rehearse the script on made-up results, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Script {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let source = match self.file.as_os_str() == "-" {
            true => ScriptSource::from_reader("stdin", std::io::stdin())?,
            false => ScriptSource::File { name: self.file.display().to_string(), path: self.file },
        };
        let (workspace, inputs) = (context.common.workspace.clone(), self.flags.inputs());
        let start = Start { source, workspace, inputs, grants: self.flags.grants(), stage: self.stage, ceiling: None };
        if self.dry_run {
            return super::checking::dry_run(context, &start);
        }
        Foreground::take()?
            .run(context, &self.flags, |host, grants| script::start(host, &Start { grants, ..start.clone() }))
    }
}
