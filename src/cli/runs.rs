//! `swarm runs`

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{Context, upkeep};
use crate::{
    engine,
    model::{EffectId, Status, now, parse_duration, suggest},
    report,
    store::{RunFilter, RunRecord},
    workspace::{Workspace, from_repository_top, patch},
};

/// List this workspace's active runs, or look into one
#[derive(Args)]
#[command(
    after_help = "Examples:\n  swarm runs\n  swarm runs --all --status failed --since 2d\n  swarm runs show last"
)]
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

#[derive(Subcommand)]
enum Command {
    Show(upkeep::Show),
    Logs(upkeep::Logs),
    Events(upkeep::Events),
    /// Print what a run changed, as a patch that `git apply` takes
    #[command(
        after_help = "Examples:\n  swarm runs diff last | git apply --check\n  swarm runs diff k7m2qx --effect 12"
    )]
    Diff {
        /// A run's id, a unique prefix of one, or `last`
        run: String,
        /// Only this effect's change, even if it was refused
        #[arg(long, value_name = "ID")]
        effect: Option<EffectId>,
    },
    #[command(flatten)]
    Evidence(super::evidence::RunsCommand),
    Delete(upkeep::Delete),
}

pub(super) fn overview(run: &RunRecord) -> Value {
    let (workspace, script) = (run.workspace.to_string_lossy(), &run.program.script.name);
    json!({ "run": run.id, "name": run.name, "status": run.status, "workspace": workspace, "script": script, "created": run.created, "stopped": run.stopped })
}

impl Runs {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self.command {
            None => self.list(context),
            Some(Command::Show(command)) => command.run(context),
            Some(Command::Logs(command)) => command.run(context),
            Some(Command::Events(command)) => command.run(context),
            Some(Command::Diff { run, effect }) => diff(context, &context.find_work(&run)?, effect),
            Some(Command::Evidence(command)) => command.run(context),
            Some(Command::Delete(command)) => command.run(context),
        }
    }

    fn list(self, context: &Context) -> Result<u8> {
        let only_active = !self.all && self.status.is_empty() && self.name.is_none() && self.since.is_none();
        let filter = RunFilter {
            workspace: (!self.all).then(|| Workspace::locate(&context.common.workspace)).transpose()?,
            statuses: if only_active { RunFilter::ACTIVE.into() } else { self.status },
            name: self.name,
            since: self.since.map(|ago| now() - ago.as_millis() as i64),
        };
        let mut runs = context.host.store.matching_runs(&filter, self.limit.saturating_add(1))?;
        if runs.drain(self.limit.min(runs.len())..).len() > 0 && !context.common.json {
            report::say(&format!("these are the newest {}; `--limit` lists more\n", self.limit));
        }
        if runs.is_empty() && !context.common.json {
            report::say(match (only_active, self.all) {
                (true, _) => "no run is active here; `swarm runs --all` lists the rest\n",
                (_, false) => "no run here matches; `--all` looks in every workspace\n",
                (_, true) => "no run matches; `swarm script FILE` starts one\n",
            });
        }
        context.output(&runs.iter().map(overview).collect::<Value>(), || report::run_list(&runs, self.all));
        Ok(0)
    }
}

fn diff(context: &Context, run: &RunRecord, effect: Option<EffectId>) -> Result<u8> {
    let (store, mut text) = (&context.host.store, Vec::new());
    let change = engine::run_change(store, run, effect)?;
    patch(&from_repository_top(&change, &run.workspace), store, &mut text)?;
    match context.common.json {
        true => report::print_json(
            &json!({ "run": run.id, "changed": change.paths(), "diff": String::from_utf8_lossy(&text) }),
        ),
        false => report::print(&text),
    }
    Ok(0)
}
