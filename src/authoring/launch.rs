//! Starts and resumes runs of Lua scripts: the library's way in.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Inputs, ScriptSource, catalog::family, check::before_run, drafts::host_to_resume, source::edited};
use crate::{
    config::Grants,
    engine::{self, Host, Preview, Resume, seal},
    lua::{Family, Setting, library::scope_of, router},
    model::{Allow, Failure, Kind, Report, RunId, Status, list, now},
    router::Router,
    store::{Lock, Program, RunRecord},
    workspace::{Workspace, read_project},
};

#[derive(Clone)]
pub struct Start {
    pub source: ScriptSource,
    pub workspace: PathBuf,
    pub inputs: Inputs,
    pub grants: Grants,
    /// Hold the run's whole change back from the checkout.
    pub stage: bool,
    /// The most that the header may ask for.
    pub ceiling: Option<Allow>,
}

/// Which script to go on with, if its files have changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Edited,
    Original,
}

#[derive(Clone, Debug, Default)]
pub struct Continuation {
    pub version: Option<Version>,
    /// These and the grants are added to what the run has.
    pub inputs: Inputs,
    pub grants: Grants,
    pub resume: Resume,
}

/// An error is a refusal: nothing ran.
pub fn start(host: &Host, start: &Start) -> Result<Report> {
    let program = start.source.store_in(&Workspace::locate(&start.workspace)?, start.inputs.clone(), &host.store)?;
    let library = scope_of(&program.script.name).map(str::to_owned);
    start_program(host, start, program).map_err(|mut error| {
        let denied = error.downcast_mut::<Failure>().filter(|failure| failure.kind == Kind::DENIED);
        if let Some((denied, library)) = denied.zip(library) {
            denied.message += &format!("; the library `{library}` gets only the `[allow]` of its own `swarm.toml`");
        }
        error
    })
}

/// As `start`, for a script that checks `run` again, and must take the same ignored paths for part of the revision.
pub fn start_recheck(host: &Host, start: &Start, run: &RunRecord) -> Result<Report> {
    let program = start.source.store(None, start.inputs.clone(), &host.store)?;
    start_program(
        host,
        start,
        Program { outputs: run.program.outputs.clone(), project: run.program.project.clone(), ..program },
    )
}

/// As `start`, with its source and inputs stored already.
pub(super) fn start_program(host: &Host, start: &Start, mut program: Program) -> Result<Report> {
    let (host, workspace) = (&host.for_one_run(), Workspace::locate(&start.workspace)?);
    program.ceiling = start.ceiling.clone();
    seal(&mut program, &Program::default(), &host.settings.environment, &workspace, &start.grants);
    let (mut machine, router) = load(host, &workspace, &mut program)?;
    let (record, _owner) = new_run(host, workspace, program)?;
    let dir = host.store.run_dir(&record.id);
    let record = RunRecord { grants: start.grants.clone(), stage: start.stage, ..record };
    let report = engine::run(host, router, record, None, &mut machine).map_err(|error| masked(host, error));
    // Nothing is in it unless the run began.
    let _ = std::fs::remove_dir(dir);
    report
}

/// A run with no grants that has yet to begin, and its lock.
pub(super) fn new_run(host: &Host, workspace: PathBuf, program: Program) -> Result<(RunRecord, Lock)> {
    let ((id, owner), created) = (host.store.reserve_run()?, now());
    let name = Path::new(&program.script.name).file_stem().unwrap_or_default().to_string_lossy().into();
    let (status, started) = (Status::Running, created);
    Ok((RunRecord { id, workspace, name, program, status, created, started, ..RunRecord::default() }, owner))
}

pub fn resume(host: &Host, run: &RunId, how: &Continuation) -> Result<Report> {
    let host = &host.for_one_run();
    let (mut record, _owner) = take_over(host, run, how)?;
    let host = &host_to_resume(host, &record);
    let (mut machine, router) = load(host, &record.workspace, &mut record.program)?;
    engine::run(host, router, record, Some(how.resume.clone()), &mut machine)
}

/// Resumes with a new program, inputs and grants in place of the run's.
pub(super) fn rerun(host: &Host, run: &RunId, mut program: Program, grants: Grants, resume: Resume) -> Result<Report> {
    let host = &host.for_one_run();
    let original = Continuation { version: Some(Version::Original), ..Continuation::default() };
    let (record, _owner) = take_over(host, run, &original)?;
    seal(&mut program, &record.program, &host.settings.environment, &record.workspace, &grants);
    let (mut machine, router) = load(host, &record.workspace, &mut program)?;
    engine::run(host, router, RunRecord { program, grants, ..record }, Some(resume), &mut machine)
}

pub fn preview(host: &Host, run: &RunId, how: &Continuation) -> Result<Preview> {
    let host = &host.for_one_run();
    let (mut record, _owner) = take_over(host, run, how)?;
    let (mut machine, router) = load(host, &record.workspace, &mut record.program)?;
    engine::preview(host, router, record, how.resume.clone(), &mut machine)
}

fn load(host: &Host, workspace: &Path, program: &mut Program) -> Result<(Family, Router)> {
    program.project = Some(program.project.take().map_or_else(|| read_project(workspace), Ok)?);
    host.look_for_secrets(workspace, program)?;
    Ok((
        checked_family(Setting::new(host, workspace), program).map_err(|error| masked(host, error))?,
        router(&host.settings, &host.store)?,
    ))
}

/// A refusal may quote an input.
fn masked(host: &Host, mut error: anyhow::Error) -> anyhow::Error {
    if let Some(failure) = error.downcast_mut::<Failure>() {
        failure.message = host.masks().redact_text(&failure.message);
    }
    error
}

/// The script, ready to run under its ceiling, unless the checker refuses it.
pub(super) fn checked_family(setting: Setting, program: &Program) -> Result<Family> {
    let setting = Setting { ceiling: program.ceiling.clone(), ..setting };
    before_run(&setting, program)?;
    family(setting, program)
}

fn take_over(host: &Host, run: &RunId, how: &Continuation) -> Result<(RunRecord, Lock)> {
    let owner = engine::take_over(&host.store, run)?;
    // Read under the lock, since its last owner may have stopped only just now.
    let mut record = host.store.find_run(&run.0, Path::new(""))?;
    record.folder()?;
    let (stored, changed) = (&record.program.clone(), edited(&record.program));
    let advice = "add `--edited` to go on with the new version, or `--original` for the old one";
    match how.version {
        None if !changed.is_empty() => bail!("{} changed since run {run} began; {advice}", list(changed)),
        Some(Version::Edited) => {
            let path =
                stored.script.path.as_ref().context("the run's script is not a file, so there is no edited version")?;
            let fresh = ScriptSource::File { name: stored.script.name.clone(), path: path.as_path().into() };
            let fresh = fresh.store_in(&record.workspace, stored.inputs.clone(), &host.store)?;
            let Program { ceiling, draft, reference, project, .. } = stored.clone();
            record.program = Program { ceiling, draft, reference, project, ..fresh };
        }
        _ => {}
    }
    record.program.inherited =
        record.program.inputs.keys().filter(|name| !how.inputs.contains_key(*name)).cloned().collect();
    record.program.inputs.extend(how.inputs.clone());
    record.grants.extend(&how.grants);
    seal(&mut record.program, stored, &host.settings.environment, &record.workspace, &record.grants);
    Ok((record, owner))
}
