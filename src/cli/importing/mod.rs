//! Commands that bring in other tools' specs.

mod import;

use anyhow::Result;
use clap::Subcommand;

use super::Context;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Import(import::Import),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Import(command) => command.run(context),
        }
    }
}
