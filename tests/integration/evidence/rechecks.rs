use serde_json::json;

use super::worked;
use crate::support::Project;

#[test]
fn verify_judges_todays_checkout_and_the_report_takes_its_result() {
    let (project, run) = worked();
    project.write("b.txt", "unrelated");
    let again = project.swarm(&["verify", &run]).expect("verified").report;
    let report = project.evidence_of(&run);
    assert_eq!(json!([report["holds"], report["observed"]["checks"][0]["rechecked_by"]]), json!([true, again["run"]]));
    assert_eq!(again["usage"]["agents"], 0);
    project.write("a.txt", "broken");
    project.swarm(&["verify", &run]).expect("failed").error("gate", "there");
}

#[test]
fn a_later_failure_on_the_same_revision_revokes_the_pass() {
    let project = Project::new().with_program("flaky", "true");
    let first = project.script("swarm.add_gate('found', { check = { 'flaky' } })").expect("verified").report;
    let (project, run) = (project.with_program("flaky", "false"), first["run"].as_str().unwrap());
    project.swarm(&["verify", run]).expect("failed");
    let report = project.evidence_of(run);
    let check = &report["observed"]["checks"][0];
    assert_eq!(json!([report["holds"], check["ok"], check["fresh"]]), json!([false, false, true]));
}

#[test]
fn an_added_check_keeps_all_its_options_and_needs_its_grants_again() {
    let project = Project::new().with("sub/x", "").with_env("TOKEN", "hunter22");
    let script = r#"swarm.workflow { allow = { secrets = { 'TOKEN' } } }
        swarm.add_gate('odd "]] name', {
          check = { 'sh', '-ec', 'test "$(cat)$V" = "$1" -a -n "$TOKEN"; echo 1 >> x', 'sh', 'a\'\n\255"\\' },
          stdin = "a'\n\255", env = { V = '"\\' }, cwd = 'sub', scratch = 'sub/x', secrets = { 'TOKEN' } })"#;
    let first = project.script_with(script, &["--allow", "secret:TOKEN"]).expect("verified").report;
    let run = first["run"].as_str().unwrap();
    project.swarm(&["verify", run]).expect("refused").error("denied", "--allow secret:TOKEN");
    project.write("other", "");
    project.swarm(&["verify", run, "--allow", "secret:TOKEN"]).expect("verified");
    assert_eq!(project.evidence_of(run)["holds"], true);
    project.script("swarm.add_gate('slow', { check = { 'sleep', '600' }, timeout = 1 })").expect("failed");
    project.swarm(&["verify", "last"]).expect("failed").error("gate", "1.0s");
}

#[test]
fn retired_gates_are_not_run_and_a_run_without_checks_is_refused() {
    let project = Project::new();
    let script = "swarm.add_gate('old', { check = { 'false' } }) swarm.ask('?') swarm.steering() error('stop')";
    let wait = project.script(script).expect("paused").report["waiting"][0]["id"].to_string();
    project.swarm(&["steer", "last", "--replace", "another aim"]);
    project.swarm(&["answer", "last", &wait, "yes"]);
    project.resume(&[]).expect("failed");
    project.swarm(&["verify", "last"]).expect("refused").error("invalid", "nothing to run again");
}

#[test]
fn last_names_the_same_work_after_a_verify_so_a_second_one_can_revoke_its_pass() {
    let project = Project::new().with_program("flaky", "true");
    let first = project.script("swarm.add_gate('found', { check = { 'flaky' } })").expect("verified").report;
    project.swarm(&["verify", "last"]).expect("verified");
    let project = project.with_program("flaky", "false");
    project.swarm(&["verify", "last"]).expect("failed");
    let report = project.evidence_of("last");
    assert_eq!(json!([report["run"], report["holds"]]), json!([first["run"], false]));
    assert_eq!(project.swarm(&["runs", "export", "last", "../out"]).report["run"], first["run"]);
}

#[test]
fn diff_and_undo_reach_the_work_that_a_verify_checked() {
    let (project, _) = worked();
    project.swarm(&["verify", "last"]).expect("verified");
    assert!(project.plain(&["runs", "diff", "last"]).stdout.contains("+done"));
    assert_eq!(project.swarm(&["undo", "last"]).report["restored"], json!(["a.txt"]));
    assert_eq!(project.read("a.txt"), None);
}

#[test]
fn a_verify_neither_hides_an_unfinished_run_from_resume_nor_passes_a_staged_one() {
    let header =
        "swarm.workflow { allow = { write = '**' }, gates = { g = { check = { 'test', '!', '-e', 'bad' } } } }";
    let project = Project::new();
    let paused = project.script(&format!("{header} swarm.ask('Go on?')")).expect("paused");
    project.swarm(&["verify", "last"]).expect("verified");
    assert_eq!(project.resume(&[]).expect("paused").report["run"], paused.report["run"]);

    project.script_with(&format!("{header} swarm.fs.write('bad', '')"), &["--stage"]).expect("failed");
    project.swarm(&["verify", "last"]).refused("is staged");
    project.ok(&["apply", "last"]);
    project.swarm(&["verify", "last"]).expect("failed");
}

#[test]
fn last_stays_the_newest_work_after_a_verify_of_an_older_run() {
    let header = "swarm.workflow { allow = { write = '**' }, gates = { g = { check = { 'true' } } } }";
    let project = Project::new();
    let [old, new] = ["old", "new"].map(|file| {
        project.script(&format!("{header} swarm.fs.write('{file}', '') swarm.ask('Go on?')")).report["run"].clone()
    });
    project.swarm(&["verify", old.as_str().unwrap()]).expect("verified");
    assert_eq!(project.resume(&[]).expect("paused").report["run"], new);
    assert_eq!(project.ok(&["undo", "last"])["restored"], json!(["new"]));
}
