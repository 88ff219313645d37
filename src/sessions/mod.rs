//! Conversations that a person has given a name to, by importing or continuing them.

use std::{
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::{
    agent::{Codec, Control, EventLog, Said, Session, read_history},
    config::Environment,
    model::{Carried, Hash, Millis, Passage, RunId, Secrets, Status, excerpt, list, now},
    router::{Connectors, Pool, Router, block_on, with_bases},
    store::{ConversationRow, Store},
    workspace::{env_files_near, find_secrets},
};

#[derive(Clone, Debug, Serialize)]
pub struct Conversation {
    pub id: String,
    pub title: String,
    pub created: Millis,
    /// Its latest turn.
    pub head: Hash,
    /// How many events it has.
    pub length: u64,
    /// What was said through `swarm session continue`.
    pub messages: Vec<Message>,
}

/// A run owns each message, so that a restart can neither lose it nor send it twice.
#[derive(Clone, Debug, Serialize)]
pub struct Message {
    pub text: String,
    /// None once the run has been deleted.
    pub run: Option<RunId>,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Pending,
    Sent,
    Failed,
}

impl Conversation {
    fn of(store: &Store, ConversationRow { id, title, created, turns }: ConversationRow) -> Result<Self> {
        let messages = store.deliveries(&id)?.into_iter().map(|row| {
            let delivery = match row.status {
                _ if row.sent => Delivery::Sent,
                Some(Status::Running | Status::Paused | Status::Interrupted) => Delivery::Pending,
                _ => Delivery::Failed,
            };
            Message { text: row.text, run: row.status.map(|_| row.run), delivery }
        });
        let (head, length) = Session::join(store, &turns)?;
        Ok(Self { id, title, created, head, length, messages: messages.collect() })
    }

    /// Makes it ready for a message: stored under its id, and with no other on its way.
    pub fn open(&self, store: &Store) -> Result<()> {
        let pending = self.messages.iter().find(|message| message.delivery == Delivery::Pending);
        if let Some(run) = pending.and_then(|message| message.run.as_ref()) {
            let advice = format!("finish it with `swarm resume {run}`, or drop it with `swarm cancel {run}`");
            bail!("run {run} has not finished sending the last message; {advice}");
        }
        store.add_conversation(&self.id, &self.title, self.head)
    }
}

/// Those whose id begins with `prefix`, newest first.
pub fn conversations(store: &Store, prefix: &str) -> Result<Vec<Conversation>> {
    store.conversations(prefix)?.into_iter().map(|row| Conversation::of(store, row)).collect()
}

/// `name` is an id, a unique prefix of one, or the `session` of an agent's result, whose start is its id.
pub fn find_conversation(store: &Store, name: &str) -> Result<Conversation> {
    let Ok(turn) = name.parse::<Hash>() else { return Conversation::of(store, store.conversation_named(name)?) };
    if let Some(row) = store.conversations(&turn.short())?.pop() {
        return Conversation::of(store, row);
    }
    let mut title = None;
    Session::load(store, turn)?.replay(store, |_, event| title = title.take().or_else(|| title_of(&event)))?;
    let row = ConversationRow { id: turn.short(), title: title.unwrap_or_default(), created: now(), turns: vec![turn] };
    Conversation::of(store, row)
}

fn title_of(event: &Said) -> Option<String> {
    if let Said::User { text } = event { Some(excerpt(text, 60)) } else { None }
}

#[derive(Debug, Serialize)]
pub struct Imported {
    pub id: String,
    pub title: String,
    pub events: u64,
    /// The numbers of lines that were not understood.
    pub set_aside: Vec<u64>,
}

pub fn import_file(store: &Store, router: &Router, connectors: &Connectors, file: &Path) -> Result<Imported> {
    let mut source = BufReader::with_capacity(64 << 10, fs_err::File::open(file)?);
    let (start, mut known) = (source.fill_buf()?, Vec::new());
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start().to_vec();
    for (name, connector) in connectors {
        match connector.codec()? {
            Some(codec) if codec.recognises(&start)? => {
                let history = with_bases(&**connector, &*codec, file, Box::new(source))?;
                return import(store, router, &*codec, history, Session::default());
            }
            codec => known.extend(codec.map(|_| name)),
        }
    }
    bail!("`{}` is not a conversation that swarm can read; it knows those of {}", file.display(), list(known))
}

fn no_codec(pool: &Pool, so: &str) -> String {
    format!("the connector of `{}` has no codec, so {so}", pool.name)
}

pub fn import_from(store: &Store, router: &Router, pool: &str, id: &str) -> Result<Imported> {
    let pool = router.pool(pool)?;
    let codec = pool.connector.codec()?.with_context(|| no_codec(pool, "its conversations cannot be read"))?;
    let history = block_on(router.open_history(pool, &*codec, id))?
        .with_context(|| format!("`{}` has no conversation `{id}`", pool.name))?;
    // It goes on from swarm's copy: what the CLI has counted for the original is not known, and would be counted again.
    import(store, router, &*codec, history, Session { pool: Some(pool.name.clone()), ..Session::default() })
}

fn import(store: &Store, router: &Router, codec: &dyn Codec, source: impl BufRead, turn: Session) -> Result<Imported> {
    // A key that one CLI printed must not reach the store, nor another vendor.
    let found = find_secrets(&Environment::of_this_process(), Path::new("."), env_files_near(Path::new(".")));
    let secrets =
        Secrets::new(router.pools().iter().flat_map(|pool| pool.keys()).chain(found.values().map(String::as_bytes)))?;
    let (mut log, mut events, mut title) = (EventLog::new(store), 0, None);
    let set_aside = read_history(codec, source, |event| {
        events += 1;
        if let (None, Said::User { text }) = (&title, &event) {
            title = title_of(&Said::User { text: secrets.redact_text(text) });
        }
        log.add(&event, &secrets)
    })?;
    let why = set_aside.first().map(|line| format!(": line {line} does not start a JSON record of a known kind"));
    ensure!(events > 0, "there is no message in it to import{}", why.unwrap_or_default());
    let head = log.finish(turn)?.save(store)?;
    let (id, title) = (head.short(), title.unwrap_or_default());
    store.add_conversation(&id, &title, head)?;
    Ok(Imported { id, title, events, set_aside })
}

#[derive(Debug, Serialize)]
pub struct Exported {
    pub native: String,
    /// What a person runs, in the workspace, to open it.
    pub command: String,
    pub history: Carried,
}

pub fn export(store: &Store, router: &Router, conversation: &Conversation, pool: &str, cwd: &Path) -> Result<Exported> {
    let pool = router.pool(pool)?;
    let codec = pool.connector.codec()?.filter(|_| pool.connector.facts().controls.contains(&Control::Session));
    let codec = codec.with_context(|| no_codec(pool, "it cannot be given a conversation"))?;
    let (events, carried) = Session::load(store, conversation.head)?.portable(store)?;
    let (native, left_out) = block_on(async {
        router.survey(false).await?;
        router.write_history(pool, &*codec, &events, cwd, pool.config.model.clone()).await
    })?;
    // The variables that say which account it is, and none that could be a key.
    let environment = pool.environment(true).0.into_iter();
    let places = environment.filter(|(_, value)| {
        value.as_path().is_absolute() && pool.paths.writable.iter().any(|state| state.starts_with(value.as_path()))
    });
    let settings: String =
        places.map(|(name, value)| format!("{name}={} ", shell_words::quote(&value.text()))).collect();
    let command = settings + &shell_words::join(codec.open(&native.id)?);
    let history = Carried { passage: Passage::Written, left_out: carried.left_out + left_out, ..carried };
    Ok(Exported { native: native.id, command, history })
}
