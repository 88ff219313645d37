//! Notices that work which a run landed is no longer in the checkout.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use super::{
    change::{Trails, trails},
    checkout::land_for,
};
use crate::{
    engine::Host,
    model::{Change, count, list},
    store::{Cause, Landing, RunRecord},
    workspace::{Survival, Workspace},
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
    stopped: i64,
    choice: GoneWork,
) -> Result<()> {
    let (store, id) = (&host.store, &run.id);
    let mut changed: BTreeSet<_> = workspace.written_since(stopped)?.into_iter().collect();
    let (mut again, mut lost) = (Vec::new(), Vec::new());
    // A staged run holds its own work, whatever became of what was applied.
    for (path, trail) in if run.stage { Trails::new() } else { trails(store, id)? } {
        let steps: Vec<_> = trail.into_iter().map(|(_, edit)| edit).collect();
        match workspace.survival(&steps)? {
            _ if steps.is_empty() => {}
            Survival::Intact => {
                changed.remove(&path);
            }
            Survival::Edited => {
                changed.insert(path);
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
            land_for(id, Cause::Restored, &again.into_iter().collect(), store, workspace)?;
            host.note(format!("landed {} again", count(lost.len(), "file")));
        }
        GoneWork::Waive => {
            let landing = Landing {
                run: id.clone(),
                cause: Cause::Waived,
                change: store.put_change(&Change::from_iter(lost).inverse())?,
            };
            store.record_landing(&landing, false);
        }
    }
    Ok(())
}
