use crate::support::Project;

const CHECK: &str = "check=cat src/n; test $(cat src/n) = 3";

fn counting(body: &str) -> Project {
    Project::new().with("src/n", "0").with_worker("a", &format!("note edit; {body}; echo done"))
}

#[test]
fn nothing_lands_until_the_check_passes_and_more_rounds_go_on_from_the_last() {
    let project = counting("echo $(($(cat src/n) + 1)) > src/n");
    project.run_shipped("fix", &[CHECK, "rounds=2"], &[]).expect("failed").error("gate", "`--input rounds=4`");
    assert_eq!((project.read("src/n"), project.take_notes("a").len()), (Some("0".into()), 2));
    project.resume(&["--input", "rounds=4"]).expect("verified");
    assert_eq!((project.read("src/n"), project.take_notes("a").len()), (Some("3\n".into()), 1));
    project.run_shipped("fix", &[CHECK], &[]).expect("verified");
    assert_eq!(project.take_notes("a").len(), 0);
}

#[test]
fn it_stops_paying_when_the_failure_repeats_and_refuses_an_edited_test() {
    let project = counting("echo >> src/other");
    project.run_shipped("fix", &[CHECK, "rounds=9"], &[]).expect("failed").error("gate", "in the same way");
    assert_eq!((project.read("src/other"), project.take_notes("a").len()), (None, 2));
    counting("touch src/n_test.go")
        .run_shipped("fix", &[CHECK], &[])
        .expect("failed")
        .error("scope", "`src/n_test.go`, but may write `src/**`, less tests");
}

#[test]
fn every_command_of_the_check_counts_unless_it_says_otherwise() {
    let project = counting("echo 3 > src/n");
    project.run_shipped("fix", &["check=set +e; grep 3 src/n; test $? = 1"], &[]).expect("verified");
    assert_eq!(project.take_notes("a").len(), 0);
    project.run_shipped("fix", &["check=grep 3 src/n; echo exit $?"], &[]).expect("verified");
    assert_eq!(project.read("src/n"), Some("3\n".into()));
}
