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
}

impl Script {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let source = match self.file.as_os_str() == "-" {
            true => ScriptSource::from_reader("stdin", std::io::stdin())?,
            false => ScriptSource::File { name: self.file.display().to_string(), path: self.file },
        };
        Foreground::take()?.run(context, &self.flags, |host, grants| {
            let workspace = context.common.workspace.clone();
            script::start(
                host,
                &Start { source: source.clone(), workspace, inputs: self.flags.inputs(), grants, stage: self.stage },
            )
        })
    }
}
