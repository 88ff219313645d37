//! Work that an agent had in hand when its pool ran dry or its host stopped, so that the next attempt can go on with it.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail, ensure};

use super::carry::{TurnNote, record_turn};
use crate::{
    engine::{Effect, Run, effects::view, land::fit_to_task},
    exec::boot,
    model::{Agent, Amounts, Author, Change, EffectId, Hash, Kind, Outcome, Receipt, list},
    store::{Held, Recorded, Store},
    workspace::remove_tree,
};

pub const GO_ON: &str = "You were interrupted. Your edits so far are in place, but not any commits or ignored files that you made. \
Check the outcome of anything that you had not seen finish, go on with the task, and give your final answer.";

/// A conversation and the edits that go with it. One is never used without the other.
#[derive(Clone, Default)]
pub struct Progress {
    pub session: Option<Hash>,
    pub change: Change,
    pub authors: BTreeSet<Author>,
}

/// What an attempt that gave no result has to pass on, if it got anywhere.
pub fn progress_of(store: &Store, receipt: &Receipt) -> Result<Option<Progress>> {
    let Some(agent) = receipt.answer.agent().filter(|agent| agent.resumable && !receipt.is_result()) else {
        return Ok(None);
    };
    let change = receipt.kept.map(|kept| store.get_change(kept)).transpose()?.unwrap_or_default();
    Ok(Some(Progress { session: agent.session, change, authors: agent.authors() }))
}

/// The latest progress that an earlier owner of the run made with this call.
pub async fn recover_progress(effect: &Effect, agent: &Agent) -> Result<Option<Progress>> {
    let unfinished = |row: &&Recorded| {
        row.latest().is_none_or(|receipt| match &receipt.outcome {
            Outcome::Abandoned(_) | Outcome::Cancelled => true,
            // It reached no agent, as when no CLI is on `PATH`. But the edits may be what makes a call invalid.
            Outcome::Failed(failure) => receipt.answer.agent().is_none() && failure.kind != Kind::INVALID,
            Outcome::Ok => false,
        })
    };
    for row in effect.past().attempts().iter().rev().take_while(unfinished) {
        if row.latest().and_then(|receipt| receipt.answer.agent()).is_some_and(|answer| !answer.is_to(agent)) {
            break;
        }
        let progress = match &row.receipt {
            Some(receipt) => progress_of(effect.store(), receipt)?,
            None => salvage(effect, row.id, agent).await.unwrap_or_else(|error| {
                effect.host().note(format!("cannot go on from effect {}: {error:#}", row.id));
                None
            }),
        };
        let progress = match (progress, &row.proposal) {
            (None, Some(interim)) => progress_of(effect.store(), interim)?,
            (progress, _) => progress,
        };
        if progress.is_some() {
            effect.host().note(format!("going on with the conversation and edits of effect {}", row.id));
            return Ok(progress);
        }
    }
    Ok(None)
}

/// None if its edits can no longer land, since whatever was paid to finish them would be lost too.
pub async fn unless_overtaken(effect: &Effect, progress: Option<Progress>) -> Result<Option<Progress>> {
    let Some(progress) = progress else { return Ok(None) };
    let conflict = match fit_to_task(effect, progress.change.clone()).await? {
        // In store format 1, such edits were a stash, which could hold the person's work.
        _ if progress.change.edits().any(|edit| edit.path.is_in_git_dir()) => Kind::CONFLICT.because("it left a stash"),
        Ok(change) => return Ok(Some(Progress { change, ..progress })),
        Err(conflict) => conflict,
    };
    let kept = effect.store().put_change(&progress.change)?;
    effect.store().keep(effect.run().id(), Held::Change(kept));
    effect.host().note(format!("the call starts afresh: {}; its edits are kept as {kept}", conflict.message));
    Ok(None)
}

/// Once a call has its result, the views of its dead attempts are of no more use.
pub fn discard_dead_views(effect: &Effect) {
    effect.past().attempts().iter().for_each(|row| remove_tree(&effect.run().executor().dir().unfinished_dir(row.id)));
}

/// The note and the view of the last turn that an attempt began.
pub fn last_turn(effect: &Effect, id: EffectId) -> Option<(TurnNote, PathBuf)> {
    let views = std::fs::read_dir(effect.run().executor().dir().unfinished_dir(id)).ok()?.flatten();
    views.filter_map(|view| Some((TurnNote::read(&view.path())?, view.path()))).max_by_key(|(note, _)| note.began)
}

async fn salvage(effect: &Effect, id: EffectId, agent: &Agent) -> Result<Option<Progress>> {
    let Some((note, view)) = last_turn(effect, id).filter(|(note, _)| note.so_far.answer.is_to(agent)) else {
        return Ok(None);
    };
    let harvest = effect.run().executor().salvage(&view, view::policy(effect, &agent.access)).await?;
    let mut change = note.earlier_change.clone();
    change.append(&harvest.change);
    let (kept, has_edited) = (effect.store().put_change(&change)?, harvest.change.changes_files());
    effect.store().keep(effect.run().id(), Held::Change(kept));
    let conversation = async {
        ensure!(note.boot == boot(), "the machine has restarted, so its view cannot be trusted");
        harvest.lost.clone().map_or(Ok(()), |lost| Err(anyhow::anyhow!(lost.message)))?;
        ensure!(harvest.holding_secrets.is_empty(), "it wrote a secret to {}", list(&harvest.holding_secrets));
        conversation_in(effect.run(), &note, has_edited).await
    };
    let session = match conversation.await {
        Ok(Some(session)) => session,
        Ok(None) => return Ok(None),
        Err(error) if change.changes_files() => bail!("{error:#}; its edits are kept as {kept}"),
        Err(error) => return Err(error),
    };
    // The next turn's note relies on it and on the change, and no receipt names them yet.
    effect.store().keep(effect.run().id(), Held::Session(session));
    effect.host().note(format!("effect {id} was cut off, with conversation {session} and change {kept}"));
    Ok(Some(Progress { session: Some(session), change, authors: note.authors }))
}

/// With the turn that was cut off. None if that had got nowhere.
async fn conversation_in(run: &Run, note: &TurnNote, has_edited: bool) -> Result<Option<Hash>> {
    let pool = run.router().pool(&note.pool)?;
    // With no codec its history cannot be read, so only edits can show that it got anywhere.
    let is_unread =
        pool.connector.codec()?.is_none() && note.native.as_ref().and_then(|id| pool.history_file(id)).is_some();
    let (session, progressed) = record_turn(run, note, Amounts::default(), None).await?;
    ensure!(progressed || is_unread || !has_edited, "`{}` has no history of its work", pool.name);
    Ok((progressed || has_edited).then_some(session))
}
