//! `swarm answer`

use super::prelude::*;
use crate::engine::Reply;

/// Answer a run's question, or settle an unknown outcome with `repeat` or `skip`
#[derive(Args)]
pub struct Answer {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// The question, as `swarm runs show` numbers it
    id: u32,
    /// Text, or JSON if the question has a schema that asks for it
    #[arg(allow_negative_numbers = true)]
    value: String,
}

pub(super) fn run(args: Answer, context: &Context) -> Result<u8> {
    reply(context, &args.run, Some(args.id), Reply::Text(&args.value), "answered")
}

pub(super) fn reply(context: &Context, run: &str, id: Option<u32>, reply: Reply, done: &str) -> Result<u8> {
    let run = context.find_run(run)?;
    let wait = engine::answer(&context.host.store, &run.id, id, reply)?;
    context.succeed(&json!({ "run": run.id, "status": run.status, done: wait }), || {
        let next =
            if run.status == Status::Running { String::new() } else { format!("next     swarm resume {}\n", run.id) };
        format!("{done} {}\n{next}", report::inert(&wait.message))
    })
}
