//! The checkout between invocations: work that has gone, undo, and staged runs.

use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::Project;

const TWO_WRITERS: &str = "swarm.agent('a echo new > a', W) swarm.agent('b echo new > b; rm c', W)";

fn committed() -> Project {
    project().with("a", "old\n").with("c", "old\n").with("notes", "old\n").committed()
}

fn after_two_writers() -> Project {
    let project = committed();
    project.script(&format!("{WRITES}{TWO_WRITERS}")).expect("finished");
    project.take_calls();
    project
}

#[test]
fn work_that_has_gone_is_landed_again_only_when_asked() {
    let project = after_two_writers();
    project.sh("git stash -qu");
    project.resume(&[]).refused("`--reland`");
    project.resume(&["--preview", "--reland"]).noted("no longer there");
    assert_eq!(project.sh("git status --porcelain"), "");
    project.resume(&["--reland"]).expect("finished");
    assert_eq!(project.sh("git status --porcelain"), " M a\n D c\n?? b\n");
    project.resume(&[]).expect("finished");
    assert_eq!(project.take_calls(), "");
    assert_eq!(project.ok(&["undo", "last"]), json!({ "restored": ["a", "b", "c"], "refused": [] }));
}

#[test]
fn a_run_can_go_on_without_work_that_has_gone() {
    let project = after_two_writers();
    project.sh("git checkout -q a");
    assert_eq!(project.resume(&["--without-landed"]).expect("finished").report["changed"], json!(["b", "c"]));
    project.resume(&[]).expect("finished");
    assert_eq!((project.read("a").unwrap(), project.take_calls()), ("old\n".into(), String::new()));
}

#[test]
fn a_resume_lists_changed_files_and_never_rewinds() {
    let project = after_two_writers();
    project.sh("echo mine >> a; echo mine > notes");
    project.resume(&[]).expect("finished").noted("changed since the run stopped: `a`, `notes`");
    let ran = project.resume_edited(&format!("{WRITES}swarm.agent('a echo new > a', W)")).expect("finished");
    ran.noted("no longer accounts for 1 effect").noted("effect 2 (agent) changed");
    assert_eq!(project.sh("cat a b notes"), "new\nmine\nnew\nmine\n");
}

#[test]
fn undo_puts_a_whole_run_back() {
    let project = after_two_writers();
    assert_eq!(project.ok(&["undo", "last"]), json!({ "restored": ["a", "b", "c"], "refused": [] }));
    assert_eq!(project.sh("git status --porcelain"), "");
    assert_eq!(project.ok(&["undo", "last"]), json!({ "restored": [], "refused": [] }));
    project.resume(&[]).refused("no longer there");
    project.resume(&["--reland"]).expect("finished");
    assert_eq!(project.ok(&["undo", "last"])["restored"], json!(["a", "b", "c"]));
}

#[test]
fn undo_takes_one_effect() {
    let project = after_two_writers();
    project.swarm(&["undo", "last", "--effect", "7"]).refused("effect 7");
    assert_eq!(project.ok(&["undo", "last", "--effect", "2"])["restored"], json!(["b", "c"]));
    assert_eq!(project.sh("git status --porcelain"), " M a\n");
    assert_eq!(project.ok(&["undo", "last"]), json!({ "restored": ["a"], "refused": [] }));
}

#[test]
fn undo_does_nothing_if_any_of_the_runs_lines_have_been_changed() {
    let project = after_two_writers();
    project.write("a", "mine");
    for flags in [&["--preview"][..], &[]] {
        let ran = project.swarm(&[&["undo", "last"], flags].concat());
        assert_eq!((ran.code, ran.report), (Some(1), json!({ "restored": [], "refused": ["a"] })));
        assert_eq!(project.sh("cat a b"), "minenew\n");
    }
}

#[test]
fn undo_keeps_an_edit_made_between_two_effects() {
    let project = committed();
    let body = "swarm.agent('a echo 1 >> a', W) swarm.ask('more?') swarm.agent('b echo 2 >> a', W)";
    let id = project.script(&format!("{WRITES}{body}")).waits_for("question", "more?");
    project.sh("echo mine >> a");
    project.ok(&["answer", "last", &id, "yes"]);
    project.resume(&[]).expect("finished");
    assert!(!project.plain(&["runs", "diff", "last"]).stdout.contains("+mine"));
    project.ok(&["undo", "last"]);
    assert_eq!(project.read("a").unwrap(), "old\nmine\n");
}

#[test]
fn undo_refuses_a_file_whose_lines_a_person_rewrote_between_two_effects() {
    let project = committed();
    let body = "swarm.agent('a seq 9 > a', W) swarm.ask('more?') swarm.agent('b echo 10 >> a', W)";
    let id = project.script(&format!("{WRITES}{body}")).waits_for("question", "more?");
    project.sh("sed -i s/2/mine/ a");
    project.ok(&["answer", "last", &id, "yes"]);
    project.resume(&[]).expect("finished");
    assert_eq!(project.swarm(&["undo", "last"]).report["refused"], json!(["a"]));
    assert_eq!(project.sh("head -n 3 a"), "1\nmine\n3\n");
}

#[test]
fn a_staged_run_lands_nothing_until_it_is_applied() {
    let project = committed();
    let header = "swarm.workflow { allow = { write = { '**' } }, gates = { g = { check = { 'grep', 'new', 'b' } } } }";
    let script = format!("{header} local W = {{ write = {{ '**' }} }} {TWO_WRITERS}");
    project.script_with(&script, &["--stage"]).expect("verified");
    project.resume(&[]).expect("verified");
    assert_eq!((project.sh("git status --porcelain"), project.take_calls()), (String::new(), "a b".into()));
    std::fs::write(project.outside("patch"), project.plain(&["runs", "diff", "last"]).stdout).unwrap();
    project.sh("git apply --check ../patch");
    assert_eq!(project.ok(&["runs", "diff", "last", "--effect", "1"])["changed"], json!(["a"]));

    project.write("a", "mine\n");
    project.swarm(&["apply", "last"]).error("conflict", "`a`");
    assert_eq!(project.read("b"), None);
    project.write("a", "old\n");
    let applied = project.ok(&["apply", "last"]);
    assert_eq!((&applied["changed"], &applied["verified"]), (&json!(["a", "b", "c"]), &json!(true)));
    assert_eq!(project.ok(&["apply", "last"])["changed"], json!([]));
    project.ok(&["undo", "last"]);
    assert_eq!(project.sh("git status --porcelain"), "");
    project.write("notes", "mine");
    assert_eq!(project.ok(&["apply", "last"])["verified"], false);
}

#[test]
fn a_staged_run_that_was_applied_half_way_applies_the_rest() {
    let project = committed();
    let body = "swarm.agent('a echo 1 >> a', W) swarm.ask('more?') swarm.agent('b echo 2 >> a', W)";
    let id = project.script_with(&format!("{WRITES}{body}"), &["--stage"]).waits_for("question", "more?");
    project.ok(&["apply", "last"]);
    project.ok(&["answer", "last", &id, "yes"]);
    project.resume(&[]).expect("finished");
    project.ok(&["apply", "last"]);
    assert_eq!(project.read("a").unwrap(), "old\n1\n2\n");
}

#[test]
fn a_staged_change_that_was_put_in_by_hand_can_be_applied_and_verified() {
    let project = committed();
    let header = "swarm.workflow { allow = { write = 'a' }, gates = { g = { check = { 'grep', 'new', 'a' } } } }";
    project.script_with(&format!("{header} swarm.fs.write('a', 'new')"), &["--stage"]).expect("verified");
    project.write("a", "new");
    assert_eq!(project.ok(&["apply", "last"])["changed"], json!([]));
    project.swarm(&["verify", "last"]).expect("verified");
    assert_eq!(project.ok(&["undo", "last"]), json!({ "restored": [], "refused": [] }));
}

#[test]
fn only_a_staged_run_can_be_applied() {
    after_two_writers().swarm(&["apply", "last"]).refused("`--stage`");
}

#[test]
fn a_killed_run_is_never_said_to_have_changed_nothing() {
    for flags in [&[][..], &["--stage"]] {
        let project = committed();
        project.set("hold-b", "");
        let run = project.begin(&format!("{WRITES}{TWO_WRITERS}"), flags);
        project.await_call("b");
        project.kill(run);
        let landed = if flags.is_empty() { json!(["a"]) } else { json!([]) };
        assert_eq!(project.swarm(&["wait", "last"]).expect("interrupted").report["changed"], landed);
        project.ok(&["cancel", "last"]);
        assert_eq!(project.swarm(&["wait", "last"]).expect("cancelled").report["changed"], landed);
        if !flags.is_empty() {
            project.swarm(&["runs", "diff", "last"]).refused("resume it");
            project.swarm(&["apply", "last"]).refused("resume it");
            assert_eq!(project.ok(&["runs", "report", "last"])["status"], "cancelled");
        }
    }
}

#[test]
fn undo_gives_back_the_persons_file_after_the_run_went_on_without_undone_work() {
    let project = committed().with("a", "mine\n");
    project.script(&format!("{WRITES}swarm.agent('a echo bad > a', W)")).expect("finished");
    project.ok(&["undo", "last"]);
    project.save(&format!("{WRITES}swarm.agent('a echo second > a', W)"));
    project.resume(&["--edited", "--without-landed"]).expect("finished");
    assert_eq!(project.ok(&["undo", "last"]), json!({ "restored": ["a"], "refused": [] }));
    assert_eq!(project.read("a").unwrap(), "mine\n");
}

#[test]
fn a_resume_notices_that_only_the_later_work_on_a_file_has_gone() {
    for (second, done) in [("echo 6 >> f", Some("1\n2\n3\n4\n5\n6\n")), ("rm f", None)] {
        let project = committed();
        let body = format!("swarm.agent('a seq 5 > f', W) swarm.agent('b {second}', W)");
        project.script(&format!("{WRITES}{body}")).expect("finished");
        project.ok(&["undo", "last", "--effect", "2"]);
        project.resume(&[]).refused("no longer there");
        project.resume(&["--reland"]).expect("finished");
        assert_eq!(project.read("f").as_deref(), done);

        project.sh("seq 5 > f");
        project.resume(&[]).refused("no longer there");
        assert_eq!(project.resume(&["--without-landed"]).expect("finished").report["changed"], json!(["f"]));
        project.resume(&[]).expect("finished");
        assert_eq!((project.sh("cat f"), project.take_calls()), (project.sh("seq 5"), "a b".into()));
    }
}

#[test]
fn later_work_is_landed_again_around_the_persons_edit() {
    let project = committed();
    project
        .script(&format!("{WRITES}swarm.agent('a seq 5 > f', W) swarm.agent('b echo 6 >> f', W)"))
        .expect("finished");
    project.ok(&["undo", "last", "--effect", "2"]);
    project.sh("sed -i s/1/mine/ f");
    project.resume(&[]).refused("no longer there");
    project.resume(&["--reland"]).expect("finished");
    project.resume(&[]).expect("finished");
    assert_eq!(project.read("f").unwrap(), "mine\n2\n3\n4\n5\n6\n");
}
