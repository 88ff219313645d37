//! The table of what the `notify` command has been told, so that it is told nothing twice.

use anyhow::Result;

use super::{Store, events::Entry, execute, hash_at};
use crate::model::{Event, Hash, RunId};

impl Store {
    pub fn notices(&self, run: &RunId) -> Result<Vec<Hash>> {
        self.query("SELECT subject FROM notices WHERE run = ?", [&run.0], |row| hash_at(row, 0))
    }

    /// After an error, the subjects stay untold.
    pub fn record_notice(&self, run: &RunId, subjects: Vec<Hash>, error: Option<String>) {
        let (id, told) = (run.0.clone(), if error.is_none() { subjects } else { Vec::new() });
        self.queue_with_event(run, Entry::Told(Event::Notified { error }), move |journal| {
            let sql = "INSERT OR IGNORE INTO notices VALUES (?, ?)";
            told.iter().map(|subject| execute(journal, sql, (&id, subject.0))).sum()
        });
    }
}
