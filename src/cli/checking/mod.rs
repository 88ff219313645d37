//! Commands that look at a script without running it.

mod check;
mod docs;

use std::sync::Arc;

use anyhow::Result;
use clap::Subcommand;

use super::Context;
use crate::{
    authoring::{Start, rehearsal::rehearse},
    engine::Host,
    model::{Event, Status},
    report::diagnostics,
};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    Check(check::Check),
    Docs(docs::Docs),
}

impl Command {
    pub(super) fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Check(command) => command.run(context),
            Self::Docs(command) => command.run(context),
        }
    }
}

pub(super) fn dry_run(context: &Context, start: &Start) -> Result<u8> {
    let rehearsal = rehearse(&watched(context), start)?;
    context.output(&rehearsal, || diagnostics::rehearsal(&rehearsal));
    Ok(exit_code(rehearsal.checked.ok))
}

pub(super) fn exit_code(ok: bool) -> u8 {
    if ok { 0 } else { Status::Refused.exit_code() }
}

/// A script that is stuck inside C can be stopped only by ending the process.
fn watched(context: &Context) -> Host {
    let (mut host, json) = (context.host.clone(), context.common.json);
    host.observer = Arc::new(move |event| {
        if let Event::Stuck(failure) = event {
            std::process::exit(super::refuse(failure, json).into());
        }
    });
    host
}
