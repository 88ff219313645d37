//! `swarm strategy`

use super::{pools::percent, prelude::*};
use crate::{
    model::{Effort, Millis, now},
    router,
};

/// Choose which model serves low, medium and high effort
#[derive(Args)]
pub struct Strategy {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is proposed, approved and assigned
    Show,
    /// Ask each CLI for its models, and propose one for each effort
    Refresh,
    /// Choose a model yourself; without one, take the choice back
    Assign { effort: Effort, pool: String, model: Option<String> },
    /// Say what a pool costs you, and how much of it to keep for yourself
    Subscription {
        pool: String,
        /// A name, for your own reference
        #[arg(long)]
        plan: Option<String>,
        /// Against other pools, in any unit: work never moves to a dearer pool for pace alone
        #[arg(long, value_parser = cost)]
        cost: Option<f64>,
        /// Percent of each quota window to leave unused
        #[arg(long, value_parser = percent)]
        reserve: Option<f64>,
    },
    /// Approve the proposal, and later refreshes of it
    Apply {
        /// Confirm
        #[arg(long)]
        yes: bool,
        /// How often to refresh it
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
        every: Duration,
    },
}

fn cost(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|cost| (0.0..1e12).contains(cost)).ok_or_else(|| "give a number of 0 or more".into())
}

pub(super) fn run(args: Strategy, context: &Context) -> Result<u8> {
    let (store, pools) = (&context.host.store, context.pools(matches!(args.command, Some(Command::Refresh)))?);
    let find = |name: &str| {
        let hint = || format!("there is no pool `{name}`; {}", suggest(name, pools.iter().map(|pool| &pool.name)));
        pools.iter().find(|pool| pool.name == name).with_context(hint)
    };
    router::Strategy::update(store, |strategy| {
        match args.command.unwrap_or(Command::Show) {
            Command::Show => {}
            Command::Refresh => strategy.refresh(&pools, now()),
            Command::Assign { effort, pool, model } => strategy.assign(find(&pool)?, effort, model.as_deref())?,
            Command::Subscription { pool, plan, cost, reserve } => {
                let known = strategy.subscriptions.entry(find(&pool)?.name.clone()).or_default();
                (known.plan, known.cost, known.reserve) =
                    (plan.or(known.plan.take()), cost.or(known.cost), reserve.or(known.reserve));
            }
            Command::Apply { yes, every } => {
                ensure!(strategy.refreshed.is_some(), "nothing is proposed yet; run `swarm strategy refresh`");
                ensure!(yes, "this changes which models your runs use; look at `swarm strategy show`, and add `--yes`");
                strategy.approved_for = Some(every.as_millis() as Millis);
            }
        }
        Ok(())
    })??;
    let (pools, strategy) = (context.pools(false)?, router::Strategy::load(store)?);
    context.succeed(&strategy, || report::strategy(&strategy, &pools))
}
