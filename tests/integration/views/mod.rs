//! Views, supervision, changes and landing.

mod changes;
mod confinement;
mod conflicts;
mod isolates;
mod layers;
mod overlay_only;
mod put_away;
mod reads;
mod real_tools;
mod recovery;
mod scope;
mod supervision;
mod workspaces;

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::{Project, Ran, Started, wait_until};

/// `sh(script, options)` gives a result, `out` its stdout, and `kind` the kind of its failure or "ok".
const HELPERS: &str = r#"
local function sh(script, options) return swarm.exec({ "sh", "-ec", script }, options) end
local function out(script, options) return sh(script, options).stdout end
local function kind(script, options)
  options = options or {}
  options.try = true
  local result = sh(script, options)
  return result.ok and "ok" or result.error.kind
end
local all = { write = { "**" } }
"#;

const WRITE_ALL: &str = "allow = { write = { '**' } }";

fn lua(header: &str, body: &str) -> String {
    format!("swarm.workflow {{ {header} }}{HELPERS}{body}")
}

fn run(project: &Project, body: &str) -> Ran {
    project.script(&lua(WRITE_ALL, body))
}

#[track_caller]
fn value(project: &Project, body: &str) -> Value {
    run(project, body).value()
}

fn start(project: &Project, body: &str) -> Started {
    project.start(&["script", &project.save(&lua(WRITE_ALL, body))])
}

/// The workspace, less `.git`.
fn files(project: &Project) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    project.snapshot().into_iter().filter(|(path, _)| !path.starts_with(".git")).collect()
}

/// Puts a program on `PATH`, from wherever it is.
fn link(project: &Project, program: &Path) {
    std::os::unix::fs::symlink(program, project.bin.join(program.file_name().unwrap())).unwrap();
}

/// Adds the program `hold`, at which a job stops until the test lets it go.
fn holdable(project: Project) -> Project {
    let pipe = project.outside("hold").display().to_string();
    project.sh(&format!("mkfifo '{pipe}'"));
    project.with_program("hold", &format!("exec cat '{pipe}'"))
}

/// Waits for a job to reach `hold`. It goes on when the result is dropped.
fn held(project: &Project) -> File {
    let mut pipe = None;
    wait_until("a job is held", || {
        pipe = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(project.outside("hold")).ok();
        pipe.is_some()
    });
    pipe.unwrap()
}

/// Runs a script, and a person's shell command while the script is at `hold`.
fn meanwhile(project: &Project, body: &str, person: &str) -> Ran {
    let started = start(project, body);
    let hold = held(project);
    project.sh(person);
    drop(hold);
    started.wait()
}
