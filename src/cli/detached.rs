//! `--detach`: a run that lets its caller go once it has begun, and the files that then take its output.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use anyhow::Result;
use serde_json::json;

use crate::{
    engine::{Host, record_stuck},
    exec::detach::Caller,
    model::{Event, Observer, Report, RunId, Status},
    report,
    store::{RunRecord, Store, locked},
};

/// What the script printed, if the run's latest owner was detached.
pub fn printed_file(store: &Store, run: &RunRecord) -> PathBuf {
    store.output_dir(&run.id).join(format!("{}.out", run.generation))
}

/// The watcher of a run that is to be detached.
pub struct Background {
    caller: Arc<Caller>,
    host: Host,
    json: bool,
    /// Set once the caller has gone.
    run: OnceLock<RunId>,
    printed_early: Mutex<Vec<u8>>,
}

impl Background {
    pub fn new(caller: &Arc<Caller>, host: &Host, json: bool) -> Arc<Self> {
        let (caller, host) = (caller.clone(), host.clone());
        Arc::new(Self { caller, host, json, run: OnceLock::new(), printed_early: Mutex::default() })
    }

    pub fn observer(self: Arc<Self>) -> Observer {
        Arc::new(move |event| match event {
            Event::Began { run, .. } => {
                if let Err(error) = self.leave(run) {
                    report::say(&report::inert(&format!("cannot detach, so the run stops: {error:#}\n")));
                    self.host.halt.cancel();
                }
            }
            Event::Print(bytes) if self.run.get().is_some() => report::print(&bytes),
            Event::Print(bytes) => locked(&self.printed_early).extend(bytes),
            Event::Log(line) => report::say(&report::inert(&(line + "\n"))),
            Event::Stuck(failure) => {
                let report = record_stuck(&self.host.store, self.run.get().cloned(), failure);
                std::process::exit(self.conclude(&report).into());
            }
            other => report::say_notes(other),
        })
    }

    pub fn conclude(&self, report: &Report) -> u8 {
        if self.run.get().is_none() {
            return report::conclude(report, self.json);
        }
        report::say(&report::summary(report));
        report.status.exit_code()
    }

    fn leave(&self, run: RunId) -> Result<()> {
        self.host.store.sync_blocking()?;
        let store = &self.host.store;
        let printed = printed_file(store, &store.find_run(&run.0, Path::new(""))?);
        let log = printed.with_extension("log");
        printed.parent().map(fs_err::create_dir_all).transpose()?;
        let (stdout, stderr) = (fs_err::File::create(&printed)?, fs_err::File::create(&log)?);
        self.caller.release(stdout.file(), stderr.file(), || match self.json {
            true => report::print_json(&json!({ "run": run, "status": Status::Running })),
            false => {
                report::print(format!("{run}\n").as_bytes());
                report::say(&format!(
                    "follow   swarm wait {run}   or   swarm runs show {run}\nstop     swarm cancel {run}\n{}",
                    report::path_lines("log", &[log.display()])
                ));
            }
        })?;
        report::print(&std::mem::take(&mut *locked(&self.printed_early)));
        let _ = self.run.set(run);
        Ok(())
    }
}
