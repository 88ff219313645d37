//! The tools, each as the command that it stands for.

use std::{path::PathBuf, sync::Mutex};

use anyhow::{Result, bail, ensure};
use rmcp::{
    ServerHandler,
    handler::server::wrapper::Parameters,
    model::{Implementation, ServerCapabilities, ServerConfig},
    tool, tool_handler, tool_router,
};
use serde_json::{Value, json};

use super::{
    arguments::{Call, Goal, Read, Run, Script, Status, Wait},
    command::{Line, Output},
    reply::{Reader, shorten},
};
use crate::{
    lua::reference,
    model::plain_text,
    store::{Store, locked},
    workspace::Workspace,
};

const INSTRUCTIONS: &str = "swarm runs Lua workflows over commands and coding agents in this workspace. Read \
    `reference`, write a script, `check` it, `start_script`, then `wait`. Only the status `verified` means that the \
    gates passed. Grants, approvals and answers come from a person at a terminal: pass on what a run waits for.";

/// Seconds. It leaves the command time to answer.
const LONGEST_WAIT: u64 = 50;

const MOST_EFFECTS: usize = 10;

/// The error is a tool's result too, so that the model reads it.
type Reply = Result<String, String>;

pub struct Server {
    pub store: Store,
    pub workspace: PathBuf,
    pub reader: Mutex<Reader>,
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("swarm", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }
}

#[tool_router]
impl Server {
    /// The Lua API. Read it before writing a script.
    #[tool(annotations(read_only_hint = true))]
    async fn reference(&self) -> String {
        reference()
    }

    /// Find all that is wrong with a script, and the most that it may do. Runs nothing.
    #[tool(annotations(read_only_hint = true))]
    async fn check(&self, Parameters(script): Parameters<Script>) -> Reply {
        self.relay(self.with_script(Line::new(&["check"]), script).map_err(explain)?).await
    }

    /// Start a script, and get its run's id. The run goes on after this session.
    #[tool]
    async fn start_script(&self, Parameters(script): Parameters<Script>) -> Reply {
        self.relay(self.with_script(Line::new(&["script", "--detach"]), script).map_err(explain)?).await
    }

    /// Start a planner that works until the checks and an independent review pass, and get its run's id.
    #[tool]
    async fn start_goal(&self, Parameters(goal): Parameters<Goal>) -> Reply {
        let command = Line::new(&["goal", "--detach"]).flag("check", goal.checks).flag("rounds", goal.rounds);
        self.relay(command.flag("write", goal.write).flag("protect", goal.protect).subject(goal.goal)).await
    }

    /// Start one routed agent call, and get its run's id.
    #[tool]
    async fn start_call(&self, Parameters(call): Parameters<Call>) -> Reply {
        let command = Line::new(&["run", "--detach", "--prompt-file=-"]).stdin(call.prompt);
        let command = command.flag("check", call.checks).flag("write", call.write).flag("role", call.role);
        self.relay(command.flag("effort", call.effort).flag("pool", call.pools).flag("model", call.model)).await
    }

    /// Wait until a run ends or needs a person, and get its result. While the status is `running`, call it again.
    #[tool(annotations(read_only_hint = true))]
    async fn wait(&self, Parameters(Wait { run, seconds }): Parameters<Wait>) -> Reply {
        let seconds = seconds.unwrap_or(LONGEST_WAIT).min(LONGEST_WAIT);
        let command = Line::new(&["wait"]).flag("timeout", [seconds]).subject(self.own_run(&run).map_err(explain)?);
        let add_printed = |output: &mut Output| {
            if !output.stderr.is_empty() {
                output.document["printed"] = output.stderr.as_str().into();
            }
        };
        self.relay_with(command, add_printed).await
    }

    /// A run as it is now: its status, result, what it waits for, and up to 10 effects with refs to their output.
    #[tool(annotations(read_only_hint = true))]
    async fn status(&self, Parameters(Status { run, after }): Parameters<Status>) -> Reply {
        let command = Line::new(&["runs", "show"]).flag("limit", [MOST_EFFECTS]).flag("after", after);
        self.relay_with(command.subject(self.own_run(&run).map_err(explain)?), |output| {
            let effects = output.document["effects"].as_array_mut().into_iter().flatten();
            for effect in effects.filter_map(Value::as_object_mut) {
                effect.retain(|name, _| ["id", "kind", "label", "line", "receipt"].contains(&name.as_str()));
            }
        })
        .await
    }

    /// Read a piece of what a ref names.
    #[tool(annotations(read_only_hint = true))]
    async fn read(&self, Parameters(Read { blob, offset }): Parameters<Read>) -> Reply {
        locked(&self.reader).piece(&self.store, blob.parse()?, offset).map(|piece| piece.to_string()).map_err(explain)
    }

    /// Stop a run. What it has landed stays.
    #[tool]
    async fn cancel(&self, Parameters(Run { run }): Parameters<Run>) -> Reply {
        self.relay(Line::new(&["cancel"]).subject(self.own_run(&run).map_err(explain)?)).await
    }

    /// Each pool of agents, with its state and quota.
    #[tool(annotations(read_only_hint = true))]
    async fn pools(&self) -> Reply {
        self.relay_with(Line::new(&["pools"]), |output| {
            let shown = ["name", "state", "reason", "fix", "back_at", "family", "tier", "meters", "in_flight"];
            for pool in output.document.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
                pool.retain(|name, value| shown.contains(&name.as_str()) && !value.is_null());
            }
            output.document = json!({ "pools": output.document });
        })
        .await
    }

    /// Judge recent answers again, and see which pools keep failing.
    #[tool(annotations(read_only_hint = true))]
    async fn health(&self) -> Reply {
        self.relay(Line::new(&["health"])).await
    }
}

impl Server {
    async fn relay(&self, command: Line) -> Reply {
        self.relay_with(command, |_| ()).await
    }

    /// `adapt` does not see a refusal.
    async fn relay_with(&self, command: Line, adapt: impl FnOnce(&mut Output)) -> Reply {
        let mut output = command.run(&self.workspace).await.map_err(explain)?;
        if !output.refused {
            adapt(&mut output);
        } else if output.document["status"] == "refused" {
            output.document = json!({ "status": "refused", "error": output.document["error"] });
        }
        let text = shorten(output.document, &self.store).await.map_err(explain)?;
        if output.refused { Err(text) } else { Ok(text) }
    }

    /// The id of a run of this workspace. Another's is not the client's to read or stop.
    fn own_run(&self, name: &str) -> Result<String> {
        let workspace = Workspace::locate(&self.workspace)?;
        let run = self.store.find_run(name, &workspace)?;
        ensure!(run.workspace == workspace, "there is no run `{name}` in this workspace");
        Ok(run.id.0)
    }

    /// A diagnostic quotes its file, which would show a client what a job may not read.
    fn own_workflow(&self, workflow: String) -> Result<String> {
        let workspace = Workspace::locate(&self.workspace)?;
        let outside = |path: &str| workspace.join(path).canonicalize().is_ok_and(|file| !file.starts_with(&workspace));
        let is_own = !outside(&workflow) && !outside(&format!("workflows/{workflow}.lua"));
        ensure!(is_own, "`{workflow}` is outside this workspace; give its text as `source`");
        Ok(workflow)
    }

    fn with_script(&self, command: Line, Script { source, workflow, inputs }: Script) -> Result<Line> {
        let command = command.flag("input", inputs.iter().map(|(name, value)| format!("{name}={}", plain_text(value))));
        match (source, workflow) {
            (Some(source), None) => Ok(command.subject("-".into()).stdin(source)),
            (None, Some(workflow)) => Ok(command.subject(self.own_workflow(workflow)?)),
            _ => bail!("give either `source` or `workflow`"),
        }
    }
}

fn explain(error: anyhow::Error) -> String {
    format!("{error:#}")
}
