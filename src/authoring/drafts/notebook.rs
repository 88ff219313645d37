//! Runs a draft as a resume of its last run, for as long as only that run has changed the workspace.

use anyhow::{Context, Result, bail, ensure};

use super::baseline::Bookmark;
use crate::{
    authoring::{Start, rerun, start_program},
    engine::{GoneWork, Host, Resume, may_have_acted},
    model::{EffectKind, Report, RunId},
    store::{Program, Recorded},
};

/// When the results of the draft's last run are used.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Never,
    IfUnchanged,
    Always,
}

/// What a new run must not repeat unasked: an outward action that may have happened, or else a call that was paid for.
fn costly(host: &Host, run: &RunId) -> Result<Option<String>> {
    let rows = host.store.recorded(run)?;
    let acted = |row: &&Recorded| row.kind == EffectKind::External && may_have_acted(row);
    let paid = |row: &&Recorded| match row.latest() {
        Some(receipt) => receipt.answer.agent().is_some(),
        None => matches!(row.kind, EffectKind::Agent | EffectKind::Review),
    };
    Ok(match rows.iter().find(acted) {
        Some(row) => Some(format!("the outward action `{}`", host.store.effect(run, row.id)?.label)),
        None => rows.iter().find(paid).map(|_| "the agent calls that it paid for".into()),
    })
}

/// The run to go on with, if any.
fn reusable(host: &Host, bookmark: &Bookmark, reuse: Reuse) -> Result<Option<RunId>> {
    let last = if reuse == Reuse::Never { None } else { bookmark.read(host)? };
    let Some(last) = last else { return Ok(None) };
    let run = &last.run;
    ensure!(!host.store.is_live(run), "the draft is still running, as run {run}");
    host.store.find_run(&run.0, &bookmark.workspace).with_context(|| {
        format!("cannot tell what the draft's last run, {run}, has done; add `--fresh` to run every step again")
    })?;
    if reuse == Reuse::Always || bookmark.only_run_has_written(host, &last)? {
        return Ok(Some(last.run));
    }
    if let Some(costly) = costly(host, run)? {
        let advice = "add `--reuse` to keep that run's results, or `--fresh` to run every step again";
        bail!("the workspace has changed since run {run}, and starting afresh could repeat {costly}; {advice}");
    }
    host.note(format!("the workspace has changed since run {run}, so the draft starts afresh"));
    Ok(None)
}

pub fn run(host: &Host, bookmark: Bookmark, start: &Start, reuse: Reuse) -> Result<Report> {
    let program = Program { draft: true, ..start.source.store(None, start.inputs.clone(), &host.store)? };
    let Some(run) = reusable(host, &bookmark, reuse)? else {
        return start_program(&bookmark.keeping(host, true), start, program);
    };
    // In an unchanged workspace, work has gone only if the draft's own `external` took it away.
    let gone_work = if reuse == Reuse::Always { GoneWork::Reland } else { GoneWork::Mention };
    let resume = Resume { gone_work, ..Resume::default() };
    rerun(&bookmark.keeping(host, reuse == Reuse::Always), &run, program, start.grants.clone(), resume)
}
