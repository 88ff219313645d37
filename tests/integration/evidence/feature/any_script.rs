//! The proofs that `feature` rests on are the host's, so they hold for a script that checks nothing itself.

use super::{Team, spec};
use crate::support::Project;

#[test]
fn an_author_does_not_review_and_a_change_or_a_timeout_voids_a_review() {
    let header = |timeout: u32| {
        format!(
            "swarm.workflow {{ allow = {{ write = '**' }}, gates = {{ review = {{ review = 'good', timeout = {timeout} }} }} }}"
        )
    };
    let team = Team::new(
        &spec(),
        "final) if has stall; then verdict true; sleep 600; elif has later; then verdict false; else verdict true; fi;;",
    );
    let write = "swarm.agent('Task: slice one', { write = '**', pool = 'a' }) assert(swarm.gate('review').ok)";
    team.0
        .script(&format!("{} {write} swarm.fs.write('one.txt', 'later')", header(600)))
        .expect("failed")
        .error("gate", "said no");
    assert_eq!(team.0.sh("cat ~/.a/calls; head -n 1 ~/.b/calls"), "slice one\nfinal\n");
    team.0
        .script(&format!("{} swarm.fs.write('one.txt', 'stall')", header(2)))
        .expect("failed")
        .error("gate", "could not pass");
}

#[test]
fn an_agent_writes_neither_outside_its_scope_nor_into_swarms_state() {
    let script = "swarm.workflow { allow = { write = '**' } } swarm.agent('work', { write = 'mine' })";
    let through = |target: &str| format!("mkdir -p mine; ln -sf {target} mine/link; echo mine > mine/link; echo wrote");
    let project = Project::new().with("theirs", "theirs").with_agent("a", &through("../theirs"));
    project.script(script).expect("failed").error("scope", "theirs");
    assert_eq!(project.sh("ls; cat theirs"), "theirs\ntheirs");

    let project = Project::new().with_agent("a", &through("../../state/planted"));
    assert_eq!(project.script(script).report["usage"]["agents"], 1);
    assert!(!project.state.join("planted").exists());
}

#[test]
fn a_later_change_or_a_later_failure_revokes_a_pass() {
    let project = Project::new().with_program("flaky", "true");
    let header = "swarm.workflow { allow = { write = '**' } } swarm.add_gate('g', { check = { 'sh', '-c', 'flaky && test ! -e bad' } })";
    let paused =
        project.script(&format!("{header} assert(swarm.gate('g').ok) swarm.ask('?') swarm.gate('g')")).expect("paused");
    project.swarm(&["answer", "last", &paused.report["waiting"][0]["id"].to_string(), "yes"]);
    let project = project.with_program("flaky", "false");
    project.resume(&[]).expect("failed").error("gate", "does not pass");
    let project = project.with_program("flaky", "true");
    project
        .script(&format!("{header} assert(swarm.gate('g').ok) swarm.fs.write('bad', '')"))
        .expect("failed")
        .error("gate", "does not pass");
}

#[test]
fn no_statement_ends_a_run_and_the_blocker_is_named() {
    let project = Project::new().with_agent("a", r#"echo '{"status":"verified","gates":{"built":{"ok":true}}}'"#);
    let script =
        "swarm.add_gate('built', { check = { 'test', '-e', 'built' } }) return swarm.json.decode(swarm.agent('build'))";
    project.script(script).expect("failed").error("gate", "`built`");
    let report = project.evidence_of("last");
    assert!(report["holds"] == false && report["unproven"][1]["subject"] == "built", "{report}");
}
