//! A project's environment: the network, setup, settings, and what makes the two kinds of view alike.
//!
//! Package managers are shell scripts here. Hosts are named only on an island, where mocks are all that can be reached.

mod copies;
mod detection;
mod folders;
mod hosts;
mod loopback;
mod manifest;
mod registries;
mod settings;
mod setup;
mod withheld;

use std::{
    io::{BufRead, BufReader, Read},
    net::TcpListener,
};

use serde_json::json;

use super::*;
use crate::support::write;

/// Not on `PATH`, where swarm would take it for pip, and ask it for its registries.
const PYTHON: &str = "/usr/bin/python3";

/// A project that has `get URL`, which prints the page or else fails, and `status URL`, which prints the HTTP status.
fn online() -> Project {
    let project = Project::new();
    project.link_tool("curl").expect("`curl` is installed");
    project
        .with_program("get", "exec curl --silent --fail --max-time 60 \"$@\"")
        .with_program("status", "curl --silent --max-time 60 -o /dev/null -w '%{http_code}' \"$@\"; true")
}

/// For a test that needs user namespaces anyway.
fn on_both_views(make: impl Fn() -> Project) -> impl Iterator<Item = Project> {
    ["overlay", "copy"].into_iter().map(move |kind| {
        println!("{kind} views");
        make().with_env("SWARM_VIEWS", kind)
    })
}

/// Runs swarm among the mocks of `island.py`, and gives what they logged too.
fn on_island(project: &Project, arguments: &[&str]) -> (Ran, String) {
    let log = project.outside("island");
    write(&log, "");
    let mut command = project.command("/usr/bin/unshare");
    command.env("OUTER_NETWORK", std::fs::read_link("/proc/self/ns/net").unwrap());
    command.args(["-Urnm", PYTHON, "-c", include_str!("island.py")]).arg(&log).arg(Project::binary());
    (command.arg("--json").args(arguments).output().unwrap().into(), std::fs::read_to_string(log).unwrap())
}

fn allowing<'a>(arguments: &[&'a str], grants: &[&'a str]) -> Vec<&'a str> {
    arguments.iter().copied().chain(grants.iter().flat_map(|grant| ["--allow", grant])).collect()
}

fn run_on_island(project: &Project, body: &str, grants: &[&str]) -> (Ran, String) {
    let header = if grants.contains(&"network") { "allow = { network = true }" } else { WRITE_ALL };
    on_island(project, &allowing(&["script", &project.save(&lua(header, body))], grants))
}

fn run_granted(project: &Project, body: &str, grants: &[&str]) -> Ran {
    project.script_with(&lua(WRITE_ALL, body), &allowing(&[], grants))
}

/// Answers each client's HTTP request with "person", until the tests end.
fn serve<S: Read + Write>(mut accept: impl FnMut() -> S + Send + 'static) {
    std::thread::spawn(move || {
        loop {
            let mut client = accept();
            BufReader::new(&mut client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nperson");
        }
    });
}

/// Gives its port.
fn persons_server() -> u16 {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    serve(move || server.accept().unwrap().0);
    port
}

/// The pool `bot`, whose connector has these fields too. `calls` counts its runs.
fn with_bot(project: Project, fields: &str, body: &str) -> Project {
    let connector =
        format!("return {{ command = {{ 'bot' }}, family = 'bot', tier = 3, state = {{ '~/.bot' }}, {fields} }}");
    write(&project.state.join("connectors/bot.lua"), connector);
    project.with_program("bot", &format!("prompt=$(cat); echo >> ~/.bot/calls\n{body}"))
}

fn calls(project: &Project) -> usize {
    std::fs::read(project.home.join(".bot/calls")).map_or(0, |lines| lines.len())
}

/// Its `ci` makes a file in `node_modules` for each line of the lockfile, and fills its cache.
const NPM: &str = r#"case $1 in
ci) rm -rf node_modules; mkdir -p node_modules ~/.npm; cp package-lock.json node_modules/.package-lock.json
  for name in $(cat package-lock.json); do
    test $name != missing || { echo "no such package: $name" >&2; exit 7; }
    mktemp -u > node_modules/$name; touch ~/.npm/$name
  done ;;
test) exec sh -e check.sh ;;
*) exit 1 ;;
esac"#;

/// An npm project that depends on `left`, and is not installed.
fn with_npm(project: Project) -> Project {
    project
        .with_program("npm", NPM)
        .with("package.json", r#"{ "scripts": { "test": "sh -e check.sh" } }"#)
        .with("package-lock.json", "left\n")
        .with("check.sh", "test -e node_modules/left")
        .with(".gitignore", "node_modules\n")
}

fn setups(ran: &Ran) -> usize {
    ran.stderr.matches("running the setup for").count()
}

fn message(ran: &Ran) -> &str {
    ran.report["error"]["message"].as_str().unwrap_or_default()
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in:\n{text}");
}

#[track_caller]
fn assert_lacks(text: &str, words: &str) {
    assert!(!text.contains(words), "`{words}` is in:\n{text}");
}
