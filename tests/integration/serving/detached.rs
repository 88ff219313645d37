//! `--detach` and `swarm wait`.

use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::support::{Project, Ran, wait_until, write};

const ENDLESS: &str = "swarm.exec { 'sleep', '1000' }";

#[track_caller]
fn began(ran: Ran) -> String {
    assert_eq!((ran.code, &ran.report["status"]), (Some(0), &json!("running")), "{ran:?}");
    ran.report["run"].as_str().unwrap().into()
}

fn nothing_is_left(project: &Project) {
    wait_until("every process has gone", || project.processes().is_empty());
}

#[test]
fn a_piped_script_detaches_and_wait_gives_its_output() {
    let project = Project::new();
    let script = "print('early') swarm.exec { 'true' } print('late') return 'value'";
    let mut shell = project.command("sh");
    shell.args(["-c", "echo \"$1\" | \"$0\" script - --detach"]).arg(Project::binary()).arg(script);
    let started = Ran::from(shell.output().unwrap());
    let run = started.stdout.trim();
    assert!(started.code == Some(0) && started.stderr.contains(&format!("swarm wait {run}")), "{started:?}");
    let waited = project.plain(&["wait", run]);
    assert_eq!((waited.code, waited.stdout.as_str()), (Some(0), "early\nlate\nvalue\n"), "{waited:?}");
    nothing_is_left(&project);
}

#[test]
fn a_detached_run_keeps_none_of_its_callers_descriptors() {
    let project = Project::new();
    let swarm = Project::binary().display().to_string();
    project.sh(&format!("run=$('{swarm}' script '{}' --detach 3>&1); '{swarm}' cancel $run", project.save(ENDLESS)));
    assert_eq!(project.swarm(&["wait", "last"]).report["status"], "cancelled");
}

#[test]
fn a_refusal_reaches_the_caller_and_starts_nothing() {
    let project = Project::new();
    project.script_with("return (", &["--detach"]).expect("refused").error("script", "syntax error");
    let greedy = "swarm.workflow { allow = { network = true } }";
    project.script_with(greedy, &["--detach"]).expect("refused").error("denied", "--allow network");
    project.swarm(&["resume", "--detach", "zzzzzz"]).expect("refused").error("invalid", "there is no run");
    project.swarm(&["goal", "--detach", " "]).expect("refused").error("invalid", "the goal is empty");
    assert_eq!(project.swarm(&["runs", "--all"]).report, json!([]));
    nothing_is_left(&project);
}

#[test]
fn a_run_survives_a_hangup_until_it_is_cancelled() {
    let project = Project::new();
    // Under `nohup`, the shell and swarm would inherit a signal that is ignored.
    let mut shell = project.command("env");
    shell.args(["--default-signal=HUP", "sh"]);
    shell.args(["-c", "\"$0\" script \"$1\" --detach >id 2>hints; touch back; sleep 1000"]).process_group(0);
    let mut shell = shell.arg(Project::binary()).arg(project.save(ENDLESS)).spawn().unwrap();
    wait_until("the command returns", || project.read("back").is_some());
    kill_process_group(Pid::from_child(&shell), Signal::HUP).unwrap();
    shell.wait().unwrap();

    let run = project.read("id").unwrap();
    let waited = project.swarm(&["wait", run.trim(), "--timeout", "0.2"]);
    assert_eq!((waited.code, &waited.report["status"]), (Some(3), &json!("running")), "{waited:?}");
    assert_eq!(project.swarm(&["cancel", "last"]).code, Some(0));
    project.swarm(&["wait", "last"]).expect("cancelled");
    nothing_is_left(&project);
}

#[test]
fn a_question_pauses_a_detached_run_and_resume_detaches_again() {
    let project = Project::new();
    let run = began(project.script_with("error('not ' .. swarm.ask('Which?'))", &["--detach"]));
    let paused = project.swarm(&["wait", &run]).expect("paused");
    assert_eq!(paused.report["waiting"][0]["message"], "Which?");
    project.swarm(&["answer", &run, "1", "blue"]);
    assert_eq!(began(project.resume(&["--detach"])), run);
    project.swarm(&["wait", &run]).expect("failed").error("script", "not blue");
}

#[test]
fn wait_returns_when_a_run_that_goes_on_needs_someone() {
    let project = Project::new();
    began(project.script_with("return swarm.ask('Which?', { timeout = '1h' })", &["--detach"]));
    let asking = project.swarm(&["wait", "last"]);
    assert_eq!((asking.code, &asking.report["waiting"][0]["kind"]), (Some(3), &json!("question")), "{asking:?}");
    project.swarm(&["answer", "last", "1", "blue"]);
    assert_eq!(project.swarm(&["wait", "last"]).value(), "blue");
}

#[test]
fn wait_sees_that_an_owner_died() {
    let project = Project::new();
    let owner = project.start(&["script", &project.save(ENDLESS)]);
    wait_until("the command runs", || project.effects().len() == 1);
    let waiter = project.start(&["wait", "last"]);
    owner.signal(Signal::KILL);
    waiter.wait().expect("interrupted");
}

#[test]
fn a_run_whose_caller_is_killed_in_the_queue_never_begins() {
    let project = Project::new();
    let writer = format!("swarm.workflow {{ allow = {{ write = {{ '**' }} }} }} {ENDLESS}");
    let first = began(project.script_with(&writer, &["--detach"]));
    let second = project.start(&["script", &project.save(&writer), "--detach", "--limit", "agents=7"]);
    wait_until("it queues", || second.stderr_so_far().contains(&format!("waiting for run {first}")));
    drop(second);
    wait_until("it has gone", || !project.processes().iter().any(|line| line.contains("agents=7")));
    project.swarm(&["cancel", &first]);
    nothing_is_left(&project);
    assert_eq!(project.swarm(&["runs", "--all"]).report.as_array().unwrap().len(), 1);
}

#[test]
fn a_timeout_does_not_give_the_old_verdict_of_a_run_whose_resume_is_queued() {
    let project = Project::new();
    let writer = |body: &str| format!("swarm.workflow {{ allow = {{ write = {{ '**' }} }} }} {body}");
    let ended = project.script(&writer("swarm.add_gate('g', { check = { 'true' } })")).expect("verified").report;
    let run = ended["run"].as_str().unwrap();
    let other = project.outside("other.lua");
    write(&other, writer(ENDLESS));
    let holder = began(project.swarm(&["script", other.to_str().unwrap(), "--detach"]));
    project.save(&writer("swarm.add_gate('g', { check = { 'false' } })"));
    let resume = project.start(&["resume", run, "--edited"]);
    wait_until("it queues", || resume.stderr_so_far().contains(&format!("waiting for run {holder}")));
    let waited = project.swarm(&["wait", run, "--timeout", "0.05"]);
    project.swarm(&["cancel", &holder]);
    assert_eq!((waited.code, &waited.report["status"]), (Some(3), &json!("running")), "{waited:?}");
    resume.wait().expect("failed");
}
