//! `swarm runs`

mod delete;
mod diff;
mod events;
mod export;
mod logs;
mod report;
mod show;

use serde_json::Value;

use super::prelude::*;
use crate::{
    model::now,
    report::{run_list, say},
    store::{RunFilter, RunRecord},
};

pub(super) use events::print_events;

/// List this workspace's active runs, or look into one
#[derive(Args)]
pub struct Runs {
    #[command(subcommand)]
    command: Option<Command>,
    /// List the runs of every workspace, active or not
    #[arg(long)]
    all: bool,
    /// List the runs with one of these statuses
    #[arg(long, value_delimiter = ',', value_parser = status)]
    status: Vec<Status>,
    /// List the runs whose name holds this text, active or not
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// List the runs that began within this time, active or not
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// List at most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
}

fn status(text: &str) -> Result<Status, String> {
    use Status::*;
    let all = [Running, Paused, Interrupted, Verified, Finished, Failed, Cancelled];
    all.into_iter().find(|status| status.name() == text).ok_or_else(|| suggest(text, all.map(Status::name)))
}

commands! {
    Show(show::Show),
    Logs(logs::Logs),
    Events(events::Events),
    Diff(diff::Diff),
    Report(report::Report),
    Export(export::Export),
    Delete(delete::Delete),
}

fn overview(run: &RunRecord) -> Value {
    let (workspace, script) = (run.workspace.to_string_lossy(), &run.program.script.name);
    json!({ "run": run.id, "name": run.name, "status": run.status, "workspace": workspace, "script": script, "created": run.created, "stopped": run.stopped })
}

pub(super) fn run(args: Runs, context: &Context) -> Result<u8> {
    if let Some(command) = args.command {
        return command.run(context);
    }
    engine::follow_move(&context.host, &context.workspace()?, None)?;
    let only_active = !args.all && args.status.is_empty() && args.name.is_none() && args.since.is_none();
    let filter = RunFilter {
        workspace: (!args.all).then(|| context.workspace()).transpose()?,
        statuses: if only_active { RunFilter::ACTIVE.into() } else { args.status },
        name: args.name,
        since: args.since.map(|ago| now() - ago.as_millis() as i64),
    };
    let mut runs = context.host.store.matching_runs(&filter, args.limit.saturating_add(1))?;
    if runs.drain(args.limit.min(runs.len())..).len() > 0 && !context.json {
        say(&format!("these are the newest {}; `--limit` lists more\n", args.limit));
    }
    if runs.is_empty() && !context.json {
        say(match (only_active, args.all) {
            (true, _) => "no run is active here; `swarm runs --all` lists the rest\n",
            (_, false) => "no run here matches; `--all` looks in every workspace\n",
            (_, true) => "no run matches; `swarm script FILE` starts one\n",
        });
    }
    context.succeed(&runs.iter().map(overview).collect::<Value>(), || run_list(&runs, args.all))
}
