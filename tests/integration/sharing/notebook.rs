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
