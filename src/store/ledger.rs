//! The table of changes to checkouts.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::{Held, Store, effects::receipt_write, events::Entry, execute, hash_at, json_at, to_json};
use crate::model::{Bytes, EffectId, Hash, Receipt, RunId};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Effect(EffectId),
    /// `swarm apply` of a staged run.
    Applied,
    Undo,
    /// Work that had gone was landed again.
    Restored,
    /// No file moved: the person chose to go on without work that had gone.
    Waived,
}

#[derive(Clone, Debug)]
pub struct Landing {
    pub run: RunId,
    pub cause: Cause,
    pub change: Hash,
}

fn read_landing(row: &Row) -> rusqlite::Result<Landing> {
    Ok(Landing { run: RunId(row.get(0)?), cause: json_at(row, 1)?, change: hash_at(row, 2)? })
}

impl Store {
    /// A run has at most one pending landing, since only the checkout's lock holder lands, one change at a time.
    pub fn record_landing(&self, landing: &Landing, pending: bool) {
        let sql = "INSERT INTO ledger SELECT ?1, ifnull(max(number), 0) + 1, ?2, ?3, ?4 FROM ledger WHERE run = ?1";
        self.write(sql, (landing.run.0.clone(), to_json(&landing.cause), landing.change.0, pending));
    }

    /// Ends the pending landing and, in the same commit, gives its effect a receipt.
    pub fn end_landing(&self, landing: &Landing, landed: bool, receipt: Option<(&Receipt, u32)>) {
        if !landed {
            // Its row goes, and the user is told that the change is kept.
            self.keep(&landing.run, Held::Change(landing.change));
        }
        let run = landing.run.0.clone();
        let end = move |journal: &Connection| {
            let sql = match landed {
                true => "UPDATE ledger INDEXED BY pending_landings SET pending = 0 WHERE run = ? AND pending",
                false => "DELETE FROM ledger INDEXED BY pending_landings WHERE run = ? AND pending",
            };
            execute(journal, sql, [run])
        };
        let (Cause::Effect(id), Some((receipt, position))) = (landing.cause, receipt) else { return self.queue(end) };
        let record = receipt_write(&landing.run, id, receipt, position);
        self.queue_with_event(&landing.run, Entry::Ended(id), |journal| record(journal).and_then(|_| end(journal)));
    }

    /// Those in `workspace`, or in one above or below it, each with its own.
    pub fn pending_landings(&self, workspace: &Path) -> Result<Vec<(PathBuf, Landing)>> {
        let sql = "SELECT run, cause, change, workspace FROM ledger INDEXED BY pending_landings
                   CROSS JOIN runs ON runs.id = run WHERE pending";
        let mut all = self.query(sql, [], |row| Ok((Bytes(row.get(3)?).as_path().to_owned(), read_landing(row)?)))?;
        all.retain(|(own, _)| own.starts_with(workspace) || workspace.starts_with(own));
        Ok(all)
    }

    /// Oldest first.
    pub fn landings(&self, run: &RunId) -> Result<Vec<Landing>> {
        let sql = "SELECT run, cause, change FROM ledger WHERE run = ? AND NOT pending ORDER BY number";
        self.query(sql, [&run.0], read_landing)
    }
}
