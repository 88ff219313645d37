//! Views, supervision, changes and landing.

mod branches;
mod caches;
mod changes;
mod confinement;
mod conflicts;
mod environment;
mod gates;
mod git;
mod ignoring;
mod isolates;
mod landing;
mod layers;
mod limits;
mod outputs;
mod overlay_only;
mod passing_edits;
mod reads;
mod real_tools;
mod recovery;
mod reviews;
mod scope;
mod supervision;
mod workspaces;

use std::{
    collections::BTreeMap,
    fs::File,
    io::Write,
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

/// A header with the gate `g`, whose check is this shell script.
fn gated(allow: &str, check: &str) -> String {
    format!("{allow}, gates = {{ g = {{ check = {{ 'sh', '-ec', [[{check}]] }} }} }}")
}

/// `make test` copies `src/a` to `app` in an ignored folder, if it looks newer, and passes if the copy says "good".
fn with_makefile(project: Project, folder: &str) -> Project {
    project.link_tool("make").expect("`make` is installed");
    let rules = format!("test: {folder}/app ; grep -qx good $<\n{folder}/app: src/a ; mkdir -p {folder}; cp $< $@\n");
    project.with("Makefile", rules).with(".gitignore", folder)
}

/// Adds a program that waits for one line, or the end, of a pipe of the same name.
fn with_pipe(project: Project, name: &str) -> Project {
    let pipe = project.outside(name).display().to_string();
    project.sh(&format!("mkfifo '{pipe}'"));
    project.with_program(name, &format!("read -r line < '{pipe}' || true"))
}

/// Adds the program `hold`, at which a job stops until the test lets it go.
fn holdable(project: Project) -> Project {
    with_pipe(project, "hold")
}

/// Waits for a job to reach `hold`. It goes on when the result is dropped.
fn held(project: &Project) -> File {
    held_at(project, "hold")
}

fn held_at(project: &Project, name: &str) -> File {
    let mut pipe = None;
    wait_until("a job is held", || {
        pipe = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(project.outside(name)).ok();
        pipe.is_some()
    });
    pipe.unwrap()
}

/// Lets the held job go, and any that comes to `hold` later: a job runs again if the checkout has moved beneath it.
fn let_go(started: Started, mut hold: File) -> Ran {
    hold.write_all(&[b'\n'; 100]).unwrap();
    started.wait()
}

/// Runs a person's shell command while the run is at `hold`.
fn interrupt(project: &Project, started: Started, person: &str) -> Ran {
    let hold = held(project);
    project.sh(person);
    let_go(started, hold)
}

fn meanwhile(project: &Project, body: &str, person: &str) -> Ran {
    interrupt(project, start(project, body), person)
}
