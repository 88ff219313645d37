//! Has a thread of the keeper look at some of a job's system calls before the kernel does, through seccomp.
//!
//! A call that is let through is read again by the kernel, so a program that changes its arguments meanwhile, from
//! another thread, is not held by these rules. In an overlay view, nothing rests on them.

mod attributes;
mod call;
mod connections;
mod filter;
mod ports;
mod renames;

use std::{
    collections::BTreeSet,
    os::fd::OwnedFd,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
};

use anyhow::{Context, Result, ensure};
use call::{Call, Verdict};
use connections::Connections;
use filter::Action;
use ports::Ports;

use super::protocol::Refusal;
use crate::model::Service;

pub type Refusals = Arc<Mutex<BTreeSet<Refusal>>>;

/// What the kernel's own confinement leaves undone.
pub enum Duty {
    Overlay,
    /// With the paths that the job may write.
    Copy(Vec<PathBuf>),
}

/// Applies to the calling thread and all that it starts. `services` is None for a job with the open network.
pub fn begin(duty: Duty, services: Option<Vec<Service>>, refusals: Refusals) -> Result<()> {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    ensure!(!["2", "3"].contains(&scope.trim()), "`kernel.yama.ptrace_scope` keeps swarm from reading a job's calls");
    let (mut actions, mut ports) = (Vec::new(), None);
    match &duty {
        Duty::Overlay => actions.extend(renames::CALLS.iter().map(|(number, _)| (*number, Action::Ask))),
        Duty::Copy(_) => actions.extend(attributes::actions()),
    }
    actions.extend(services.is_some().then_some((libc::SYS_connect, Action::Ask)));
    if services.is_some() && matches!(duty, Duty::Copy(_)) {
        actions.extend(connections::ON_A_SHARED_NETWORK);
        ports = Some(Ports::default());
    }
    let is_strict = matches!(duty, Duty::Copy(_));
    let connections = Connections::new(services.unwrap_or_default(), ports, refusals);
    // The thread comes first, or its own calls would wait for it.
    let (sender, receiver) = mpsc::sync_channel(1);
    std::thread::Builder::new().spawn(move || receiver.recv().map(|listener| serve(&listener, &duty, connections)))?;
    let listener = filter::install(&actions, is_strict).context("seccomp gives no listener")?;
    Ok(sender.send(listener)?)
}

fn serve(listener: &OwnedFd, duty: &Duty, mut connections: Connections) {
    while let Ok(call) = Call::next(listener) {
        let verdict = match duty {
            Duty::Overlay => renames::judge(&call).or_else(|| connections.judge(&call, &[])),
            Duty::Copy(writable) => attributes::judge(&call, writable).or_else(|| connections.judge(&call, writable)),
        };
        let failed = |error: std::io::Error| match duty {
            Duty::Overlay => Verdict::Proceed,
            Duty::Copy(_) => Verdict::Fail(error.raw_os_error().unwrap_or(libc::EPERM)),
        };
        call.answer(listener, verdict.map_or(Verdict::Proceed, |verdict| verdict.unwrap_or_else(failed)));
    }
}
