//! `swarm integrate`

mod json;
mod marked;
mod target;

use std::io::IsTerminal;

use serde_json::Value;
use target::{Part, Target};

use super::{foreground::agrees, prelude::*};
use crate::{
    agent::{Registration, Server},
    lua::router,
};

/// Register swarm's MCP server and skill with the agent CLIs that are installed
#[derive(Args)]
pub struct Integrate {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add the server and the skill, or bring them up to date
    Install(Choice),
    /// Say where they are installed
    Status,
    /// Take them out, and restore what was there
    Remove(Choice),
}

#[derive(Args)]
struct Choice {
    /// Only the CLIs of these pools
    pool: Vec<String>,
    /// Write without asking
    #[arg(long)]
    yes: bool,
}

pub(super) fn run(args: Integrate, context: &Context) -> Result<u8> {
    let targets = targets(context)?;
    let rows = match args.command {
        Command::Install(choice) => choice.apply(context, targets, true)?,
        Command::Remove(choice) => choice.apply(context, targets, false)?,
        Command::Status => targets.iter().map(|target| row(target, &state(target))).collect(),
    };
    let none = || "no agent CLI that takes an MCP server is installed\n".into();
    context.succeed(&rows, || if rows.is_empty() { none() } else { rows.iter().map(line).collect() })
}

impl Choice {
    fn apply(self, context: &Context, mut targets: Vec<Target>, install: bool) -> Result<Vec<Value>> {
        for name in &self.pool {
            let known = || targets.iter().map(|target| &target.pool);
            ensure!(known().any(|pool| pool == name), "`{name}` takes no registration; {}", suggest(name, known()));
        }
        targets.retain(|target| self.pool.is_empty() || self.pool.contains(&target.pool));
        ensure!(!install || !targets.is_empty(), "no agent CLI that takes an MCP server is installed");
        let diffs = targets.iter().map(|target| diff(target, install)).collect::<Result<Vec<_>>>()?;
        report::say(&report::inert(&diffs.concat()));
        if !self.yes && diffs.iter().any(|diff| !diff.is_empty()) {
            ensure!(std::io::stdin().is_terminal(), "nothing was written; add `--yes` to make these changes");
            ensure!(agrees("Make these changes?")?, "nothing was written");
        }
        let outcome = |(target, diff): (&Target, &String)| {
            let state = match (install, diff.is_empty()) {
                (false, _) if target.is_taken_over()? => "kept",
                (_, true) => "unchanged",
                (true, _) => "installed",
                (false, _) => "removed",
            };
            Ok(row(target, state))
        };
        let (store, rows) = (&context.host.store, targets.iter().zip(&diffs).map(outcome).collect::<Result<_>>()?);
        match install {
            true => targets.iter().try_for_each(|target| target.install(store))?,
            // A folder that an earlier file needed may hold a later one.
            false => targets.iter().rev().try_for_each(|target| target.remove(store))?,
        }
        Ok(rows)
    }
}

/// What the connectors of the installed CLIs ask for, and whatever else swarm has installed.
fn targets(context: &Context) -> Result<Vec<Target>> {
    let (mut settings, store) = (context.host.settings.clone(), &context.host.store);
    let program = std::env::current_exe()?.to_str().context("the path of swarm's program is not UTF-8")?.into();
    // They say where swarm's state is, and whether the CLI is itself inside a run.
    let env = &["SWARM_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "SWARM_DEPTH", "SWARM_MAX_DEPTH"];
    let server = Server { program, args: vec!["mcp".into()], env };
    let configured = context.router()?;
    settings.config.pools.clear();
    let installed = router(&settings, store)?;

    let (mut recorded, mut targets) = (Target::recorded(store)?, Vec::<Target>::new());
    for pool in configured.pools().iter().chain(installed.pools()).filter(|pool| pool.program.is_some()) {
        let mut environment = pool.environment(true);
        if environment.get("HOME").is_none() {
            environment.set("HOME", &settings.dirs.home);
        }
        let Some(Registration { file, key, value, skills }) = pool.connector.register(&server, &environment)? else {
            continue;
        };
        let skill = skills.map(|folder| (folder.join("swarm/SKILL.md"), Part::Skill));
        for (file, part) in [(file, Part::Server { key, value })].into_iter().chain(skill) {
            let file = std::path::absolute(file)?;
            if targets.iter().all(|target| target.file != file) {
                let before = recorded.extract_if(.., |known| known.file == file).last().and_then(|known| known.before);
                targets.push(Target { pool: pool.name.clone(), file, part, before });
            }
        }
    }
    targets.extend(recorded);
    Ok(targets)
}

/// With no lines of context, since settings hold credentials.
fn diff(target: &Target, install: bool) -> Result<String> {
    let (old, new) = target.edit(install)?;
    if old == new {
        return Ok(String::new());
    }
    let name = |text: &Option<String>| text.as_ref().map_or("/dev/null".into(), |_| target.file.display().to_string());
    let mut options = diffy::DiffOptions::new();
    options.set_context_len(0).set_original_filename(name(&old)).set_modified_filename(name(&new));
    Ok(options.create_patch(&old.unwrap_or_default(), &new.unwrap_or_default()).to_string())
}

fn state(target: &Target) -> String {
    let changes = |install| target.edit(install).map(|(old, new)| old != new);
    match (changes(true), changes(false)) {
        (Ok(false), _) => "current".into(),
        (Err(error), _) | (_, Err(error)) => format!("blocked: {}", error.chain().nth(1).unwrap_or(error.as_ref())),
        (_, Ok(true)) => "outdated".into(),
        (_, Ok(false)) => "absent".into(),
    }
}

fn row(target: &Target, state: &str) -> Value {
    json!({ "pool": target.pool, "what": target.what(), "file": target.file.to_string_lossy(), "state": state })
}

fn line(row: &Value) -> String {
    let [pool, what, state, file] =
        ["pool", "what", "state", "file"].map(|name| report::one_line(row[name].as_str().unwrap_or_default()));
    format!("{pool:<10} {what:<7} {state:<10} {file}\n")
}
