//! The command line: arguments in, one library call, output. A file for each command.

/// Makes the enum of a group's commands, and the method that runs whichever was typed.
macro_rules! commands {
    ($(#[$attribute:meta])* $($name:ident($module:ident::$arguments:ident),)*) => {
        #[derive(Subcommand)]
        $(#[$attribute])*
        enum Command { $($name($module::$arguments),)* }

        impl Command {
            fn run(self, context: &Context) -> Result<u8> {
                match self { $(Self::$name(args) => $module::run(args, context),)* }
            }
        }
    };
}

mod answer;
mod apply;
mod approve;
mod cancel;
mod cas;
mod check;
mod completions;
mod detached;
mod docs;
mod doctor;
mod draft;
mod foreground;
mod gc;
mod goal;
mod health;
mod import;
mod init;
mod integrate;
mod lib;
mod list;
mod man;
mod mcp;
mod overview;
mod pools;
mod prelude;
mod reject;
mod resume;
mod run;
mod runs;
mod script;
mod session;
mod setup;
mod steer;
mod strategy;
mod test;
mod trust;
mod tui;
mod undo;
mod verify;
mod wait;
mod watch;

use std::{ops::Deref, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context as _, Result};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    config::Settings,
    engine::{Host, follow_move},
    evidence::{Dossier, rechecked},
    exec::detach::Caller,
    lua::{Setting, router},
    model::{Failure, Kind, Report, Status},
    report,
    router::{PoolStatus, Router},
    store::RunRecord,
    workspace::Workspace,
};

/// Runs Lua workflows over commands and coding agents, and verifies their work.
#[derive(Parser)]
#[command(
    name = "swarm",
    version,
    after_help = "Start with:\n  swarm script tour\n  swarm setup\n  swarm run 'Where are dates parsed?'\n  swarm help COMMAND"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    /// The workspace, or a moved one's new place
    #[arg(short = 'C', value_name = "DIR", default_value = ".", global = true)]
    workspace: PathBuf,
    /// Whether `-C` was typed.
    #[arg(skip)]
    is_pointed_at: bool,
    /// Print one JSON document to stdout, errors included
    #[arg(long, global = true)]
    json: bool,
    /// Log to stderr; twice for every event [env: SWARM_LOG]
    #[arg(short, long, action = clap::ArgAction::Count, global = true)]
    verbose: u8,
}

commands! {
    #[command(defer = true)]
    Script(script::Script),
    Run(run::Run),
    Resume(resume::Resume),
    Runs(runs::Runs),
    Approve(approve::Approve),
    Reject(reject::Reject),
    Answer(answer::Answer),
    Steer(steer::Steer),
    Cancel(cancel::Cancel),
    Apply(apply::Apply),
    Undo(undo::Undo),
    Check(check::Check),
    Docs(docs::Docs),
    Goal(goal::Goal),
    Wait(wait::Wait),
    Mcp(mcp::Mcp),
    Integrate(integrate::Integrate),
    List(list::List),
    Draft(draft::Draft),
    Init(init::Init),
    Lib(lib::Lib),
    Test(test::Test),
    Verify(verify::Verify),
    Trust(trust::Trust),
    Watch(watch::Watch),
    Tui(tui::Tui),
    Cas(cas::Cas),
    Gc(gc::Gc),
    Session(session::Session),
    Import(import::Import),
    Pools(pools::Pools),
    Strategy(strategy::Strategy),
    Setup(setup::Setup),
    Doctor(doctor::Doctor),
    Health(health::Health),
    Completions(completions::Completions),
    Man(man::Man),
}

/// What every command works with.
struct Context {
    common: Common,
    host: Host,
    /// Held under `--detach`, until the run has begun.
    caller: Option<Arc<Caller>>,
}

impl Context {
    fn workspace(&self) -> Result<PathBuf> {
        Workspace::locate(&self.common.workspace)
    }

    /// For a command that acts on a run's files: `-C` says where they are if the run's folder has gone.
    fn placed(&self, run: RunRecord) -> Result<RunRecord> {
        follow_move(&self.host, &self.workspace()?, self.is_pointed_at.then_some(&run.id))?;
        self.find_run(&run.id.0)
    }

    fn find_run(&self, name: &str) -> Result<RunRecord> {
        follow_move(&self.host, &self.workspace()?, None)?;
        self.host.store.find_run(name, &self.workspace()?)
    }

    /// `last` names the same work before and after a `swarm verify`, whose own id stands for the run that it checked.
    fn find_work(&self, name: &str) -> Result<RunRecord> {
        let run = self.find_run(name)?;
        if name == "last" && rechecked(&run).is_some() {
            let runs = self.host.store.runs(Some(&run.workspace), u32::MAX)?;
            return Ok(runs.into_iter().find(|earlier| rechecked(earlier).is_none()).unwrap_or(run));
        }
        let checked = rechecked(&run).and_then(|id| self.find_run(id).ok().filter(|found| found.id.0 == id));
        Ok(checked.unwrap_or(run))
    }

    fn router(&self) -> Result<Router> {
        router(&self.host.settings, &self.host.store)
    }

    /// The journal holds the script and its inputs, so the header is read from them again.
    fn dossier<'a>(&'a self, run: &'a RunRecord) -> Result<Dossier<'a>> {
        let (host, mut program) = (&self.host, run.program.clone());
        program.inherited = program.inputs.keys().cloned().collect();
        host.look_for_secrets(&run.workspace, &Default::default())?;
        let header = crate::authoring::check::check(&Setting::new(host, &run.workspace), &program, None)?;
        Dossier::open(host, &self.router()?, run, header.gates, &header.allow.secrets)
    }

    fn pools(&self, afresh: bool) -> Result<Vec<PoolStatus>> {
        self.router()?.statuses_blocking(afresh)
    }
}

impl Deref for Context {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl Common {
    /// `text` has been made inert.
    fn output(&self, document: &impl Serialize, text: impl FnOnce() -> String) {
        if self.json { report::print_json(document) } else { report::print_styled(&text()) }
    }

    /// The last output of a command that has done its work.
    fn succeed(&self, document: &impl Serialize, text: impl FnOnce() -> String) -> Result<u8> {
        self.output(document, text);
        Ok(0)
    }
}

/// A group's examples serve those of its commands that have none of their own.
fn definition() -> clap::Command {
    let mut swarm = overview::with_overview(Cli::command());
    swarm.build();
    swarm.mut_subcommands(|group| {
        let Some(examples) = group.get_after_help().cloned() else { return group };
        group.mut_subcommands(|command| match command.get_after_help() {
            Some(_) => command,
            None => command.after_help(examples.clone()),
        })
    })
}

pub fn main() -> ExitCode {
    std::panic::set_hook(Box::new(|panic| end_after_panic(&panic.to_string())));
    let parse = |matches: clap::ArgMatches| {
        let mut cli = Cli::from_arg_matches(&matches)?;
        cli.common.is_pointed_at = matches.value_source("workspace") == Some(clap::parser::ValueSource::CommandLine);
        Ok((cli, foreground::detaches(&matches)))
    };
    // Only help and errors need every command built.
    let matches = Cli::command().try_get_matches().or_else(|_| definition().try_get_matches());
    let (cli, detach) = match matches.and_then(parse) {
        Err(usage) if usage.use_stderr() && std::env::args_os().any(|argument| argument == "--json") => {
            return refuse(Kind::INVALID.because(usage.to_string().trim_start_matches("error: ").trim_end()), true)
                .into();
        }
        Err(usage) => return show_usage(&usage).into(),
        Ok(parsed) => parsed,
    };
    let json = cli.common.json;
    let code = dispatch(cli, detach).unwrap_or_else(|error| refuse(Failure::from_error(error, Kind::INVALID), json));
    let Some(fault) = report::output_fault() else { return code.into() };
    report::say(&report::problem(&Kind::HOST.because(format!("cannot write to stdout: {fault}"))));
    code.max(1).into()
}

/// Help, the version, or a mistake in the arguments.
fn show_usage(usage: &clap::Error) -> u8 {
    let text = |coloured| if coloured { usage.render().ansi().to_string() } else { usage.to_string() };
    match usage.use_stderr() {
        true => report::say(&text(console::colors_enabled_stderr())),
        false => report::print_styled(&text(console::colors_enabled())),
    }
    usage.exit_code() as u8
}

/// The journal makes a crash safe, whereas carrying on without a thread or task could hang.
fn end_after_panic(panic: &str) -> ! {
    // The standard library, tokio and rayon all panic with the system's words when they are refused a thread.
    if panic.contains("Resource temporarily unavailable") {
        let advice =
            "cannot start a thread, as the limit on processes is reached; raise it, and `swarm resume` goes on";
        report::say(&report::problem(&Kind::HOST.because(advice)));
        std::process::exit(Status::Failed.exit_code().into());
    }
    report::say(&format!("swarm has hit a bug of its own, and `swarm resume` goes on from here: {panic}\n"));
    std::process::exit(101);
}

fn dispatch(Cli { command, common }: Cli, detach: bool) -> Result<u8> {
    // It forks, so it comes before any thread, keeper or journal.
    let caller = detach.then(Caller::hold).transpose()?.map(Arc::new);
    start_logging(common.verbose)?;
    // These must work when the config or the store does not.
    match command {
        Command::Doctor(args) => return doctor::run(args, &common),
        Command::Setup(args) => return setup::run(args, &common),
        Command::Completions(args) => return completions::run(args, &common),
        Command::Man(args) => return man::run(args, &common),
        _ => {}
    }
    if matches!(command, Command::Script(_) | Command::Resume(_)) {
        crate::exec::start_keeper_early();
    }
    let settings = Settings::load()?;
    if !matches!(command, Command::Runs(_)) {
        settings.check_depth()?;
    }
    let mut host = Host::new(settings)?;
    host.observer = Arc::new(report::say_notes);
    let context = Context { common, host, caller };
    let code = command.run(&context);
    context.host.store.leave();
    code
}

/// For `-v` and `SWARM_LOG`.
fn start_logging(verbosity: u8) -> Result<()> {
    let filter = match (verbosity, std::env::var("SWARM_LOG").unwrap_or_default().as_str()) {
        (0, "") => return Ok(()),
        (0, text) => text.parse().context("`SWARM_LOG` must be a level such as `debug`, or `swarm::engine=trace`")?,
        (1, _) => Targets::new().with_target("swarm", Level::DEBUG),
        _ => Targets::new().with_target("swarm", Level::TRACE),
    };
    let output = fmt::layer().with_writer(|| report::Patient(std::io::stderr().lock())).log_internal_errors(false);
    Ok(tracing::subscriber::set_global_default(tracing_subscriber::registry().with(output).with(filter))?)
}

fn refuse(failure: Failure, json: bool) -> u8 {
    match json {
        true => report::print_json(&Report::refused(failure)),
        false => report::say(&report::problem(&failure)),
    }
    Status::Refused.exit_code()
}
