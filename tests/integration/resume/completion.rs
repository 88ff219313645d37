//! The host decides the verdict, on the final revision.

use serde_json::json;

use super::bot::project;
use crate::support::{Project, wait_until};

fn gated(body: &str) -> String {
    format!(
        "swarm.workflow {{ allow = {{ write = {{ '**' }} }}, gates = {{ tests = {{ check = {{ 'grep', 'good', 'state' }} }} }} }}\n{body}"
    )
}

#[test]
fn a_claim_of_success_proves_nothing_and_the_value_is_kept() {
    let project = project().with("state", "bad");
    let script = gated("swarm.agent('done echo , all tests pass') return { status = 'verified' }");
    let ran = project.script(&script).expect("failed").error("gate", "tests");
    assert_eq!(ran.report["value"], json!({ "status": "verified" }));
    assert_eq!(ran.report["gates"]["tests"]["ok"], false);
}

#[test]
fn a_result_is_void_after_a_change_to_an_output() {
    let header =
        "swarm.workflow { allow = { write = 'dist/**' }, gates = { g = { check = { 'grep', 'good', 'dist/app' } } } }";
    for (first, change, status) in [
        ("good", "swarm.fs.write('dist/app', 'bad')", "failed"),
        ("good", "swarm.exec({ 'rm', '-r', 'dist' }, { write = 'dist/**' })", "failed"),
        ("bad", "swarm.fs.write('dist/app', 'good')", "verified"),
    ] {
        for pause in ["", "swarm.ask('Go on?')"] {
            let project = project().with(".gitignore", "dist/\n").with("dist/app", first);
            let mut ran = project.script(&format!("{header} swarm.gate('g') {change} {pause}"));
            if !pause.is_empty() {
                project.ok(&["answer", "last", "1", "yes"]);
                ran = project.resume(&[]);
            }
            ran.expect(status);
            assert_eq!(project.count_effects("gate"), 2, "{change} {pause}");
        }
    }
}

#[test]
fn what_an_isolate_did_to_outputs_decides_nothing() {
    let header =
        "swarm.workflow { allow = { write = 'dist/**' }, gates = { g = { check = { 'grep', 'good', 'dist/app' } } } }";
    for (real, other, status) in [("bad", "good", "failed"), ("good", "bad", "verified")] {
        for change in [
            "swarm.fs.write('dist/app', 'OTHER')",
            "swarm.exec({ 'sh', '-c', 'echo OTHER > dist/app' }, { write = 'dist/**' })",
        ] {
            let project = project().with(".gitignore", "dist/\n").with("dist/app", real);
            let change = change.replace("OTHER", other);
            project.script(&format!("{header} swarm.isolate(function() {change} swarm.gate('g') end)")).expect(status);
        }
    }
}

#[test]
fn a_pass_that_rests_on_an_isolates_layer_decides_nothing() {
    let header = "swarm.workflow { allow = { write = '**' }, gates = { g = { check = { 'test', '-e', 'dist/ok' } } } }
        local function build() swarm.exec { 'sh', '-c', 'mkdir dist; touch dist/ok' } end
        local function pass() assert(swarm.gate('g').ok) end
        local write = swarm.fs.write";
    for body in [
        "swarm.isolate(function() build() swarm.isolate(pass) end)",
        "swarm.isolate(function() build() write('code', 'new') pass() end) write('code', 'new')",
    ] {
        let project = project().with(".gitignore", "dist/\n");
        project.script(&format!("{header} {body}")).expect("failed").error("gate", "final revision");
    }
}

#[test]
fn a_gate_that_a_change_to_an_output_overtook_is_asked_again() {
    let judge = "grep -q good dist/app; bad=$?; echo began >&2; until test -e ~/go/on; do sleep 0.01; done";
    let check = format!("check = {{ 'sh', '-c', '{judge}; exit $bad' }}");
    let reviewer = format!(
        r#"{judge}; test $bad = 0 && ok=true || ok=false; echo '{{"ok":'$ok',"summary":"seen","concerns":[]}}'"#
    );
    for (gate, flags) in [(&*check, &["--stage"][..]), ("review = 'It is good.'", &[])] {
        let project = Project::new().with_agent("a", &reviewer).with(".gitignore", "dist/\n").with("dist/app", "good");
        let script = project.save(&format!(
            "swarm.workflow {{ allow = {{ write = {{ '**', 'dist/**' }} }}, gates = {{ g = {{ {gate} }} }} }}
            swarm.fs.write('code', 'new')
            local gate = swarm.spawn('gate', function() assert(swarm.gate('g').ok) end)
            swarm.exec {{ 'sh', '-c', 'until test -e ~/go/now; do sleep 0.01; done' }}
            swarm.fs.write('dist/app', 'bad') swarm.log('written') gate:await()"
        ));
        project.sh("mkdir ~/go");
        let run = project.start(&[&["script", &script], flags].concat());
        wait_until("the gate has looked", || project.sh("cat ../state/runs/*/logs/* || true").contains("began"));
        project.sh("touch ~/go/now");
        wait_until("the change is made", || run.stderr_so_far().contains("written"));
        project.sh("touch ~/go/on");
        run.wait().expect("failed").error("gate", "`g`");
        assert_eq!(project.count_effects("gate"), 2, "{gate}");
    }
}

#[test]
fn a_review_that_is_redone_is_asked_for_again() {
    let project = Project::new().with_agent("a", r#"echo '{"ok":true,"summary":"fine","concerns":[]}'"#);
    project.script("swarm.workflow { gates = { r = { review = 'It is fine.' } } }").expect("verified");
    project.resume(&["--redo", "1"]).expect("verified");
    project.resume(&[]).expect("verified");
    assert_eq!(project.count_effects("gate"), 2);
}

#[test]
fn a_pass_is_void_after_a_later_change() {
    let project = project().with("state", "good");
    project.script(&gated("assert(swarm.gate('tests').ok) swarm.fs.write('state', 'bad')")).expect("failed");
    assert_eq!(project.count_effects("gate"), 2);
}

#[test]
fn a_pass_inside_an_isolate_counts_only_once_its_change_has_landed() {
    let project = project().with("state", "bad");
    let attempt =
        "local change = swarm.isolate(function() swarm.fs.write('state', 'good') assert(swarm.gate('tests').ok) end)";
    project.script(&gated(attempt)).expect("failed");
    project.script(&gated(&format!("{attempt} swarm.apply(change)"))).expect("verified");
    assert_eq!(project.count_effects("gate"), 1);
}

#[test]
fn a_gate_is_not_run_twice_for_one_revision() {
    let project = project().with("state", "good");
    project.script(&gated("swarm.gate('tests') swarm.agent('reader')")).expect("verified");
    project.resume(&[]).expect("verified");
    assert_eq!(project.count_effects("gate"), 1);
}

#[test]
fn the_verdict_is_never_replayed() {
    let project = project().with("state", "good");
    project.script(&gated("swarm.gate('tests')")).expect("verified");
    project.write("state", "bad");
    project.resume(&[]).expect("failed");
    project.write("state", "good again");
    project.resume(&[]).expect("verified");
    project.resume_edited(&gated("").replace("'good'", "'better'")).expect("failed");
}

#[test]
fn the_latest_result_decides() {
    let project = project().with_program("flaky", "true");
    let script = "swarm.workflow { gates = { tests = { check = { 'flaky' } } } }
        assert(swarm.gate('tests').ok) swarm.ask('again?') assert(not swarm.gate('tests').ok)";
    let id = project.script(script).waits_for("question", "again?");
    let project = project.with_program("flaky", "false");
    project.ok(&["answer", "last", &id, "yes"]);
    project.resume(&[]).expect("failed").error("gate", "tests");
}

#[test]
fn redo_takes_back_a_pass() {
    let project = project().with_program("flaky", "true");
    project.script("swarm.workflow { gates = { tests = { check = { 'flaky' } } } }").expect("verified");
    let project = project.with_program("flaky", "false");
    project.resume(&["--redo", "1"]).expect("failed").error("gate", "tests");
}

#[test]
fn an_error_fails_the_run_though_its_gates_pass() {
    let project = project().with("state", "good");
    project.script(&gated("swarm.gate('tests') error('no')")).expect("failed").error("script", "no");
}
