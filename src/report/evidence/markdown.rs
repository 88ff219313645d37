//! The report as Markdown. Untrusted text stands only in code spans and fences, where nothing is markup.

use askama::Template;

use super::outline::{self, Item, Section};
use crate::{
    evidence::Evidence,
    report::{inert, one_line},
};

#[derive(Template)]
#[template(path = "report.md", config = "assets/templates/askama.toml", whitespace = "preserve")]
struct Markdown<'a> {
    evidence: &'a Evidence,
    sections: Vec<Section>,
}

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

pub fn markdown(evidence: &Evidence) -> String {
    let sections = outline::opening(evidence).into_iter().chain([outline::files(evidence)]);
    Markdown { evidence, sections: sections.chain(outline::details(evidence)).collect() }.to_string()
}
