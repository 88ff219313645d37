//! A run from its header to its report.

use std::{
    cell::{Cell, RefCell},
    fmt,
    rc::Rc,
    sync::Arc,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};

use super::{
    Host, Order, Preview, Script,
    branch::Branch,
    changes::{check_checkout, landed_change, last_report},
    dispatch::{Dispatcher, Ended},
    landing::{lock_checkout, recover_if_abandoned},
    preview::explain,
    replay::{Replay, Retry, check_redo, outdated_passes, spent},
    review::Authors,
    run::{Completion, Run},
    steering::Steering,
    upkeep::Notifier,
    verdict::{self, Verdict},
    views::Views,
    waiting::Waits,
};
use crate::{
    admission::{Spent, admit, missing_grants},
    config::Grants,
    model::{
        Answer, EffectId, Event, Failure, GateAnswer, Header, Kind, Limit, Millis, Report, Request, RunId, Secrets,
        Status, count, is_isolated, list, millis, now,
    },
    router::Router,
    store::{Cause, Recorded, RunRecord, Store},
    verify::GateResults,
    workspace::{Fence, Shelf, Workspace},
};

/// The header asks for more than the operator has granted.
#[derive(Debug)]
pub struct Ungranted(pub Grants);

impl fmt::Display for Ungranted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the script asks for more than it was granted; to grant it, add `{}`", self.0.flags())
    }
}

impl std::error::Error for Ungranted {}

/// What to do when work that the run landed is no longer in the checkout.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum GoneWork {
    #[default]
    Refuse,
    Reland,
    Waive,
    Mention,
}

#[derive(Clone, Debug, Default)]
pub struct Resume {
    pub retry_failed: bool,
    pub redo: Vec<EffectId>,
    pub gone_work: GoneWork,
}

/// Runs `script` as `record`, whose lock the caller holds. An error is a refusal: nothing ran.
pub fn run(
    host: &Host,
    router: Router,
    mut record: RunRecord,
    resume: Option<Resume>,
    script: &mut dyn Script,
) -> Result<Report> {
    let (header, orders) = begin(script)?;
    authorise(host, &router, &header, &record.grants)?;
    let workspace = Workspace::open(&record.workspace, &host.store)?;
    let writes = (!header.allow.write.is_empty() && !record.stage) || !header.allow.external.is_empty();
    let checkout = if writes || resume.as_ref().is_some_and(|resume| resume.gone_work == GoneWork::Reland) {
        let Some(lock) = lock_checkout(host, &workspace, &record.id)? else {
            let status = if host.halt.is_cancelled() { Status::Interrupted } else { Status::Cancelled };
            return Ok(Report { run: resume.map(|_| record.id), status, ..Report::default() });
        };
        Some(lock)
    } else {
        recover_if_abandoned(host, &workspace, &record.id).map(|()| None)?
    };
    record.name = header.name.clone().unwrap_or(record.name);
    let (run, superseded, completed) = prepare(host, router, header, workspace, &mut record, resume.as_ref())?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let local = tokio::task::LocalSet::new();
    let mut notifier = None;
    let report = local.block_on(&runtime, async {
        run.probe_views().await?;
        host.store.own_run(&record);
        host.store.close_waits(&record.id, None);
        superseded.into_iter().for_each(|effect| host.store.supersede(&record.id, effect));
        host.recorder.attach(&host.store, &record.id);
        host.tell(Event::Began { run: record.id.clone(), name: record.name.clone(), resumed: resume.is_some() });
        notifier = Notifier::start(host, &record);
        anyhow::Ok(live(&run, &mut record, script, orders, completed).await)
    });
    // Dropping the runtime waits for the views that are being removed, but would skip those still in its queue.
    let _ = runtime.block_on(runtime.spawn_blocking(|| ()));
    drop((local, runtime, checkout));
    if let (Some(notifier), Ok(report)) = (notifier, &report) {
        notifier.finish(report);
    }
    run.shelf
        .close(record.program.draft || report.as_ref().map_or(resume.is_some(), |report| !report.status.is_success()));
    report
}

/// Replays as far as the journal goes, and runs and records nothing.
pub fn preview(
    host: &Host,
    router: Router,
    mut record: RunRecord,
    resume: Resume,
    script: &mut dyn Script,
) -> Result<Preview> {
    let (header, orders) = begin(script)?;
    let (workspace, resume) =
        (Workspace::open(&record.workspace, &host.store)?, Resume { gone_work: GoneWork::Mention, ..resume });
    let (run, ..) = prepare(host, router, header, workspace, &mut record, Some(&resume))?;
    let mut dispatcher = Dispatcher::new(&run, "", Some(&mut record.program));
    if let Some(Ended::Script(Err(failure))) = dispatcher.replay(script, orders)? {
        host.note(format!("the script would fail: {failure}"));
    }
    run.shelf.close(true);
    explain(&run, &dispatcher.reused, dispatcher.asked.values())
}

/// Runs the script up to its first effect, by which time its header is known.
fn begin(script: &mut dyn Script) -> Result<(Header, Vec<Order>)> {
    let (mut header, mut orders) = (Header::default(), Vec::new());
    for order in script.advance(None) {
        match order {
            Order::Header(declared) => header = *declared,
            Order::Refuse(failure) => return Err(failure.into()),
            order => orders.push(order),
        }
    }
    Ok((header, orders))
}

fn authorise(host: &Host, router: &Router, header: &Header, grants: &Grants) -> Result<()> {
    for (name, definition) in &header.gates {
        let request = Request::Gate { name: name.clone(), definition: definition.clone() };
        admit(&request, &header.allow, false).map_err(|denied| {
            denied.kind.because(format!("gate `{name}`: {}", denied.message)).at(header.site.clone())
        })?;
    }
    let missing = missing_grants(header, grants, &host.settings.config);
    ensure!(missing.is_empty(), Ungranted(missing));
    let value = |name: &String| {
        let unset = || {
            Kind::INVALID.because(format!("the secret `{name}` is not set in the environment")).at(header.site.clone())
        };
        host.settings.environment.get(name).map(|value| &value.0[..]).ok_or_else(unset)
    };
    let named = header.allow.secrets.iter().map(value).collect::<Result<Vec<_>, _>>()?;
    host.keep_secret(Secrets::new(named.into_iter().chain(router.pools().iter().flat_map(|pool| pool.keys())))?);
    Ok(())
}

type Prepared = (Rc<Run>, Vec<EffectId>, mpsc::UnboundedReceiver<Completion>);

/// Builds the run's state from its journal, and moves `record` on to this owner.
fn prepare(
    host: &Host,
    router: Router,
    header: Header,
    workspace: Workspace,
    record: &mut RunRecord,
    resume: Option<&Resume>,
) -> Result<Prepared> {
    let store = &host.store;
    let (mut rows, mut asked, mut retry) = (Vec::new(), Vec::new(), Retry::default());
    if let Some(resume) = resume {
        (rows, asked) = (store.recorded(&record.id)?, store.waits(&record.id, false)?);
        resume.redo.iter().try_for_each(|id| check_redo(&record.id, &rows, *id))?;
        retry = Retry {
            all_failures: resume.retry_failed,
            trailing_failures: record.status == Status::Failed,
            effects: resume.redo.clone(),
        };
        let outdated = outdated_passes(&rows);
        if retry.trailing_failures && !outdated.is_empty() {
            // If the files have changed since, the checks may pass as they are, and what followed them can stand.
            let now = workspace.revision(&workspace.checkout()?)?.hash;
            retry.effects.extend(outdated.into_iter().filter(|(_, refused)| *refused == now).map(|(pass, _)| pass));
        }
        let stopped = record.stopped.unwrap_or_else(|| last_sign_of_life(record, &rows));
        for landing in store.landings(&record.id)?.iter().filter(|landing| landing.cause != Cause::Waived) {
            workspace.remember(&store.get_change(landing.change)?);
        }
        check_checkout(host, &workspace, record, stopped, resume.gone_work)?;
        record.elapsed += (stopped - record.started).max(0);
    }
    (record.generation, record.started) = (record.generation + 1, now());

    let (last_effect, last_position) =
        (rows.last().map_or(0, |row| row.id), rows.iter().map(|row| row.position).max().unwrap_or(0));
    let (used, gates) = (Spent { time: millis(record.elapsed), ..spent(&rows) }, gate_results(&rows, &retry.effects));
    let mut authors = Authors::default();
    rows.iter()
        .filter_map(|row| row.receipt.as_ref().or(row.proposal.as_deref()))
        .for_each(|receipt| authors.record(receipt));
    let (replay, superseded) = Replay::new(rows, &retry);
    let limits = header.limits.overridden_by(&record.grants.limits);
    let (checkout, (sender, completed)) = (Rc::new(Branch::default()), mpsc::unbounded_channel());
    let run = Run {
        id: record.id.clone(),
        host: host.clone(),
        grants: record.grants.clone(),
        processes: Semaphore::new(limits.get(Limit::Concurrency).context("no concurrency limit")? as usize),
        views: Views::new(Fence::new(&host.settings, workspace.root(), &router.state), &host.settings),
        workspace: Arc::new(workspace),
        shelf: Arc::new(Shelf::open(store.run_dir(&record.id))),
        branch: if record.stage { checkout.fork() } else { checkout },
        authors: RefCell::new(authors),
        may_retry_pools: resume.is_some().into(),
        steering: Steering::default(),
        waits: Waits::new(asked),
        replay: RefCell::new(replay),
        gates: RefCell::new(gates),
        missing: RefCell::default(),
        counts: Cell::default(),
        used: Cell::new(used),
        started: Instant::now(),
        queued: Cell::default(),
        last_effect: last_effect.into(),
        last_position: last_position.into(),
        stop: host.halt.child_token(),
        completed: sender,
        header,
        limits,
        router,
    };
    Ok((Rc::new(run), superseded, completed))
}

fn last_sign_of_life(record: &RunRecord, rows: &[Recorded]) -> Millis {
    rows.iter().map(|row| row.ended.unwrap_or(row.started)).fold(record.started, Millis::max)
}

/// A pass that is to be redone counts as a no, which a resume asks for again.
fn gate_results(rows: &[Recorded], redo: &[EffectId]) -> GateResults {
    let mut answers: Vec<_> =
        rows.iter().filter(|row| row.kind == "gate").filter_map(|row| Some((row, row.receipt.as_ref()?))).collect();
    answers.sort_by_key(|(row, _)| row.position);
    let mut results = GateResults::default();
    for (row, receipt) in answers {
        if let Answer::Gate(answer) = &receipt.answer {
            let ok = answer.ok && !row.superseded && !redo.contains(&row.id);
            results.record(&GateAnswer { ok, ..answer.clone() }, false);
        }
    }
    results
}

async fn live(
    run: &Rc<Run>,
    record: &mut RunRecord,
    script: &mut dyn Script,
    orders: Vec<Order>,
    mut completed: mpsc::UnboundedReceiver<Completion>,
) -> Report {
    let mut report = Report { run: Some(run.id.clone()), ..Report::default() };
    let mut ended = Dispatcher::new(run, "", Some(&mut record.program)).drive(script, orders, &mut completed).await;
    let mut decided = None;
    if let Ended::Script(Ok(value)) = &mut ended {
        report.value = value.take();
        note_unaccounted(run);
        if !run.all_gates().is_empty() {
            let mut verdict = Verdict::new(run);
            let orders = verdict.advance(None);
            ended = Dispatcher::new(run, verdict::TASK, None).drive(&mut verdict, orders, &mut completed).await;
            decided = Some(verdict.gates);
        }
    }
    if let (Ended::Script(Ok(_)), Err(replaced)) = (&ended, run.check_objective()) {
        ended = Ended::Script(Err(Failure::from_error(replaced, Kind::HOST)));
    }
    (report.status, report.error, report.waiting) = match ended {
        Ended::Script(Ok(_)) => (if decided.is_some() { Status::Verified } else { Status::Finished }, None, Vec::new()),
        Ended::Script(Err(failure)) => (Status::Failed, Some(failure), Vec::new()),
        Ended::Paused(waits) => (Status::Paused, None, waits),
        Ended::Cancelled => (Status::Cancelled, None, Vec::new()),
        Ended::Interrupted => (Status::Interrupted, None, Vec::new()),
    };
    if record.program.script.is_behind_a_command() {
        let own = report.error.as_mut().filter(|error| error.site.file.as_ref() == Some(&record.program.script.name));
        own.into_iter().for_each(|error| error.site = Default::default());
    }
    let latest = || {
        run.all_gates().into_iter().filter_map(|(name, gate)| Some((name, run.gates.borrow().latest(&gate)?))).collect()
    };
    report.gates = decided.unwrap_or_else(latest);
    (report.effects, report.usage.agents, report.usage.total) =
        (run.counts.get(), run.spent().agents, run.spent().usage);
    // Their folders are removed while the end is synced.
    run.close_spares();
    // Success is reported only once it is on disk.
    if let Err(error) = record_end(run, &mut report) {
        report.error = report
            .error
            .filter(|first| first.kind == Kind::HOST)
            .or_else(|| Some(Kind::HOST.because(format!("{error:#}"))));
        report.status = Status::Failed;
    }
    report
}

fn record_end(run: &Run, report: &mut Report) -> Result<()> {
    let (store, secrets) = (run.store(), run.host.secrets());
    let change = if run.branch.is_checkout() {
        if run.branch.changes() > 0 {
            store.sync_blocking()?;
        }
        landed_change(store, &run.id)?
    } else {
        let held = run.branch.held_change();
        report.staged = Some(store.put_change(&held)?);
        held
    };
    report.changed = change.paths().iter().map(ToString::to_string).collect();
    // A mask in a number leaves text that is no longer JSON.
    let value = secrets.redact(&serde_json::to_vec(&report.value)?);
    report.value = serde_json::from_slice(&value).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(&value)));
    if let Some(error) = &mut report.error {
        error.message = String::from_utf8_lossy(&secrets.redact(error.message.as_bytes())).into();
    }
    store.stop_run(&run.id, report);
    // A pause that crossed a request to cancel leaves that request to its sender.
    if report.status != Status::Paused {
        store.settle_cancellations(&run.id, None);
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
    let replay = run.replay.borrow();
    let had_effect = |row: &&Recorded| {
        row.kind == "external" || row.receipt.as_ref().is_some_and(|receipt| receipt.change.is_some())
    };
    let mut left: Vec<_> = replay.unclaimed().filter(had_effect).filter(|row| !is_isolated(&row.task)).collect();
    left.sort_by_key(|row| row.id);
    let describe = |row: &&Recorded| match row.receipt.as_ref().filter(|receipt| !receipt.changed.is_empty()) {
        Some(receipt) => format!("\n  effect {} ({}) changed {}", row.id, row.kind, list(&receipt.changed)),
        None => format!("\n  effect {} ({})", row.id, row.kind),
    };
    if !left.is_empty() {
        let lines: String = left.iter().take(20).map(describe).collect();
        run.host.note(format!(
            "the script no longer accounts for {}, whose work stays as it is:{lines}",
            count(left.len(), "effect")
        ));
    }
}
