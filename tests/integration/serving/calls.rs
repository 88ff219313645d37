//! What `swarm run` and `swarm goal` say when something is wrong.

use serde_json::json;

use crate::support::Project;

#[test]
fn a_missing_check_is_refused_before_any_call() {
    let make = "cat >/dev/null; cp /bin/true t/true; echo 'The check is now in place.'";
    let project = Project::new().with("t/other", "").with_agent("bot", make);
    for command in ["run", "goal"] {
        for check in ["crago test", "./t/true"] {
            let refused = project.swarm(&[command, "Go", "--check", check, "--write", "src/**"]);
            refused.expect("refused").error("invalid", "the check's program");
        }
    }
    project.swarm(&["goal", "Go", "--check", "t/true", "--protect", "t/**"]).expect("refused");
    assert_eq!(project.swarm(&["runs", "--all"]).report, json!([]));
    project.swarm(&["run", "Go", "--check", "./t/true", "--write", "t/**"]).expect("verified");
}

#[test]
fn an_error_cites_no_line_of_the_built_in_script() {
    let project = Project::new().with_agent("bot", "cat >/dev/null; touch stray; echo 'The file is now in place.'");
    let failed = project.swarm(&["run", "Go", "--write", "other"]).expect("failed");
    for error in [&failed.report["error"], &project.swarm(&["wait", "last"]).report["error"]] {
        assert_eq!(json!([error["kind"], error["file"], error["line"]]), json!(["scope", null, null]));
    }
}
