//! The report as Markdown. Untrusted text stands only in code spans and fences, where nothing is markup.

use super::outline::{self, Item, Section};
use crate::{
    evidence::Evidence,
    report::{inert, one_line},
};

/// More backticks than any run of them in `text`.
fn ticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let text = one_line(text);
    let (ticks, space) = (ticks(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{ticks}{space}{text}{space}{ticks}")
}

fn item(item: &Item) -> String {
    let badge = (!item.badge.is_empty()).then(|| format!("**{}**", item.badge));
    let names = item.names.iter().filter(|name| !name.is_empty()).map(|name| code(name));
    let notes = [(!item.note.is_empty()).then(|| item.note.clone()), item.effect.map(|id| format!("(effect {id})"))];
    let words: Vec<_> = badge.into_iter().chain(names).chain(notes.into_iter().flatten()).collect();
    let (line, quote) = (format!("- {}\n", words.join(" ")), inert(item.quote.trim_end()));
    if quote.is_empty() {
        return line;
    }
    let fence = ticks(&quote, 3);
    format!("{line}  {fence}text\n{}  {fence}\n", quote.lines().map(|line| format!("  {line}\n")).collect::<String>())
}

fn section(Section { title, lead, items }: &Section) -> String {
    let lead = if lead.is_empty() { String::new() } else { format!("{lead}\n\n") };
    let items = if items.is_empty() { "None.\n".into() } else { items.iter().map(item).collect::<String>() };
    format!("\n## {title}\n\n{lead}{items}")
}

fn usage(evidence: &Evidence) -> String {
    let usage = &evidence.usage;
    if usage.total.calls == 0 {
        return "\n## Usage\n\nNo agent was called.\n".into();
    }
    let mut text = String::from("\n## Usage\n\n| | Agent calls | Time | Tokens | Cost |\n|---|--:|--:|--:|--:|\n");
    for (kind, costs) in [("pool", &usage.by_pool), ("phase", &usage.by_phase)] {
        for cost in costs {
            // A table is split into cells before its code spans are read.
            let name = code(&cost.name.replace('|', "¦"));
            text += &format!("| {kind} {name} | {} |\n", outline::figures(cost).join(" | "));
        }
    }
    text + &format!("| **total** | {} |\n", outline::figures(&usage.total).join(" | "))
}

pub fn markdown(evidence: &Evidence) -> String {
    let (run, status, next) = (&evidence.run, evidence.status.name(), &evidence.next);
    let mut text = format!("# Run {run} of {}: {status}\n\n", code(&evidence.name));
    text += &format!("{}\n\n{}\n\n", outline::verdict(evidence), outline::facts(evidence));
    text += &format!("**Next:** {}: {}\n", next.reason, code(&next.command));
    let sections = outline::opening(evidence).into_iter().chain([outline::files(evidence)]);
    text.extend(sections.chain(outline::details(evidence)).map(|part| section(&part)));
    text += &usage(evidence);
    if !evidence.cut.is_empty() {
        let notes: String = evidence.cut.iter().map(|note| format!("- {note}\n")).collect();
        text += &format!("\n## Cut short\n\n{notes}\n`swarm runs export {run} DIR` writes every effect in full.\n");
    }
    text
}
