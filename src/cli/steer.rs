//! `swarm steer`

use super::prelude::*;

/// Send guidance to a run, which its script takes at its next decision
#[derive(Args)]
pub struct Steer {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// The guidance
    text: String,
    /// Make it the new objective: gates that the script added are retired, and work on the old one can no longer land
    #[arg(long)]
    replace: bool,
}

pub(super) fn run(args: Steer, context: &Context) -> Result<u8> {
    let run = context.find_run(&args.run)?;
    let id = authoring::steer(&context.host.store, &run, &args.text, args.replace)?;
    context.succeed(&json!({ "run": run.id, "id": id, "replace": args.replace }), || match run.status {
        Status::Running => format!("sent to run {}\n", run.id),
        _ => format!("kept for run {0}\nnext     swarm resume {0}\n", run.id),
    })
}
