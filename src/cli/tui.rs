//! `swarm tui`

use std::sync::Arc;

use super::prelude::*;
use crate::{
    exec::detach::own_command,
    model::Report,
    report::tui::{self, Action},
    router::block_on,
    store::Store,
};

/// A resume waits for whichever run is writing to its checkout.
const PATIENCE: Duration = Duration::from_secs(3600);

/// Watch and steer every run on one screen
#[derive(Args)]
pub struct Tui {
    /// The run to begin with: an id, a unique prefix of one, or `last`
    run: Option<String>,
}

pub(super) fn run(args: Tui, context: &Context) -> Result<u8> {
    ensure!(!context.json, "`swarm tui` is for a terminal; `swarm watch RUN --json` follows a run as JSON");
    let (store, first) = (context.host.store.clone(), args.run.map(|run| context.find_run(&run)).transpose()?);
    tui::run(&context.host.store, first, Arc::new(move |action| carry_out(&store, action))).map(|()| 0)
}

fn carry_out(store: &Store, action: Action) -> Result<String> {
    match action {
        Action::Answer(run, wait, typed) => {
            engine::answer_as_typed(store, &run, &wait, typed.trim())?;
            Ok(if store.is_live(&run) { "answered".into() } else { format!("answered; r resumes run {run}") })
        }
        Action::Cancel(run, effect) => engine::cancel(store, &run, effect).map(|_| "it has stopped".into()),
        Action::Resume(run) => resume(&run).map(|()| format!("resumed run {run}")),
    }
}

fn resume(run: &RunId) -> Result<()> {
    let words = ["resume", &run.0, "--detach", "--json"].map(Into::into);
    let finished = block_on(own_command(&words, Path::new("."), b"", PATIENCE))?;
    if finished.status.is_some_and(|status| status.success()) {
        return Ok(());
    }
    let refusal = serde_json::from_slice::<Report>(&finished.stdout).ok().and_then(|report| report.error);
    anyhow::bail!(refusal.with_context(|| format!("cannot resume run {run}; `swarm resume {run}` says why"))?)
}
