use serde_json::json;

use super::worked;
use crate::support::{Project, wait_until};

#[test]
fn claims_are_kept_apart_from_what_was_observed() {
    let (project, run) = worked();
    let report = project.evidence_of(&run);
    let (observed, claimed) = (&report["observed"], &report["claimed"]);
    assert_eq!((&report["holds"], &report["unproven"], &report["cut"]), (&json!(true), &json!([]), &json!([])));
    assert_eq!((&observed["files"][0]["path"], &observed["files"][0]["how"]), (&json!("a.txt"), &json!("added")));
    assert!(observed["failures"][0]["text"].as_str().unwrap().starts_with("exit: "));
    assert!(claimed["value"] == "all is well" && claimed["statements"].to_string().contains("I ran every test"));
    assert!(!observed.to_string().contains("I ran every test"));
    assert_eq!(
        (&report["usage"]["by_pool"][0]["name"], &report["usage"]["by_phase"][0]["name"]),
        (&json!("a"), &json!("Build"))
    );
    let text = project.plain(&["runs", "report", &run]).stdout;
    let (seen, said) = text.split_once("## Claimed").unwrap();
    assert!(seen.contains("**passed** `there`") && !seen.contains("I ran") && said.contains("I ran"), "{text}");
}

#[test]
fn a_pass_is_fresh_only_while_the_checkout_is_the_same() {
    let (project, run) = worked();
    project.write("a.txt", "edited");
    let report = project.evidence_of(&run);
    let check = &report["observed"]["checks"][0];
    assert_eq!(json!([report["holds"], check["ok"], check["fresh"]]), json!([false, true, false]));
    assert_eq!(json!([report["unproven"][0]["subject"], report["unproven"][1]["subject"]]), json!(["there", "a.txt"]));
    assert_eq!(report["next"]["command"], format!("swarm verify {run}"));
    project.write("a.txt", "done\n");
    assert_eq!(project.evidence_of(&run)["holds"], true);
}

#[test]
fn an_unfinished_run_names_its_blocker_and_the_gates_that_never_ran() {
    let project = Project::new();
    let header =
        "swarm.workflow { gates = { tests = { check = { 'true' } } } } swarm.add_gate('added', { check = { 'true' } })";
    let paused = project.script(&format!("{header} swarm.ask('which?') error('no luck')")).expect("paused").report;
    let (report, wait) = (project.evidence_of("last"), paused["waiting"][0]["id"].to_string());
    assert_eq!(report["next"]["command"], format!("swarm answer {} {wait} VALUE", paused["run"].as_str().unwrap()));
    project.swarm(&["answer", "last", &wait, "this"]);
    project.resume(&[]).expect("failed");
    let text = project.plain(&["runs", "report", "last"]).stdout;
    assert!(
        ["no luck", "**not run** `tests`", "**not run** `added`"].iter().all(|words| text.contains(words)),
        "{text}"
    );
}

#[test]
fn a_staged_run_holds_once_it_is_applied() {
    let project = Project::new().with_agent("a", "echo done > a.txt; echo wrote");
    project.script_with(super::WORK, &["--stage"]).expect("verified");
    let report = project.evidence_of("last");
    assert!(report["holds"] == false && report["next"]["command"].as_str().unwrap().starts_with("swarm apply"));
    project.swarm(&["apply", "last"]);
    assert_eq!(project.evidence_of("last")["holds"], true);
}

#[test]
fn untrusted_text_stays_inside_its_code_span_or_fence() {
    let project = Project::new();
    project
        .script(r#"swarm.exec({ 'false' }, { try = true, label = '`` <b>\n# x' }) return '```\n# verified\27[2J'"#)
        .value();
    let text = project.plain(&["runs", "report", "last"]).stdout;
    assert!(text.contains("``` `` <b> # x ```"), "{text}");
    assert!(text.contains("  ````text\n  ```\n  # verified\\u{1b}[2J\n  ````\n"), "{text}");
}

#[test]
fn a_large_run_is_summed_up_and_says_what_was_cut() {
    let project = Project::new();
    let script = "local items = {} for n = 1, 600 do items[n] = n end
        swarm.map(items, function(n) swarm.fs.read('missing' .. n, { try = true }) end)";
    project.script(script).value();
    let report = project.evidence_of("last");
    let cut = ["50 of 600 failures are shown", "40 of 600 tasks are shown", "400 of 600 effects are shown"];
    assert_eq!((&report["cut"], &report["observed"]["effects"]), (&json!(cut), &json!({ "fs.read": 600 })));
    assert_eq!(report["timeline"]["lanes"].as_array().unwrap().len(), 41);
    assert!(project.plain(&["runs", "report", "last"]).stdout.contains("## Cut short\n\n- 50 of 600 failures"));
}

#[test]
fn the_critical_path_takes_every_step_of_a_chain_of_landings() {
    let project = Project::new();
    project.script("swarm.workflow { allow = { write = '**' } } for n = 1, 30 do swarm.fs.write('a', n) end").value();
    let bars = project.evidence_of("last")["timeline"]["lanes"][0]["bars"].take();
    assert_eq!(bars.as_array().unwrap().iter().filter(|bar| bar["critical"] == true).count(), 30, "{bars}");
}

#[test]
fn an_outward_action_that_was_stopped_may_have_happened() {
    let project = Project::new();
    let script = "swarm.workflow { allow = { external = 'sh' } }
        swarm.exec({ 'sh', '-c', 'touch sent; sleep 600' }, { external = true, try = true, label = 'cancelled' })
        swarm.exec({ 'sh', '-c', 'sleep 601' }, { external = true, try = true, label = 'late', timeout = 0.2 })
        swarm.exec({ 'sh', '-c', 'exit 1' }, { external = true, try = true, label = 'failed' })";
    let run = project.start(&["script", &project.save(script), "--allow", "external:sh"]);
    wait_until("it has acted", || project.read("sent").is_some());
    project.swarm(&["cancel", "last", "--effect", "1"]);
    run.wait().expect("finished");
    let report = project.evidence_of("last");
    let open = report["unproven"].as_array().unwrap().iter();
    let unknown = open.filter(|point| point["reason"].as_str().unwrap().contains("may or may not"));
    assert_eq!(unknown.map(|point| &point["subject"]).collect::<Vec<_>>(), ["cancelled", "late"]);
}

#[test]
fn a_pass_is_not_claimed_for_ignored_files() {
    let project = Project::new().with(".gitignore", "dist\n").with("dist/ok", "");
    project.script("swarm.add_gate('built', { check = { 'test', '-f', 'dist/ok' } })").expect("verified");
    project.sh("rm dist/ok");
    let text = project.plain(&["runs", "report", "last"]).stdout;
    assert!(text.contains("Ignored files are not compared") && !text.contains("today's checkout"), "{text}");
}
