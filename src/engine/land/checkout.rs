//! The right to write to the checkout, journaled landings there, and their recovery after a crash.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::ledger::Trails;
use crate::{
    engine::{Host, run::is_to_be_cancelled},
    exec::Linux,
    model::{Change, Edit, Entry, Event, Failure, Kind, Observer, RelPath, RunId, count, list},
    store::{Cause, Held, Landing, Lock},
    workspace::{Interrupted, LARGEST_MERGED, Landed, Lander, Tree, Workspace, conflict, fit},
};

/// How often a change is merged again because someone wrote to one of its files just as it landed, and how soon.
const RACES: u32 = 10;
const AFTER_A_RACE: Duration = Duration::from_millis(10);

/// The change that gives the checkout, with `held` on top, the effect of `change`.
pub fn fit_or_conflict(
    workspace: &Workspace,
    held: &Change,
    change: &Change,
    giving_way: &Trails,
) -> Result<Result<Change, Failure>> {
    let older =
        |path: &RelPath| giving_way.get(path).into_iter().flatten().rev().map(|(_, edit)| edit.clone()).collect();
    let fitted = fit(Tree::new(workspace, held), change, &older)?;
    let is_large =
        |entry: Option<Entry>| entry.and_then(|it| workspace.store().large_blob_size(it.blob())) > Some(LARGEST_MERGED);
    Ok(fitted.map_err(|paths| {
        let mut edits = paths.iter().filter_map(|path| change.edit(path));
        let why = match edits.any(|it| is_large(it.before) || is_large(it.after)) {
            true => format!("and cannot be merged past {} MiB", LARGEST_MERGED >> 20),
            false => "in a way that cannot be merged".into(),
        };
        conflict(&paths, &format!("changed in the meantime, {why}"))
    }))
}

type Merged<T> = (Change, T, Option<Landing>);

/// Merges `change` into the checkout, and gives it as it landed. `journal` is shown that first, and its answer is
/// passed on. The caller holds the checkout's lock, and ends the landing if there was one.
pub fn land<T>(
    workspace: &Workspace,
    observer: &Observer,
    (run, cause): (&RunId, Cause),
    change: &Change,
    giving_way: &Trails,
    journal: impl Fn(&Change) -> Result<T>,
) -> Result<Result<Merged<T>, Failure>> {
    let (store, mut busy) = (workspace.store(), Vec::new());
    for race in 1..=RACES {
        let fitted = match fit_or_conflict(workspace, &Change::default(), change, giving_way)? {
            Ok(fitted) => fitted,
            Err(conflict) => return Ok(Err(conflict)),
        };
        let journaled = journal(&fitted)?;
        // A staged change counts as applied even if its files were there already.
        if fitted.is_empty() && cause != Cause::Applied {
            return Ok(Ok((fitted, journaled, None)));
        }
        let landing = Landing { run: run.clone(), cause, change: store.put_change(&fitted)? };
        store.record_landing(&landing, true);
        store.sync_blocking()?;
        match Lander::new(workspace, run, &fitted, &Linux).land(landing.change)? {
            Landed::Whole(linked) => {
                if !linked.is_empty() {
                    let linked = list(&linked);
                    observer(Event::Note(format!("{linked} had other hard links, which keep the old contents")));
                }
                return Ok(Ok((fitted, journaled, Some(landing))));
            }
            Landed::Raced(path) => busy = vec![path],
            Landed::Refused(error) => {
                store.end_landing(&landing, false, None);
                let failure = Failure::from_error(error, Kind::HOST);
                // A fault of the machine is not the effect's result: its proposal stands, and a resume lands it.
                ensure!(
                    failure.kind != Kind::HOST,
                    "{failure}\nNothing landed; the change is kept as {}",
                    landing.change
                );
                return Ok(Err(failure));
            }
        }
        store.end_landing(&landing, false, None);
        std::thread::sleep(AFTER_A_RACE * race);
    }
    Ok(Err(conflict(&busy, "is being written by another program")))
}

/// Waits for the right to write to the checkout, and then sees to what its last holder left.
/// None if the run is interrupted or cancelled first.
pub fn lock_checkout(host: &Host, workspace: &Workspace, run: &RunId) -> Result<Option<Lock>> {
    let mut awaited = String::new();
    while !host.halt.is_cancelled() {
        match host.store.try_lock_checkout(workspace.root(), run)? {
            Ok(lock) => return recover(host, workspace, Some(run)).map(|()| Some(lock)),
            Err(_) if is_to_be_cancelled(&host.store, run)? => break,
            Err(holder) if holder != awaited => {
                host.note(format!("waiting for run {holder}, which is writing to this checkout"));
                awaited = holder;
            }
            Err(_) => std::thread::sleep(Duration::from_millis(25)),
        }
    }
    Ok(None)
}

/// A run that only reads must not see half a change either.
pub fn recover_if_abandoned(host: &Host, workspace: &Workspace, run: &RunId) -> Result<()> {
    if !host.store.pending_landings(workspace.root())?.is_empty()
        && let Ok(_lock) = host.store.try_lock_checkout(workspace.root(), run)?
    {
        recover(host, workspace, None)?;
    }
    Ok(())
}

/// Finishes the landings that a crash cut off: those of the run that was `asked` for, and those that nobody has touched.
fn recover(host: &Host, workspace: &Workspace, asked: Option<&RunId>) -> Result<()> {
    let store = &host.store;
    for (place, landing) in store.pending_landings(workspace.root())? {
        let (Ok(workspace), change, run) =
            (Workspace::open(&place, store), store.get_change(landing.change)?, &landing.run)
        else {
            continue;
        };
        let lander = Lander::new(&workspace, run, &change, &Linux);
        let (Interrupted { done, is_as_left }, files) =
            (lander.examine(landing.change)?, count(change.edits().count(), "file"));
        if !is_as_left && asked != Some(run) {
            host.note(format!(
                "run {run} was cut off while it landed {files}, and the checkout has changed since; `swarm resume {run}` lands them"
            ));
            continue;
        }
        let outcome = finish(&workspace, &landing, &change, &done)?;
        lander.clear_slots();
        let rows = store.recorded(run)?;
        let position = rows.iter().map(|row| row.position).max().unwrap_or(0) + 1;
        let proposal = rows.into_iter().find(|row| landing.cause == Cause::Effect(row.id)).and_then(|row| row.proposal);
        let receipt = proposal.map(|proposal| {
            outcome.clone().map_or_else(|conflict| proposal.clone().refused(conflict), |()| *proposal.clone())
        });
        store.keep(run, Held::Change(landing.change));
        store.end_landing(&landing, outcome.is_ok(), receipt.as_ref().map(|receipt| (receipt, position)));
        store.sync_blocking()?;
        host.note(match outcome {
            Ok(()) => format!("finished landing {files} for run {run}"),
            Err(conflict) => format!("took back a landing of run {run}, kept as {}: {conflict}", landing.change),
        });
    }
    Ok(())
}

/// Lands the rest of `change` or, if that clashes, takes out what was `done` as far as nobody has built on it.
fn finish(workspace: &Workspace, landing: &Landing, change: &Change, done: &Change) -> Result<Result<(), Failure>> {
    let fitted = |change: &Change| fit_or_conflict(workspace, &Change::default(), change, &Trails::new());
    let rest = fitted(&change.with_edits(change.edits().filter(|edit| done.edit(&edit.path).is_none()).cloned()))?;
    let step = match &rest {
        Ok(rest) => rest.clone(),
        Err(_) => {
            let (none, back) = (Change::default(), done.inverse());
            let is_untouched =
                |edit: &&Edit| Tree::new(workspace, &none).entry(&edit.path, false).is_ok_and(|it| it == edit.before);
            fitted(&back.with_edits(back.edits().filter(is_untouched).cloned()))??
        }
    };
    let (run, store) = (&landing.run, workspace.store());
    let id = store.put_change(&step)?;
    store.keep(run, Held::Change(id));
    store.sync_blocking()?;
    match Lander::new(workspace, run, &step, &Linux).finishing(landing.change).land(id)? {
        Landed::Whole(_) => Ok(rest.map(drop)),
        Landed::Raced(path) => {
            bail!("cannot finish a landing of run {run}, since `{path}` is being written; try again")
        }
        Landed::Refused(error) => Err(error.context(format!("cannot finish a landing of run {run}"))),
    }
}
