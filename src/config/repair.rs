//! Rewrites the config's text without losing any of it.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::Config;

const HEADER: &str = "# swarm's settings. Only the pools listed here get work.\n";

/// Turns each line that keeps the config from loading into a comment, and says why for each.
/// It fails if swarm could then spend or show what the owner did not mean it to.
pub fn repair(text: &str, connector_exists: impl Fn(&str) -> bool) -> Result<(String, Vec<String>)> {
    let mut lines: Vec<String> = text.trim_start_matches('\u{feff}').lines().map(Into::into).collect();
    let mut faults = Vec::new();
    loop {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let Some((offset, why)) = first_fault(&text, &connector_exists) else { return Ok((text, faults)) };
        let at = text.bytes().take(offset).filter(|byte| *byte == b'\n').count().min(lines.len() - 1);
        let is_control = |c: char| c.is_control() && c != '\t';
        let bad = lines[..=at].iter().rposition(|line| is_live(line));
        let bad = bad.filter(|_| !lines[at].contains(is_control)).unwrap_or(at);
        // The keys under a bad heading would otherwise join the table above it.
        let below = lines[bad + 1..].iter().take_while(|line| is_heading(&lines[bad]) && !is_heading(line));
        let lost = bad..bad + 1 + below.count();
        ensure!(
            !is_live(&lines[bad]) || !may_protect(&lines, &lost),
            "line {}: {why}; it may set a limit, a hidden path, or a pool's account, model or reserve, so correct it by hand",
            bad + 1
        );
        for line in lines[lost].iter_mut().filter(|line| !line.is_empty()) {
            *line = format!("# {}", line.replace(is_control, ""));
        }
        faults.push(format!("line {}: {why}", bad + 1));
    }
}

fn is_live(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with('#')
}

/// One that has lost its bracket counts too.
fn is_heading(line: &str) -> bool {
    line.trim_start().starts_with('[') || line.trim_start().starts_with("pools.") && !line.contains('=')
}

/// Judges the `lost` lines together with their table's heading and the start of their statement.
fn may_protect(lines: &[String], lost: &Range<usize>) -> bool {
    // A table, a path or an address gives away a statement that has lost its `=`.
    const SIGNS: [&str; 8] = ["connector", "env", "args", "url", "reserve", "{", "/", "~"];
    let parses = |end: &usize| (lines[..*end].join("\n") + "\n").parse::<toml::Table>().is_ok();
    let start = (0..=lost.start).rfind(parses).unwrap_or(0);
    let heading = lines[..=start].iter().rfind(|line| is_heading(line));
    let live = heading.into_iter().chain(&lines[start..lost.end]).filter(|line| is_live(line));
    let live: Vec<String> = live.map(|line| line.to_lowercase()).collect();
    let holds = |word: &&str| live.iter().any(|line| line.contains(word));
    // A key that is not known to be harmless may be any other, misspelt.
    let sets_more_than = |harmless: [&str; 2]| {
        live.iter().filter_map(|line| line.split_once('=')).any(|(key, _)| !harmless.contains(&key.trim()))
    };
    ["hide", "max"].iter().any(holds)
        || holds(&"view") && sets_more_than(["env", "caches"])
        || holds(&"pool") && (SIGNS.iter().any(holds) || sets_more_than(["tier", "cost"]))
}

/// Its offset in the text, and what is wrong.
fn first_fault(text: &str, connector_exists: impl Fn(&str) -> bool) -> Option<(usize, String)> {
    let config = match toml::from_str::<Config>(text) {
        Ok(config) => config,
        Err(error) => return Some((error.span().map_or(text.len(), |span| span.start), error.message().into())),
    };
    let (name, _) =
        config.pools.iter().find(|(name, pool)| !connector_exists(pool.connector.as_ref().unwrap_or(name)))?;
    let place = toml_edit::Document::parse(text).ok()?.get("pools")?.as_table_like()?.key(name)?.span()?;
    Some((place.start, format!("pool `{name}` has no connector")))
}

pub fn with_pools(text: &str, names: &[&str]) -> String {
    let reserve = "# reserve = 20    # percent of each quota window to leave for you";
    let pool = |name: &&str| format!("\n[pools.{}]\n{reserve}\n", toml_edit::Key::new(*name));
    if text.trim().is_empty() { HEADER } else { text }.to_owned() + &names.iter().map(pool).collect::<String>()
}
