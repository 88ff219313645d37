//! What `swarm draft run` reuses.

use super::{counts, ok, refused, with_draft};
use crate::support::{Project, Ran, wait_until};

fn run(project: &Project) -> Ran {
    project.swarm(&["draft", "run", "d"]).expect("finished")
}

fn shell_step(project: &Project, verb: &str, step: &str, script: &str) {
    ok(project, &["draft", verb, "d", step, "--write", "out/**", "--", "sh", "-c", script]);
}

#[test]
fn a_changed_workspace_starts_afresh_and_says_so() {
    let project = with_draft(Project::new().with("in", "one"));
    shell_step(&project, "add", "copy", "mkdir -p out; cat in >> out/copy");
    let first = run(&project);
    assert_eq!((counts(&first), counts(&run(&project))), ((1, 0), (0, 1)));

    project.write("in", "two");
    let again = run(&project);
    assert!(again.stderr.contains("starts afresh"), "{}", again.stderr);
    assert_ne!(again.report["run"], first.report["run"]);
    assert_eq!(project.read("out/copy").unwrap(), "onetwo");

    project.sh("rm -r out");
    assert_eq!(counts(&run(&project)), (1, 0));
    assert_eq!(counts(&project.swarm(&["draft", "run", "d", "--fresh"])), (1, 0));
}

#[test]
fn a_step_that_is_changed_back_runs_again() {
    let project = with_draft(Project::new());
    ok(&project, &["draft", "add", "d", "look", "--", "true"]);
    for (verb, word) in [("add", "a"), ("set", "b"), ("set", "a"), ("set", "b")] {
        shell_step(&project, verb, "write", &format!("mkdir -p out; printf {word} > out/f"));
        assert_eq!(counts(&run(&project)), if verb == "add" { (2, 0) } else { (1, 1) });
        assert_eq!(project.read("out/f").unwrap(), word);
    }
}

#[test]
fn a_killed_run_is_not_paid_for_twice() {
    let project = with_draft(Project::new().with("out/old", "old"));
    shell_step(&project, "add", "first", "rm out/old; mkdir out/new; echo once >> out/new/f");
    ok(&project, &["draft", "add", "d", "wait", "--", "sleep", "600"]);
    let running = project.start(&["draft", "run", "d"]);
    wait_until("the second step runs", || project.processes().iter().any(|process| process.starts_with("sleep 600")));
    refused(&project, &["draft", "run", "d"], "still running");
    drop(running);

    ok(&project, &["draft", "set", "d", "wait", "--", "true"]);
    assert_eq!(counts(&run(&project)), (1, 1));
    assert_eq!(project.read("out/new/f").unwrap(), "once\n");
}

#[test]
fn a_failed_step_is_put_right_alone_and_inputs_come_with_each_run() {
    let project = with_draft(Project::new());
    let header = "local inputs = swarm.inputs { word = { type = 'string' } }";
    ok(&project, &["draft", "header", "d", "--lua", header]);
    ok(&project, &["draft", "add", "d", "say", "--lua", "steps.say = swarm.exec { 'printf', inputs.word }"]);
    ok(&project, &["draft", "add", "d", "last", "--write", "out/**", "--", "false"]);
    project.swarm(&["draft", "run", "d", "--input", "word=hi"]).expect("failed");
    ok(
        &project,
        &["draft", "set", "d", "last", "--lua", "return swarm.exec({ 'printf', steps.say.stdout .. '!' }).stdout"],
    );
    refused(&project, &["draft", "run", "d"], "--input word");
    let ran = project.swarm(&["draft", "run", "d", "--input", "word=hi"]);
    assert_eq!((counts(&ran), ran.value()), ((1, 1), "hi!".into()));
}

#[test]
fn an_install_serves_a_step_that_is_added_later() {
    let project = with_draft(Project::new());
    let install = "mkdir node_modules; mktemp -u XXXXXXXXXX | tee node_modules/made";
    ok(&project, &["draft", "add", "d", "install", "--", "sh", "-c", install]);
    run(&project);
    let same = "return swarm.exec({ 'cat', 'node_modules/made' }).stdout == steps.install.stdout";
    ok(&project, &["draft", "add", "d", "use", "--lua", same]);
    assert_eq!(run(&project).value(), true);
}

/// Its first step pays an agent, which appends to `out/paid`.
fn with_paid_step() -> Project {
    let agent = "cat > /dev/null; mkdir -p out; printf x >> out/paid; echo I did the work.";
    let project = with_draft(Project::new().with_agent("helper", agent));
    ok(&project, &["draft", "add", "d", "pay", "--write", "out/**", "--prompt", "Work."]);
    project
}

fn add_external(project: &Project, script: &str) {
    let header = "swarm.workflow { allow = { write = 'out/**', external = { 'sh' } } }";
    ok(project, &["draft", "header", "d", "--lua", header]);
    let step = format!("swarm.exec({{ 'sh', '-c', '{script}' }}, {{ external = true, label = 'send' }})");
    ok(project, &["draft", "add", "d", "send", "--lua", &step]);
}

const GRANTED: [&str; 5] = ["draft", "run", "d", "--allow", "external:sh"];

#[test]
fn an_outward_action_is_repeated_only_when_asked() {
    let project = with_draft(Project::new());
    add_external(&project, "printf x >> ../sent");
    let sent = || std::fs::read_to_string(project.outside("sent")).unwrap();
    // One that only waited for approval has done nothing.
    project.swarm(&["draft", "run", "d"]).expect("paused");
    project.write("notes", "a");
    assert!(project.swarm(&GRANTED).expect("finished").stderr.contains("starts afresh"));

    project.write("notes", "b");
    refused(&project, &GRANTED, "could repeat the outward action `send`");
    ok(&project, &[&GRANTED[..], &["--reuse"]].concat());
    assert_eq!(sent(), "x");
    let fresh = ok(&project, &[&GRANTED[..], &["--fresh"]].concat());
    assert_eq!(sent(), "xx");

    ok(&project, &["runs", "delete", fresh["run"].as_str().unwrap(), "--yes"]);
    refused(&project, &GRANTED, "add `--fresh`");
    assert_eq!(sent(), "xx");
}

#[test]
fn a_changed_workspace_is_not_paid_for_again_unasked() {
    let project = with_paid_step();
    run(&project);
    ok(&project, &["draft", "export", "d", "flow.lua"]);
    refused(&project, &["draft", "run", "d"], "could repeat the agent calls");

    project.sh("rm -r out");
    shell_step(&project, "add", "look", "test -f flow.lua");
    assert_eq!(counts(&project.swarm(&["draft", "run", "d", "--reuse"]).expect("finished")), (1, 1));
    assert_eq!(counts(&run(&project)), (0, 2));
    assert_eq!(project.read("out/paid").unwrap(), "x");
}

#[test]
fn what_its_own_external_wrote_is_no_change_also_after_a_resume() {
    let project = with_paid_step();
    add_external(&project, "printf y >> out/paid; echo 2 > version");
    shell_step(&project, "add", "after", "printf z >> out/paid");
    project.swarm(&["draft", "run", "d"]).expect("paused");
    ok(&project, &["approve", "last"]);
    project.resume(&[]).expect("finished");
    shell_step(&project, "add", "look", "test -f version");
    assert_eq!(counts(&run(&project)), (1, 3));
    assert_eq!(project.read("out/paid").unwrap(), "xyz");
}

#[test]
fn an_edit_made_during_a_run_is_a_change_even_if_an_external_follows() {
    for external in [false, true] {
        let project = with_draft(Project::new().with("f", "good"));
        ok(&project, &["draft", "add", "d", "look", "--", "grep", "good", "f"]);
        ok(&project, &["draft", "add", "d", "wait", "--lua", "swarm.exec({ 'sleep', '600' }, { try = true })"]);
        if external {
            add_external(&project, "true");
        }
        let running = project.start(&GRANTED);
        wait_until("it waits", || project.processes().iter().any(|process| process.starts_with("sleep 600")));
        project.write("f", "bad");
        ok(&project, &["cancel", "last", "--effect", "2"]);
        running.wait().expect("finished");
        if external {
            refused(&project, &GRANTED, "the workspace has changed");
        } else {
            project.swarm(&GRANTED).expect("failed").error("exit", "grep");
        }
    }
}
