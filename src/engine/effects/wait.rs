//! Calls that wait: for the answer to a question, for an approval, or for the clock.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{
    engine::Effect,
    model::{
        Answer, Hash, Kind, Question, Receipt, Wait, WaitKind, awake, masked_question, millis, now, show_duration,
    },
    store::Asked,
};

/// Answers arrive through the journal, from any process.
const POLL: Duration = Duration::from_millis(100);

pub async fn ask(effect: &Effect, question: &Question) -> Result<Receipt> {
    // An answer is stored, and a masked one would not be what the script offered.
    let masked = masked_question(question, &effect.host().masks());
    let why = "a choice, the `default` or the `schema` holds a secret; offer a name for it instead";
    ensure!(Question { text: question.text.clone(), ..masked } == *question, Kind::INVALID.because(why));
    let subject = Hash::of_parts(&[&effect.keyed().intent.key.0, &effect.past().attempts().len().to_le_bytes()]);
    let answer = put_to_person(effect, subject, WaitKind::Question, question.text.clone(), Some(question.clone()));
    let Some(answer) = answer.await?.or_else(|| question.default.clone()) else {
        let timeout = show_duration(effect.deadlines().timeout.unwrap_or_default());
        let failure = Kind::TIMEOUT.because(format!("nobody answered within {timeout}; give a `default`"));
        return Ok(Receipt { expired: Some(effect.deadlines()), ..failure.into() });
    };
    Ok(Answer::Value(answer).into())
}

pub async fn approve(effect: &Effect, subject: Hash, message: String) -> Result<bool> {
    Ok(put_to_person(effect, subject, WaitKind::Approval, message, None).await? == Some(true.into()))
}

/// None if a question's timeout passed first. That counts from when `subject` was first asked, by any owner of the run.
pub async fn put_to_person(
    effect: &Effect,
    subject: Hash,
    kind: WaitKind,
    message: String,
    question: Option<Question>,
) -> Result<Option<Value>> {
    let (run, store, clock) = (effect.run(), effect.store(), &effect.host().clock);
    let timeout = effect.deadlines().timeout.filter(|_| kind == WaitKind::Question);
    let (id, asked) = run.waits().identify(subject);
    let masks = run.host().masks();
    let (message, question) = (masks.redact_text(&message), question.map(|it| masked_question(&it, &masks)));
    let (wait, mut parked) = (Wait { id, kind, message, question, flags: None }, None);
    let (before, began) = (millis(clock.now() - asked), awake());
    loop {
        let waited = if clock.is_virtual() { millis(clock.now() - asked) } else { before + (awake() - began) };
        let left = timeout.map(|timeout| timeout.saturating_sub(waited));
        let answer = store.answer_to(run.id(), id)?;
        if answer.is_some() || left == Some(Duration::ZERO) {
            return Ok(answer);
        }
        if parked.is_none() {
            store.open_wait(run.id(), &Asked { subject, wait: wait.clone(), asked });
            store.sync().await?;
            parked =
                Some(run.waits().park(wait.clone(), !run.host().no_wait && (run.host().attended || timeout.is_some())));
        } else if let Some(left) = left.filter(|_| clock.is_virtual()) {
            // A test answers at once or never.
            effect.unless_cancelled(clock.sleep(left)).await?;
        } else {
            effect.unless_cancelled(tokio::time::sleep(left.map_or(POLL, |left| left.min(POLL)))).await?;
        }
    }
}

/// It counts from when any owner of the run began it.
pub async fn sleep(effect: &Effect, duration: Duration) -> Result<Receipt> {
    let (host, earlier) = (effect.host(), effect.past().cut_off().inspect(|row| effect.resume_as(row.id)));
    effect.id()?;
    let left = duration.saturating_sub(earlier.map_or(Duration::ZERO, |row| millis(now() - row.started)));
    let (key, message) = (effect.keyed().intent.key, format!("a sleep that has {} left", show_duration(left)));
    let _parked = effect.run().waits().park_for(key, WaitKind::Timer, message, None, !host.no_wait);
    if !left.is_zero() {
        effect.unless_cancelled(host.clock.sleep(left)).await?;
    }
    Ok(Receipt::default())
}
