//! `swarm health`

use super::prelude::*;
use crate::maintenance;

/// Judge saved answers again, and show disagreements and clusters of benchings
#[derive(Args)]
pub struct Health {
    /// How many of the latest runs to look at
    #[arg(long, value_name = "N", default_value_t = 100)]
    runs: u32,
}

pub(super) fn run(args: Health, context: &Context) -> Result<u8> {
    let health = maintenance::health(&context.host.store, &context.router()?, args.runs)?;
    context.output(&health, || report::health(&health));
    Ok(u8::from(!health.ok))
}
