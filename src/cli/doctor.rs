//! `swarm doctor`

use super::prelude::*;
use crate::{
    authoring::{ScriptSource, Start},
    config::{Grant, Grants, Settings},
    engine::Host,
    lua::router,
    maintenance::{self, Finding, Level, fault, sound},
    model::show_duration,
    workspace::{Workspace, read_project},
};

const TRIAL: &str = r#"local line = assert(swarm.project().check)
swarm.workflow { gates = { check = { check = require("std.repair").shell(line) } } }"#;

/// Check the config, the store, views, the project and pools, and give the fix for each fault
#[derive(Args)]
pub struct Doctor {
    /// Instead, read all of the journal and check every blob against its hash
    #[arg(long, conflicts_with = "check")]
    store: bool,
    /// Also run the project's check in a view, as a gate would
    #[arg(long)]
    check: bool,
    /// Grant this to the check, as for `swarm script`
    #[arg(long, value_name = "GRANT", requires = "check")]
    allow: Vec<Grant>,
}

pub(super) fn run(args: Doctor, common: &Common) -> Result<u8> {
    let (settings, root) = (Settings::without_config()?, Workspace::locate(&common.workspace)?);
    let mut findings =
        if args.store { maintenance::audit_store(&settings) } else { maintenance::doctor(settings, &root, router) };
    if args.check {
        let grants = Grants { allow: args.allow.into_iter().collect(), ..Grants::default() };
        let failed = |error| fault("trial", format!("{error:#}"), "correct that");
        findings.push(try_check(root, grants).unwrap_or_else(failed));
    }
    let ok = findings.iter().all(|finding| finding.level != Level::Fault);
    common.output(&json!({ "ok": ok, "findings": findings }), || report::findings(&findings));
    Ok(u8::from(!ok))
}

/// In a run of its own, which is not kept.
fn try_check(workspace: PathBuf, grants: Grants) -> Result<Finding> {
    ensure!(
        read_project(&workspace)?.check.is_some(),
        "there is no check; set `check` under `[project]` in swarm.toml"
    );
    let (host, began) = (Host::new(Settings::load()?)?, std::time::Instant::now());
    let source = ScriptSource::Text { name: "doctor.lua".into(), text: TRIAL.into() };
    let start = Start { source, workspace, inputs: Default::default(), grants, stage: false, ceiling: None };
    let report = authoring::start(&host, &start)?;
    let took = show_duration(began.elapsed());
    if let Some(run) = &report.run {
        maintenance::delete_run(&host, &host.store.find_run(&run.0, &start.workspace)?)?;
    }
    Ok(match report.error {
        None if report.status.is_success() => sound("trial", format!("the check passes in a view, in {took}")),
        error => fault(
            "trial",
            error.map_or(report.status.name().into(), |it| it.message),
            "if it passes by hand, grant what swarm withheld, or list that in `needs`",
        ),
    })
}
