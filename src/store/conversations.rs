//! Conversations that were imported or continued, and the delivery of each message to one.

use anyhow::Result;
use rusqlite::Connection;

use super::{Store, execute, json_at, to_json};
use crate::model::{Hash, Kind, Millis, Report, RunId, Status, excerpt, list, now};

pub struct ConversationRow {
    pub id: String,
    pub title: String,
    pub created: Millis,
    /// The one that it began as, then each reply as it came.
    pub turns: Vec<Hash>,
}

pub struct DeliveryRow {
    pub run: RunId,
    pub text: String,
    pub sent: bool,
    /// None if the run has been deleted.
    pub status: Option<Status>,
}

impl Store {
    /// One that is there already stays as it is.
    pub fn add_conversation(&self, id: &str, title: &str, start: Hash) -> Result<()> {
        let values = (id.to_owned(), title.to_owned(), now(), to_json(&[start]));
        self.write("INSERT OR IGNORE INTO conversations VALUES (?, ?, ?, ?)", values);
        self.sync_blocking()
    }

    /// Those whose id begins with `prefix`, newest first.
    pub fn conversations(&self, prefix: &str) -> Result<Vec<ConversationRow>> {
        let sql = "SELECT id, title, created, turns FROM conversations WHERE id >= ?1 AND id < ?1 || '~' ORDER BY created DESC";
        self.query(sql, [prefix], |row| {
            Ok(ConversationRow { id: row.get(0)?, title: row.get(1)?, created: row.get(2)?, turns: json_at(row, 3)? })
        })
    }

    /// `name` is an id, or a unique prefix of one.
    pub fn conversation_named(&self, name: &str) -> Result<ConversationRow> {
        let mut found = if name.is_empty() { Vec::new() } else { self.conversations(&name.to_lowercase())? };
        let why = match found.len() {
            1 => return Ok(found.remove(0)),
            0 => format!("there is no session `{}`; `swarm session list` shows them", excerpt(name, 70)),
            _ => format!("`{name}` could be {}; type more of the id", list(found.iter().map(|found| &found.id))),
        };
        Err(Kind::INVALID.because(why).into())
    }

    /// Oldest first.
    pub fn deliveries(&self, conversation: &str) -> Result<Vec<DeliveryRow>> {
        let sql = "SELECT run, text, sent, status FROM deliveries LEFT JOIN runs ON runs.id = run
                   WHERE conversation = ? ORDER BY deliveries.number";
        self.query(sql, [conversation], |row| {
            Ok(DeliveryRow { run: RunId(row.get(0)?), text: row.get(1)?, sent: row.get(2)?, status: json_at(row, 3)? })
        })
    }
}

/// In the transaction that starts a run, so that no message is sent without a record.
pub(super) fn own_delivery(
    journal: &Connection,
    run: &str,
    (conversation, text): (&String, &String),
) -> rusqlite::Result<usize> {
    let sql = "INSERT INTO deliveries (run, conversation, text) VALUES (?1, ?2, ?3)
               ON CONFLICT (run) DO UPDATE SET conversation = ?2, text = ?3";
    execute(journal, sql, (run, conversation, text))
}

/// The turn that a run's message led to, if the run has one.
pub(super) fn reply_in(report: &Report) -> Option<Hash> {
    report.value["session"].as_str().filter(|_| report.status.is_success())?.parse().ok()
}

/// In the transaction that ends a run, so that nothing that becomes of the run can lose its reply.
pub(super) fn settle_delivery(journal: &Connection, run: &str, reply: Hash) -> rusqlite::Result<usize> {
    let sql = "UPDATE conversations SET turns = json_insert(turns, '$[#]', ?2)
               WHERE id = (SELECT conversation FROM deliveries WHERE run = ?1) AND NOT instr(turns, ?2)";
    execute(journal, sql, (run, reply.to_string()))?;
    execute(journal, "UPDATE deliveries SET sent = 1 WHERE run = ?", [run])
}
