//! Commands that let an agent, or a closed terminal, drive runs.

pub mod detached;
mod goal;
mod integrate;
mod mcp;
mod wait;

use anyhow::Result;
use clap::Subcommand;

use super::Context;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Goal(goal::Goal),
    Wait(wait::Wait),
    Mcp(mcp::Mcp),
    Integrate(integrate::Integrate),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Goal(command) => command.run(context),
            Self::Wait(command) => command.run(context),
            Self::Mcp(command) => command.run(context),
            Self::Integrate(command) => command.run(context),
        }
    }
}
