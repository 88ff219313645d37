//! Takes a conversation into a turn, on its own pool or another, and brings the turn's events back.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::routing::PoolLease;
use crate::{
    agent::{
        CAPACITY, Codec, Control, Digest, EventLog, Fingerprints, Said, Session, describe_set_aside, read_history,
        resolve_session, with_context,
    },
    engine::Run,
    model::{AgentAnswer, Amounts, Author, Carried, Change, Hash, Kind, Millis, Passage, Purpose, count},
    router::{Native, Pool},
    store::Store,
};

const NOTE: &str = "turn.json";

/// How a turn gets what was said before it.
#[derive(Default)]
pub struct Handover {
    pub native: Option<Native>,
    /// For a CLI that cannot be handed a history: it goes before the prompt.
    pub retold: String,
    /// What the CLI has reported for the conversation that it forks.
    pub reported: Amounts,
    pub carried: Option<Carried>,
    /// Of the history that the CLI starts with.
    pub handed: Fingerprints,
}

/// What a turn was given, left beside its view while the agent works. It is not synced, and neither is the view.
#[derive(Serialize, Deserialize)]
pub struct TurnNote {
    pub boot: String,
    #[serde(default)]
    pub began: Millis,
    pub pool: String,
    /// Of this turn and the earlier ones.
    pub authors: BTreeSet<Author>,
    pub native: Option<String>,
    pub prompt: String,
    pub earlier: Option<Hash>,
    pub earlier_change: Change,
    pub handed: Fingerprints,
    #[serde(default)]
    pub so_far: SoFar,
}

/// What another owner needs to give the call its result, if the agent exits and this one cannot.
#[derive(Default, Serialize, Deserialize)]
pub struct SoFar {
    /// As the earlier turns left it.
    pub answer: AgentAnswer,
    pub purpose: Purpose,
    pub carried: Option<Carried>,
    /// What the CLI had reported for the conversation that it forked.
    pub reported: Amounts,
    pub prompt_bytes: usize,
}

impl TurnNote {
    /// On a full disk, the last one stays.
    pub fn leave(&self, dir: &Path) {
        let draft = dir.join(NOTE).with_extension("new");
        let written = serde_json::to_vec(self).map(|note| std::fs::write(&draft, note));
        let _ = matches!(written, Ok(Ok(()))).then(|| std::fs::rename(&draft, dir.join(NOTE)));
    }

    pub fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(dir.join(NOTE)).ok()?).ok()
    }
}

pub fn session_named(store: &Store, name: Option<&String>) -> Result<Option<Hash>> {
    name.map(|name| resolve_session(store, name)).transpose()
}

pub async fn hand_over(run: &Run, lease: &PoolLease<'_>, session: Option<Hash>, cwd: &Path) -> Result<Handover> {
    let (store, pool, codec) = (run.store(), lease.pool(), lease.pool().connector.codec()?);
    let Some(earlier) = session.map(|session| Session::load(store, session)).transpose()? else {
        return Ok(Handover::default());
    };
    let can_fork = pool.connector.facts().controls.contains(&Control::Session);
    if let Some(id) = earlier.native.clone().filter(|_| can_fork && earlier.pool.as_ref() == Some(&pool.name)) {
        let file = pool.history_file(&id);
        let forkable = match (&codec, earlier.mirrored) {
            // A CLI that keeps no files is handed a new copy each time, and goes on in that.
            (Some(codec), _) if codec.export(&id)?.is_some() => None,
            (Some(codec), Some(mirrored)) => unchanged(run, pool, &**codec, &id, mirrored).await?,
            // Its history did not show the turn, so a fork of it would not either.
            (Some(_), None) => None,
            (None, _) => (file.is_some() || !pool.connector.facts().keeps_history).then(Fingerprints::default),
        };
        if let Some(handed) = forkable {
            let carried = Some(Carried { passage: Passage::Forked, ..Carried::default() });
            let (native, reported) = (Some(Native { id, file }), earlier.reported);
            return Ok(Handover { native, reported, carried, handed, ..Handover::default() });
        }
    }
    let (events, mut carried) = earlier.portable(store)?;
    if carried.dropped + carried.clipped > 0 {
        let (dropped, clipped) = (count(carried.dropped, "old event"), count(carried.clipped, "long event"));
        run.host().note(format!(
            "the conversation is too long to hand over whole (over {} KiB): {dropped} left out, and {clipped} shortened", CAPACITY >> 10
        ));
    }
    if let Some(codec) = codec.filter(|_| can_fork) {
        match run.router().write_history(pool, &*codec, &events, cwd, lease.model().cloned()).await {
            Ok((native, left_out)) => {
                (carried.passage, carried.left_out) = (Passage::Written, carried.left_out + left_out);
                let mut handed = Fingerprints::default();
                events.iter().for_each(|event| handed.add(event));
                return Ok(Handover { native: Some(native), carried: Some(carried), handed, ..Handover::default() });
            }
            Err(error) => run.host().note(format!("the conversation is retold in the prompt: {error:#}")),
        }
    }
    let said = events.iter().map(|event| (event.speaker(), event.text().into_bytes()));
    let retold = with_context("Our conversation so far:", said) + "\n\n";
    Ok(Handover { retold, carried: Some(Carried { passage: Passage::Retold, ..carried }), ..Handover::default() })
}

/// A history that is missing, or that someone has added to, is no fault: swarm's own copy is written out instead.
async fn unchanged(run: &Run, pool: &Pool, codec: &dyn Codec, id: &str, ours: Digest) -> Result<Option<Fingerprints>> {
    let Ok(Some(history)) = run.router().open_history(pool, codec, id).await else { return Ok(None) };
    let (mut whole, mut prefix, mut fingerprints) = (Digest::default(), None, Fingerprints::default());
    read_history(codec, history, |event| {
        whole.add(&event);
        fingerprints.add(&event);
        prefix = prefix.or(Some(whole).filter(|whole| whole.events == ours.events));
        Ok(())
    })?;
    let diverged = format!(
        "`{}`'s own history of conversation {id} no longer begins with what swarm recorded; \
         take it as it is now with `swarm session import --from {0} {id}`, or move its file away to go on from swarm's copy",
        pool.name
    );
    ensure!(prefix.is_none_or(|prefix| prefix == ours), Kind::CONFLICT.because(diverged));
    Ok((whole == ours).then_some(fingerprints))
}

/// Stores a turn, and says whether the agent had got anywhere in it. `answer` is None if the turn was cut off.
pub async fn record_turn(run: &Run, note: &TurnNote, reported: Amounts, answer: Option<&str>) -> Result<(Hash, bool)> {
    let (store, secrets, pool) = (run.store(), run.host().masks(), run.router().pool(&note.pool)?);
    // What was paid for does not depend on a file that is only a record of it.
    let (mut events, mirrored) = read_turn(run, pool, note).await.unwrap_or_else(|error| {
        run.host().note(format!("cannot read `{}`'s history, so only the answer is kept: {error:#}", pool.name));
        Default::default()
    });
    if events.is_empty() {
        events.push(Said::User { text: note.prompt.clone() });
    }
    let progressed = events.iter().any(|event| matches!(event, Said::ToolResult { .. }));
    match answer {
        Some(text) if !matches!(events.last(), Some(Said::Assistant { .. })) => {
            events.push(Said::Assistant { text: text.into() })
        }
        None if events.last() != Some(&Said::Interruption) => events.push(Said::Interruption),
        _ => {}
    }
    let mut log = EventLog::new(store);
    events.iter().try_for_each(|event| log.add(event, &secrets))?;
    let (earlier, pool, native) = (note.earlier, Some(note.pool.clone()), note.native.clone());
    let turn = Session { earlier, pool, native, reported, mirrored, ..Session::default() };
    Ok((log.finish(turn)?.save(store)?, progressed))
}

/// The events from the prompt on. Messages before it and after it may hold the same words.
async fn read_turn(run: &Run, pool: &Pool, note: &TurnNote) -> Result<(Vec<Said>, Option<Digest>)> {
    let Some((codec, id)) = pool.connector.codec()?.zip(note.native.as_ref()) else { return Ok(Default::default()) };
    let Some(history) = run.router().open_history(pool, &*codec, id).await? else { return Ok(Default::default()) };
    let (mut events, mut whole, mut was_handed) = (Vec::new(), Digest::default(), note.handed.follow());
    let (prompt, masks) = (&note.prompt, run.host().masks());
    let set_aside = read_history(&*codec, history, |event| {
        whole.add(&event);
        match event {
            event if !events.is_empty() => events.push(event),
            event if was_handed(&event) => {}
            // The CLI may have been given more than the prompt: instructions, or a retelling.
            Said::User { text } if masks.redact_text(&text).contains(prompt.trim()) => {
                events.push(Said::User { text: prompt.into() })
            }
            _ => {}
        }
        Ok(())
    })?;
    describe_set_aside(&set_aside).inspect(|note| run.host().note(format!("`{}`'s history: {note}", pool.name)));
    let mirrored = (!events.is_empty()).then_some(whole);
    Ok((events, mirrored))
}
