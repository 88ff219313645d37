//! What a resume would reuse, and why the first calls that would run are not reused.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::{keys::Keyed, past::Replay};
use crate::{
    model::{EffectId, Outcome, RunId, Site, list},
    store::{EffectDetail, Store},
};

#[derive(Debug, Serialize)]
pub struct Preview {
    pub run: RunId,
    pub reused: Vec<Upcoming>,
    /// The first calls that would run. What follows them depends on their results.
    pub next: Vec<Upcoming>,
}

#[derive(Debug, Serialize)]
pub struct Upcoming {
    /// The recorded effect that it is, or that it seems to replace.
    pub effect: Option<EffectId>,
    pub kind: String,
    pub label: String,
    pub task: String,
    #[serde(flatten)]
    pub site: Site,
    /// `request`, `task`, `basis`, `occurrence`, `new`, `unfinished` or `retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

pub fn explain<'a>(
    store: &Store,
    run: &RunId,
    replay: &Replay,
    reused: &[EffectId],
    asked: impl Iterator<Item = &'a Keyed>,
) -> Result<Preview> {
    let details: HashMap<_, _> =
        store.effect_details(run, None)?.into_iter().map(|detail| (detail.id, detail)).collect();
    let mut spare: Vec<_> = replay.unclaimed().map(|row| (row, &details[&row.id])).collect();
    spare.sort_by_key(|(row, _)| row.id);
    let mut by_task: HashMap<&str, Vec<_>> = HashMap::new();
    spare.iter().for_each(|entry| by_task.entry(&entry.0.task).or_default().push(*entry));
    let by_request: HashMap<String, &EffectDetail> =
        spare.iter().rev().map(|(_, detail)| (detail.request.to_string(), *detail)).collect();

    let next = asked.map(|Keyed { intent, past, .. }| {
        let request: Value = serde_json::from_str(&intent.request).unwrap_or_default();
        let mut in_task =
            by_task.get(intent.task.as_str()).into_iter().flatten().filter(|(row, _)| row.kind == intent.kind);
        let basis_changed = ("basis", "the changes before it in its task are different".into());
        let (effect, (cause, reason)) = if let Some(row) = past.attempts().last() {
            let why = match row.receipt.as_ref().map(|receipt| &receipt.outcome) {
                _ if row.basis != intent.basis => basis_changed,
                None if row.proposal.as_ref().is_some_and(|proposal| proposal.is_result()) => {
                    ("unfinished", "it has finished, and only needs to land".into())
                }
                None | Some(Outcome::Abandoned(_) | Outcome::Cancelled) => ("unfinished", "it did not finish".into()),
                Some(Outcome::Failed(failure)) => ("retry", format!("it failed with `{}`", failure.kind.0)),
                Some(Outcome::Ok) if row.displaced && !row.superseded => {
                    ("unfinished", "its work was written over, and only needs to land again".into())
                }
                Some(Outcome::Ok) => ("retry", "it is to be redone".into()),
            };
            (Some(row.id), why)
        } else if let Some((row, _)) = in_task.clone().find(|(_, detail)| detail.request == request) {
            let repeated = ("occurrence", "a different number of equal calls comes before it".into());
            (Some(row.id), if row.basis == intent.basis { repeated } else { basis_changed })
        } else if let Some((row, detail)) = in_task.next() {
            let fields = list(differing_fields(&detail.request, &request));
            (Some(row.id), ("request", format!("its request changed: {fields}")))
        } else if let Some(detail) = by_request.get(&request.to_string()) {
            let task = if detail.task.is_empty() { "/" } else { &detail.task };
            (Some(detail.id), ("task", format!("its task was `{task}`")))
        } else {
            (None, ("new", "it is new".into()))
        };
        let (kind, label, task, site) =
            (intent.kind.name().into(), intent.label.clone(), intent.task.clone(), intent.site.clone());
        Upcoming { effect, kind, label, task, site, cause: Some(cause), reason: Some(reason) }
    });
    let reused = reused.iter().map(|id| {
        let EffectDetail { kind, label, task, site, .. } = details[id].clone();
        Upcoming { effect: Some(*id), kind, label, task, site, cause: None, reason: None }
    });
    Ok(Preview { run: run.clone(), reused: reused.collect(), next: next.collect() })
}

/// A request is `{ kind: subject }` or `{ kind: { field: value } }`.
fn differing_fields(old: &Value, new: &Value) -> BTreeSet<String> {
    let fields = |request: &Value| request.as_object()?.values().next()?.as_object().cloned();
    let Some((old, new)) = fields(old).zip(fields(new)) else { return ["subject".into()].into() };
    old.keys().chain(new.keys()).filter(|field| old.get(*field) != new.get(*field)).cloned().collect()
}
