//! Drafts, libraries, and running workflows by name.

mod authority;
mod drafts;
mod journey;
mod libraries;
mod names;
mod notebook;

use serde_json::Value;

use crate::support::{Project, Ran, write};

/// The document of a command that must succeed.
#[track_caller]
fn ok(project: &Project, arguments: &[&str]) -> Value {
    let ran = project.swarm(arguments);
    assert_eq!(ran.code, Some(0), "{arguments:?}\n{}\n{}", ran.stdout, ran.stderr);
    ran.report
}

/// The message of a command that must be refused, and change nothing in the workspace.
#[track_caller]
fn refused(project: &Project, arguments: &[&str], words: &str) {
    let before = project.snapshot();
    let ran = project.swarm(arguments).expect("refused");
    assert!(ran.report["error"]["message"].as_str().unwrap().contains(words), "{arguments:?}\n{}", ran.stdout);
    assert!(before == project.snapshot(), "{arguments:?} changed the workspace");
}

/// How many effects ran, and how many were reused.
fn counts(ran: &Ran) -> (u64, u64) {
    let count = |name: &str| ran.report["effects"][name].as_u64().unwrap();
    (count("ran"), count("reused"))
}

/// Commits files to the repository `../NAME`, which it makes if need be.
fn publish(project: &Project, name: &str, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| write(&project.outside(name).join(path), text));
    project.sh(&format!("cd ../{name} && git init -q && git add -A && git commit -qm change"));
}

/// A project with the empty draft `d`.
fn with_draft(project: Project) -> Project {
    ok(&project, &["draft", "new", "d"]);
    project
}
