//! Each run's events, numbered from 1 inside the transaction that commits them, so in order and without gaps.

use anyhow::{Context, Result};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{Store, execute, hash_at, json_at, kind_at, to_json};
use crate::model::{EffectId, EffectInfo, Event, Hash, Millis, RunId, now};

/// The most events in one row, and roughly in one page.
const PAGE: usize = 1000;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Started(EffectId),
    Ended(EffectId),
    Told(Event),
}

pub struct Pending {
    run: RunId,
    entry: (Millis, Entry),
}

impl Pending {
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match &self.entry.1 {
                Entry::Told(Event::Print(bytes)) => bytes.len(),
                Entry::Told(Event::Log(text) | Event::Phase(text)) => text.len(),
                _ => 0,
            }
    }
}

#[derive(Debug, Serialize)]
pub struct Journaled {
    pub number: i64,
    pub at: Millis,
    #[serde(flatten)]
    pub event: Event,
}

pub fn append(journal: &Connection, events: &[Pending]) -> rusqlite::Result<()> {
    let sql = "INSERT INTO events VALUES (?1, (SELECT ifnull(max(last), 0) FROM events WHERE run = ?1) + ?2, ?3)";
    for row in events.chunk_by(|a, b| a.run == b.run).flat_map(|of_one_run| of_one_run.chunks(PAGE)) {
        let entries: Vec<_> = row.iter().map(|pending| &pending.entry).collect();
        execute(journal, sql, (&row[0].run.0, row.len() as i64, to_json(&entries)))?;
    }
    Ok(())
}

type Entries = Vec<(Millis, Entry)>;

impl Store {
    pub fn record_event(&self, run: &RunId, at: Millis, event: Event) {
        self.writer().queue_event(Pending { run: run.clone(), entry: (at, Entry::Told(event)) }, None);
    }

    pub(super) fn queue_with_event(
        &self,
        run: &RunId,
        entry: Entry,
        write: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static,
    ) {
        self.writer().queue_event(Pending { run: run.clone(), entry: (now(), entry) }, Some(Box::new(write)));
    }

    /// The next page of events. It is empty when there are no more yet.
    pub fn events(&self, run: &RunId, after: i64) -> Result<Vec<Journaled>> {
        let sql = "SELECT last, entries FROM events WHERE run = ? AND last > ? AND last <= ? ORDER BY last";
        let range = (&run.0, after, after.saturating_add(PAGE as i64));
        let mut page = Vec::new();
        for (last, entries) in self.query(sql, range, |row| Ok((row.get::<_, i64>(0)?, json_at::<Entries>(row, 1)?)))? {
            let numbers = last + 1 - entries.len() as i64..;
            for (number, (at, entry)) in numbers.zip(entries).filter(|(number, _)| *number > after) {
                page.push(Journaled { number, at, event: self.event_of(run, entry)? });
            }
        }
        Ok(page)
    }

    fn event_of(&self, run: &RunId, entry: Entry) -> Result<Event> {
        let mut found = match entry {
            Entry::Told(event) => return Ok(event),
            Entry::Started(id) => {
                self.query("SELECT kind, label, task FROM effects WHERE run = ? AND id = ?", (&run.0, id), |row| {
                    let kind = kind_at(row, 0)?.name();
                    Ok(Event::Started(EffectInfo { id, kind, label: row.get(1)?, task: row.get(2)? }))
                })?
            }
            Entry::Ended(effect) => {
                self.query("SELECT receipt FROM effects WHERE run = ? AND id = ?", (&run.0, effect), |row| {
                    Ok(Event::Ended { effect, receipt: json_at(row, 0)? })
                })?
            }
        };
        found.pop().with_context(|| format!("run {run} has been deleted"))
    }

    pub fn last_event(&self, run: &RunId) -> Result<i64> {
        Ok(self.query("SELECT ifnull(max(last), 0) FROM events WHERE run = ?", [&run.0], |row| row.get(0))?[0])
    }

    /// How many events came before the run was last started or resumed.
    pub fn earlier_events(&self, run: &RunId) -> Result<i64> {
        Ok(self.query("SELECT earlier_events FROM runs WHERE id = ?", [&run.0], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// What agents did between two results of `last_event`, oldest first.
    pub fn activity(&self, run: &RunId, after: i64, until: i64) -> Result<Vec<(EffectId, String)>> {
        let sql = "SELECT entries FROM events
                   WHERE run = ? AND last > ? AND last <= ? AND instr(entries, '\"activity\"') ORDER BY last";
        let rows = self.query(sql, (&run.0, after, until), |row| json_at::<Entries>(row, 0))?;
        let activity = rows.into_iter().flatten().filter_map(|(_, entry)| match entry {
            Entry::Told(Event::Activity { effect, text }) => Some((effect, text)),
            _ => None,
        });
        Ok(activity.collect())
    }

    /// What the `notify` command has been told, so that it is told nothing twice.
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
