//! The Lua API, its sandbox, and bad input.

use serde_json::json;

use crate::support::Project;

#[test]
fn the_tour_is_verified_and_leaves_the_checkout_as_it_was() {
    let project = Project::new().with("a.txt", "one\ntwo\n").committed();
    let before = project.snapshot();
    let run = project.swarm(&["script", &project.shipped("workflows/tour.lua")]).expect("verified");
    assert_eq!(run.report["effects"]["failed"], json!(1));
    assert!(run.stderr.contains("1 of this folder's 1 files hold 2 lines"), "{}", run.stderr);
    assert_eq!(project.snapshot(), before);
}
