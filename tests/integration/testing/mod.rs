//! `swarm test`.

mod replay;
mod runner;

use crate::support::Project;

/// Runs one of the Lua files in this folder, all of whose tests must pass.
fn passes(name: &str, project: Project) -> Project {
    let source = std::fs::read(project.shipped(&format!("tests/integration/testing/{name}.lua"))).unwrap();
    let project = project.with("own_test.lua", source);
    let ran = project.plain(&["test", "--timeout", "1m"]);
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
    project
}

#[test]
fn stubs_go_through_the_real_judging() {
    passes("stubs", Project::new());
}

#[test]
fn time_is_virtual() {
    passes("clock", Project::new());
}

#[test]
fn a_test_reaches_nothing_of_the_users() {
    let project = Project::new().with_env("TOKEN", "the-real-token").with("kept.txt", "mine");
    let mark = format!("echo ran > '{}'", project.outside("mark").display());
    let project = passes("bounds", project.with_agent("real", &mark).with_program("publish", &mark));
    assert!(!project.outside("mark").exists());
    assert_eq!((project.read("kept.txt").as_deref(), project.read("new.txt")), (Some("mine"), None));
    assert_eq!(project.swarm(&["runs", "show", "last"]).code, Some(2), "no run is in the user's history");
}
