//! Stored runs, for people. These go to stdout.

use std::collections::BTreeMap;

use console::{Color, style};

use super::{
    inert, one_line, path_lines,
    summary::{status_word, waiting},
    tree::{self, Row, between},
};
use crate::{
    engine::Preview,
    model::{EffectId, Report, Status, Wait, count, now},
    store::{EffectDetail, Outline, RunRecord},
};

pub fn run_list(runs: &[RunRecord], with_workspace: bool) -> String {
    let row = |run: &RunRecord| {
        let place =
            if with_workspace { format!("  {}", one_line(&run.workspace.to_string_lossy())) } else { String::new() };
        let (status, age) = (status_word(run.status), between(run.created, now()));
        format!("{}  {status:<11}  {age:>7} ago  {}{place}\n", run.id, one_line(&run.name))
    };
    runs.iter().map(row).collect()
}

fn row_line(row: &Row) -> String {
    let colour = [Color::Green, Color::Red, Color::Yellow, Color::Cyan][row.tone as usize];
    let (word, indent) = (style(row.word).fg(colour), "  ".repeat(row.depth));
    let title = if row.effect.is_none() { style(&row.title).cyan() } else { style(&row.title) };
    let facts = (!row.facts.is_empty()).then(|| format!(" {}", style(format!("({})", row.facts)).dim()));
    format!("{word:>8} {indent}{title}{}\n", facts.unwrap_or_default())
}

pub fn effect_detail(run: &RunRecord, effect: &EffectDetail, actions: &[String]) -> String {
    let facts = tree::particulars(effect, run.status == Status::Running, actions);
    format!("{facts}next     swarm runs logs {} {}\n", run.id, effect.id)
}

/// `paged` says that the outline is a page of effects, and not a choice of them.
pub fn run_detail(run: &RunRecord, report: Option<&Report>, outline: &Outline, paged: bool, waits: &[Wait]) -> String {
    let mut text = format!("{} {}  {}\n", style(&run.id).bold(), one_line(&run.name), status_word(run.status));
    let inputs: Vec<_> = run.program.inputs.iter().map(|(name, value)| format!("{name}={value}")).collect();
    text += &path_lines("script", &[&run.program.script.name]);
    text += &path_lines("in", &[run.workspace.display()]);
    text += &path_lines("input", &inputs);
    text += &format!("in all   {}\n", tree::totals(&outline.totals));
    text.extend(tree::rows(&outline.effects, run.status == Status::Running).iter().map(row_line));
    if (outline.effects.len() as u64) < outline.totals.effects {
        let after: EffectId = outline.effects.last().filter(|_| paged).map_or(0, |effect| effect.id);
        let (shown, all, id) = (outline.effects.len(), outline.totals.effects, &run.id);
        text += &format!("shown    {shown} of {all}; page through them with `swarm runs show {id} --after {after}`\n");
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
        let reason = next.reason.as_deref().unwrap_or_default();
        text += &(one_line(&format!("would run {} {} at {}{was}: {reason}", next.kind, next.label, next.site)) + "\n");
    }
    text + &match preview.next.len() {
        0 => "nothing would run, but for gates that lack a result on this revision\n".into(),
        1..=50 => "what follows depends on the results\n".into(),
        all => format!("and {} more; what follows depends on the results\n", all - 50),
    }
}
