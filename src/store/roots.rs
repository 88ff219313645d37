//! What the journal needs of the CAS.
//!
//! Each type that holds a hash is taken apart with no `..`, so that a new field does not compile until it is listed here.

use std::collections::HashSet;

use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Program, Source, Store, hash_at, to_json};
use crate::model::{
    Agent, AgentAnswer, Answer, Attempt, Exec, Expansion, Gate, GateAnswer, Hash, Receipt, Report, Request, Review,
    ReviewAnswer, RunId,
};

const DIGITS: usize = 64;

/// A blob that must stay, by how to find the others that it needs. The JSON is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    /// It needs no other: a file's content, output or a prompt.
    Blob(Hash),
    Change(Hash),
    /// A turn of a conversation.
    Session(Hash),
    /// A script or its data, which has no type. Any ref in its text counts, and names more data.
    Data(Hash),
}

impl Held {
    pub fn hash(self) -> Hash {
        let (Self::Blob(hash) | Self::Change(hash) | Self::Session(hash) | Self::Data(hash)) = self;
        hash
    }
}

impl Store {
    /// For a blob that no other row of the run names. It lasts until the run is deleted.
    pub fn keep(&self, run: &RunId, what: Held) {
        self.write("INSERT OR IGNORE INTO held VALUES (?, ?)", (run.0.clone(), to_json(&what)));
    }
}

/// Gathers what is needed of the blobs that exist.
pub(super) struct Roots {
    stored: HashSet<Hash>,
    found: HashSet<Held>,
    unfollowed: Vec<Held>,
    /// The end of the hexadecimal word that is being written.
    digits: Vec<u8>,
}

impl Roots {
    pub fn among(stored: HashSet<Hash>) -> Self {
        Self { stored, found: HashSet::new(), unfollowed: Vec::new(), digits: Vec::new() }
    }

    pub fn add(&mut self, all: impl IntoIterator<Item = Held>) {
        let new = all.into_iter().filter(|held| self.stored.contains(&held.hash()) && self.found.insert(*held));
        self.unfollowed.extend(new);
    }

    /// Gives each once.
    pub fn take_unfollowed(&mut self) -> Option<Held> {
        self.end_word();
        self.unfollowed.pop()
    }

    /// Reads one snapshot of the journal.
    pub fn add_rows(&mut self, journal: &mut Connection) -> rusqlite::Result<()> {
        let snapshot = journal.transaction()?;
        let mut each = |sql: &str, read: fn(&mut Self, &str)| {
            let mut query = snapshot.prepare(sql)?;
            let read_row = |row: &Row| {
                for column in 0..row.as_ref().column_count() {
                    row.get_ref(column)?.as_str_or_null()?.into_iter().for_each(|text| read(self, text));
                }
                Ok(())
            };
            query.query_map([], read_row)?.collect::<rusqlite::Result<()>>()
        };
        each("SELECT program FROM runs", |roots, json| roots.typed(json, Self::program))?;
        each("SELECT report FROM runs", |roots, json| roots.typed(json, Self::report))?;
        each("SELECT request FROM effects", |roots, json| {
            // Reading one compiles its globs, and most name no blob.
            if json.split('"').any(|string| string.len() == DIGITS) {
                roots.typed(json, Self::request);
            }
        })?;
        each("SELECT proposal, receipt FROM effects", |roots, json| roots.typed(json, Self::receipt))?;
        each("SELECT what FROM held", |roots, json| roots.typed(json, |roots, held| roots.add([held])))?;
        each("SELECT turns FROM conversations", |roots, json| {
            roots.typed(json, |roots, turns: Vec<Hash>| roots.add(turns.into_iter().map(Held::Session)))
        })?;
        // A script has yet to take some of what people have sent it. The types of shared documents are not known here.
        each(
            "SELECT answer FROM waits UNION ALL SELECT message FROM messages UNION ALL SELECT document FROM shared",
            Self::data,
        )?;
        each("SELECT entries FROM runs JOIN events ON run = id AND last <= untyped_events", Self::data)?;
        for change in snapshot.prepare("SELECT change FROM ledger")?.query_map([], |row| hash_at(row, 0))? {
            self.add([Held::Change(change?)]);
        }
        Ok(())
    }

    /// A row that cannot be read keeps all that it might name.
    fn typed<T: DeserializeOwned>(&mut self, json: &str, add: fn(&mut Self, T)) {
        match serde_json::from_str(json) {
            Ok(value) => add(self, value),
            Err(_) => self.data(json),
        }
    }

    fn blobs(&mut self, all: impl IntoIterator<Item = Option<Hash>>) {
        self.add(all.into_iter().flatten().map(Held::Blob));
    }

    fn program(&mut self, program: Program) {
        let Program {
            project: _,
            script,
            modules,
            reference,
            inputs,
            sealed: _,
            ceiling: _,
            outputs: _,
            draft: _,
            is_message: _,
            values: _,
            inherited: _,
        } = program;
        self.add(modules.into_values().chain([script]).map(|Source { name: _, path: _, hash }| Held::Data(hash)));
        self.blobs([reference]);
        inputs.values().for_each(|input| self.data(input));
    }

    fn report(&mut self, report: Report) {
        let Report {
            value,
            error,
            staged,
            run: _,
            status: _,
            changed: _,
            dropped: _,
            changed_after: _,
            install: _,
            gates: _,
            effects: _,
            waiting: _,
            usage: _,
        } = report;
        self.add(staged.map(Held::Change));
        self.data(&to_json(&(value, error)));
    }

    fn request(&mut self, request: Request) {
        match request {
            Request::Exec(exec) => self.command(*exec),
            Request::Gate { name: _, definition } | Request::AddGate { name: _, definition } => match definition {
                Gate::Check(exec, _) => self.command(*exec),
                Gate::Review(_, _) | Gate::Approval(_) => {}
            },
            Request::Agent(agent) => {
                let Agent { prompt, context, session, access: _, may_skip: _, network: _, schema: _, wanted: _ } =
                    *agent;
                self.add(context.values().map(|value| Held::Data(value.hash)).chain([Held::Blob(prompt.hash)]));
                self.session_named(session);
            }
            Request::Pick(_, session) => self.session_named(session),
            Request::Expand(child) | Request::Check(child) => {
                let Expansion { source, inputs, name: _, allow: _, limits: _ } = *child;
                self.add([Held::Data(source.hash)]);
                self.data(&to_json(&inputs));
            }
            Request::Review(Review { criteria: _, subject, account }) => {
                self.add(account.map(Held::Blob).into_iter().chain([Held::Data(subject.hash)]))
            }
            Request::Apply(change) => self.add([Held::Change(change)]),
            Request::Write { path: _, data } => self.add([Held::Blob(data.hash)]),
            Request::Put(data) => self.add([Held::Data(data.hash)]),
            Request::Get(data) => self.add([Held::Data(data)]),
            Request::Ask(_) | Request::Read(_) | Request::List(_) | Request::Remove(_) | Request::Sleep(_) => {}
            Request::Steering | Request::Pools | Request::Now | Request::Budget => {}
        }
    }

    fn command(&mut self, Exec { stdin, argv: _, access: _, env: _, network: _, external: _, may_fail: _ }: Exec) {
        self.blobs([stdin.map(|input| input.hash)]);
    }

    /// Any other name is that of a stored conversation, which is a root itself.
    fn session_named(&mut self, name: Option<String>) {
        self.add(name.and_then(|name| name.parse().ok()).map(Held::Session));
    }

    fn receipt(&mut self, receipt: Receipt) {
        let Receipt {
            answer,
            change,
            kept,
            masked,
            outcome: _,
            changed: _,
            layers: _,
            expired: _,
            left: _,
            withheld: _,
        } = receipt;
        self.add(change.into_iter().chain(kept).map(Held::Change));
        self.add(masked.into_iter().flat_map(|(blob, copy)| [blob, copy]).map(Held::Blob));
        match answer {
            Answer::Command { code: _, stdout, stderr } => self.blobs([stdout, stderr]),
            Answer::Agent(agent) => self.agent(*agent),
            Answer::Review(review) => self.review(*review),
            Answer::Gate(GateAnswer {
                output,
                review,
                ok: _,
                revision: _,
                definition: _,
                saw_layers: _,
                guidance: _,
                tainted: _,
            }) => {
                self.blobs([output]);
                review.into_iter().for_each(|review| self.review(*review));
            }
            Answer::Blob(blob) => self.add([Held::Blob(blob)]),
            Answer::Ref(data) => self.add([Held::Data(data)]),
            Answer::Value(value) => self.data(&to_json(&value)),
            Answer::None | Answer::Skipped | Answer::Guidance(_) | Answer::Paths(_) => {}
        }
    }

    fn review(&mut self, ReviewAnswer { subject, by, ok: _, summary: _, concerns: _, independent: _ }: ReviewAnswer) {
        self.add([Held::Data(subject)]);
        self.agent(by);
    }

    fn agent(&mut self, agent: AgentAnswer) {
        let AgentAnswer {
            text,
            value,
            inventory,
            session,
            attempts,
            finished: _,
            request: _,
            resumable: _,
            pool: _,
            family: _,
            coauthors: _,
            dropped: _,
            model: _,
            usage: _,
            route: _,
        } = agent;
        self.add(session.map(Held::Session));
        self.blobs([Some(text), value, Some(inventory)]);
        for Attempt { text, stdout, stderr, purpose: _, usage: _, history: _ } in attempts {
            self.blobs([Some(text), stdout, stderr]);
        }
    }

    fn data(&mut self, text: &str) {
        self.search(text.as_bytes());
        self.end_word();
    }

    /// Takes a piece of a script's data.
    /// A ref may touch other hexadecimal digits, as after the escape `\f`, so both ends of a longer word are tried.
    pub fn search(&mut self, text: &[u8]) {
        for byte in text {
            if !byte.is_ascii_hexdigit() {
                self.end_word();
                continue;
            }
            self.digits.push(*byte);
            if self.digits.len() == DIGITS {
                self.add_latest_digits();
            } else if self.digits.len() == 3 * DIGITS {
                self.digits.drain(..DIGITS);
            }
        }
    }

    fn end_word(&mut self) {
        self.add_latest_digits();
        self.digits.clear();
    }

    fn add_latest_digits(&mut self) {
        if let Some(hash) = self.digits.last_chunk::<DIGITS>().and_then(|digits| blake3::Hash::from_hex(digits).ok()) {
            self.add([Held::Data(hash.into())]);
        }
    }
}
