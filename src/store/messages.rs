//! What people send to a run. Any process may add to it.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Store, json_at, to_json};
use crate::model::{EffectId, Guidance, Millis, RunId, now};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Steer {
        text: String,
        replace: bool,
    },
    /// One effect, or the whole run.
    Cancel(Option<EffectId>),
}

#[derive(Clone, Debug, Serialize)]
pub struct Sent {
    pub id: u32,
    pub message: Message,
    pub sent: Millis,
    /// For a cancellation, when its processes had gone.
    pub settled: Option<Millis>,
}

impl Store {
    pub fn send_message(&self, run: &RunId, message: &Message) -> Result<u32> {
        let sql = "INSERT INTO messages SELECT ?1, ifnull(max(id), 0) + 1, ?2, ?3, NULL FROM messages WHERE run = ?1 RETURNING id";
        Ok(self.query(sql, (&run.0, to_json(message), now()), |row| row.get(0))?[0])
    }

    /// Oldest first.
    pub fn messages(&self, run: &RunId) -> Result<Vec<Sent>> {
        let sql = "SELECT id, message, sent, settled FROM messages WHERE run = ? ORDER BY id";
        self.query(sql, [&run.0], |row| {
            Ok(Sent { id: row.get(0)?, message: json_at(row, 1)?, sent: row.get(2)?, settled: row.get(3)? })
        })
    }

    pub fn guidance(&self, run: &RunId, after: u32) -> Result<Vec<Guidance>> {
        let guidance = self.messages(run)?.into_iter().filter_map(|Sent { id, message, .. }| match message {
            Message::Steer { text, replace } if id > after => Some(Guidance { id, text, replace }),
            _ => None,
        });
        Ok(guidance.collect())
    }

    /// The number of the last message that replaced the objective, or 0.
    pub fn latest_replacement(&self, run: &RunId) -> Result<u32> {
        Ok(self.guidance(run, 0)?.iter().rfind(|sent| sent.replace).map_or(0, |sent| sent.id))
    }

    /// One request to cancel, or all of the run's.
    pub fn settle_cancellations(&self, run: &RunId, only: Option<u32>) {
        let sql = "UPDATE messages SET settled = ? WHERE run = ? AND id BETWEEN ? AND ? AND settled IS NULL AND message LIKE '{\"cancel\"%'";
        self.write(sql, (now(), run.0.clone(), only.unwrap_or(0), only.unwrap_or(u32::MAX)));
    }
}
