//! Answers that a person types at a prompt.

use anyhow::{Context, Result, bail};

use crate::{
    engine::{Reply, answer},
    model::{RunId, Wait},
    store::Store,
};

/// Yes or no for an approval, and nothing for a question's default.
pub fn answer_as_typed(store: &Store, run: &RunId, wait: &Wait, typed: &str) -> Result<()> {
    let default = wait.question.as_ref().and_then(|question| question.default.as_ref());
    let default = default.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    let reply = match (&wait.question, typed.to_lowercase().as_str()) {
        (None, "y" | "yes") => Reply::Approve,
        (None, "n" | "no") => Reply::Reject,
        (None, _) => bail!("type yes or no"),
        (Some(_), "") => Reply::Text(default.as_deref().context("type an answer")?),
        (Some(_), _) => Reply::Text(typed),
    };
    answer(store, run, Some(wait.id), reply).map(drop)
}
