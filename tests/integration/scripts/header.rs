//! `swarm.inputs` and `swarm.workflow`.

use serde_json::json;

use super::{assert_errors, assert_run_time_errors, has_error};
use crate::support::Project;

const INPUTS: &str = "return swarm.inputs {
  name = { type = 'string' },
  rounds = { type = 'integer', minimum = 1, default = 3 },
  dry = { type = 'boolean', default = false },
  files = { type = 'array', items = { type = 'string' }, default = {} },
}";

#[test]
fn inputs_are_read_by_their_declared_type() {
    let project = Project::new();
    assert_eq!(
        project.script_with(INPUTS, &["--input", "name=007"]).value(),
        json!({ "name": "007", "rounds": 3, "dry": false, "files": [] })
    );
    let flags = ["name=a=b", "rounds=5", "dry=true", r#"files=["x"]"#].map(|pair| ["--input", pair]).concat();
    assert_eq!(
        project.script_with(INPUTS, &flags).value(),
        json!({ "name": "a=b", "rounds": 5, "dry": true, "files": ["x"] })
    );
}

#[test]
fn a_missing_unknown_or_mistyped_input_is_refused() {
    let project = Project::new();
    let cases: [(&[&str], &str); 4] = [
        (&[], "--input name=STRING"),
        (&["--input", "name=a", "--input", "ronds=2"], "`rounds`"),
        (&["--input", "name=a", "--input", "rounds=many"], "input `rounds`"),
        (&["--input", "name=a", "--input", "rounds=0"], "input `rounds`"),
    ];
    for (flags, words) in cases {
        let run = project.script_with(INPUTS, flags).expect("refused");
        assert!(has_error(&run, ("invalid", words), ("test.lua", 1)), "{run:?}");
    }
    project.script_with("swarm.exec { 'true' }", &["--input", "a=1"]).expect("refused").error("invalid", "no inputs");
}

#[test]
fn a_mistake_in_the_header_is_refused_even_under_pcall() {
    let cases = [
        ("swarm.workflow { alow = {} }", "invalid", "`allow`"),
        ("pcall(swarm.workflow, { allow = { writes = {} } })", "invalid", "`write`"),
        ("swarm.workflow { limits = { agents = 'many' } }", "invalid", "agents"),
        ("swarm.workflow { gates = { t = { 'true' } } }", "invalid", "check ="),
        ("swarm.workflow { gates = { t = { check = 'cargo test' } } }", "invalid", "list of words"),
        ("swarm.inputs { n = 3 }", "invalid", "JSON Schema"),
        ("swarm.inputs { n = { type = 'integer', default = 'x' } }", "invalid", "default"),
        ("swarm.workflow {} swarm.inputs {}", "invalid", "move this call up"),
    ];
    assert_errors(&Project::new(), "refused", &cases);
}

#[test]
fn a_missing_grant_gives_its_flag() {
    let (project, lua) = (Project::new(), "swarm.workflow { allow = { network = true } }");
    project.script(lua).expect("refused").error("denied", "--allow network");
    project.script_with(lua, &["--allow", "network"]).expect("finished");
}

#[test]
fn the_header_bounds_every_effect() {
    let project = Project::new().with_agent("echoer", "cat");
    let cases = [
        ("swarm.fs.write('a', 'x')", "denied", "allow.write"),
        (
            "swarm.workflow { allow = { write = { 'src/**' } } } swarm.exec({ 'true' }, { write = { 'a' } })",
            "denied",
            "",
        ),
        ("swarm.workflow { allow = { exec = { 'ls' } } } swarm.exec { 'true' }", "denied", "`true`"),
        ("swarm.workflow { allow = { agents = {} } } swarm.agent('hello')", "denied", ""),
        ("swarm.exec({ 'true' }, { network = true })", "denied", "network"),
    ];
    assert_errors(&project, "refused", &cases);
    assert_run_time_errors(&project, &cases);
    assert!(project.snapshot().is_empty());
}
