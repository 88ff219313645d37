//! `swarm wait`

use std::time::Instant;

use super::{detached::printed_file, prelude::*};
use crate::{config::if_there, model::Report};

const POLL: Duration = Duration::from_millis(25);
/// A run that has just asked something is usually about to pause, and its report then says more.
const SETTLE: Duration = Duration::from_secs(1);

/// Wait until a run ends or needs someone, then give its report and exit code
#[derive(Args)]
pub struct Wait {
    /// A run's id, a unique prefix of one, or `last`
    run: String,
    /// Give up after this long, with the status `running` and exit code 3; the run goes on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub(super) fn run(args: Wait, context: &Context) -> Result<u8> {
    let (run, json) = (context.find_run(&args.run)?.id, context.json);
    let report = watch(context, &run, args.timeout.unwrap_or(Duration::MAX))?;
    if report.status == Status::Running && !json {
        report::say(&still_running(&run, &report));
        return Ok(report.status.exit_code());
    }
    let printed = if_there(fs_err::read(printed_file(&context.host.store, &context.find_run(&run.0)?)))?;
    let printed = printed.unwrap_or_default();
    if json {
        report::say(&report::inert(&String::from_utf8_lossy(&printed)))
    } else {
        report::print(&printed)
    }
    Ok(report::conclude(&report, json))
}

fn watch(context: &Context, run: &RunId, timeout: Duration) -> Result<Report> {
    let (store, began) = (&context.host.store, Instant::now());
    let mut unasked = began;
    loop {
        // In this order, an owner that ends meanwhile is not taken for one that died.
        let (owned, status) = (store.is_live(run), context.find_run(&run.0)?.status);
        if !owned && status != Status::Running {
            return engine::last_report(store, run);
        }
        let waiting: Vec<_> = store.waits(run, true)?.into_iter().map(|asked| asked.wait).collect();
        if waiting.is_empty() || status != Status::Running {
            unasked = Instant::now();
        }
        if unasked.elapsed() >= SETTLE || began.elapsed() >= timeout {
            // Never the stored report: a resume that has yet to get the checkout leaves the old one there.
            return Ok(Report { run: Some(run.clone()), status: Status::Running, waiting, ..Report::default() });
        }
        // A short run is not kept waiting for long, and a long one is not asked after too often.
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), POLL));
    }
}

fn still_running(run: &RunId, report: &Report) -> String {
    let asked: Vec<_> = report.waiting.iter().map(|wait| &wait.message).collect();
    let next = if asked.is_empty() { "wait" } else { "runs show" };
    format!("{}next     swarm {next} {run}\nrun {run} is still running\n", report::path_lines("waiting", &asked))
}
