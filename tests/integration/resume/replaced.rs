//! An edited script does something else in place of work that has landed, is staged, or was made in an isolate.

use serde_json::json;

use super::bot::{WRITES, project};
use crate::support::{Project, Ran};

/// A run of `body`, in which `v` is an input, on a file `f` of eight lines.
fn begun(body: &str, flags: &[&str]) -> Project {
    let project = project().with("f", "1\n2\n3\n4\n5\n6\n7\n8\n").with("g", "old\n").committed();
    let script = format!("local v = swarm.inputs {{ v = {{ default = 'A' }} }}.v {WRITES}{body}");
    project.script_with(&script, flags).expect("finished");
    project.take_calls();
    project
}

fn with(project: &Project, v: &str) -> Ran {
    project.resume(&["--input", &format!("v={v}")])
}

/// The lines of `f`, joined.
fn f(project: &Project) -> String {
    project.read("f").unwrap().replace('\n', "")
}

const X: &str = "swarm.agent('x sed -i 1s/.*/' .. v .. '/ f', W)";
const Y: &str = "swarm.agent('y sed -i s/8/Y/ f', W)";

#[test]
fn a_second_apply_leaves_the_applied_files_that_the_run_saw() {
    let project = begun("swarm.agent('x echo ' .. v .. ' > f; echo new > g', W)", &["--stage"]);
    project.ok(&["apply", "last"]);
    for v in ["B", "A"] {
        with(&project, v).expect("finished");
        assert_eq!(project.ok(&["apply", "last"])["changed"], json!(["f"]));
        assert_eq!(project.sh("cat f g"), format!("{v}\nnew\n"));
    }
    assert_eq!(project.take_calls(), "x");
    project.ok(&["undo", "last"]);
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[test]
fn a_second_apply_puts_back_what_the_run_put_back() {
    let body = "swarm.agent('x echo new | tee g h', W) if v == 'B' then swarm.agent('y echo old > g; rm h', W) end";
    let project = begun(body, &["--stage"]);
    project.ok(&["apply", "last"]);
    with(&project, "B").expect("finished");
    assert_eq!(project.ok(&["apply", "last"])["changed"], json!(["g", "h"]));
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[test]
fn a_later_apply_keeps_an_edit_made_between_two_others() {
    let project = begun(X, &["--stage"]);
    project.ok(&["apply", "last"]);
    project.sh("sed -i s/5/mine/ f");
    with(&project, "B").expect("finished");
    project.ok(&["apply", "last"]);
    with(&project, "A").expect("finished");
    project.ok(&["apply", "last"]);
    assert_eq!(f(&project), "A234mine678");
}

#[test]
fn a_writer_that_is_changed_back_lands_again_unpaid_if_its_work_was_written_over() {
    for (ending, status) in [("", "finished"), ("assert(v == 'A')", "failed")] {
        let project = begun(&format!("{X} {ending}"), &[]);
        with(&project, "B").expect(status);
        with(&project, "A").expect("finished");
        project.resume(&[]).expect("finished");
        assert_eq!((f(&project), project.take_calls()), ("A2345678".into(), "x".into()));
    }
}

#[test]
fn a_writer_that_is_changed_back_is_reused_if_its_work_is_still_there() {
    let project = begun("swarm.agent('x echo ' .. v .. ' >> f', W)", &[]);
    with(&project, "B").expect("finished");
    with(&project, "A").expect("finished");
    assert_eq!((f(&project), project.take_calls()), ("12345678AB".into(), "x".into()));
}

#[test]
fn what_follows_a_writer_that_lands_again_is_reused() {
    let project = begun(&format!("{X} swarm.agent('r') {Y}"), &[]);
    with(&project, "B").expect("failed");
    project.take_calls();
    for v in ["A", "A"] {
        with(&project, v).expect("finished");
        assert_eq!((f(&project), project.take_calls()), ("A234567Y".into(), String::new()));
    }
}

#[test]
fn a_writer_that_is_changed_back_after_a_kill_lands_again() {
    let project = begun(&format!("{X} if v == 'B' then swarm.agent('h') end"), &[]);
    project.set("hold-h", "");
    let run = project.start(&["resume", "last", "--input", "v=B"]);
    project.await_call("h");
    project.kill(run);
    project.take_calls();
    with(&project, "A").expect("finished");
    assert_eq!((f(&project), project.take_calls()), ("A2345678".into(), String::new()));
}

#[test]
fn a_result_whose_lines_a_new_step_has_taken_is_made_again() {
    let body = "swarm.map(v == 'A' and { 'a' } or { 'b', 'a' }, function(item)
        swarm.agent(item .. ' echo ' .. item .. ' > f', W)
      end, { concurrency = 1 })";
    let project = begun(body, &[]);
    with(&project, "B").expect("finished");
    assert_eq!((f(&project), project.take_calls()), ("a".into(), "a b".into()));
}

/// `x` and then `y`, in tasks of their own. After an edit of `x`, `y` is replayed first, or else last.
fn siblings(x: &str, y: &str, y_first: bool) -> String {
    let concurrency = if y_first { "v == 'A' and 1 or 2" } else { "1" };
    format!(
        "swarm.map({{ 'x', 'y' }}, function(k) if k == 'x' then {x} else {y} end end, {{ concurrency = {concurrency} }})"
    )
}

#[test]
fn staged_work_lands_after_an_edit_of_what_it_followed() {
    for y_first in [true, false] {
        let project = begun(&siblings(X, Y, y_first), &["--stage"]);
        with(&project, "B").expect("finished");
        project.resume(&[]).expect("finished");
        std::fs::write(project.outside("patch"), project.plain(&["runs", "diff", "last"]).stdout).unwrap();
        project.sh("git apply --check ../patch; echo mine >> f");
        project.swarm(&["apply", "last"]).error("conflict", "`f`");
        project.sh("git checkout -q f");
        project.ok(&["apply", "last"]);
        assert_eq!((f(&project), project.take_calls()), ("B234567Y".into(), "x".into()));
    }
}

#[test]
fn staged_work_that_clashes_with_an_edit_of_what_it_followed_runs_again() {
    let body = siblings("swarm.agent('x echo ' .. v .. ' >> f', W)", "swarm.agent('y echo Y >> f', W)", false);
    let project = begun(&body, &["--stage"]);
    with(&project, "B").expect("finished");
    project.resume(&[]).expect("finished");
    project.ok(&["apply", "last"]);
    assert_eq!((f(&project), project.take_calls()), ("12345678BY".into(), "x y".into()));
}

fn applied(body: &str) -> String {
    format!("swarm.apply(swarm.isolate(function() {body} end))")
}

#[test]
fn an_edited_isolate_replaces_what_it_applied() {
    for body in [format!("{Y} {X}"), siblings(X, Y, true)] {
        let project = begun(&applied(&body), &[]);
        for (v, calls) in [("B", "x"), ("B", ""), ("A", ""), ("C", "x")] {
            with(&project, v).expect("finished");
            assert_eq!((f(&project), project.take_calls()), (format!("{v}234567Y"), calls.into()));
        }
        project.ok(&["undo", "last"]);
        assert_eq!(project.sh("git status --porcelain"), "");
    }
}

#[test]
fn an_edited_isolate_replaces_what_a_staged_run_applied() {
    let project = begun(&applied(&format!("{Y} {X}")), &["--stage"]);
    project.ok(&["apply", "last"]);
    with(&project, "B").expect("finished");
    project.ok(&["apply", "last"]);
    assert_eq!((f(&project), project.take_calls()), ("B234567Y".into(), "x".into()));
}

#[test]
fn an_edited_isolate_keeps_the_work_of_other_tasks_and_of_the_person() {
    let other = applied("swarm.agent('z sed -i s/4/Z/ f', W)");
    let project = begun(&siblings(&applied(&format!("{Y} {X}")), &other, false), &[]);
    with(&project, "B").expect("finished");
    assert_eq!((f(&project), project.take_calls()), ("B23Z567Y".into(), "x".into()));
    project.sh("sed -i s/B/mine/ f");
    with(&project, "C").expect("failed").error("conflict", "`f`");
    assert_eq!(f(&project), "mine23Z567Y");
}
