//! What an edit runs again, and the order in which results replay.

use serde_json::json;

use super::bot::{WRITES, project};

/// The calls that an edit of `from` to `to` makes, and the cause that a preview gives for each of the first.
fn after_edit(body: &str, from: &str, to: &str) -> (String, String) {
    let (project, script) = (project(), format!("{WRITES}{body}"));
    project.script(&script).expect("finished");
    project.take_calls();
    assert!(script.contains(from));
    project.save(&script.replace(from, to));
    let before = (project.snapshot(), project.ok(&["runs", "show", "last"]));
    let preview = project.ok(&["resume", "last", "--edited", "--preview"]);
    assert_eq!((project.snapshot(), project.ok(&["runs", "show", "last"])), before);
    assert_eq!(project.take_calls(), "");
    let report = project.resume(&["--edited"]).expect("finished").report;
    assert!(report["effects"]["reused"].as_u64().unwrap() >= preview["reused"].as_array().unwrap().len() as u64);
    let causes: Vec<_> = preview["next"].as_array().unwrap().iter().map(|n| n["cause"].as_str().unwrap()).collect();
    (project.take_calls(), causes.join(" "))
}

fn reran(calls: &str, causes: &str) -> (String, String) {
    (calls.into(), causes.into())
}

#[test]
fn editing_a_reader_runs_it_and_the_calls_whose_requests_change() {
    let body = "local a = swarm.agent('a echo 1') swarm.agent('b') swarm.agent('c : ' .. a)";
    assert_eq!(after_edit(body, "echo 1", "echo 2"), reran("a c", "request"));
    assert_eq!(after_edit(body, "echo 1", "echo  1"), reran("a", "request"));
}

#[test]
fn editing_a_writer_runs_what_followed_it_in_its_task() {
    let body = "swarm.agent('before')
        swarm.parallel {
          x = function() swarm.agent('w echo 1 > x', W) swarm.agent('follows') end,
          y = function() swarm.agent('v echo v > y', W) swarm.agent('beside') end,
        }
        swarm.agent('joined')";
    assert_eq!(after_edit(body, "echo 1", "echo 2"), reran("follows joined w", "request"));
    assert_eq!(after_edit(body, "swarm.agent('w echo 1 > x', W)", ""), reran("follows joined", "basis"));
}

#[test]
fn an_isolate_counts_only_through_apply() {
    let body = "local change = swarm.isolate(function() swarm.agent('w echo 1 > x', W) end) swarm.agent('unaffected')
        swarm.apply(change) swarm.agent('affected')";
    assert_eq!(after_edit(body, "echo 1", "echo 2"), reran("affected w", "request"));
}

#[test]
fn map_items_are_independent_of_each_other() {
    let body = "swarm.map({ 'a', 'b', 'c' }, function(n) swarm.agent(n .. ' touch ' .. n, W) swarm.agent(n .. n) end)";
    assert_eq!(after_edit(body, "'a', 'b'", "'d', 'a', 'b'"), reran("d dd", "new"));
    assert_eq!(after_edit(body, "'a', 'b'", "'b'"), reran("", ""));
    let joined = format!("{body} swarm.agent('joined')");
    assert_eq!(after_edit(&joined, "'a', 'b', 'c'", "'c', 'a', 'b'"), reran("", ""));
}

#[test]
fn a_task_is_known_by_its_key() {
    assert_eq!(
        after_edit("swarm.spawn('x', function() swarm.agent('a') end):await()", "'x'", "'y'"),
        reran("a", "task")
    );
    let body =
        "swarm.map({ { id = 'a', n = 1 } }, function(i) swarm.agent(i.id) end, { key = function(i) return i.id end })";
    assert_eq!(after_edit(body, "n = 1", "n = 2"), reran("", ""));
}

#[test]
fn labels_deadlines_and_lines_are_not_in_the_key() {
    let edit = "\n\n{ label = 'new', timeout = '5m', idle = '1m', try = true }";
    assert_eq!(after_edit("swarm.agent('a', {})", "{}", edit), reran("", ""));
}

#[test]
fn identical_prompts_are_separate_samples() {
    let project = project();
    let script = "local s = {} for i = 1, 3 do s[i] = swarm.agent('a date +%N').text end return s";
    let first = project.script(script).value();
    assert_eq!(project.take_calls(), "a a a");
    let second = project.resume_edited(&script.replace('3', "4")).value();
    assert_eq!(project.take_calls(), "a");
    assert_eq!(second.as_array().unwrap()[..3], first.as_array().unwrap()[..]);
}

#[test]
fn a_shared_table_replays_in_the_order_of_completion() {
    let (project, order) = (project(), ["c", "a", "d", "b"]);
    order.iter().for_each(|name| project.set(&format!("hold-{name}"), ""));
    let script = "local seen = {}
        swarm.map({ 'a', 'b', 'c', 'd' }, function(n) swarm.agent(n) seen[#seen + 1] = n end)
        return swarm.agent(table.concat(seen)).text";
    let run = project.begin(script, &[]);
    for name in order {
        project.unset(&format!("hold-{name}"));
        project.await_result(name);
    }
    assert_eq!(run.wait().value(), "cadb");
    project.take_calls();
    assert_eq!(project.resume(&[]).value(), "cadb");
    assert_eq!(project.take_calls(), "");
}

#[test]
fn a_race_keeps_its_winner_and_its_losers_stay_cancelled() {
    let project = project();
    project.set("hold-a", "");
    let body = "local function branch(n) return function() swarm.agent(n .. ' echo ' .. n .. ' > out', W) end end
        return select(2, swarm.race { a = branch('a'), b = branch('b') })";
    assert_eq!(project.script(&format!("{WRITES}{body}")).value(), "b");
    project.unset("hold-a");
    project.take_calls();
    assert_eq!(project.resume(&[]).value(), "b");
    assert_eq!((project.take_calls(), project.read("out").unwrap()), (String::new(), "b\n".into()));
}

#[test]
fn an_edit_that_reverses_the_order_of_calls_cannot_deadlock() {
    assert_eq!(
        after_edit("swarm.agent('a') swarm.agent('b')", "'a') swarm.agent('b'", "'b') swarm.agent('a'"),
        reran("", "")
    );
}

#[test]
fn reads_the_clock_and_random_numbers_replay() {
    let project = project().with("file", "old");
    let script =
        "return { swarm.now(), math.random(1 << 30), swarm.fs.read('file'), swarm.fs.list('*'), swarm.budget() }";
    let first = project.script(script).value();
    project.sh("echo new > file; touch another");
    assert_eq!(project.resume(&[]).value(), first);
}

#[test]
fn a_changed_script_or_module_needs_a_choice() {
    let project = project();
    let module = project.outside("scripts/part.lua");
    crate::support::write(&module, "return 1");
    assert_eq!(project.script("return { require('part'), 'old' }").value(), json!([1, "old"]));
    crate::support::write(&module, "return 2");
    project.resume(&[]).refused("part.lua` changed");
    project.save("return { require('part'), 'new' }");
    project.resume(&[]).refused("`--edited`");
    assert_eq!(project.resume(&["--original"]).value(), json!([1, "old"]));
    assert_eq!(project.resume(&["--edited"]).value(), json!([2, "new"]));
    project.resume_edited("return (").expect("refused");
    std::fs::remove_dir_all(project.outside("scripts")).unwrap();
    project.resume(&["--edited"]).refused("test.lua");
    assert_eq!(project.resume(&[]).value(), json!([2, "new"]));
}

#[test]
fn a_pilots_results_serve_the_full_run() {
    let project = project();
    let script = "local inputs = swarm.inputs { n = { type = 'integer' } }
        for i = 1, inputs.n do swarm.agent('a' .. i) end return inputs.n";
    project.script_with(script, &["--input", "n=2"]).expect("finished");
    project.resume(&["--input", "n=many"]).expect("refused");
    project.resume(&["--input", "m=4"]).expect("refused");
    assert_eq!(project.resume(&["--input", "n=4"]).value(), 4);
    assert_eq!(project.resume(&[]).value(), 4);
    assert_eq!(project.take_calls(), "a1 a2 a3 a4");
}
