//! `swarm watch`

use nix::sys::signal::Signal;

use super::{prelude::*, runs::print_events};
use crate::report::Terminal;

/// Follow a run until it stops, and exit as it did; leaving does not stop the run
#[derive(Args)]
pub struct Watch {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
}

pub(super) fn run(args: Watch, context: &Context) -> Result<u8> {
    let (store, run) = (&context.host.store, context.find_run(&args.run)?.id);
    let after = store.earlier_events(&run)?;
    match context.json {
        true => print_events(context, &run, after, true)?,
        false => show_events(context, &run, after)?,
    }
    if !report::is_read() {
        return Ok(0);
    }
    let result = engine::last_report(store, &run)?;
    Ok(if context.json { result.status.exit_code() } else { report::conclude(&result, false) })
}

fn show_events(context: &Context, run: &RunId, after: i64) -> Result<()> {
    let signals = Signal::SIGINT | Signal::SIGTERM;
    signals.thread_block()?;
    let terminal = Terminal::open(false, None);
    let (theirs, farewell) = (terminal.clone(), format!("run {run} goes on; `swarm cancel {run}` stops it\n"));
    std::thread::spawn(move || {
        let _ = signals.wait();
        theirs.close();
        report::say(&farewell);
        std::process::exit(Status::Interrupted.exit_code().into());
    });
    let followed = report::follow(&context.host.store, run, after, true, |page| {
        page.into_iter().for_each(|journaled| terminal.show(journaled.at, journaled.event));
    });
    terminal.close();
    followed
}
