//! What a person does between two invocations of a run.

use crate::support::Project;

#[test]
fn an_edited_script_may_drop_an_input() {
    let project = Project::new();
    project.script_with("swarm.inputs { n = { type = 'integer' } } swarm.now()", &["--input", "n=2"]).value();
    for edited in ["swarm.inputs { m = { default = 1 } } swarm.now()", "swarm.now()"] {
        project.save(edited);
        assert_eq!(project.resume(&["--edited"]).expect("finished").report["effects"]["reused"], 1);
    }
    project.resume(&["--input", "n=3"]).expect("refused");
}

#[test]
fn a_file_made_after_the_script_found_none_is_not_overwritten() {
    let project = Project::new();
    let script = "swarm.workflow { allow = { write = 'a' } } swarm.fs.read('a', { try = true }) swarm.ask('?') swarm.fs.write('a', 'script')";
    let wait = project.script(script).expect("paused").report["waiting"][0]["id"].to_string();
    project.write("a", "person");
    project.swarm(&["answer", "last", &wait, "go"]);
    project.resume(&[]).expect("failed").error("conflict", "`a`");
    assert_eq!(project.read("a").unwrap(), "person");
}
