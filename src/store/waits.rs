//! The table of things that a person was asked. Any process may write an answer.

use anyhow::Result;
use serde_json::Value;

use super::{Store, execute, hash_at, json_at, to_json};
use crate::model::{Hash, Millis, RunId, Wait};

#[derive(Clone, Debug)]
pub struct Asked {
    pub subject: Hash,
    pub wait: Wait,
    pub asked: Millis,
}

impl Store {
    pub fn open_wait(&self, run: &RunId, asked: &Asked) {
        let sql =
            "INSERT INTO waits VALUES (?1, ?2, ?3, ?4, ?5, 1, NULL) ON CONFLICT DO UPDATE SET open = 1, wait = ?4";
        self.write(sql, (run.0.clone(), asked.wait.id, asked.subject.0, to_json(&asked.wait), asked.asked));
    }

    /// One wait, or all of the run's.
    pub fn close_waits(&self, run: &RunId, only: Option<u32>) {
        let sql = "UPDATE waits SET open = 0 WHERE run = ? AND id BETWEEN ? AND ?";
        self.write(sql, (run.0.clone(), only.unwrap_or(0), only.unwrap_or(u32::MAX)));
    }

    /// All that the run ever asked, or only what still wants an answer.
    pub fn waits(&self, run: &RunId, only_open: bool) -> Result<Vec<Asked>> {
        let sql =
            "SELECT subject, wait, asked FROM waits WHERE run = ? AND (NOT ? OR (open AND answer IS NULL)) ORDER BY id";
        self.query(sql, (&run.0, only_open), |row| {
            Ok(Asked { subject: hash_at(row, 0)?, wait: json_at(row, 1)?, asked: row.get(2)? })
        })
    }

    /// What the run has asked a person, and what else it has paused for.
    pub fn open_waits(&self, run: &RunId) -> Result<Vec<Wait>> {
        let asked = self.waits(run, true)?.into_iter().map(|asked| asked.wait);
        let paused = self.report(run)?.into_iter().flat_map(|report| report.waiting);
        Ok(asked.chain(paused.filter(|wait| !wait.kind.needs_answer())).collect())
    }

    pub fn answer_to(&self, run: &RunId, id: u32) -> Result<Option<Value>> {
        let sql = "SELECT answer FROM waits WHERE run = ? AND id = ? AND answer IS NOT NULL";
        Ok(self.query(sql, (&run.0, id), |row| json_at(row, 0))?.pop())
    }

    /// The first answer stands. Says whether this was it.
    pub fn record_answer(&self, run: &RunId, id: u32, answer: &Value) -> Result<bool> {
        let sql = "UPDATE waits SET answer = ? WHERE run = ? AND id = ? AND open AND answer IS NULL";
        Ok(execute(&self.connection(), sql, (to_json(answer), &run.0, id))? == 1)
    }
}
