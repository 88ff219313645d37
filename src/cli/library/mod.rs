//! Commands that build and share workflows.

mod draft;
mod init;
mod lib;
mod list;

use anyhow::Result;
use clap::Subcommand;

use super::Context;
use crate::workspace::Workspace;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    List(list::List),
    Draft(Box<draft::Draft>),
    Init(init::Init),
    Lib(lib::Lib),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let workspace = Workspace::locate(&context.common.workspace)?;
        match self {
            Self::List(command) => command.run(context, &workspace),
            Self::Draft(command) => command.run(context, &workspace),
            Self::Init(command) => command.run(context, &workspace),
            Self::Lib(command) => command.run(context, &workspace),
        }
    }
}
