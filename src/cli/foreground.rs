//! What the commands that run a script share: their flags, and running with this terminal attached or detached.

use std::{
    collections::BTreeMap,
    io::IsTerminal,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use clap::{ArgMatches, Args};
use nix::sys::signal::Signal;

use super::{Context, detached::Background};
use crate::{
    admission::{is_trusted, trust},
    authoring::{self, ScriptSource, Start},
    config::{Grant, Grants},
    engine::{Host, Ungranted, answer_as_typed, record_stuck},
    exec::interruptions,
    model::{Event, Failure, Kind, Limit, Limits, Observer, Report, Status},
    report::{self, Answerer, Terminal, conclude},
    store::locked,
    workspace::{Workspace, read_project},
};

#[derive(Args)]
pub struct RunFlags {
    /// Give a value to an input that the script declares
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = pair)]
    inputs: Vec<(String, String)>,
    /// Grant `env:NAME`, `service:PORT`, `host:NAME`, `credentials:TOOL`, `network`, `network:all`, `secret:NAME`,
    /// `external:PROGRAM` or `unconfined`
    #[arg(long, value_name = "GRANT")]
    allow: Vec<Grant>,
    /// Set `agents`, `concurrency`, `effects`, `depth`, `time`, `tokens` or `cost`, whatever the script says
    #[arg(long = "limit", value_name = "NAME=VALUE", value_parser = limit)]
    limits: Vec<(Limit, f64)>,
    /// Pause instead of waiting for a sleep, a timeout or an answer
    #[arg(long)]
    no_wait: bool,
    /// Print the run's id once it has begun, and let it go on without this terminal
    #[arg(id = DETACH, long = DETACH)]
    _detach: bool,
}

const DETACH: &str = "detach";

/// Whether `--detach` was given, to whichever command has these flags.
pub fn detaches(matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((_, below)) => detaches(below),
        None => matches!(matches.try_get_one(DETACH), Ok(Some(&true))),
    }
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or_else(|| "write it as NAME=VALUE".into())
}

fn limit(text: &str) -> Result<(Limit, f64), String> {
    let (name, value) = pair(text)?;
    let limit: Limit = name.parse()?;
    Ok((limit, limit.parse_value(&value)?))
}

impl RunFlags {
    pub fn inputs(&self) -> BTreeMap<String, String> {
        self.inputs.iter().cloned().collect()
    }

    pub fn grants(&self) -> Grants {
        Grants { allow: self.allow.iter().cloned().collect(), limits: Limits(self.limits.iter().copied().collect()) }
    }

    pub fn start(&self, source: ScriptSource, workspace: &Path) -> Start {
        let (inputs, grants) = (self.inputs(), self.grants());
        Start { source, workspace: workspace.into(), inputs, grants, stage: false, ceiling: None }
    }
}

/// The run that signals are meant for.
pub struct Foreground(Arc<Mutex<Option<Host>>>);

impl Foreground {
    /// Call before any thread starts, so that all inherit the mask and only the one started here sees a signal.
    /// The first interrupts the run, and the next skips the grace period. With no run, one ends the process.
    /// A hangup never hurries, since a terminal that closes sends several, and a detached run takes no notice of one.
    pub fn take() -> Result<Self> {
        let (foreground, signals) = (Self(Arc::default()), interruptions());
        signals.thread_block()?;
        let running = foreground.0.clone();
        std::thread::spawn(move || {
            while let Ok(signal) = signals.wait() {
                match &*locked(&running) {
                    _ if !interruptions().contains(signal) => {}
                    Some(host) if signal == Signal::SIGHUP => host.halt.cancel(),
                    Some(host) if !host.halt.is_cancelled() => {
                        host.note("stopping; interrupt again to skip the grace period".into());
                        host.halt.cancel();
                    }
                    Some(host) if !host.hurry.is_cancelled() => host.hurry.cancel(),
                    _ => std::process::exit(Status::Interrupted.exit_code().into()),
                }
            }
        });
        Ok(foreground)
    }

    pub fn start(&self, context: &Context, flags: &RunFlags, start: &Start) -> Result<u8> {
        if context.caller.is_none() && is_attended(context.json) {
            offer_trust(&context.host, &Workspace::locate(&start.workspace)?, &start.grants)?;
        }
        self.run(context, flags, |host, grants| authoring::start(host, &Start { grants, ..start.clone() }))
    }

    /// Runs `launch`, and again with more grants if it needs them and a person gives them.
    pub fn run(
        &self,
        context: &Context,
        flags: &RunFlags,
        launch: impl Fn(&Host, Grants) -> Result<Report>,
    ) -> Result<u8> {
        let (json, attended, mut grants) = (context.json, is_attended(context.json), flags.grants());
        loop {
            let mut host = context.host.clone();
            host.no_wait = flags.no_wait;
            let result = match &context.caller {
                Some(caller) => {
                    let background = Background::new(caller, &host, json);
                    host.observer = background.clone().observer();
                    self.during(&host, || launch(&host, grants.clone())).map(|report| background.conclude(&report))
                }
                None => {
                    let terminal = Terminal::open(json, attended.then(|| answerer(&host)));
                    let (shown, closed, store) = (terminal.clone(), terminal.clone(), host.store.clone());
                    let stuck = move |failure| conclude(&record_stuck(&store, closed.close(), failure), json);
                    (host.attended, host.observer) = (attended, until_stuck(move |event| shown.tell(event), stuck));
                    let result = self.during(&host, || launch(&host, grants.clone()));
                    terminal.close();
                    result.map(|report| conclude(&report, json))
                }
            };
            match result.map_err(anyhow::Error::downcast::<Ungranted>) {
                Ok(code) => return Ok(code),
                Err(Ok(Ungranted(missing))) if attended && consents(&missing)? => grants.extend(&missing),
                Err(Ok(ungranted)) => return Err(Kind::DENIED.because(ungranted.to_string()).into()),
                Err(Err(other)) => return Err(other),
            }
        }
    }

    fn during<T>(&self, host: &Host, work: impl FnOnce() -> T) -> T {
        *locked(&self.0) = Some(host.clone());
        let result = work();
        *locked(&self.0) = None;
        result
    }
}

/// A script that is stuck inside C can be stopped only by ending the process, with the code that `end` gives.
pub fn until_stuck(
    show: impl Fn(Event) + Send + Sync + 'static,
    end: impl Fn(Failure) -> u8 + Send + Sync + 'static,
) -> Observer {
    Arc::new(move |event| match event {
        Event::Stuck(failure) => std::process::exit(end(failure).into()),
        other => show(other),
    })
}

fn answerer(host: &Host) -> Answerer {
    let store = host.store.clone();
    Box::new(move |run, wait, typed| answer_as_typed(&store, run, wait, typed))
}

fn offer_trust(host: &Host, root: &Path, grants: &Grants) -> Result<()> {
    let project = read_project(root)?;
    let is_granted = |need: &String| {
        need.parse().is_ok_and(|it| grants.allow.contains(&it) || host.settings.config.allow.contains(&it))
    };
    let lines: String = project.needs.iter().map(|need| format!("  {}\n", report::one_line(need))).collect();
    if !project.needs.iter().all(is_granted)
        && !is_trusted(&host.store, root, &project)?
        && agrees(&format!(
            "This project's swarm.toml asks that its jobs get:\n{lines}Trust that, for as long as the list stays so?"
        ))?
    {
        trust(&host.store, root, &project.needs)?;
    }
    Ok(())
}

fn consents(missing: &Grants) -> Result<bool> {
    let wishes = missing.allow.iter().map(|grant| match grant {
        Grant::Secret(name) => format!("the secret `{}` from your environment", report::one_line(name)),
        other => format!("the {other}"),
    });
    let limits = missing.limits.0.iter().map(|(limit, most)| format!("up to {most} {}", limit.name()));
    let lines: String = wishes.chain(limits).map(|wish| format!("  {wish}\n")).collect();
    agrees(&format!("This script asks for:\n{lines}Grant that?"))
}

/// Whether a person is there to be asked.
pub fn is_attended(json: bool) -> bool {
    !json && std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

pub fn agrees(question: &str) -> Result<bool> {
    report::say(&format!("{question} [y/N] "));
    let mut reply = String::new();
    std::io::stdin().read_line(&mut reply)?;
    Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
}
