//! Rewrites the config's text without losing any of it.

use super::Config;

const HEADER: &str = "# swarm's settings. Only the pools listed here get work.\n";

/// Turns each line that keeps the config from loading into a comment, and says why for each.
pub fn repair(text: &str, connector_exists: impl Fn(&str) -> bool) -> (String, Vec<String>) {
    let mut lines: Vec<String> = text.trim_start_matches('\u{feff}').lines().map(Into::into).collect();
    let mut faults = Vec::new();
    loop {
        let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let Some((offset, why)) = first_fault(&text, &connector_exists) else { return (text, faults) };
        let is_live = |line: &String| !line.trim().is_empty() && !line.trim_start().starts_with('#');
        let at = text.as_bytes()[..offset.min(text.len())]
            .iter()
            .filter(|byte| **byte == b'\n')
            .count()
            .min(lines.len() - 1);
        let bad = lines[..=at].iter().rposition(is_live).unwrap_or(at);
        let is_heading = |line: &String| line.trim_start().starts_with('[');
        // Without such a line, a pool would send its work to another server or account, so all of it goes.
        let key = lines[bad].split('=').next().unwrap_or_default().trim().to_lowercase();
        let heading = lines[..=bad].iter().rposition(is_heading).filter(|at| lines[*at].contains("pools."));
        let first = heading.filter(|_| key.contains("url") || key.starts_with("env")).unwrap_or(bad);
        // The keys under a bad heading would otherwise join the table above it.
        let length = if is_heading(&lines[first]) {
            1 + lines[first + 1..].iter().take_while(|line| !is_heading(line)).count()
        } else {
            1
        };
        let bad_comment = !is_live(&lines[first]) || lines[at].contains(|c: char| c.is_control() && c != '\t');
        for line in lines[if bad_comment { at..at + 1 } else { first..first + length }]
            .iter_mut()
            .filter(|line| !line.is_empty())
        {
            *line = format!("# {}", line.replace(|c: char| c.is_control() && c != '\t', ""));
        }
        let extent = if first == bad || bad_comment { "" } else { " (and the rest of its pool)" };
        faults.push(format!("line {}{extent}: {why}", bad + 1));
    }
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
        let (mended, faults) = repair(text, |name| name != "gone");
        let config: Config = toml::from_str(&mended).unwrap();
        assert_eq!(
            (config.allow.len(), config.pools.len(), config.pools["a"].cost, faults.len()),
            (1, 1, Some(2.0), 4),
            "{mended}"
        );
        assert_eq!(mended.replace("# ", ""), text);
    }

    #[test]
    fn a_pool_is_not_left_without_its_server_or_account() {
        for line in ["base_url = http://localhost:1", "baseURL = 'http://localhost:1'", "env = { HOME = ~/two }"] {
            let text = format!("[pools.local]\nconnector = 'a'\n{line}\ntier = 2\n[pools.b]\n");
            let config: Config = toml::from_str(&repair(&text, |_| true).0).unwrap();
            assert_eq!(Vec::from_iter(config.pools.keys()), ["b"], "{line}");
        }
    }

    #[test]
    fn any_text_can_be_repaired() {
        let pieces =
            ["[", "]", "pools", ".a", "\n", "\r", " = ", "\"", "\"\"\"", "#", "\u{1}", "tier", "1", "{", "allow"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let text: String = (0..random.usize(1..14)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(toml::from_str::<Config>(&repair(&text, |_| false).0).is_ok(), "{text:?}");
        }
    }
}
