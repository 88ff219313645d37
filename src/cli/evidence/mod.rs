//! Commands that show what a run proved.

use anyhow::Result;
use clap::Subcommand;

use super::Context;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub(super) fn run(self, _context: &Context) -> Result<u8> {
        match self {}
    }
}

/// Subcommands of `swarm runs`.
#[derive(Subcommand)]
pub enum RunsCommand {}

impl RunsCommand {
    pub(super) fn run(self, _context: &Context) -> Result<u8> {
        match self {}
    }
}
