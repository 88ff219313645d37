//! The table of effects: an intent before the work, a receipt after it.

use anyhow::{Context, Result};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Store, events::Entry, execute, hash_at, json_at, kind_at, to_json};
use crate::model::{Answer, EffectId, EffectKind, Hash, Millis, Outcome, Receipt, Request, RunId, Site, now};

/// A receipt in one word. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum EffectStatus {
    Unended = 0,
    Ok = 1,
    Failed = 2,
    /// A gate or a review said no.
    No = 3,
    Stopped = 4,
}

impl EffectStatus {
    pub fn of(receipt: Option<&Receipt>) -> Self {
        match receipt.map(|receipt| (&receipt.outcome, &receipt.answer)) {
            None => Self::Unended,
            Some((Outcome::Ok, Answer::Gate(gate))) if !gate.ok => Self::No,
            Some((Outcome::Ok, Answer::Review(review))) if !review.ok => Self::No,
            Some((Outcome::Ok, _)) => Self::Ok,
            Some((Outcome::Failed(_), _)) => Self::Failed,
            Some((Outcome::Cancelled | Outcome::Abandoned(_), _)) => Self::Stopped,
        }
    }
}

/// The write that gives an effect its receipt.
pub fn receipt_write(
    run: &RunId,
    id: EffectId,
    receipt: &Receipt,
    position: u32,
) -> impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + use<> {
    let sql = "UPDATE effects SET receipt = ?, standing = ?, tokens = ?, cost = ?, ended = ?, position = ?,
               proposal = NULL, displaced = 0 WHERE run = ? AND id = ?";
    let used = receipt.answer.agent().map(|agent| agent.usage.amounts).unwrap_or_default();
    let (status, tokens) = (EffectStatus::of(Some(receipt)) as u8, i64::try_from(used.tokens()).unwrap_or(i64::MAX));
    let values = (to_json(receipt), status, tokens, used.cost, now(), position, run.0.clone(), id);
    move |journal| execute(journal, sql, values)
}

#[derive(Clone, Debug)]
pub struct Intent {
    pub key: Hash,
    pub task: String,
    pub basis: Hash,
    pub kind: EffectKind,
    pub label: String,
    pub phase: Option<String>,
    pub site: Site,
    /// As JSON.
    pub request: String,
}

/// What replay needs of an effect.
#[derive(Clone, Debug, Default)]
pub struct Recorded {
    pub id: EffectId,
    pub key: Hash,
    pub task: String,
    pub basis: Hash,
    pub kind: EffectKind,
    pub started: Millis,
    pub ended: Option<Millis>,
    pub position: u32,
    pub superseded: bool,
    pub built_on: bool,
    pub displaced: bool,
    pub proposal: Option<Box<Receipt>>,
    pub receipt: Option<Receipt>,
}

impl Recorded {
    /// Its receipt, or else that of finished work that had yet to land.
    pub fn latest(&self) -> Option<&Receipt> {
        self.receipt.as_ref().or(self.proposal.as_deref())
    }
}

/// What a person wants to know of one.
#[derive(Clone, Debug, Serialize)]
pub struct EffectDetail {
    pub id: EffectId,
    pub kind: String,
    pub label: String,
    pub task: String,
    pub phase: Option<String>,
    #[serde(flatten)]
    pub site: Site,
    pub request: Value,
    pub started: Millis,
    pub ended: Option<Millis>,
    pub superseded: bool,
    pub receipt: Option<Receipt>,
}

impl EffectDetail {
    pub fn read_request(&self) -> Result<Request> {
        Request::deserialize(&self.request).with_context(|| format!("cannot read the request of effect {}", self.id))
    }
}

impl Store {
    pub fn record_intent(&self, run: &RunId, id: EffectId, intent: Intent, started: Millis) {
        let sql = "INSERT INTO effects (run, id, key, task, basis, kind, label, phase, file, line, request, started)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let Intent { key, task, basis, kind, label, phase, site: Site { file, line }, request } = intent;
        let values = (run.0.clone(), id, key.0, task, basis.0, kind.name(), label, phase, file, line, request, started);
        self.queue_with_event(run, Entry::Started(id), |journal| execute(journal, sql, values));
    }

    pub fn record_proposal(&self, run: &RunId, id: EffectId, proposal: &Receipt) {
        self.write("UPDATE effects SET proposal = ? WHERE run = ? AND id = ?", (to_json(proposal), run.0.clone(), id));
    }

    pub fn record_receipt(&self, run: &RunId, id: EffectId, receipt: &Receipt, position: u32) {
        self.queue_with_event(run, Entry::Ended(id), receipt_write(run, id, receipt, position));
    }

    /// Its receipt stays in the history, and is no longer replayed.
    pub fn supersede(&self, run: &RunId, id: EffectId) {
        self.write("UPDATE effects SET superseded = 1 WHERE run = ? AND id = ?", (run.0.clone(), id));
    }

    /// For a failure that only a person's word should have tried again.
    pub fn mark_built_on(&self, run: &RunId, id: EffectId) {
        self.write("UPDATE effects SET built_on = 1 WHERE run = ? AND id = ?", (run.0.clone(), id));
    }

    /// Until it has a receipt again.
    pub fn mark_displaced(&self, run: &RunId, id: EffectId) {
        self.write("UPDATE effects SET displaced = 1 WHERE run = ? AND id = ?", (run.0.clone(), id));
    }

    /// In order of id.
    pub fn recorded(&self, run: &RunId) -> Result<Vec<Recorded>> {
        let sql = "SELECT id, key, task, basis, kind, started, ended, ifnull(position, 0), superseded, proposal,
                   receipt, built_on, displaced FROM effects WHERE run = ? ORDER BY id";
        self.query(sql, [&run.0], |row| {
            Ok(Recorded {
                id: row.get(0)?,
                key: hash_at(row, 1)?,
                task: row.get(2)?,
                basis: hash_at(row, 3)?,
                kind: kind_at(row, 4)?,
                started: row.get(5)?,
                ended: row.get(6)?,
                position: row.get(7)?,
                superseded: row.get(8)?,
                proposal: json_at(row, 9)?,
                receipt: json_at(row, 10)?,
                built_on: row.get(11)?,
                displaced: row.get(12)?,
            })
        })
    }

    pub fn effect(&self, run: &RunId, id: EffectId) -> Result<EffectDetail> {
        self.effect_details(run, Some(id))?.pop().with_context(|| format!("run {run} has no effect {id}"))
    }

    /// One effect, or all in order of id.
    pub fn effect_details(&self, run: &RunId, only: Option<EffectId>) -> Result<Vec<EffectDetail>> {
        let sql = "SELECT id, kind, label, task, phase, file, line, request, started, ended, superseded, receipt
                   FROM effects WHERE run = ? AND id BETWEEN ? AND ? ORDER BY id";
        self.query(sql, (&run.0, only.unwrap_or(0), only.unwrap_or(EffectId::MAX)), |row| {
            Ok(EffectDetail {
                id: row.get(0)?,
                kind: row.get(1)?,
                label: row.get(2)?,
                task: row.get(3)?,
                phase: row.get(4)?,
                site: Site { file: row.get(5)?, line: row.get(6)? },
                request: json_at(row, 7)?,
                started: row.get(8)?,
                ended: row.get(9)?,
                superseded: row.get(10)?,
                receipt: json_at(row, 11)?,
            })
        })
    }
}
