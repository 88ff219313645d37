//! Notices that work which a run landed is no longer in the checkout.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{checkout::land_for, ledger::Trails};
use crate::{
    engine::Host,
    model::{Change, count, list},
    store::{Cause, Landing, RunRecord},
    workspace::{Detail, Survival, Tree, Workspace, snapshot, survival},
};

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
            land_for(host, workspace, (id, Cause::Restored), &again.into_iter().collect(), &Trails::new())?;
            host.note(format!("landed {} again", count(lost.len(), "file")));
        }
        GoneWork::Waive => {
            let landing = Landing {
                run: id.clone(),
                cause: Cause::Waived,
                change: store.put_change(&Change::from_iter(lost).inverse())?,
            };
            store.record_landing(&landing, false);
            store.sync_blocking()?;
        }
    }
    Ok(())
}
