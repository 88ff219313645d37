//! An approval is for one request on one revision.

use crate::support::Project;

const HEADER: &str = "swarm.workflow { allow = { write = '**', external = { 'sh' } }, gates = { t = { check = { 'grep', '-q', 'good', 'a' } } } }
    local function act(line) swarm.exec({ 'sh', '-c', line }, { external = true }) end
    local function deploy() act('cp a ../deployed') end\n";
const GRANT: [&str; 2] = ["--allow", "external:sh"];

fn project() -> Project {
    Project::new().with("a", "good\n").with("b", "")
}

fn is_deployed(project: &Project) -> bool {
    project.outside("deployed").exists()
}

#[test]
fn it_is_asked_for_again_if_the_files_have_changed_and_says_which() {
    for (person, path) in [("echo more >> a", "`a`"), ("rm b", "`b`"), ("touch new", "`new`"), ("chmod +x b", "`b`")] {
        let project = project();
        project.script(&format!("{HEADER}deploy()")).waits_for("approval", "cp a");
        project.ok(&["approve", "last"]);
        project.sh(person);
        for _ in 0..2 {
            project.resume(&[]).waits_for("approval", &format!("since you were first asked, {path} changed"));
        }
        assert!(!is_deployed(&project));
        project.ok(&["approve", "last"]);
        project.sh("touch a");
        project.resume(&[]).expect("verified");
        assert!(is_deployed(&project));
    }
}

#[test]
fn a_live_run_asks_again_too() {
    let project = project();
    let run = project.begin(&format!("{HEADER}swarm.parallel {{ deploy, function() swarm.sleep('5m') end }}"), &[]);
    let first = project.await_wait();
    project.write("a", "broken\n");
    project.ok(&["approve", "last", &first]);
    crate::support::wait_until("it asks again", || run.stderr_so_far().contains("`a` changed"));
    assert!(!is_deployed(&project));
}

#[test]
fn a_grant_does_not_cover_what_a_person_changed_after_a_gate() {
    let in_isolate = "swarm.apply(swarm.isolate(function() swarm.fs.write('b', 'new') assert(swarm.gate('t').ok) end))";
    for before in ["assert(swarm.gate('t').ok)", in_isolate, "assert(swarm.gate('t').ok) act('echo more >> a')"] {
        let project = project();
        let script = format!("{HEADER}{before} swarm.ask('Go on?') swarm.fs.write('own', '') deploy()");
        let wait = project.script_with(&script, &GRANT).waits_for("question", "Go on?");
        project.ok(&["answer", "last", &wait, "yes"]);
        project.write("a", "broken\n");
        project.resume(&[]).waits_for("approval", "since gate `t` passed, `a`");
        project.ok(&["reject", "last"]);
        project.resume(&[]).expect("failed").error("rejected", "was rejected");
        assert!(!is_deployed(&project), "{before}");
    }
}

#[test]
fn nor_what_the_run_changed_until_the_gate_has_passed_again() {
    let script =
        |again| format!("{HEADER}swarm.gate('t') swarm.fs.write('b', '2') {again} act('echo more >> a') deploy()");
    project().script_with(&script(""), &GRANT).waits_for("approval", "since gate `t` passed, `b` changed");
    let project = project();
    project.script_with(&script("assert(swarm.gate('t').ok)"), &GRANT).expect("verified");
    assert!(is_deployed(&project));
}
