//! Commands that show what a run proved.

mod export;
mod report;
mod verify;

use anyhow::Result;
use clap::Subcommand;

use super::Context;
use crate::{
    authoring::check::check,
    evidence::Dossier,
    lua::{Setting, router},
    store::RunRecord,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Verify(verify::Verify),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let Self::Verify(command) = self;
        command.run(context)
    }
}

/// Subcommands of `swarm runs`.
#[derive(Subcommand)]
pub enum RunsCommand {
    Report(report::Report),
    Export(export::Export),
}

impl RunsCommand {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Report(command) => command.run(context),
            Self::Export(command) => command.run(context),
        }
    }
}

/// The journal holds the script and its inputs, so the header is read from them again.
fn dossier<'a>(context: &'a Context, run: &'a RunRecord) -> Result<Dossier<'a>> {
    let (host, mut program) = (&context.host, run.program.clone());
    program.inherited = program.inputs.keys().cloned().collect();
    let header = check(&Setting::new(host, &run.workspace), &program, None)?;
    Dossier::open(host, &router(&host.settings, &host.store)?, run, header.gates, &header.allow.secrets)
}
