//! Landings that a person asks for: `swarm apply`, `swarm undo`, and a resume's, of work that has gone.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{
    change::{own_change, run_change},
    checkout::{land, lock_checkout},
    ledger::{Trails, trails},
};
use crate::{
    engine::{Host, run::take_over},
    model::{Change, EffectId, RelPath, RunId, Status, count, list},
    store::{Cause, Landing, Lock, RunRecord},
    workspace::{Detail, Survival, Tree, Workspace, fit, remove_tree, snapshot, survival},
};

/// Gives `here` the runs of the folder that was renamed to it, and the `named` run if its own folder has gone.
pub fn follow_move(host: &Host, here: &Path, named: Option<&RunId>) -> Result<()> {
    let store = &host.store;
    for id in store.runs_moved_to(here, named)?.into_iter().filter(|id| !store.is_live(id)) {
        let run = store.find_run(&id.0, here)?;
        if named == Some(&id) {
            host.note(format!("run {id} was in `{}`, and is now in `{}`", run.workspace.display(), here.display()));
        }
        // Builds hold the old path, and a resume makes them again.
        remove_tree(&store.run_dir(&id).join("layers"));
        store.move_run(run, here);
        store.sync_blocking()?;
    }
    Ok(())
}

fn take_checkout(host: &Host, run: &RunRecord) -> Result<(Workspace, [Lock; 2])> {
    let (owner, workspace) = (take_over(&host.store, &run.id)?, Workspace::of_run(run, &host.store)?);
    let writer = lock_checkout(host, &workspace, &run.id)?.context("interrupted")?;
    Ok((workspace, [owner, writer]))
}

/// Lands a change that is no effect's, and returns it as it landed.
fn land_for(host: &Host, workspace: &Workspace, run: &RunId, cause: Cause, change: &Change) -> Result<Change> {
    // The run may have gone on since an earlier `apply`, whose work then gives way.
    let giving_way = if cause == Cause::Applied { trails(&host.store, run)? } else { Trails::new() };
    let (fitted, (), landing) = land(workspace, &host.observer, (run, cause), change, &giving_way, |_| Ok(()))??;
    landing.inspect(|landing| host.store.end_landing(landing, true, None));
    host.store.sync_blocking().map(|()| fitted)
}

/// Lands a staged run's change, whole or not at all. Also says whether the result is what the gates passed on.
pub fn apply_staged(host: &Host, run: &RunRecord) -> Result<(Vec<RelPath>, bool)> {
    ensure!(run.stage, "run {} was not started with `--stage`, so its changes have landed already", run.id);
    let ((workspace, _locks), store) = (take_checkout(host, run)?, &host.store);
    let landed = land_for(host, &workspace, &run.id, Cause::Applied, &run_change(store, run, None)?)?;
    let passed = store.report(&run.id)?.filter(|report| report.status == Status::Verified);
    let revision = passed.and_then(|report| report.gates.into_values().next()?.revision);
    let verified = revision.is_some() && revision == Some(snapshot(&workspace, Detail::HASHES)?.revision());
    Ok((landed.paths(), verified))
}

#[derive(Debug, Serialize)]
pub struct Undone {
    pub restored: Vec<RelPath>,
    /// In these, someone has changed the run's lines since. If there are any, nothing is restored.
    pub refused: Vec<RelPath>,
}

/// Takes a run's change, or one effect's, back out, whole or not at all. With `preview`, it only says what it would do.
pub fn undo(host: &Host, run: &RunRecord, effect: Option<EffectId>, preview: bool) -> Result<Undone> {
    let (store, _locks) = (&host.store, (!preview).then(|| take_checkout(host, run)).transpose()?);
    let (workspace, mut landings) = (Workspace::of_run(run, store)?, store.landings(&run.id)?);
    if let Some(id) = effect {
        landings.retain(|landing| landing.cause == Cause::Effect(id));
        ensure!(!landings.is_empty(), "effect {id} of run {} landed nothing", run.id);
    }
    let (own, mut refused) = own_change(store, &landings)?;
    let fitted = fit(Tree::new(&workspace, &Change::default()), &own.inverse(), &|_| Vec::new())?;
    refused.retain(|path| fitted.as_ref().map_or(true, |fitted| fitted.edit(path).is_some()));
    refused.extend(fitted.as_ref().err().into_iter().flatten().cloned());
    let restored = match fitted.ok().filter(|_| refused.is_empty()) {
        Some(fitted) if !preview => land_for(host, &workspace, &run.id, Cause::Undo, &fitted)?,
        fitted => fitted.unwrap_or_default(),
    };
    Ok(Undone { restored: restored.paths(), refused: refused.into_iter().collect() })
}

/// What to do when work that the run landed is no longer in the checkout.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum GoneWork {
    #[default]
    Refuse,
    Reland,
    Waive,
    Mention,
}

/// Before a resume: says what changed while the run was stopped, and deals with landed work that has gone.
pub fn check_checkout(
    host: &Host,
    workspace: &Workspace,
    run: &RunRecord,
    trails: &Trails,
    stopped: i64,
    choice: GoneWork,
) -> Result<()> {
    let (store, id) = (&host.store, &run.id);
    let written = snapshot(workspace, Detail::STAMPS)?.paths(|_, file| file.stamp.changed / 1_000_000 > stopped);
    let (mut changed, mut again, mut lost, none) =
        (BTreeSet::from_iter(written), Vec::new(), Vec::new(), Change::default());
    // A staged run holds its own work, whatever became of what was applied.
    for (path, trail) in trails.iter().filter(|_| !run.stage) {
        let (steps, checkout) =
            (trail.iter().map(|(_, edit)| edit.clone()).collect::<Vec<_>>(), Tree::new(workspace, &none));
        let is_intact = steps.last().map(|last| last.after) == Some(checkout.entry(path, false)?);
        match if is_intact { Survival::Intact } else { survival(store, &steps, checkout.entry(path, true)?)? } {
            _ if steps.is_empty() => {}
            Survival::Intact => {
                changed.remove(path);
            }
            Survival::Edited => {
                changed.insert(path.clone());
            }
            Survival::Gone { lost: edit, again: restoring } => {
                again.push(*restoring);
                lost.push(edit);
            }
        }
    }
    if !changed.is_empty() {
        host.note(format!("changed since the run stopped: {}", list(&changed)));
    }
    let paths = list(lost.iter().map(|edit| &edit.path));
    match choice {
        _ if lost.is_empty() => {}
        GoneWork::Refuse => bail!(
            "what run {id} landed in {paths} is no longer there, as after a stash or a change of branch; \
             add `--reland` to land it again, or `--without-landed` to go on without it"
        ),
        GoneWork::Mention => host.note(format!("what the run landed in {paths} is no longer there")),
        GoneWork::Reland => {
            land_for(host, workspace, id, Cause::Restored, &again.into_iter().collect())?;
            host.note(format!("landed {} again", count(lost.len(), "file")));
        }
        GoneWork::Waive => {
            let change = store.put_change(&Change::from_iter(lost).inverse())?;
            store.record_landing(&Landing { run: id.clone(), cause: Cause::Waived, change }, false);
            store.sync_blocking()?;
        }
    }
    Ok(())
}
