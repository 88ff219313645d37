//! A conversation, as a chain of turns in the CAS. A turn never changes, so continuing one forks it.

use std::{collections::HashSet, io::Write};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Lines, Said, conversation::Shortener};
use crate::{
    model::{Amounts, Carried, Hash, Kind, Secrets},
    store::{BlobWriter, Held, Store},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Session {
    pub earlier: Option<Hash>,
    /// This turn's, as JSON Lines.
    pub events: Hash,
    /// How many those are.
    #[serde(default)]
    pub length: u64,
    /// None for one that was imported from a file.
    pub pool: Option<String>,
    /// The CLI's own id for the conversation.
    pub native: Option<String>,
    /// What the CLI's own history held when this turn ended.
    pub mirrored: Option<Digest>,
    /// As the CLI reported them for this turn.
    pub reported: Amounts,
}

/// Stands for a sequence of events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub events: u64,
    chain: [u8; 16],
}

impl Digest {
    pub fn add(&mut self, event: &Said) {
        let next = Hash::of_parts(&[&self.chain, event.speaker().as_bytes(), event.text().as_bytes()]);
        self.chain.copy_from_slice(&next.0[..16]);
        self.events += 1;
    }
}

/// Tells where a new turn starts in a CLI's history.
///
/// The messages that a CLI was handed, in order. A count would not do: its copy may lack some, such as those before a
/// compaction, and may have others of its own making.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fingerprints(Vec<u64>);

/// A tool's call and result have none, since a format may move or respell them.
fn fingerprint(event: &Said) -> Option<u64> {
    let (Said::User { text } | Said::Assistant { text } | Said::Compaction { text }) = event else { return None };
    let hash = Hash::of_parts(&[event.speaker().as_bytes(), text.trim().as_bytes()]);
    hash.0.first_chunk().copied().map(u64::from_le_bytes)
}

impl Fingerprints {
    pub fn add(&mut self, event: &Said) {
        self.0.extend(fingerprint(event));
    }

    /// Given the events of the CLI's copy in turn, says of each message whether it is one of these.
    pub fn follow(&self) -> impl FnMut(&Said) -> bool {
        let mut ahead = &self.0[..];
        move |event| {
            let place = fingerprint(event).and_then(|mark| ahead.iter().position(|next| *next == mark));
            place.inspect(|place| ahead = &ahead[place + 1..]).is_some()
        }
    }
}

/// Writes events to the CAS as they come.
pub struct EventLog(BlobWriter, u64);

impl EventLog {
    pub fn new(store: &Store) -> Self {
        Self(store.blob_writer(), 0)
    }

    pub fn add(&mut self, event: &Said, secrets: &Secrets) -> Result<()> {
        self.1 += 1;
        let mut line = serde_json::to_string(event)?;
        if secrets.appear_in(line.as_bytes())? {
            let mut fields: serde_json::Map<_, _> = serde_json::from_str(&line)?;
            fields.iter_mut().filter(|(name, _)| *name != "type").for_each(|(_, value)| secrets.redact_value(value));
            line = serde_json::to_string(&fields)?;
        }
        Ok(self.0.write_all((line + "\n").as_bytes())?)
    }

    /// Makes them the events of `turn`.
    pub fn finish(self, turn: Session) -> Result<Session> {
        Ok(Session { events: self.0.finish()?, length: self.1, ..turn })
    }
}

impl Session {
    pub fn load(store: &Store, hash: Hash) -> Result<Self> {
        let wrong = "`session` must be the `session` of an agent's result, or an id from `swarm session list`";
        serde_json::from_slice(&store.get(hash)?).map_err(|_| Kind::INVALID.because(wrong).into())
    }

    /// What a stored turn needs. None if these bytes are not one.
    pub fn parts(turn: &[u8]) -> Option<Vec<Held>> {
        let Self { earlier, events, length: _, pool: _, native: _, mirrored: _, reported: _ } =
            serde_json::from_slice(turn).ok()?;
        Some(earlier.map(Held::Session).into_iter().chain([Held::Blob(events)]).collect())
    }

    pub fn save(&self, store: &Store) -> Result<Hash> {
        store.put(&serde_json::to_vec(self)?)
    }

    /// One chain with all that these turns hold, in their order: its last turn, and how many events it has.
    ///
    /// Where one branches off, as a reply does that was under way while another came, its own turns are put at the end.
    pub fn join(store: &Store, turns: &[Hash]) -> Result<(Hash, u64)> {
        let (mut joined, mut head, mut length) = (HashSet::new(), None, 0);
        for last in turns {
            let (mut new, mut next) = (Vec::new(), Some(*last));
            while let Some(hash) = next.filter(|hash| joined.insert(*hash)) {
                let turn = Self::load(store, hash)?;
                next = turn.earlier;
                new.push((hash, turn));
            }
            for (mut hash, Self { earlier, events, length: added, pool, .. }) in new.into_iter().rev() {
                if earlier != head {
                    // Its CLI's own history lacks what now comes before it, so that is not to be forked.
                    hash = Self { earlier: head, events, length: added, pool, ..Self::default() }.save(store)?;
                    joined.insert(hash);
                }
                (head, length) = (Some(hash), length + added);
            }
        }
        Ok((head.context("a conversation has no turn")?, length))
    }

    /// Every event from the first turn on, with the pool that it came from. Only one is in memory at a time.
    pub fn replay(&self, store: &Store, mut each: impl FnMut(Option<&str>, Said)) -> Result<()> {
        let mut turns = vec![self.clone()];
        while let Some(earlier) = turns.last().and_then(|turn| turn.earlier) {
            turns.push(Self::load(store, earlier)?);
        }
        turns.iter().rev().try_for_each(|turn| {
            let (mut lines, pool) = (Lines::default(), turn.pool.as_deref());
            store.read_blob(turn.events, |piece| {
                lines.feed(piece, false, |line| serde_json::from_slice(line).into_iter().for_each(|it| each(pool, it)));
                Ok(())
            })
        })
    }

    /// As much of the conversation as another CLI can be given.
    pub fn portable(&self, store: &Store) -> Result<(Vec<Said>, Carried)> {
        let mut shortener = Shortener::default();
        self.replay(store, |_, event| shortener.push(event))?;
        Ok(shortener.finish())
    }
}

/// The turn that `name` stands for: the `session` of an agent's result, or the latest turn of a stored conversation.
pub fn resolve_session(store: &Store, name: &str) -> Result<Hash> {
    name.parse().or_else(|_| Ok(Session::join(store, &store.conversation_named(name)?.turns)?.0))
}
