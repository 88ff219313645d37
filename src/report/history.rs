//! Stored runs, for people. These go to stdout.

use std::{collections::BTreeMap, time::Duration};

use console::style;

use super::{
    board::outcome,
    summary::{status_word, waiting},
    text::{inert, one_line, path_lines},
};
use crate::{
    engine::Preview,
    model::{Millis, Report, Wait, count, now, show_duration, show_task},
    store::{EffectDetail, RunRecord},
};

fn between(start: Millis, end: Millis) -> String {
    show_duration(Duration::from_millis((end - start).max(0) as u64))
}

pub fn run_list(runs: &[RunRecord], with_workspace: bool) -> String {
    let row = |run: &RunRecord| {
        let place =
            if with_workspace { format!("  {}", one_line(&run.workspace.to_string_lossy())) } else { String::new() };
        format!(
            "{}  {:<11}  {:>7} ago  {}{place}\n",
            run.id,
            status_word(run.status),
            between(run.created, now()),
            one_line(&run.name)
        )
    };
    runs.iter().map(row).collect()
}

pub fn run_detail(run: &RunRecord, report: Option<&Report>, effects: &[EffectDetail], waits: &[Wait]) -> String {
    let mut text = format!("{} {}  {}\n", style(&run.id).bold(), one_line(&run.name), status_word(run.status));
    text += &format!(
        "script   {}\nin       {}\n",
        one_line(&run.program.script.name),
        one_line(&run.workspace.to_string_lossy())
    );
    text.extend(
        run.program.inputs.iter().map(|(name, value)| format!("input    {}\n", one_line(&format!("{name}={value}")))),
    );
    let mut phase = &None;
    for effect in effects {
        if std::mem::replace(&mut phase, &effect.phase) != phase {
            text.extend(phase.iter().map(|title| format!("{}\n", style(format!("== {}", one_line(title))).cyan())));
        }
        let (word, detail) = outcome(effect.receipt.as_ref());
        let time = effect.ended.map(|ended| between(effect.started, ended)).unwrap_or_default();
        let (task, site) = (show_task(&effect.task), effect.site.to_string());
        let facts = [task.as_str(), &site, &time, if effect.superseded { "superseded" } else { "" }];
        let facts = one_line(&facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(", "));
        text += &format!(
            "{word:>8} #{} {} {} {}{detail}\n",
            effect.id,
            effect.kind,
            one_line(&effect.label),
            style(format!("({facts})")).dim()
        );
    }
    if let Some(report) = report {
        text += &path_lines("changed", &report.changed);
        text.extend(report.gates.iter().map(|(name, gate)| {
            format!("gate     {} {}\n", one_line(name), if gate.ok { "passed" } else { "said no" })
        }));
        text.extend(report.error.iter().map(|error| format!("error    {}\n", inert(&error.to_string()))));
    }
    text + &waits.iter().map(|wait| waiting(&run.id, wait)).collect::<String>()
}

pub fn preview(preview: &Preview) -> String {
    let mut kinds = BTreeMap::<&str, usize>::new();
    preview.reused.iter().for_each(|effect| *kinds.entry(&effect.kind).or_default() += 1);
    let kinds = kinds.iter().map(|(kind, number)| format!(", {number} {kind}")).collect::<String>();
    let mut text = format!("would reuse {}{}\n", count(preview.reused.len(), "effect"), kinds.replacen(',', ":", 1));
    for next in preview.next.iter().take(50) {
        let was = next.effect.map(|id| format!(" (was #{id})")).unwrap_or_default();
        let line = format!(
            "would run {} {} at {}{was}: {}",
            next.kind,
            next.label,
            next.site,
            next.reason.as_deref().unwrap_or_default()
        );
        text += &(one_line(&line) + "\n");
    }
    text + &match preview.next.len() {
        0 => "nothing would run, but for gates that lack a result on this revision\n".into(),
        1..=50 => "what follows depends on the results\n".into(),
        all => format!("and {} more; what follows depends on the results\n", all - 50),
    }
}
