//! The Lua API, its sandbox, and bad input.

mod bad_input;
mod effects;
mod failures;
mod header;
mod output;
mod runaway;
mod sandbox;
mod tasks;
mod terminal;

use serde_json::{Value, json};

use crate::support::{Project, Ran};

/// Runs each script in the project, and compares what it returns.
#[track_caller]
fn assert_values(project: &Project, cases: &[(&str, Value)]) {
    let wrong = cases.iter().filter_map(|(lua, expected)| {
        let run = project.script(lua);
        (run.code != Some(0) || run.report["value"] != *expected)
            .then(|| format!("{lua}\n  expected {expected}\n  got {}", run.stdout))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// Whether a run ended with this error, at this line of this file, and shows nothing of swarm's insides.
fn has_error(run: &Ran, (kind, words): (&str, &str), (file, line): (&str, u32)) -> bool {
    let (error, shown) = (&run.report["error"], format!("{}{}", run.stdout, run.stderr));
    error["kind"] == kind
        && error["message"].as_str().is_some_and(|message| message.contains(words))
        && error["file"].as_str().is_some_and(|path| path.ends_with(file))
        && error["line"] == line
        && !["traceback", "panicked", "swarm:", ".rs:"].iter().any(|inside| shown.contains(inside))
}

/// Each case is a script's second line, and the kind and some words of the error that it must end with.
#[track_caller]
fn assert_errors(project: &Project, status: &str, cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().filter_map(|(lua, kind, words)| {
        let run = project.script(&format!("-- first line\n{lua}"));
        (run.report["status"] != status || !has_error(&run, (kind, words), ("test.lua", 2)))
            .then(|| format!("{lua}\n  expected {status}, {kind}: {words}\n  got {}{}", run.stdout, run.stderr))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// The checker leaves alone what a script may handle, so this shows what the run itself does with a mistake.
#[track_caller]
fn assert_run_time_errors(project: &Project, cases: &[(&str, &str, &str)]) {
    let raised_again = |lua| format!("error(select(2, pcall(function() {lua} end)), 0)");
    let scripts: Vec<_> = cases.iter().map(|(lua, kind, words)| (raised_again(lua), *kind, *words)).collect();
    assert_errors(project, "failed", &Vec::from_iter(scripts.iter().map(|(lua, kind, words)| (&**lua, *kind, *words))));
}

#[test]
fn the_tour_is_verified_and_leaves_the_checkout_as_it_was() {
    let project = Project::new().with("a.txt", "one\ntwo\n").committed();
    let before = project.snapshot();
    let run = project.swarm(&["script", &project.shipped("workflows/tour.lua")]).expect("verified");
    assert_eq!(run.report["effects"]["failed"], json!(1));
    assert!(run.stderr.contains("1 of this folder's 1 files hold 2 lines"), "{}", run.stderr);
    assert_eq!(project.snapshot(), before);
}
