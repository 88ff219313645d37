//! A person's answers to what a run is waiting for.

use anyhow::{Context, Result, anyhow, bail, ensure};

use crate::{
    model::{RunId, Wait, WaitKind, list, plain_text},
    store::Store,
    verify::read_answer,
};

#[derive(Clone, Copy)]
pub enum Reply<'a> {
    Approve,
    Reject,
    Text(&'a str),
}

/// Answers one of a run's open waits. An approval needs no `id` when it is the only one.
pub fn answer(store: &Store, run: &RunId, id: Option<u32>, reply: Reply) -> Result<Wait> {
    let mut open: Vec<Wait> = store.waits(run, true)?.into_iter().map(|asked| asked.wait).collect();
    open.retain(|wait| id.map_or(wait.kind == WaitKind::Approval, |id| wait.id == id));
    let wait = match (open.as_slice(), id) {
        ([wait], _) => wait,
        ([], Some(id)) => {
            bail!("run {run} is not waiting for an answer to {id}; `swarm runs show {run}` says what it waits for")
        }
        ([], None) => bail!("run {run} is not waiting for an approval; `swarm runs show {run}` says what it waits for"),
        (several, _) => {
            bail!("run {run} is waiting for approvals {}; name one", list(several.iter().map(|wait| wait.id)))
        }
    };
    let value = match (reply, &wait.question) {
        (Reply::Approve | Reply::Reject, None) => matches!(reply, Reply::Approve).into(),
        (Reply::Text(text), Some(question)) => {
            read_answer(question, text).map_err(|why| anyhow!("that answer does not fit: {why}"))?
        }
        (Reply::Text(_), None) => {
            bail!("{} is an approval; use `swarm approve {run} {0}` or `swarm reject {run} {0}`", wait.id)
        }
        (_, Some(_)) => bail!("{} is a question; use `swarm answer {run} {0} VALUE`", wait.id),
    };
    ensure!(store.record_answer(run, wait.id, &value)?, "{} has just been answered", wait.id);
    Ok(wait.clone())
}

/// For what a person types at a prompt: yes or no for an approval, and nothing for a question's default.
pub fn answer_as_typed(store: &Store, run: &RunId, wait: &Wait, typed: &str) -> Result<()> {
    let default = wait.question.as_ref().and_then(|question| question.default.as_ref()).map(plain_text);
    let reply = match (&wait.question, typed.to_lowercase().as_str()) {
        (None, "y" | "yes") => Reply::Approve,
        (None, "n" | "no") => Reply::Reject,
        (None, _) => bail!("type yes or no"),
        (Some(_), "") => Reply::Text(default.as_deref().context("type an answer")?),
        (Some(_), _) => Reply::Text(typed),
    };
    answer(store, run, Some(wait.id), reply).map(drop)
}
