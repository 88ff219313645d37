//! Effects as a tree of phases, tasks, effects and attempts, for the terminal and the TUI alike. All text is inert.

use indexmap::IndexMap;

use super::{inert, one_line};
use crate::{
    model::{
        Amounts, Answer, EffectId, Millis, Outcome, count, excerpt, list, millis, now, plain_text, show_duration,
        show_task,
    },
    store::{EffectDetail, EffectStatus, Totals},
};

/// Tasks below this depth are named on their effects' lines.
const DEEPEST: usize = 8;

#[derive(Clone, Copy, Default)]
pub enum Tone {
    Good,
    Bad,
    #[default]
    Wary,
    Busy,
}

#[derive(Default)]
pub struct Row {
    pub depth: usize,
    /// The effect that it is, or says more about. A heading has none.
    pub effect: Option<EffectId>,
    /// How the effect stands. Only its own row has one.
    pub word: &'static str,
    pub tone: Tone,
    pub title: String,
    pub facts: String,
}

pub fn between(start: Millis, end: Millis) -> String {
    show_duration(millis(end - start))
}

fn joined(facts: impl IntoIterator<Item = String>) -> String {
    one_line(&facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", "))
}

fn spending(tokens: u64, cost: Option<f64>) -> String {
    joined((tokens > 0).then(|| count(tokens, "token")).into_iter().chain(cost.map(|cost| format!("${cost:.2}"))))
}

fn usage(used: &Amounts) -> String {
    spending(used.tokens(), used.cost)
}

pub fn totals(totals: &Totals) -> String {
    let some = |number: u64, word: &str| if number > 0 { format!("{number} {word}") } else { String::new() };
    let (unended, failed) = (some(totals.unended, "unended"), some(totals.failed, "failed"));
    joined([count(totals.effects, "effect"), unended, failed, spending(totals.tokens, totals.cost)])
}

fn status_word(effect: &EffectDetail, live: bool) -> (&'static str, Tone) {
    match EffectStatus::of(effect.receipt.as_ref()) {
        EffectStatus::Unended if live && !effect.superseded => ("running", Tone::Busy),
        EffectStatus::Unended => ("cut off", Tone::Wary),
        EffectStatus::Ok if effect.kind == "gate" => ("pass", Tone::Good),
        EffectStatus::Ok => ("ok", Tone::Good),
        EffectStatus::Failed => ("failed", Tone::Bad),
        EffectStatus::No => ("no", Tone::Wary),
        EffectStatus::Stopped => ("stopped", Tone::Wary),
    }
}

fn time(effect: &EffectDetail, live: bool) -> String {
    let end = effect.ended.or((live && !effect.superseded).then(now));
    end.map(|end| between(effect.started, end)).unwrap_or_default()
}

/// Phases and tasks come in the order of their first effects.
pub fn rows(effects: &[EffectDetail], live: bool) -> Vec<Row> {
    let (mut phases, mut rows) = (IndexMap::<_, Vec<_>>::new(), Vec::new());
    effects.iter().for_each(|effect| phases.entry(&effect.phase).or_default().push(effect));
    for (phase, effects) in phases {
        rows.extend(phase.iter().map(|title| Row { title: format!("== {}", one_line(title)), ..Row::default() }));
        add_task(&mut rows, &effects, 0, live);
    }
    rows
}

/// `effects` are those of one task, which is `depth` keys down, and of the tasks below it.
fn add_task(rows: &mut Vec<Row>, effects: &[&EffectDetail], depth: usize, live: bool) {
    let mut children = IndexMap::<Result<&str, EffectId>, Vec<_>>::new();
    for effect in effects {
        let key = effect.task.split('/').nth(depth + 1).filter(|_| depth < DEEPEST);
        children.entry(key.ok_or(effect.id)).or_default().push(*effect);
    }
    for (key, effects) in children {
        match key {
            Ok(key) if effects.len() > 1 => {
                let title = one_line(&excerpt(&show_task(&format!("/{key}")), 60));
                rows.push(Row { depth, title, ..Row::default() });
                add_task(rows, &effects, depth + 1, live);
            }
            _ => add_effect(rows, effects[0], depth, live),
        }
    }
}

fn add_effect(rows: &mut Vec<Row>, effect: &EffectDetail, depth: usize, live: bool) {
    let below: String = effect.task.split('/').skip(depth + 1).map(|key| format!("/{key}")).collect();
    let task = Some(show_task(&below)).filter(|task| !effect.label.contains(task));
    let task = task.map(|task| format!(" [{}]", excerpt(&task, 40))).unwrap_or_default();
    let receipt = effect.receipt.as_ref();
    let agent = receipt.and_then(|receipt| receipt.answer.agent());
    let changed = receipt.map(|receipt| receipt.changed.len()).filter(|files| *files > 0);
    let facts = joined([
        time(effect, live),
        effect.site.to_string(),
        agent.map(|agent| usage(&agent.usage.amounts)).unwrap_or_default(),
        changed.map(|files| format!("{} changed", count(files, "file"))).unwrap_or_default(),
        receipt.and_then(|receipt| receipt.kept).map_or(String::new(), |kept| format!("kept as {}", kept.short())),
        if effect.superseded { "superseded".into() } else { String::new() },
    ]);
    let ((word, tone), id) = (status_word(effect, live), Some(effect.id));
    let title = one_line(&format!("#{} {} {}{task}", effect.id, effect.kind, effect.label));
    rows.push(Row { depth, effect: id, word, tone, title, facts });
    let more = routing(effect).into_iter().filter(|(name, _)| *name != "passed").chain(trouble(effect));
    rows.extend(more.map(|(name, text)| {
        let first = text.lines().next().unwrap_or_default().trim_end_matches(':');
        Row { depth: depth + 1, effect: id, title: format!("{name} {}", excerpt(first, 300)), ..Row::default() }
    }));
}

type Fact = (&'static str, String);

fn routing(effect: &EffectDetail) -> Vec<Fact> {
    let Some(agent) = effect.receipt.as_ref().and_then(|receipt| receipt.answer.agent()) else { return Vec::new() };
    let place = joined([agent.pool.clone()].into_iter().chain(agent.model.clone()));
    let mut facts = vec![("route", format!("{place}: {}", one_line(&agent.route.reason)))];
    let losers = agent.route.candidates.iter().filter(|candidate| !candidate.won);
    facts.extend(losers.map(|loser| ("passed", one_line(&format!("{}: {}", loser.pool, loser.reason)))));
    for (attempt, number) in agent.attempts.iter().zip(1..).filter(|_| agent.attempts.len() > 1) {
        let about = joined([plain_text(&serde_json::json!(attempt.purpose)), usage(&attempt.usage.amounts)]);
        facts.push(("attempt", format!("{number}: {about}")));
    }
    facts
}

fn trouble(effect: &EffectDetail) -> Option<Fact> {
    match &effect.receipt.as_ref()?.outcome {
        Outcome::Failed(failure) => Some(("error", inert(&format!("{}: {}", failure.kind.0, failure.message)))),
        Outcome::Abandoned(why) => Some(("cause", inert(why))),
        Outcome::Ok | Outcome::Cancelled => None,
    }
}

/// All that is known of one effect. A fact may have several lines.
pub fn particulars(effect: &EffectDetail, live: bool, actions: &[String]) -> String {
    let started = jiff::Timestamp::from_millisecond(effect.started).map(|at| format!("from {at:.0}"));
    let called = [effect.site.to_string(), effect.phase.clone().unwrap_or_default(), show_task(&effect.task)];
    let mut facts = vec![
        (status_word(effect, live).0, one_line(&format!("#{} {} {}", effect.id, effect.kind, effect.label))),
        ("called", joined(called)),
        ("time", joined([time(effect, live), started.unwrap_or_default()])),
    ];
    facts.extend(actions.iter().map(|action| ("action", one_line(action))));
    facts.extend(routing(effect).into_iter().chain(trouble(effect)));
    if let Some(receipt) = &effect.receipt {
        if let Some(agent) = receipt.answer.agent() {
            facts.extend([("usage", usage(&agent.usage.amounts)), ("answer", agent.text.to_string())]);
        }
        if let Answer::Command { code, .. } = receipt.answer {
            facts.push(("exit", code.to_string()));
        }
        facts.push(("changed", one_line(&list(&receipt.changed))));
        facts.extend(receipt.kept.map(|kept| ("kept", kept.to_string())));
    }
    facts.push(("request", one_line(&effect.request.to_string())));
    facts.iter().filter(|(_, fact)| !fact.is_empty()).map(|(name, fact)| format!("{name:<8} {fact}\n")).collect()
}
