//! Seeing runs from outside, notifications, and looking after the store.

mod cleaning;
mod conventions;
mod history;
mod notifying;
pub mod tui;

use serde_json::Value;

use crate::support::{Project, Ran, Started, wait_until};

const WRITES: &str = "swarm.workflow { allow = { write = { '**' } } }\n";
/// Clears the screen and sets the title, if a terminal obeys it.
const HOSTILE: &str = r"\033[2J\033]0;owned\007";

#[track_caller]
fn succeeded(ran: Ran) -> Ran {
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran
}

#[track_caller]
fn ask(project: &Project, arguments: &[&str]) -> Value {
    succeeded(project.swarm(arguments)).report
}

#[track_caller]
fn text(project: &Project, arguments: &[&str]) -> String {
    succeeded(project.plain(arguments)).stdout
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Starts a script, and waits until it has come to this effect.
fn begin(project: &Project, lua: &str, flags: &[&str], effect: usize) -> Started {
    let run = project.start(&[&["script", &project.save(lua)], flags].concat());
    wait_until("the run has come that far", || {
        let shown = project.swarm(&["runs", "show", "last"]).report;
        shown["status"] == "running" && shown["effects"][effect - 1].is_object()
    });
    run
}

/// A shell command that waits for `release`. Jobs can see the folder of programs.
fn hold(project: &Project) -> String {
    format!("until test -e {}/released; do sleep 0.02; done", project.bin.display())
}

fn release(project: &Project) {
    std::fs::write(project.bin.join("released"), "").unwrap();
}
