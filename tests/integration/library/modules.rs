use serde_json::{Value, json};

use crate::support::Project;

const WRITES: &str = "swarm.workflow { allow = { write = '**' } }\n";

fn value(lua: &str) -> Value {
    Project::new().script(&format!("{WRITES}{lua}")).value()
}

#[test]
fn a_template_keeps_its_values_as_text_and_refuses_a_nil() {
    let filled = "return require('std.prompt').fill('{{a}} {{ b }} {{c}}', { a = '%1 {{b}}', b = false, c = { 1 } })";
    assert_eq!(value(filled), "%1 {{b}} false [1]");
    Project::new().script("require('std.prompt').fill('{{gone}}', {})").expect("failed").error("invalid", "`gone`");
}

#[test]
fn clipped_text_is_valid_and_within_its_size() {
    let script = "local clip, text = require('std.prompt').clip, 'start' .. ('é€😀\\xff'):rep(20) .. 'end'
        for size = 0, #text + 1 do assert(#clip(text, size) <= size and utf8.len(clip(text, size))) end
        return { clip(text, 40):match('^start'), clip(text, 40):match('end$'), clip('é', 2) }";
    assert_eq!(value(script), json!(["start", "end", "é"]));
}

#[test]
fn retry_is_for_failures_that_another_attempt_can_cure() {
    let script = "local retry, calls = require('std.retry'), {}
        for _, kind in ipairs { 'exit', 'denied' } do
          local _, failure = pcall(retry.run, function(n) calls[kind] = n error { kind = kind, message = 'no' } end)
          assert(failure.kind == kind)
        end
        calls.cured = retry.run(function(n, last) swarm.exec { 'test', n, '=', 2 } return last.kind end, { delay = 0.01 })
        return calls";
    assert_eq!(value(script), json!({ "exit": 3, "denied": 1, "cured": "exit" }));
    Project::new().script("require('std.retry').run(print, { atempts = 2 })").error("invalid", "no option `atempts`");
}

#[test]
fn a_delay_may_be_text_and_doubles() {
    let script = "local began = swarm.now()
        require('std.retry').run(function(n) swarm.exec { 'test', n, '=', 3 } end, { delay = '20ms' })
        return swarm.now() - began >= 0.059";
    assert_eq!(value(script), true);
}

#[test]
fn work_that_was_given_up_is_tried_once_more_for_each_retry_failed() {
    let project = Project::new();
    let script =
        "local n = 0 repeat n = n + 1 until not require('std.retry').requested('gave up') error('tries: ' .. n)";
    project.script(script).error("script", "tries: 1");
    for (flags, tries) in [(&[][..], 1), (&["--retry-failed"], 2), (&[], 2), (&["--retry-failed"], 3)] {
        project.resume(flags).error("script", &format!("tries: {tries}"));
    }
}

#[test]
fn a_pipeline_has_no_barrier() {
    // With a barrier, `slow` would wait for ever for `quick` to reach the second stage.
    let script = "local arrived
        local results = require('std.pipeline').run({ 'slow', 'bad', 'quick' }, {
          function(item) assert(item ~= 'bad') while item == 'slow' and not arrived do swarm.now() end return item:upper() end,
          { concurrency = 1, run = function(value, item) arrived = true return value .. item end },
        }, { try = true })
        return { results[1].value, results[2].ok, results[3].value }";
    assert_eq!(value(script), json!(["SLOWslow", false, "QUICKquick"]));
}

#[test]
fn a_failure_in_a_graph_blocks_only_its_dependents() {
    let graph = "local results = require('std.graph').run({
          { id = 'd', needs = { 'c' }, run = function() swarm.fs.write('d', '') end },
          { id = 'c', needs = { 'a', 'b' }, run = function() swarm.fs.write('c', '') end },
          { id = 'e', needs = { 'a' }, run = function(values) swarm.fs.write('e', values.a .. swarm.fs.read('a')) end },
          { id = 'b', run = function() swarm.exec { 'false' } end },
          { id = 'a', run = function() swarm.fs.write('a', 'file') return 'value ' end },
        }, { try = TRY, concurrency = 1 })
        return { results.b.error.kind, results.d.blocked_by, '' .. results.d.error.kind, results.e.ok }";
    assert_eq!(value(&graph.replace("TRY", "true")), json!(["exit", "b", "blocked", true]));
    let project = Project::new();
    let run = project.script(&format!("{WRITES}{}", graph.replace("TRY", "false"))).error("exit", "false");
    assert_eq!((&run.report["changed"], project.read("e")), (&json!(["a", "e"]), Some("value file".into())));
}

#[test]
fn a_bad_graph_runs_nothing() {
    for (steps, words) in [
        ("step('a'), step('a')", "two steps have the id `a`"),
        ("step('a', 'z')", "needs `z`"),
        ("step('a', 'b'), step('b', 'c'), step('c', 'b')", "b -> c -> b"),
        ("step('a', 'a')", "a -> a"),
    ] {
        let script = format!(
            "local function step(id, ...) return {{ id = id, needs = {{ ... }}, run = function() swarm.now() end }} end
            require('std.graph').run {{ step('fine'), {steps} }}"
        );
        assert_eq!(Project::new().script(&script).error("invalid", words).report["effects"]["ran"], 0);
    }
}

#[test]
fn a_fan_out_stops_after_a_bad_pilot_or_too_many_failures() {
    let script = "local function run(items, options)
          local results, why = require('std.fanout').map(items, function(word) swarm.exec { word } end, options)
          local marks = ''
          for _, result in ipairs(results) do marks = marks .. (result.ok and '+' or result.skipped and '.' or '-') end
          return marks .. ' ' .. tostring(why)
        end
        return { run({ 'false', 'true', 'false', 'true' }, { max_failures = 1, concurrency = 1 }),
          run({ 'false', 'false', 'true', 'true' }, { max_failures = 9, pilot = 3 }),
          run({ 'false', 'true', 'true' }, { max_failures = 9, pilot = 2 }) }";
    assert_eq!(value(script), json!(["-+-. more than 1 failed", "--+. 2 of the pilot's 3 failed", "-++ nil"]));
}

#[test]
fn a_missing_vote_counts_for_no_side() {
    let script = "local function hold(votes)
          local tally = require('std.vote').hold(#votes, function(n) assert(votes[n] ~= 'fails') return ({ yes = true, no = false })[votes[n]] end)
          return tostring(tally.winner) .. ' ' .. tally.missing
        end
        return { hold { 'yes', 'fails', 'abstains' }, hold { 'no', 'no', 'fails' }, hold { 'yes', 'no' }, hold { 'yes' } }";
    assert_eq!(value(script), json!(["nil 2", "false 1", "nil 0", "true 0"]));
}

#[test]
fn a_repair_lands_only_when_green_and_stops_when_the_failure_repeats() {
    let repair = |check: &str| {
        let script = format!(
            "local repair, seen = require('std.repair'), {{}}
            local ok, failure = pcall(repair.run, {{ rounds = 4, check = repair.command([[{check}]]),
              edit = function(output, round) seen[round] = output:sub(1, 5) swarm.fs.write('n', round) end }})
            return {{ seen, swarm.fs.list('n'), ok or failure.repeated }}"
        );
        value(&script)
    };
    let third = "touch junk; echo got $(cat n 2>/dev/null); grep -qs 3 n";
    assert_eq!(repair(third), json!([["got\n", "got 1", "got 2"], ["n"], true]));
    assert_eq!(repair("echo wrong after 0.$(date +%N)s >&2; false"), json!([["wrong", "wrong"], [], true]));
    assert_eq!(repair("false"), json!([["", "", "", ""], [], false]));
}

#[test]
fn git_helpers_read_a_branch_and_commit_only_what_is_named() {
    let project = Project::new().with("old", "1\n").committed();
    project.sh("git checkout -qb work; echo 2 > 'é *'; git add .; git commit -qm second; echo 3 > old; touch new 'n*'");
    let script = "swarm.workflow { allow = { external = { 'git' } } } local git = require('std.git')
        local base = git.merge_base(git.default_branch())
        local seen = { base == git.resolve('main'), git.changed(base), git.diff(base):find('+3', 1, true) ~= nil, git.untracked() }
        git.commit('--third', { 'n*' })
        return seen";
    let seen = project.script_with(script, &["--allow", "external:git"]).value();
    assert_eq!(seen, json!([true, ["old", "é *"], true, ["n*", "new"]]));
    assert_eq!(project.sh("git log -1 --format=%s; git status --porcelain"), "--third\n M old\n?? new\n");
}

#[test]
fn a_resume_repairs_what_the_final_verdict_refused() {
    let project = Project::new().with("a", "good");
    let asked = project.script(
        "swarm.workflow { allow = { write = 'a' }, gates = { t = { check = { 'grep', 'good', 'a' } } } }
        while not swarm.gate('t').ok do swarm.fs.write('a', 'good again') end
        if swarm.fs.read('a') == 'good' then swarm.ask('?') end",
    );
    project.sh("echo bad > a");
    project.swarm(&["answer", "last", &asked.report["waiting"][0]["id"].to_string(), "!"]);
    project.resume(&[]).expect("failed");
    project.resume(&[]).expect("verified");
    assert_eq!(project.read("a").unwrap(), "good again");
}

#[test]
fn a_resume_pays_nothing_when_a_person_has_repaired_what_the_verdict_refused() {
    let project = Project::new().with("a", "good").with_agent("a", "echo >> ~/.a/calls; echo done");
    let asked = project.script(
        "swarm.workflow { gates = { t = { check = { 'sh', '-c', 'cat /proc/sys/kernel/random/uuid; grep good a' } } } }
        swarm.agent(swarm.gate('t').output)
        swarm.ask('?')",
    );
    project.sh("echo bad > a");
    project.swarm(&["answer", "last", &asked.report["waiting"][0]["id"].to_string(), "!"]);
    project.resume(&[]).expect("failed");
    project.sh("echo good enough > a");
    project.resume(&[]).expect("verified");
    assert_eq!(project.sh("wc -l < ~/.a/calls"), "1\n");
}
