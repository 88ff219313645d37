//! `swarm test --replay`.

use crate::support::Project;

const SCRIPT: &str = r#"swarm.workflow({ allow = { write = "out" }, gates = { made = { check = { "test", "-f", "out" } } } })
local said = swarm.exec({ "echo", "one" }).stdout
swarm.fs.write("out", said)
return said"#;

#[test]
fn an_edit_passes_only_if_the_recorded_run_bears_it_out() {
    let project = Project::new();
    project.script(SCRIPT).expect("verified");
    project.write("out", "changed since");
    let before = (project.snapshot(), project.effects());
    for (old, new, complaint) in [
        ("local said", "-- A comment.\nlocal said", None),
        ("\"one\"", "\"two\"", Some("its request changed: `argv`")),
        ("return said", "return said:upper()", Some("now returns \"ONE\\n\"")),
        ("return said", "error('broken')", Some("broken")),
        ("\"-f\"", "\"-s\"", Some("`made`")),
    ] {
        project.save(&SCRIPT.replace(old, new));
        let ran = project.swarm(&["test", "--replay", "last"]);
        let message = ran.report["tests"][0]["error"]["message"].as_str().unwrap_or_default();
        assert_eq!(ran.code, Some(complaint.is_some().into()), "{new}: {ran:?}");
        assert!(message.contains(complaint.unwrap_or_default()), "{new}: {message}");
    }
    assert_eq!((project.snapshot(), project.effects()), before);
}

#[test]
fn a_failed_run_replays_its_failure() {
    let project = Project::new();
    project.script("swarm.exec({ 'false' })").expect("failed");
    assert_eq!(project.swarm(&["test", "--replay", "last"]).code, Some(0));
    project.save("swarm.exec({ 'false' }, { try = true })");
    assert_eq!(project.swarm(&["test", "--replay", "last"]).code, Some(1));
}

#[test]
fn a_script_outside_the_project_finds_its_modules_as_it_did_in_the_run() {
    let project = Project::new().with("swarm.toml", "").with("lib/answer.lua", "return 42");
    assert_eq!(project.script("return (require('answer'))").value(), 42);
    assert_eq!(project.swarm(&["test", "--replay", "last"]).code, Some(0));
}
