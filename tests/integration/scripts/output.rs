//! The JSON report, exit codes, and what goes to stdout and stderr without a terminal.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Project, wait_until};

#[test]
fn the_report_has_the_documented_shape() {
    let lua = "swarm.workflow { allow = { write = { 'a' } }, gates = { tests = { check = { 'true' } } } }
        print('aside') swarm.fs.write('a', 'x') return { n = 1 }";
    let run = Project::new().script(lua).expect("verified");
    let (id, revision) = (&run.report["run"], &run.report["gates"]["tests"]["revision"]);
    assert_eq!((id.as_str().unwrap().len(), revision.as_str().unwrap().len()), (6, 64));
    let expected = json!({
        "run": id, "status": "verified", "value": { "n": 1 }, "error": null, "changed": ["a"],
        "gates": { "tests": { "ok": true, "revision": revision } }, "effects": { "ran": 1, "reused": 0, "failed": 0 },
        "waiting": [], "usage": { "agents": 0 },
    });
    assert_eq!(run.report, expected);
    assert!(run.stderr.contains("aside\n"));
}

#[test]
fn each_ending_has_its_exit_code() {
    let project = Project::new();
    let failed = project.script("swarm.workflow { gates = { t = { check = { 'false' } } } } return 5").expect("failed");
    assert_eq!((&failed.report["value"], &failed.report["gates"]["t"]["ok"]), (&json!(5), &json!(false)));
    let paused = project.script_with("swarm.sleep('1h')", &["--no-wait"]).expect("paused");
    assert_eq!(paused.report["waiting"][0]["kind"], "timer");
    for usage in [&["script"][..], &["script", "a.lua", "--nope"], &["script", "a.lua", "--input", "a"], &["nope"]] {
        project.swarm(usage).expect("refused").error("invalid", "");
        assert_eq!(project.plain(usage).code, Some(2));
    }
}

#[test]
fn a_signal_interrupts_a_script_that_waits_or_computes() {
    let project = Project::new();
    for busy in ["swarm.exec { 'sleep', '600' }", "while true do end"] {
        let started = project.start(&["script", &project.save(&format!("swarm.now() swarm.log('ready') {busy}"))]);
        wait_until("the script is ready", || started.stderr_so_far().contains("ready"));
        started.signal(Signal::INT);
        assert!(started.wait().expect("interrupted").stderr.contains("stopping"));
    }
}

#[test]
fn results_go_to_stdout_and_plain_progress_to_stderr() {
    let project = Project::new();
    let lua = "swarm.phase('Build') swarm.log('step', 1) print('a', 2)
        swarm.exec({ 'false' }, { try = true, label = 'probe' }) return 'done'";
    let run = project.plain(&["script", &project.save(lua)]);
    assert_eq!(run.stdout, "a\t2\ndone\n");
    for words in ["== Build\n", "step 1\n", "failed #1 exec probe", "1 failure handled by the script\n"] {
        assert!(run.stderr.contains(words), "{words}: {}", run.stderr);
    }
    assert!(!run.stderr.contains(['\x1b', '\r']));
}

#[test]
fn a_question_without_a_prompt_says_how_to_answer_it() {
    let project = Project::new();
    let lua =
        "swarm.spawn('t', function() swarm.sleep('10m') end) return swarm.ask('Which?', { choices = { 'a', 'b' } })";
    let started = project.start(&["script", &project.save(lua)]);
    wait_until("the command is shown", || started.stderr_so_far().contains("swarm answer "));
}

#[test]
fn escape_sequences_stay_inert() {
    let project = Project::new();
    let lua = r"local evil = '\27]0;title\7\27[2J'
        swarm.workflow { name = evil } swarm.phase(evil) swarm.log(evil)
        swarm.exec({ 'sh', '-c', 'cat >&2; false' }, { stdin = evil, label = evil })";
    let run = project.plain(&["script", &project.save(lua)]);
    assert!(run.stderr.contains("title") && !run.stderr.contains(['\x1b', '\x07']), "{:?}", run.stderr);
}

#[test]
fn a_closed_pipe_does_not_stop_the_run() {
    let project = Project::new();
    let lua = "swarm.workflow { allow = { write = { 'a' } } }
        for n = 1, 1000 do print(n) swarm.log(n) end swarm.fs.write('a', 'x')";
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let mut command = project.command(Project::binary());
    assert!(command.args(["script", &project.save(lua)]).stdout(closed()).stderr(closed()).status().unwrap().success());
    assert_eq!(project.read("a").unwrap(), "x");
}
