//! Takes a run through its script and its verdict, and records how it ended.

use std::rc::Rc;

use anyhow::Result;

use super::{
    dispatcher::{Dispatcher, Ended},
    state::Run,
    steps::steps,
    verdict::decide,
};
use crate::{
    engine::{
        Order, Script,
        land::{landed_change, last_report},
    },
    model::{EffectKind, Failure, Kind, Report, RunId, Status, count, is_isolated, list},
    store::{Program, Recorded, Store},
};

pub async fn drive_to_end(run: &Rc<Run>, program: &mut Program, script: &mut dyn Script, orders: Vec<Order>) -> Report {
    let (mut ended, tally) = Dispatcher::new(run, Some(program)).drive(script, orders).await;
    let mut report = Report { run: Some(run.id().clone()), effects: tally.counts, ..Report::default() };
    let (gates, failed) = (run.gates().all(), |error| Ended::Script(Err(Failure::from_error(error, Kind::HOST))));
    report
        .gates
        .extend(gates.iter().filter_map(|(name, gate)| Some((name.clone(), run.gates().results().latest(gate)?))));
    if let Ended::Script(Ok(value)) = &mut ended {
        report.value = value.take();
        note_unaccounted(run);
        if !gates.is_empty() {
            ended = decide(run, &mut report).await.unwrap_or_else(failed);
        }
    }
    if let (Ended::Script(Ok(_)), Err(replaced)) = (&ended, run.steering().check_objective()) {
        ended = failed(replaced);
    }
    (report.status, report.error, report.waiting) = match ended {
        Ended::Script(Ok(_)) => (if gates.is_empty() { Status::Finished } else { Status::Verified }, None, Vec::new()),
        Ended::Script(Err(failure)) => (Status::Failed, Some(failure), Vec::new()),
        Ended::Paused(waits) => (Status::Paused, None, waits),
        Ended::Cancelled => (Status::Cancelled, None, Vec::new()),
        Ended::Interrupted => (Status::Interrupted, None, Vec::new()),
    };
    if program.script.is_behind_a_command() {
        let own = report.error.as_mut().filter(|error| error.site.file.as_ref() == Some(&program.script.name));
        own.into_iter().for_each(|error| error.site = Default::default());
    }
    (report.usage.agents, report.usage.total) = (run.budget().spent().agents, run.budget().spent().usage);
    report.dropped = tally.dropped.iter().map(ToString::to_string).collect();
    // Their folders are removed while the end is synced.
    run.executor().close_spares();
    // Success is reported only once it is on disk.
    if let Err(error) = record_end(run, &mut report) {
        let first = report.error.filter(|first| first.kind == Kind::HOST);
        (report.status, report.error) = (Status::Failed, first.or(Some(Kind::HOST.because(format!("{error:#}")))));
    }
    report
}

fn record_end(run: &Run, report: &mut Report) -> Result<()> {
    let (store, secrets) = (run.store(), run.host().masks());
    let change = if run.branch().is_checkout() {
        if run.branch().changes() > 0 {
            store.sync_blocking()?;
        }
        landed_change(store, run.id())?
    } else {
        let held = run.branch().staged_change(|path| run.ledger().own_versions(path).first().copied());
        report.staged = Some(store.put_change(&held)?);
        held
    };
    report.changed = change.paths().iter().map(ToString::to_string).collect();
    let folders = run.setups().began().get().map_or(&[][..], |began| &began.folders);
    let steps = steps(run.setups().declared(), run.workspace().root(), folders, &change);
    let outdated = steps.iter().filter(|step| change.edits().any(|edit| step.setup.when.matches(&edit.path)));
    report.install = outdated
        .filter_map(|step| step.install(run.workspace().root()))
        .map(|line| secrets.redact_text(&line))
        .collect();
    secrets.redact_value(&mut report.value);
    report.error.iter_mut().for_each(|error| error.message = secrets.redact_text(&error.message));
    store.set_time_used(run.id(), run.budget().spent().time);
    store.stop_run(run.id(), report);
    // A pause that crossed a request to cancel leaves that request to its sender.
    if report.status != Status::Paused {
        store.settle_cancellations(run.id(), None);
    }
    store.sync_blocking()
}

/// Ends a run on `Event::Stuck`, from another thread. The caller then ends the process.
pub fn record_stuck(store: &Store, run: Option<RunId>, failure: Failure) -> Report {
    let mut report = Report { run, status: Status::Failed, error: Some(failure), ..Report::default() };
    // If the store fails, the run shows as interrupted.
    if let Some(run) = report.run.clone()
        && let Ok(so_far) = store.sync_blocking().and_then(|()| last_report(store, &run))
    {
        report.changed = so_far.changed;
        store.stop_run(&run, &report);
        let _ = store.sync_blocking();
    }
    report
}

fn note_unaccounted(run: &Run) {
    let replay = run.replay();
    let had_effect = |row: &&Recorded| {
        row.kind == EffectKind::External || row.receipt.as_ref().is_some_and(|receipt| receipt.change.is_some())
    };
    let mut left: Vec<_> = replay.unclaimed().filter(had_effect).filter(|row| !is_isolated(&row.task)).collect();
    left.sort_by_key(|row| row.id);
    let describe = |row: &&Recorded| match row.receipt.as_ref().filter(|receipt| !receipt.changed.is_empty()) {
        Some(receipt) => format!("\n  effect {} ({}) changed {}", row.id, row.kind.name(), list(&receipt.changed)),
        None => format!("\n  effect {} ({})", row.id, row.kind.name()),
    };
    if !left.is_empty() {
        let lines: String = left.iter().take(20).map(describe).collect();
        let effects = count(left.len(), "effect");
        run.host().note(format!("the script no longer accounts for {effects}, whose work stays as it is:{lines}"));
    }
}
