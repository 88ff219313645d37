//! `swarm check`, `--dry-run` and `swarm docs`.

mod checker;
mod corpus;
mod reference;
mod rehearsal;

use serde_json::Value;

use crate::support::{Project, Ran};

fn check(project: &Project, lua: &str) -> Ran {
    project.swarm(&["check", &project.save(lua)])
}

/// The line and message of each diagnostic of this severity.
fn found(ran: &Ran, severity: &str) -> Vec<(u64, String)> {
    let all = ran.report["diagnostics"].as_array().unwrap_or_else(|| panic!("{ran:?}"));
    let place = |it: &Value| (it["line"].as_u64().unwrap_or(0), it["message"].as_str().unwrap().to_owned());
    all.iter().filter(|it| it["severity"] == severity).map(place).collect()
}

#[track_caller]
fn assert_found(ran: &Ran, severity: &str, expected: &[(u64, &str)]) {
    let found = found(ran, severity);
    let fits = found.iter().zip(expected).all(|(found, (line, words))| found.0 == *line && found.1.contains(words));
    assert!(fits && found.len() == expected.len(), "expected {expected:?}\n{}", ran.stdout);
    assert_eq!(ran.code, Some(if ran.report["ok"] == true { 0 } else { 2 }));
}
