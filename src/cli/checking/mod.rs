//! Commands that look at a script without running it.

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

pub(super) fn dry_run(_context: &Context, _start: &crate::script::Start) -> Result<u8> {
    anyhow::bail!("`--dry-run` is not available in this build")
}
