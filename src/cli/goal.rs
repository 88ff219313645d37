//! `swarm goal`

use super::{
    prelude::*,
    run::{Words, command, find_checks, run_built_in},
};

/// Let a planner work towards a goal, until the checks and an independent review pass
#[derive(Args)]
pub struct Goal {
    /// What is to be true at the end
    goal: String,
    /// A command that must pass; it is split into words, and nothing is expanded [default: the project's]
    #[arg(long, value_name = "CMD", value_parser = command)]
    check: Vec<Words>,
    /// Let the work change only these paths [default: all]
    #[arg(long, value_name = "GLOB")]
    write: Vec<String>,
    /// Keep these paths as they are, whatever `--write` says
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// The most planning rounds
    #[arg(long, value_name = "N")]
    rounds: Option<u32>,
    #[command(flatten)]
    flags: RunFlags,
}

pub(super) fn run(args: Goal, context: &Context) -> Result<u8> {
    ensure!(!args.goal.trim().is_empty(), "the goal is empty");
    let write = if args.write.is_empty() { vec!["**".into()] } else { args.write.clone() };
    let kept = args.protect.iter().map(|glob| format!("!{glob}"));
    find_checks(context, &args.check, &write.into_iter().chain(kept).collect::<Vec<_>>())?;
    let lists = [("checks", json!(args.check)), ("write", json!(args.write)), ("protect", json!(args.protect))];
    // A flag that was not given leaves the workflow's default, or `--input`.
    let given = lists.into_iter().filter(|(_, list)| *list != json!([]));
    let inputs = given.chain(args.rounds.map(|rounds| ("rounds", json!(rounds))));
    let inputs = inputs.map(|(name, value)| (name, value.to_string())).chain([("goal", args.goal)]);
    run_built_in(context, &args.flags, "goal", inputs)
}
