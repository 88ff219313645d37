//! Questions and approval gates.

use rustix::process::Signal;
use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::wait_until;

const SIGNED: &str = "swarm.workflow { allow = { write = { '**' } },
    gates = { ship = { approval = 'Ship it?' }, tests = { check = { 'test', '-e', 'file' } } } }";

#[test]
fn an_answer_must_fit_and_survives_a_restart() {
    let project = project();
    let script = "return { swarm.ask('Where?', { choices = { 'staging', 'live' } }),
        swarm.ask('How many?', { schema = { type = 'integer', maximum = 5 } }) }";
    let id = project.script(script).waits_for("question", "Where?");
    assert_eq!(project.resume(&[]).waits_for("question", "Where?"), id);
    project.swarm(&["answer", "last", &id, "stagin"]).refused("staging");
    project.swarm(&["answer", "last", "99", "live"]).refused("not waiting");
    project.ok(&["answer", "last", &id, "live"]);
    project.swarm(&["answer", "last", &id, "staging"]).refused("not waiting");
    let id = project.resume(&[]).waits_for("question", "How many?");
    project.swarm(&["answer", "last", &id, "6"]).refused("does not fit");
    project.ok(&["answer", "last", &id, "-3"]);
    assert_eq!(project.resume(&[]).value(), json!(["live", -3]));
    assert_eq!(project.resume(&[]).value(), json!(["live", -3]));
}

#[test]
fn a_question_parks_only_its_task_and_is_answered_while_the_run_lives() {
    let project = project();
    project.set("hold-busy", "");
    let script = "return swarm.parallel { asks = function() return swarm.ask('Name?') end,
        works = function() swarm.agent('first') return swarm.agent('busy').text end }";
    let run = project.begin(script, &[]);
    project.await_call("busy");
    project.ok(&["answer", "last", &project.await_wait(), "Ada"]);
    project.unset("hold-busy");
    assert_eq!(run.wait().value(), json!({ "asks": "Ada", "works": "busy" }));
}

#[test]
fn a_question_can_be_answered_after_its_owner_was_killed() {
    let project = project();
    let run = project.begin("return swarm.ask('Name?', { timeout = '1h' })", &[]);
    let id = project.await_wait();
    project.kill(run);
    project.ok(&["answer", "last", &id, "Ada"]);
    assert_eq!(project.resume(&[]).value(), "Ada");
}

#[test]
fn a_timeout_gives_the_default_or_fails() {
    let project = project();
    assert_eq!(project.script("return swarm.ask('?', { default = 'none', timeout = 0.05 })").value(), "none");
    project.script("swarm.ask('?', { timeout = 0.05 })").expect("failed").error("timeout", "`default`");
    project.script("swarm.ask('?', { default = 'none' })").waits_for("question", "?");
    project
        .script_with("swarm.ask('?', { default = 'none', timeout = '1h' })", &["--no-wait"])
        .waits_for("question", "?");
}

#[test]
fn a_question_that_is_cancelled_does_not_pause_the_run() {
    let project = project();
    let body = "return swarm.race { person = function() return swarm.ask('?') end,
        agent = function() return swarm.agent('a').text end }";
    assert_eq!(project.script(&format!("{WRITES}{body}")).value(), "a");
    assert_eq!(project.ok(&["runs", "show", "last"])["waiting"], json!([]));
}

#[test]
fn an_approval_is_bound_to_the_revision() {
    let project = project().with("file", "one");
    let first = project.script(SIGNED).waits_for("approval", "Ship it?");
    project.ok(&["approve", "last"]);
    project.write("file", "two");
    assert_ne!(project.resume(&[]).waits_for("approval", "Ship it?"), first);
    project.ok(&["reject", "last"]);
    project.resume(&[]).expect("failed").error("gate", "rejected");
    project.resume(&[]).waits_for("approval", "Ship it?");
    project.ok(&["approve", "last"]);
    project.resume(&[]).expect("verified");
    project.resume(&[]).expect("verified");
}

#[test]
fn nobody_is_asked_about_work_that_fails_its_checks() {
    project().script(SIGNED).expect("failed").error("gate", "tests");
}

#[test]
fn one_of_several_approvals_must_be_named() {
    let project = project();
    let script = "swarm.workflow { gates = { a = { approval = 'A?' }, b = { approval = 'B?' } } }";
    let waiting = project.script(script).expect("paused").report["waiting"].take();
    let a = waiting.as_array().unwrap().iter().find(|wait| wait["message"].as_str().unwrap().contains("A?")).unwrap();
    project.swarm(&["approve", "last"]).refused("name one");
    project.ok(&["approve", "last", &a["id"].to_string()]);
    project.resume(&[]).waits_for("approval", "B?");
}

#[test]
fn a_question_does_not_time_out_while_its_run_is_suspended() {
    let project = project();
    let started =
        project.start(&["script", &project.save("return swarm.ask('Which?', { timeout = 3, default = 'none' })")]);
    wait_until("it asks", || started.stderr_so_far().contains("Which?"));
    started.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(3200));
    started.signal(Signal::CONT);
    std::thread::sleep(std::time::Duration::from_millis(300));
    project.ok(&["answer", "last", "1", "this"]);
    assert_eq!(started.wait().value(), "this");
}
