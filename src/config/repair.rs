//! Rewrites the config's text without losing any of it.

use std::ops::Range;

use anyhow::{Result, ensure};

use super::Config;

const HEADER: &str = "# swarm's settings. Only the pools listed here get work.\n";

/// Turns each line that keeps the config from loading into a comment, and says why for each.
/// It fails if a pool could then spend what its owner did not mean it to.
pub fn repair(text: &str, connector_exists: impl Fn(&str) -> bool) -> Result<(String, Vec<String>)> {
    let mut lines: Vec<String> = text.trim_start_matches('\u{feff}').lines().map(Into::into).collect();
    let mut faults = Vec::new();
    loop {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let Some((offset, why)) = first_fault(&text, &connector_exists) else { return Ok((text, faults)) };
        let at = text.as_bytes()[..offset.min(text.len())]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count()
            .min(lines.len() - 1);
        let is_control = |c: char| c.is_control() && c != '\t';
        let bad = lines[..=at].iter().rposition(|line| is_live(line));
        let bad = bad.filter(|_| !lines[at].contains(is_control)).unwrap_or(at);
        // The keys under a bad heading would otherwise join the table above it.
        let below = lines[bad + 1..].iter().take_while(|line| is_heading(&lines[bad]) && !is_heading(line));
        let lost = bad..bad + 1 + below.count();
        ensure!(
            !is_live(&lines[bad]) || !may_choose_account(&lines, &lost),
            "line {}: {why}; it may set a pool's account, server or reserve, so correct it by hand",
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
fn may_choose_account(lines: &[String], lost: &Range<usize>) -> bool {
    // A table, a path or an address gives away a key that is misspelt.
    const SIGNS: [&str; 8] = ["connector", "env", "args", "url", "reserve", "{", "/", "~"];
    let parses = |end: &usize| (lines[..*end].join("\n") + "\n").parse::<toml::Table>().is_ok();
    let start = (0..=lost.start).rfind(parses).unwrap_or(0);
    let heading = lines[..=start].iter().rfind(|line| is_heading(line));
    let live = heading.into_iter().chain(&lines[start..lost.end]).filter(|line| is_live(line));
    let text: String = live.map(|line| line.to_lowercase()).collect();
    text.contains("pool") && SIGNS.iter().any(|sign| text.contains(sign))
}

/// Its offset in the text, and what is wrong.
fn first_fault(text: &str, connector_exists: impl Fn(&str) -> bool) -> Option<(usize, String)> {
    #[derive(serde::Deserialize)]
    struct Placed {
        pools: indexmap::IndexMap<toml::Spanned<String>, toml::Value>,
    }
    let config = match toml::from_str::<Config>(text) {
        Ok(config) => config,
        Err(error) => return Some((error.span().map_or(text.len(), |span| span.start), error.message().into())),
    };
    let (name, _) =
        config.pools.iter().find(|(name, pool)| !connector_exists(pool.connector.as_ref().unwrap_or(name)))?;
    let place = toml::from_str::<Placed>(text).ok()?.pools.into_keys().find(|key| key.get_ref() == name)?;
    Some((place.span().start, format!("pool `{name}` has no connector")))
}

pub fn with_pools(text: &str, names: &[&str]) -> String {
    let key = |name: &str| match name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        true => name.into(),
        false => toml::Value::from(name).to_string(),
    };
    let pool = |name: &&str| {
        format!("\n[pools.{}]\n# reserve = 20    # percent of each quota window to leave for you\n", key(name))
    };
    if text.trim().is_empty() { HEADER } else { text }.to_owned() + &names.iter().map(pool).collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_sound_stays_in_force_and_the_rest_stays_as_comments() {
        let text = "allow = [\"network\"]\nmax_agent = 3\n[pools.a]\ntier = 9\ncost = 2\n[pools.b\ncost = 5\n[pools.gone]\ntier = 1\n";
        let (mended, faults) = repair(text, |name| name != "gone").unwrap();
        let config: Config = toml::from_str(&mended).unwrap();
        assert_eq!(
            (config.allow.len(), config.pools.len(), config.pools["a"].cost, faults.len()),
            (1, 1, Some(2.0), 4),
            "{mended}"
        );
        assert_eq!(mended.replace("# ", ""), text);
    }

    #[test]
    fn a_pool_is_not_left_without_its_server_account_or_reserve() {
        let lines = [
            "base_url = http://localhost:1",
            "baseURL = 'localhost'",
            "env = { HOME = ~/two }",
            "evn = { KEY = 'two' }",
            "connector = a",
            "connector = 'gone'",
            "reserve = 50%",
            "args = [\n  '--profile',\n  two,\n]",
            "[pools.a.env]\nPROFILE = two",
            "[pools.b\nenv.PROFILE = 'two'",
            "pools.b]\nenv.PROFILE = 'two'",
            "[pool.b]\nreserve = 50",
        ];
        for line in lines {
            let refusal = repair(&format!("[pools.a]\n{line}\n[pools.c]\n"), |name| name != "gone").unwrap_err();
            assert!(refusal.to_string().ends_with("by hand"), "{line}");
        }
    }

    #[test]
    fn another_fault_in_such_a_pool_is_repaired() {
        let pool = "[pools.a]\nenv = { HOME = '~/two' }\nreserve = 50\n";
        for line in ["tier = high", "stray words", "# \u{1} see ~/notes"] {
            let (mended, _) = repair(&format!("{pool}{line}\n"), |_| true).unwrap();
            assert_eq!(mended, format!("{pool}# {}\n", line.replace('\u{1}', "")));
        }
    }

    #[test]
    fn any_text_is_repaired_unless_it_may_choose_an_account() {
        let pieces =
            ["[", "]", "pools", ".a", "\n", "\r", " = ", "\"", "\"\"\"", "#", "\u{1}", "tier", "1", "{", "allow"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..random.usize(1..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            match repair(&text, |_| false) {
                Ok((mended, _)) => assert!(toml::from_str::<Config>(&mended).is_ok(), "{text:?}"),
                Err(_) => assert!(text.contains("pools") && text.contains('{'), "{text:?}"),
            }
        }
    }
}
