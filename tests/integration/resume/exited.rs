//! An agent that has exited has been paid, whatever becomes of its host.

use std::time::Duration;

use rustix::process::Signal;

use super::bot::{WRITES, project};
use crate::support::{Project, wait_until};

fn await_exit(project: &Project) {
    wait_until("the agent has exited", || !project.processes().iter().any(|line| line.contains("/bot")));
    // Its keeper needs a moment to see that, and tells nobody but the host.
    std::thread::sleep(Duration::from_millis(500));
}

#[test]
fn a_kill_just_after_the_exit_costs_no_second_call() {
    let project = project().with("gone", "");
    let script = format!("{WRITES}local it = swarm.agent('a echo new > f; rm gone; echo \" done\"', W) return it.text");
    assert_eq!(project.crash_at("agent:1", &["script", &project.save(&script)]).code, None);
    project.ok(&["gc"]);
    let run = project.resume(&[]);
    assert_eq!(run.report["usage"]["agents"], 1);
    assert_eq!(
        (run.value(), project.take_calls(), project.sh("ls; cat f")),
        ("a done".into(), "a".into(), "f\nnew\n".into())
    );
    project.ok(&["doctor", "--store"]);
}

#[test]
fn a_failure_or_a_verdict_is_kept_too() {
    let verdict = r#"echo call >> ~/.bot/calls; echo '{"ok":false,"summary":"no","concerns":[]}'"#;
    let (failing, judging) = (project(), Project::new().with_agent("bot", verdict));
    for (project, script, kind) in [
        (failing, "swarm.agent('call exit 3')", "exit"),
        (judging, "swarm.workflow { gates = { r = { review = 'good' } } }", "gate"),
    ] {
        project.crash_at("agent:1", &["script", &project.save(script)]);
        assert_eq!(project.resume(&[]).expect("failed").report["error"]["kind"], kind);
        assert_eq!(project.take_calls(), "call");
    }
}

#[test]
fn a_repair_that_was_due_or_done_is_made_once() {
    let agent = "if grep -q 'Answer again'; then echo repair >> ~/.bot/calls; echo 7; else echo call >> ~/.bot/calls; touch f; echo seven; fi";
    for turn in [1, 2] {
        let project = Project::new().with_agent("bot", agent);
        let script = format!("{WRITES}W.schema = {{ type = 'integer' }} return swarm.agent('count', W).value");
        project.crash_at(&format!("agent:{turn}"), &["script", &project.save(&script)]);
        assert_eq!((project.resume(&[]).value(), project.take_calls()), (7.into(), "call repair".into()));
        assert!(project.read("f").is_some());
    }
}

#[test]
fn a_host_that_never_heard_of_the_exit_leaves_the_result_with_its_secrets_masked() {
    let project = project().with_env("KEY", "swordfish-1");
    let script = "swarm.workflow { allow = { secrets = { 'KEY' } } } return swarm.agent('a echo \" $KEY\"', { secrets = { 'KEY' } }).text";
    project.set("hold-a", "");
    let run = project.begin(script, &["--allow", "secret:KEY"]);
    project.await_call("a");
    run.signal(Signal::STOP);
    project.unset("hold-a");
    await_exit(&project);
    project.kill(run);
    assert_eq!(project.sh("grep -rl swordfish ../state || true"), "");
    assert_eq!((project.resume(&[]).value(), project.take_calls()), ("a [redacted]".into(), "a".into()));
}

#[test]
fn a_secret_that_is_part_of_the_json_does_not_break_the_record() {
    let script = "swarm.workflow { allow = { secrets = { 'PIN', 'FLAG', 'KEY' } } }
        local it = swarm.agent('x', { secrets = { 'PIN', 'FLAG', 'KEY' }, schema = { type = 'object' } }).value
        return ('%d %s %s'):format(it.n // 10000, it.ok == false, it.text)";
    let agent = r#"echo call >> ~/.bot/calls; echo "{\"n\":1$PIN,\"ok\":$FLAG,\"text\":\"$KEY $PIN\"}""#;
    let project = Project::new().with_agent("bot", agent);
    let project = project.with_env("PIN", "4821").with_env("FLAG", "false").with_env("KEY", "swordfish");
    let grants = ["--allow", "secret:PIN", "--allow", "secret:FLAG", "--allow", "secret:KEY"];
    project.crash_at("agent:1", &[&["script", &project.save(script)], &grants[..]].concat());
    assert_eq!(project.resume(&[]).value(), "1 true [redacted] [redacted]");
    assert_eq!((project.take_calls(), project.sh("grep -rl swordfish ../state || true")), ("call".into(), "".into()));
}

/// | What one suspension counts against a deadline | 200 ms |
#[test]
fn time_in_which_the_host_is_suspended_counts_against_nothing() {
    for has_exited in [true, false] {
        let project = project();
        let script = "swarm.workflow { limits = { time = 2 } } swarm.agent('a', { timeout = 2, idle = 2 })
            swarm.exec({ 'true' }) swarm.ask('Go on?') swarm.exec({ 'true' })";
        project.set("hold-a", "");
        let run = project.begin(script, &[]);
        project.await_call("a");
        run.signal(Signal::STOP);
        has_exited.then(|| project.unset("hold-a"));
        std::thread::sleep(Duration::from_millis(2500));
        run.signal(Signal::CONT);
        std::thread::sleep(Duration::from_millis(100));
        (!has_exited).then(|| project.unset("hold-a"));
        let wait = run.wait().waits_for("question", "Go on?");
        project.ok(&["answer", "last", &wait, "yes"]);
        project.resume(&[]).expect("finished");
    }
}

#[test]
fn a_review_of_another_change_is_not_taken_for_that_of_the_present_one() {
    let verdict =
        r#"ok=$(grep -q '^+mine' && echo false || echo true); echo "{\"ok\":$ok,\"summary\":\"\",\"concerns\":[]}""#;
    let project = Project::new().with_agent("bot", verdict);
    let script = |text| {
        format!(
            "swarm.workflow {{ allow = {{ write = 'f' }}, gates = {{ r = {{ review = 'good' }} }} }} swarm.fs.write('f', '{text}')"
        )
    };
    project.crash_at("agent:1", &["script", &project.save(&script("first"))]);
    project.resume_edited(&script("mine")).expect("failed").error("gate", "said no");
}
