//! Commands that test workflows.

mod test;

use anyhow::Result;
use clap::Subcommand;

use super::Context;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Test(test::Test),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Test(command) => command.run(context),
        }
    }
}
