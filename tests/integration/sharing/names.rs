//! Running, listing and describing workflows by name, and `swarm init`.

use serde_json::json;

use super::{ok, refused, with_draft};
use crate::support::Project;

const GREET: &str = "local inputs = swarm.inputs {
      who = { type = 'string', description = 'Whom to greet' }, times = { type = 'integer', default = 2 } }
    swarm.workflow { description = 'Greets', limits = { agents = inputs.times + 1 } }
    return inputs.who";

#[test]
fn the_projects_workflows_come_before_drafts_and_built_in_ones() {
    let project =
        with_draft(Project::new().with("workflows/tour.lua", "return 'mine'").with("workflows/greet.lua", GREET))
            .with("workflows/broken.lua", "if then")
            .with("workflows/greet_test.lua", "return 1")
            .with("tour/a-folder-is-no-script", "");
    ok(&project, &["draft", "add", "d", "only", "--lua", "return 'drafted'"]);
    assert_eq!(project.swarm(&["script", "tour"]).value(), "mine");
    assert_eq!(project.swarm(&["script", "d"]).value(), "drafted");
    assert_eq!(project.script("return swarm.call('d')").value(), "drafted");
    refused(&project, &["script", "gret"], "did you mean `greet`");
    refused(&project, &["script", "team/x"], "names no library `team`");

    let listed = ok(&project, &["list"])["workflows"].as_array().unwrap().clone();
    let names: Vec<_> = listed.iter().map(|one| json!([one["name"], one["origin"]])).take(4).collect();
    assert_eq!(json!(names), json!([["broken", "project"], ["greet", "project"], ["tour", "project"], ["d", "draft"]]));
    assert!(listed[0]["problem"].as_str().unwrap().contains("syntax error"));
    assert_eq!(listed[1]["description"], "Greets");
    for built_in in &listed[4..] {
        let hidden = (built_in["name"] == "tour").then_some("hidden by the project one");
        assert_eq!(built_in["problem"].as_str(), hidden, "{built_in}");
    }
}

#[test]
fn help_shows_a_workflows_inputs_and_runs_nothing() {
    let project = Project::new().with("workflows/greet.lua", GREET);
    assert_eq!(
        project.plain(&["script", "greet", "--help"]).stdout,
        "Greets\n\nUsage: swarm script greet --input who=STRING\n\nInputs:\n  --input times=INTEGER  (default: 2)\n  \
         --input who=STRING  (required)\n      Whom to greet\n"
    );
    assert!(project.plain(&["script", "--help"]).stdout.contains("--dry-run"));
    assert!(project.plain(&["script", "goal", "--help"]).stdout.contains("--input checks=ARRAY  (default: [])"));
    refused(&project, &["resume", "last"], "no run");
}

#[test]
fn init_gives_a_workflow_that_runs_and_overwrites_nothing() {
    let project = Project::new().with(".luarc.json", "{}");
    assert_eq!(ok(&project, &["init"])["kept"], json!([".luarc.json"]));
    assert!(project.read(".swarm/types/swarm.lua").unwrap().contains("function swarm.exec"));
    assert!(project.read(".swarm/types/std/schema.lua").is_some());
    let greeting = project.swarm(&["script", "hello", "--input", "name=Ada"]).value();
    assert_eq!(greeting, "Hello, Ada. Files here: 4.");
    ok(&project, &["test"]);

    project.write("swarm.toml", "# Mine.");
    project.sh("rm workflows/hello_test.lua");
    let before = project.snapshot();
    assert_eq!(ok(&project, &["init"])["written"], json!([]));
    assert!(project.snapshot() == before);
}
