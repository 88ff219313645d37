//! The API as compact text, and the manual.

use anyhow::{Result, bail};
use include_dir::{Dir, include_dir};

use super::{
    builtin::standard_module,
    definitions::{ENTRIES, Entry, Member, TEXT, find},
};
use crate::model::suggest;

static PAGES: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");

/// The API as text for a prompt.
pub fn reference() -> String {
    let introduction: String =
        TEXT.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("-- ")?))).collect();
    let calls: String = ENTRIES.iter().filter(|entry| entry.is_function).map(show).collect();
    let classes = ENTRIES.iter().filter(|entry| !entry.is_function && !entry.members.is_empty());
    let types: String = aliases().map(|(_, line)| line).chain(classes.map(show)).collect();
    format!("# The swarm API\n\n{introduction}\n## Calls\n\n```\n{calls}```\n\n## Types\n\n```\n{types}```\n")
}

/// The reference, a page of the manual, a standard module, or one call with the types that it uses.
pub fn docs(topic: Option<&str>) -> Result<String> {
    let Some(topic) = topic.filter(|topic| *topic != "reference") else { return Ok(reference()) };
    if let Some(page) = PAGES.get_file(format!("{topic}.md")) {
        return Ok(String::from_utf8_lossy(page.contents()).into());
    }
    if let Some(module) = topic.strip_prefix("std.").and_then(standard_module) {
        return Ok(interface(&String::from_utf8_lossy(module)));
    }
    let Some(entry) = find(topic).or_else(|| find(&format!("swarm.{topic}"))) else {
        let pages: Vec<_> = PAGES.files().filter_map(|page| page.path().to_str()?.strip_suffix(".md")).collect();
        let calls = ENTRIES.iter().filter_map(|entry| entry.name.strip_prefix("swarm.").filter(|_| entry.is_function));
        bail!("there is no topic `{topic}`; {}", suggest(topic, pages.into_iter().chain(calls)));
    };
    let (mut shown, mut next) = (vec![entry], 0);
    let inside = format!("{}.", entry.name);
    shown.extend(ENTRIES.iter().filter(|other| other.is_function && other.name.starts_with(&inside)));
    let mut words = Vec::new();
    while let Some(entry) = shown.get(next).copied() {
        let texts = entry.members.iter().map(|member| member.rest).chain(entry.returns).chain(entry.parents.clone());
        words.extend(texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '.')));
        for class in words.iter().filter_map(|word| find(word)).filter(|it| !it.is_function && it.name != "swarm") {
            if !shown.iter().any(|known| known.name == class.name) {
                shown.push(class);
            }
        }
        next += 1;
    }
    let used = aliases().filter(|(name, _)| words.contains(name)).map(|(_, line)| line);
    Ok(shown.into_iter().map(show).chain(used).collect())
}

/// A module's comments and annotations, and the first lines of its public functions.
fn interface(module: &str) -> String {
    let public = |block: &&str| !block.lines().any(|line| line.starts_with("local function"));
    let outline = |block: &str| {
        let lines = block.lines().filter(|line| line.starts_with("--") || line.starts_with("function "));
        lines.flat_map(|line| [line, "\n"]).collect::<String>()
    };
    module.split("\n\n").filter(public).map(outline).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

fn aliases() -> impl Iterator<Item = (&'static str, String)> {
    let declared = TEXT.lines().filter_map(|line| line.strip_prefix("---@alias ")?.split_once(' '));
    declared.map(|(name, rest)| (name, format!("{} = {}\n", short(name), typed(rest))))
}

/// Types lose their prefix, and calls keep theirs.
fn short(text: &str) -> String {
    let mut parts = text.split("swarm.");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + if part.starts_with(char::is_uppercase) { "" } else { "swarm." } + part)
}

/// Puts a comment, which begins with a capital or a backtick, in brackets after its type.
fn typed(rest: &str) -> String {
    let begins_comment = |at: &usize| rest[at + 1..].starts_with(|c: char| c.is_uppercase() || c == '`');
    short(&match rest.match_indices(' ').map(|(at, _)| at).find(begins_comment) {
        Some(at) => format!("{} ({})", &rest[..at], rest[at + 1..].trim_end_matches('.')),
        None => rest.into(),
    })
}

fn show(entry: &Entry) -> String {
    let member = |it: &Member| {
        format!("{}{}: {}", it.name, if it.optional && it.name != "..." { "?" } else { "" }, typed(it.rest))
    };
    let members = entry.members.iter().map(member).collect::<Vec<_>>().join(", ");
    let about: String = entry.about.iter().map(|line| format!("  {line}\n")).collect();
    if entry.is_function {
        let returns = entry.returns.map(|returns| format!(" -> {}", typed(returns))).unwrap_or_default();
        return format!("{}({members}){returns}\n{about}", entry.name);
    }
    let parents: String = entry.parents.iter().map(|parent| format!("{} + ", short(parent))).collect();
    format!("{} = {parents}{{ {members} }}\n{about}", short(entry.name))
}
