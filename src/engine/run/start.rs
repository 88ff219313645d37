//! A run from its header to its report.

use std::fmt;

use anyhow::{Result, ensure};

use super::{
    dispatcher::{Dispatcher, Ended},
    end::drive_to_end,
    host::Host,
    masks::DISTINCT,
    notifier,
    resume::{Resume, restore},
    state::{Run, granted},
};
use crate::{
    admission::{denied_gates, missing_grants},
    config::{Credentials, Grant, Grants},
    engine::{
        Order, Script,
        effects::survey_environment,
        land::{GoneWork, lock_checkout, recover_if_abandoned},
        replay::Preview,
    },
    model::{Event, Header, Kind, Report, Status, list},
    router::Router,
    store::RunRecord,
    workspace::Workspace,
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

/// Runs `script` as `record`, whose lock the caller holds. An error is a refusal: nothing ran.
pub fn run(
    host: &Host,
    router: Router,
    mut record: RunRecord,
    resume: Option<Resume>,
    script: &mut dyn Script,
) -> Result<Report> {
    let (header, orders) = begin(script)?;
    authorise(host, &router, &header, &record)?;
    if !header.allow.write.is_empty() {
        record.program.outputs = header.allow.write.clone();
    }
    let workspace = Workspace::of_run(&record, &host.store)?;
    let lands = !header.allow.write.is_empty() && !record.stage;
    match lands {
        true => bind_branch(host, &workspace, &mut record, resume.as_ref())?,
        false => record.branch = None,
    }
    let writes = lands || !header.allow.external.is_empty();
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
    let mut history = restore(host, &workspace, &mut record, resume.as_ref())?;
    let superseded = std::mem::take(&mut history.unwanted);
    let run = Run::new(host, router, header, workspace, &record, history)?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let local = tokio::task::LocalSet::new();
    let mut notify = None;
    let report = local.block_on(&runtime, async {
        let caveat = run.executor().probe(run.is_granted(&Grant::Unconfined)).await?;
        if writes || !run.header().allow.write.is_empty() {
            survey_environment(&run).await?;
        }
        host.store.own_run(&record);
        host.store.close_waits(&record.id, None);
        superseded.into_iter().for_each(|effect| host.store.supersede(&record.id, effect));
        host.record_events(&record.id);
        host.tell(Event::Began { run: record.id.clone(), name: record.name.clone(), resumed: resume.is_some() });
        caveat.into_iter().chain(untrusted(&run, &record)).for_each(|text| host.note(text));
        notify = notifier::start(host, &record);
        anyhow::Ok(drive_to_end(&run, &mut record.program, script, orders).await)
    });
    runtime.block_on(run.executor().finish_removing());
    drop((local, runtime, checkout));
    if let (Some(notify), Ok(report)) = (notify, &report) {
        notify(report);
    }
    let may_go_on = report.as_ref().map_or(resume.is_some(), |report| !report.status.is_success());
    run.executor().finish(record.program.draft || may_go_on);
    report
}

fn untrusted(run: &Run, record: &RunRecord) -> Option<String> {
    let needs = record.program.project.iter().flat_map(|project| &project.needs);
    let lacking: Vec<_> = needs.filter(|need| !need.parse().is_ok_and(|need| run.is_granted(&need))).collect();
    (!lacking.is_empty())
        .then(|| format!("`swarm.toml` needs {}, which jobs lack until you run `swarm trust`", list(lacking)))
}

/// Notes which git branch the run's changes are for.
fn bind_branch(host: &Host, workspace: &Workspace, record: &mut RunRecord, resume: Option<&Resume>) -> Result<()> {
    let moves = |resume: &Resume| resume.here || [GoneWork::Reland, GoneWork::Waive].contains(&resume.gone_work);
    let (id, now) = (&record.id, workspace.branch());
    record.branch = record.branch.take().filter(|_| !resume.is_some_and(moves)).or(now.clone());
    if let Some(own) = record.branch.as_ref().filter(|_| now.is_some() && now != record.branch) {
        let is_landing = host.store.pending_landings(workspace.root())?.iter().any(|(_, landing)| landing.run == *id);
        ensure!(
            !is_landing,
            "run {id} was cut off while it landed files on `{own}`; switch back to that, or add `--here`"
        );
    }
    Ok(())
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
        (Workspace::of_run(&record, &host.store)?, Resume { gone_work: GoneWork::Mention, ..resume });
    let history = restore(host, &workspace, &mut record, Some(&resume))?;
    let run = Run::new(host, router, header, workspace, &record, history)?;
    let mut dispatcher = Dispatcher::new(&run, Some(&mut record.program));
    if let Some(Ended::Script(Err(failure))) = dispatcher.replay(script, orders)? {
        host.note(format!("the script would fail: {failure}"));
    }
    run.executor().finish(true);
    dispatcher.preview()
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

fn authorise(host: &Host, router: &Router, header: &Header, record: &RunRecord) -> Result<()> {
    denied_gates(header, &header.allow).next().map_or(Ok(()), Err)?;
    let missing = missing_grants(header, &record.grants, &host.settings.config);
    ensure!(missing.is_empty(), Ungranted(missing));
    let value = |name: &String| {
        let unset = || {
            Kind::INVALID.because(format!("the secret `{name}` is not set in the environment")).at(header.site.clone())
        };
        host.settings.environment.get(name).map(|value| &value.0[..]).ok_or_else(unset)
    };
    let named = header.allow.secrets.iter().map(value).collect::<Result<Vec<_>, _>>()?;
    let granted = granted(host, record)?;
    let tokens = Grant::credentials(&granted).flat_map(|tool| Credentials::of(tool, &host.settings).values);
    let tokens: Vec<_> = tokens.filter(|token| token.len() >= DISTINCT).collect();
    host.keep_secret(
        named
            .into_iter()
            .chain(tokens.iter().map(String::as_bytes))
            .chain(router.pools().iter().flat_map(|pool| pool.keys()))
            .collect(),
    )
}
