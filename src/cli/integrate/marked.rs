//! Text that swarm owns in someone else's file, between two marker lines.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use toml_edit::DocumentMut;

/// Raise it when the form of what is between the markers changes.
const VERSION: u32 = 1;

/// A skill's file must begin with this, so it stays outside the markers.
const FRONT_MATTER: &str = "---\nname: swarm\ndescription: Delegate work to other coding agents, fan a job out over \
    many files, or run a long task until its checks pass, with swarm workflows.\n---\n";

/// How a comment opens and closes.
struct Markers(&'static str, &'static str);

const TOML: Markers = Markers("# ", "");
const MARKDOWN: Markers = Markers("<!-- ", " -->");

impl Markers {
    fn around(&self, body: &str) -> String {
        format!("{0}swarm:begin v{VERSION}{1}\n{body}{0}swarm:end{1}\n", self.0, self.1)
    }

    /// The block of any version, marker lines included.
    fn find(&self, text: &str) -> Result<Option<Range<usize>>> {
        let line = |word: &str| {
            let (marker, mut end) = (format!("{}swarm:{word}", self.0), 0);
            text.split_inclusive('\n').find_map(|line| {
                end += line.len();
                line.starts_with(&marker).then(|| end - line.len()..end)
            })
        };
        match (line("begin"), line("end")) {
            (None, None) => Ok(None),
            (Some(begin), Some(end)) if begin.end <= end.start => Ok(Some(begin.start..end.end)),
            _ => anyhow::bail!("its `swarm:begin` and `swarm:end` lines do not pair up"),
        }
    }
}

pub fn with_skill(text: Option<&str>) -> Result<String> {
    let block = MARKDOWN.around(include_str!("skill.md"));
    let Some(text) = text else { return Ok(format!("{FRONT_MATTER}{block}")) };
    let old = MARKDOWN.find(text)?.context("it holds a skill that swarm did not write; move that away first")?;
    Ok([&text[..old.start], &block, &text[old.end..]].concat())
}

/// None if nothing of anyone else's is left.
pub fn without_skill(text: &str) -> Result<Option<String>> {
    let Some(block) = MARKDOWN.find(text)? else { return Ok(Some(text.into())) };
    let rest = [&text[..block.start], &text[block.end..]].concat();
    Ok(Some(rest).filter(|rest| rest != FRONT_MATTER))
}

/// Whether a server's entry has all that `ours` has, whatever has been added to it.
pub fn holds(entry: &Value, ours: &Value) -> bool {
    ours.as_object().map_or(entry == ours, |ours| ours.iter().all(|(name, value)| entry.get(name) == Some(value)))
}

/// What others have added to swarm's table stays.
pub fn with_table(text: &str, key: &[String], value: &Value) -> Result<String> {
    let present = table(text, key)?;
    if present.as_ref().is_some_and(|present| holds(present, value)) {
        return Ok(text.into());
    }
    let wanted = toml::to_string(&toml::Value::try_from(value)?)?;
    let taken = || format!("`{}` is set outside swarm's markers, or has been replaced; take it out first", dotted(key));
    let text = match TOML.find(text)?.filter(|_| present.is_some()) {
        Some(block) => {
            let mut inside: DocumentMut = inner_lines(&text[block.clone()]).concat().parse()?;
            let ours = key.iter().try_fold(inside.as_table_mut(), |table, name| table.get_mut(name)?.as_table_mut());
            let ours = ours.with_context(taken)?;
            for (name, item) in wanted.parse::<DocumentMut>()?.iter() {
                ours[name] = item.clone();
            }
            [&text[..block.start], &TOML.around(&inside.to_string()), &text[block.end..]].concat()
        }
        None => format!("{}\n{}", without_table(text, key)?, TOML.around(&format!("[{}]\n{wanted}", dotted(key)))),
    };
    split(&text, key).with_context(taken)?;
    Ok(text)
}

/// Gives up what is between the markers.
pub fn without_markers(text: &str) -> Result<String> {
    let Some(block) = TOML.find(text)? else { return Ok(text.into()) };
    Ok([&text[..block.start], &inner_lines(&text[block.clone()]).concat(), &text[block.end..]].concat())
}

pub fn table(text: &str, key: &[String]) -> Result<Option<Value>> {
    Ok(split(text, key)?.0.map(serde_json::to_value).transpose()?)
}

pub fn without_table(text: &str, key: &[String]) -> Result<String> {
    let Some(block) = TOML.find(text)? else { return Ok(text.into()) };
    // A program that adds a table to the file puts it before the closing comment, so inside the markers.
    let (mut ours, mut rest) = (true, String::new());
    for line in inner_lines(&text[block.clone()]) {
        if let Some(header) = line.strip_prefix('[') {
            ours = header.strip_prefix(&dotted(key)).is_some_and(|after| after.starts_with([']', '.']));
        }
        // swarm writes no comment between its markers.
        rest += if ours && !line.trim_start().starts_with('#') { "" } else { line };
    }
    rest += &text[block.end..];
    let before = &text[..block.start];
    let before = before.strip_suffix('\n').filter(|less| rest.is_empty() || less.ends_with('\n')).unwrap_or(before);
    let left = [before, &rest].concat();
    let (is_clean, name) = (split(&left, key)? == (None, split(text, key)?.1), dotted(key));
    ensure!(is_clean, "`{name}` and other settings are mixed up around swarm's markers; take it out by hand");
    Ok(left)
}

fn inner_lines(block: &str) -> Vec<&str> {
    let lines: Vec<_> = block.split_inclusive('\n').collect();
    lines[1..lines.len() - 1].to_vec()
}

fn dotted(key: &[String]) -> String {
    key.iter().map(|name| toml_edit::Key::new(name).to_string()).collect::<Vec<_>>().join(".")
}

/// The value at `key`, and all else.
fn split(text: &str, key: &[String]) -> Result<(Option<toml::Value>, toml::Table)> {
    fn take(table: &mut toml::Table, key: &[String]) -> Option<toml::Value> {
        let (name, inner) = key.split_first()?;
        if inner.is_empty() {
            return table.remove(name);
        }
        let holder = table.get_mut(name)?.as_table_mut()?;
        let taken = take(holder, inner);
        if holder.is_empty() {
            table.remove(name);
        }
        taken
    }
    let mut table = text.parse().context("it is not valid TOML")?;
    Ok((take(&mut table, key), table))
}
