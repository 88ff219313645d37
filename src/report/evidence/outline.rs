//! The wording of a report. What a script, a command or an agent could have written is kept in fields of its own.

use crate::{
    evidence::{Check, Cost, Entry, Evidence},
    model::{EffectId, Mark, Millis, Status, count, millis, show_duration},
};

pub struct Section {
    pub title: &'static str,
    pub lead: &'static str,
    pub items: Vec<Item>,
}

#[derive(Default)]
pub struct Item {
    pub badge: &'static str,
    /// Untrusted: what the item is about.
    pub names: Vec<String>,
    /// The host's own words.
    pub note: String,
    pub effect: Option<EffectId>,
    /// Untrusted, and of any number of lines.
    pub quote: String,
}

/// `good`, `bad`, `open` or `plain`.
pub fn tone(badge: &str) -> &'static str {
    match badge {
        "verified" | "passed" | "accepted" | "ok" => "good",
        "failed" | "refused" | "rejected" | "no" | "error" => "bad",
        "" | "finished" | "added" | "replaced" | "changed" | "removed" | "said" | "returned" => "plain",
        _ => "open",
    }
}

pub fn time(span: Millis) -> String {
    show_duration(millis(span))
}

pub fn verdict(evidence: &Evidence) -> &'static str {
    let fails_today = evidence.observed.checks.iter().any(|check| check.fresh && !check.holds());
    match evidence.status {
        Status::Verified if evidence.holds => {
            "Every gate has passed on today's revision. Ignored files are not compared."
        }
        Status::Verified if fails_today => "Every gate passed when the run ended, but one fails on today's checkout.",
        Status::Verified => "Every gate passed when the run ended, but on other files than the checkout holds today.",
        Status::Finished => "The script ended. It has no gate, so nothing is proven.",
        Status::Failed | Status::Refused => "The run failed.",
        Status::Running => "The run is still going, so this report is incomplete.",
        Status::Paused => "The run waits, so this report is incomplete.",
        Status::Interrupted | Status::Cancelled => "The run was stopped before its end, so this report is incomplete.",
    }
}

pub fn facts(evidence: &Evidence) -> String {
    let date = |millis| jiff::Timestamp::from_millisecond(millis).unwrap_or_default().strftime("%F %R UTC");
    let (effects, took) = (evidence.observed.effects.values().sum::<usize>(), time(evidence.timeline.length_ms));
    let today =
        evidence.revision.map_or("cannot be read".into(), |revision| format!("is revision {}", revision.short()));
    let (began, as_of) = (date(evidence.created), date(evidence.as_of));
    format!("Began {began}; {} in {took}. Today, {as_of}, the checkout {today}.", count(effects, "effect"))
}

/// Calls, time, tokens and dollars.
pub fn figures(cost: &Cost) -> [String; 4] {
    let (amounts, marks) = (cost.usage.amounts, cost.usage.marks);
    let marked = |known: Option<String>, marks: &[Mark]| match known {
        Some(figure) if marks.contains(&Mark::Estimated) => format!("about {figure}"),
        known => known.unwrap_or("unknown".into()),
    };
    let tokens = amounts.input.or(amounts.output).map(|_| cost.usage.tokens().to_string());
    [
        cost.calls.to_string(),
        time(cost.took_ms),
        marked(tokens, &[marks.input, marks.cache_read, marks.cache_write, marks.output]),
        marked(amounts.cost.map(|dollars| format!("${dollars:.2}")), &[marks.cost]),
    ]
}

fn of_check(check: &Check) -> Item {
    let place = check.revision.map_or("files that changed meanwhile".into(), |on| format!("revision {}", on.short()));
    let by = check.rechecked_by.as_ref().map(|run| format!(", by run {run}")).unwrap_or_default();
    let (badge, note) = match (check.ok, check.fresh) {
        (None, _) => ("not run", String::new()),
        (Some(ok), true) => (if ok { "passed" } else { "failed" }, format!("on today's revision{by}")),
        (Some(true), false) => ("stale", format!("passed on {place}{by}, which is not today's checkout")),
        (Some(false), false) => ("failed", format!("on {place}{by}, which is not today's checkout")),
    };
    let quote = if check.ok == Some(false) { check.output.clone() } else { String::new() };
    Item { badge, names: vec![check.name.clone(), check.definition.clone()], note, effect: check.effect, quote }
}

fn quoting(badge: &'static str, quote: &str) -> Item {
    Item { badge, quote: quote.into(), ..Item::default() }
}

fn of_entry(entry: &Entry, badge: &'static str, note: &str) -> Item {
    let names = [Some(&entry.label), entry.pool.as_ref()].into_iter().flatten().cloned().collect();
    let notes = [note, if entry.superseded { "tried again later" } else { "" }];
    let note = notes.into_iter().filter(|note| !note.is_empty()).collect::<Vec<_>>().join("; ");
    Item { badge, names, note, effect: Some(entry.effect), quote: entry.text.clone() }
}

/// Those that have anything in them.
fn sections<const N: usize>(parts: [(&'static str, &'static str, Vec<Item>); N]) -> Vec<Section> {
    let parts = parts.into_iter().filter(|part| !part.2.is_empty());
    parts.map(|(title, lead, items)| Section { title, lead, items }).collect()
}

/// What a reader needs first.
pub fn opening(evidence: &Evidence) -> Vec<Section> {
    let error = evidence.error.iter().map(|error| Item {
        names: vec![error.kind.0.to_string(), error.site.to_string()],
        ..quoting("error", &error.message)
    });
    let waits = evidence.waiting.iter().map(|wait| quoting("waiting", &wait.message));
    let guidance = evidence.guidance.iter().map(|it| quoting(if it.replace { "replaced" } else { "added" }, &it.text));
    let unproven = evidence.unproven.iter().map(|point| Item {
        names: point.subject.iter().cloned().collect(),
        note: point.reason.into(),
        ..Item::default()
    });
    sections([
        ("Gates", "", evidence.observed.checks.iter().map(of_check).collect()),
        ("Guidance", "Review gates judge what was added since the objective was last replaced.", guidance.collect()),
        ("What stopped the run", "", error.chain(waits).collect()),
        ("Unproven", "", unproven.collect()),
    ])
}

pub fn files(evidence: &Evidence) -> Section {
    let items = evidence.observed.files.iter().map(|file| Item {
        badge: file.how,
        names: vec![file.path.clone()],
        note: if file.intact { "" } else { "not so in today's checkout" }.into(),
        ..Item::default()
    });
    Section { title: if evidence.staged { "Files staged" } else { "Files changed" }, lead: "", items: items.collect() }
}

pub fn details(evidence: &Evidence) -> Vec<Section> {
    let (observed, claimed) = (&evidence.observed, &evidence.claimed);
    let reviews = observed.reviews.iter().map(|review| {
        let badge = match review.entry.outcome {
            "ok" => "accepted",
            "no" => "rejected",
            other => other,
        };
        let family = if review.independent { "another model family" } else { "an author's model family" };
        of_entry(&review.entry, badge, &format!("subject {}, by {family}", review.subject.short()))
    });
    let plain = |entries: &[Entry]| entries.iter().map(|entry| of_entry(entry, entry.outcome, "")).collect();
    let value = claimed.value.iter().map(|value| Item { note: "by the script".into(), ..quoting("returned", value) });
    let statements = claimed.statements.iter().map(|entry| of_entry(entry, "said", ""));
    let caution = "The words of the script and its agents prove nothing.";
    sections([
        ("Reviews", "swarm saw who judged what. The judgement is the reviewer's.", reviews.collect()),
        ("Failures", "Those that the script handled are here too.", plain(&observed.failures)),
        ("Outward actions", "", plain(&observed.outward)),
        ("Claimed, not observed", caution, value.chain(statements).collect()),
    ])
}
