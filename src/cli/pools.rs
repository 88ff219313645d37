//! `swarm pools`

use super::prelude::*;
use crate::{agent::Meter, model::now, router::PoolRecords};

/// Show each pool's state and quota
#[derive(Args)]
pub struct Pools {
    #[command(subcommand)]
    command: Option<Command>,
    /// Probe again, and give benched pools another chance unless their reset time is known
    #[arg(long)]
    refresh: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Record how much of a quota window is used, for a CLI that does not report it
    Meter {
        pool: String,
        /// `5h`, `day`, `week` or `month`
        #[arg(value_parser = window)]
        window: u32,
        /// From 0 to 100
        #[arg(value_parser = percent)]
        percent: f64,
        /// When the window resets [default: as last recorded, or else in half a window]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        resets_in: Option<Duration>,
    },
}

fn window(text: &str) -> Result<u32, String> {
    let name = text.replace("daily", "day").replace("ly", "").replace("7d", "week");
    let known = Meter::WINDOWS.iter().find(|(known, _)| *known == name);
    known.map(|(_, minutes)| *minutes).ok_or_else(|| suggest(text, Meter::WINDOWS.map(|(name, _)| name)))
}

pub fn percent(text: &str) -> Result<f64, String> {
    let share = text.trim_end_matches('%').parse().ok().filter(|share| (0.0..=100.0).contains(share));
    share.ok_or_else(|| "give a percentage, from 0 to 100".into())
}

pub(super) fn run(args: Pools, context: &Context) -> Result<u8> {
    if let Some(Command::Meter { pool, window, percent, resets_in }) = args.command {
        context.router()?.pool(&pool)?;
        // A month may have 31 days.
        let fits = |left: Duration| (1..=u64::from(window) * 60 * 31 / 30).contains(&left.as_secs());
        ensure!(resets_in.is_none_or(fits), "`--resets-in` must be more than 0, and no longer than the window");
        PoolRecords::update(&context.host.store, |records| {
            records.of(&pool).set_meter(window, percent, resets_in, now())
        })?;
    }
    let pools = context.pools(args.refresh)?;
    context.succeed(&pools, || report::pools(&pools))
}
