//! `swarm apply`.

use anyhow::{Result, ensure};

use super::{
    change::run_change,
    checkout::{land_for, take_checkout},
    ledger::trails,
};
use crate::{
    engine::Host,
    model::{RelPath, Status},
    store::{Cause, RunRecord},
    workspace::{Detail, snapshot},
};

/// Lands a staged run's change, whole or not at all. Also says whether the result is what the gates passed on.
pub fn apply_staged(host: &Host, run: &RunRecord) -> Result<(Vec<RelPath>, bool)> {
    ensure!(run.stage, "run {} was not started with `--stage`, so its changes have landed already", run.id);
    let ((workspace, _locks), store) = (take_checkout(host, run)?, &host.store);
    let staged = run_change(store, run, None)?;
    // The run may have gone on since an earlier `apply`, whose work then gives way.
    let landed = land_for(host, &workspace, (&run.id, Cause::Applied), &staged, &trails(store, &run.id)?)?;
    let passed = store.report(&run.id)?.filter(|report| report.status == Status::Verified);
    let revision = passed.and_then(|report| report.gates.into_values().next()?.revision);
    let verified = revision.is_some() && revision == Some(snapshot(&workspace, Detail::HASHES)?.revision());
    Ok((landed.paths(), verified))
}
