//! `swarm runs events`

use crate::cli::prelude::*;

/// Print a run's events in order, one to a line
#[derive(Args)]
pub struct Events {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Begin after the event with this number
    #[arg(long, value_name = "N", default_value_t = 0)]
    after: u32,
    /// Go on until the run stops
    #[arg(long, short)]
    follow: bool,
}

pub(super) fn run(args: Events, context: &Context) -> Result<u8> {
    print_events(context, &context.find_run(&args.run)?.id, args.after.into(), args.follow).map(|()| 0)
}

pub fn print_events(context: &Context, run: &RunId, after: i64, follow: bool) -> Result<()> {
    report::follow(&context.host.store, run, after, follow, |page| {
        page.iter().for_each(|event| context.output(event, || report::event_line(event)));
    })
}
