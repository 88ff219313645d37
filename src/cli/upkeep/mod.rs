//! Commands that follow runs and look after the store.

mod cas;
mod delete;
mod events;
mod gc;
mod logging;
mod logs;
mod manual;
mod show;
mod tui;
mod watch;

use anyhow::Result;
use clap::Subcommand;

pub use delete::Delete;
pub use events::Events;
pub use logging::start_logging;
pub use logs::Logs;
pub use manual::Manual;
pub use show::Show;

use super::Context;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Watch(watch::Watch),
    Tui(tui::Tui),
    Cas(cas::Cas),
    Gc(gc::Gc),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Watch(command) => command.run(context),
            Self::Tui(command) => command.run(context),
            Self::Cas(command) => command.run(context),
            Self::Gc(command) => command.run(context),
        }
    }
}
