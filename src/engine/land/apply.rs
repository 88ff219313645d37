//! `swarm apply`.

use anyhow::{Result, ensure};

use super::{
    change::run_change,
    checkout::{land_for, take_checkout},
};
use crate::{
    engine::Host,
    model::{RelPath, Status},
    store::{Cause, RunRecord},
};

/// Lands a staged run's change, whole or not at all. Also says whether the result is what the gates passed on.
pub fn apply_staged(host: &Host, run: &RunRecord) -> Result<(Vec<RelPath>, bool)> {
    ensure!(run.stage, "run {} was not started with `--stage`, so its changes have landed already", run.id);
    let ((workspace, _locks), store) = (take_checkout(host, run)?, &host.store);
    let staged = run_change(store, run, None)?;
    for landing in store.landings(&run.id)? {
        workspace.remember(&store.get_change(landing.change)?);
    }
    // The run may have gone on since an earlier `apply`. It saw that one's files, except where it has its own.
    let edits: Vec<_> = staged.edits().map(|edit| workspace.over_own_work(edit)).collect::<Result<_>>()?;
    let rest = staged.with_edits(edits);
    let landed = land_for(&run.id, Cause::Applied, &rest, store, &workspace)?;
    let passed = store.report(&run.id)?.filter(|report| report.status == Status::Verified);
    let revision = passed.and_then(|report| report.gates.into_values().next()?.revision);
    let verified = revision.is_some() && revision == Some(workspace.revision(&workspace.checkout()?)?.hash);
    Ok((landed.paths(), verified))
}
