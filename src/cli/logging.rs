//! `-v` and `SWARM_LOG`.

use anyhow::{Context, Result};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

pub fn start_logging(verbosity: u8) -> Result<()> {
    let filter = match (verbosity, std::env::var("SWARM_LOG").unwrap_or_default().as_str()) {
        (0, "") => return Ok(()),
        (0, text) => text.parse().context("`SWARM_LOG` must be a level such as `debug`, or `swarm::engine=trace`")?,
        (1, _) => Targets::new().with_target("swarm", Level::DEBUG),
        _ => Targets::new().with_target("swarm", Level::TRACE),
    };
    let output = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(output).with(filter))?)
}
