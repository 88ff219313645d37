//! `swarm runs`

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Context;
use crate::{
    engine,
    model::{EffectId, Status},
    report,
    store::RunRecord,
    workspace::{Workspace, from_repository_top, patch},
};

/// List this workspace's runs, or look into one
#[derive(Args)]
#[command(after_help = "Examples:\n  swarm runs\n  swarm runs show last\n  swarm runs diff last | git apply --check")]
pub struct Runs {
    #[command(subcommand)]
    command: Option<Command>,
    /// List the runs of every workspace
    #[arg(long)]
    all: bool,
    /// List at most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Evidence(super::evidence::RunsCommand),
    /// Show a run's effects, its result and what it waits for
    Show {
        /// A run's id, a unique prefix of one, or `last`
        run: String,
    },
    /// Print what a run changed, as a patch that `git apply` takes
    Diff {
        /// A run's id, a unique prefix of one, or `last`
        run: String,
        /// Only this effect's change, even if it was refused
        #[arg(long, value_name = "ID")]
        effect: Option<EffectId>,
    },
}

fn overview(run: &RunRecord) -> Value {
    let (workspace, script) = (run.workspace.to_string_lossy(), &run.program.script.name);
    json!({ "run": run.id, "name": run.name, "status": run.status, "workspace": workspace, "script": script, "created": run.created, "stopped": run.stopped })
}

impl Runs {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        let store = &context.host.store;
        match self.command {
            None => {
                let workspace = (!self.all).then(|| Workspace::locate(&context.common.workspace)).transpose()?;
                let runs = store.runs(workspace.as_deref(), self.limit)?;
                if runs.is_empty() && !context.common.json {
                    report::say("no runs here yet; start one with `swarm script FILE`\n");
                }
                context.output(&runs.iter().map(overview).collect::<Value>(), || report::run_list(&runs, self.all));
            }
            Some(Command::Evidence(command)) => return command.run(context),
            Some(Command::Show { run }) => show(context, &context.find_run(&run)?)?,
            Some(Command::Diff { run, effect }) => {
                let (run, mut text) = (context.find_run(&run)?, Vec::new());
                let change = engine::run_change(store, &run, effect)?;
                patch(&from_repository_top(&change, &run.workspace), store, &mut text)?;
                match context.common.json {
                    true => report::print_json(
                        &json!({ "run": run.id, "changed": change.paths(), "diff": String::from_utf8_lossy(&text) }),
                    ),
                    false => report::print(&text),
                }
            }
        }
        Ok(0)
    }
}

fn show(context: &Context, run: &RunRecord) -> Result<()> {
    let store = &context.host.store;
    let (result, effects) = (store.report(&run.id)?, store.effect_details(&run.id, None)?);
    let mut waits: Vec<_> = store.waits(&run.id, true)?.into_iter().map(|asked| asked.wait).collect();
    let paused = result.iter().filter(|result| result.status == Status::Paused);
    waits.extend(paused.flat_map(|result| result.waiting.clone()).filter(|wait| !wait.kind.needs_answer()));
    let mut document = overview(run);
    if context.common.json {
        (document["report"], document["effects"], document["waiting"]) = (json!(result), json!(effects), json!(waits));
    }
    context.output(&document, || report::run_detail(run, result.as_ref(), &effects, &waits));
    Ok(())
}
