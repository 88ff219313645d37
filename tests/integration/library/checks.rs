//! What makes a check fail, and what `swarm run` and `std.repair` do about it.

use serde_json::json;

use crate::support::Project;

const HIDDEN: &str = "false | cat";

/// Under each heading, one line to a case, with `⏎` for a line break and `␍` for a carriage return.
#[test]
fn a_shell_line_fails_exactly_when_a_command_fails_unhandled() {
    let script = "local inputs = swarm.inputs { lines = { type = 'array' }, shell = { type = 'string' } }
        return swarm.map(inputs.lines, function(line)
          if inputs.shell == 'sh' then return require('std.repair').command(line)().ok end
          return swarm.exec(require('std.shell').strict_words { 'bash', '-c', line }, { try = true }).ok
        end)";
    for section in include_str!("shell_lines.txt").split("=== ").skip(1) {
        let (heading, lines) = section.split_once('\n').unwrap();
        let lines: Vec<_> = lines.lines().map(|line| line.replace('⏎', "\n").replace('␍', "\r")).collect();
        let shell = if heading.ends_with("bash") { "shell=bash" } else { "shell=sh" };
        let inputs = ["--input", &format!("lines={}", json!(lines)), "--input", shell];
        let passed = Project::new().with("f", "x\n").script_with(script, &inputs).value();
        let wrong = lines.iter().enumerate().filter(|(index, _)| passed[index] != heading.starts_with("passes"));
        assert_eq!(wrong.map(|(_, line)| line).collect::<Vec<_>>(), [] as [&str; 0], "each {heading}");
    }
}

#[test]
fn a_line_that_is_not_shell_is_refused_before_any_call() {
    let project = Project::new().with_worker("a", "note edit");
    for (line, words) in [("echo 'a", "not closed"), ("a |", "command is missing"), ("if a; then b", "`fi`")] {
        let run = project.run_shipped("fix", &[&format!("check={line}")], &[]);
        assert!(run.code != Some(0) && run.report["error"]["message"].as_str().unwrap().contains(words), "{run:?}");
    }
    assert_eq!(project.take_notes("a").len(), 0);
}

#[test]
fn every_way_to_give_a_check_sees_a_failure_left_of_a_pipe() {
    let answer = r#"case $prompt in
        'You are the planner'*) echo '{"action":"done","script":"","more":false,"reason":"met"}';;
        'You are migrating'*) echo 2 >> src/a; echo '{"outcome":"migrated","note":""}';;
        *) echo 2 >> src/a; echo 'The line is now in place.';; esac"#;
    let job = json!({ "id": "j", "runtime": "a", "task": "implement", "effect": "scoped-write", "cwd": ".", "prompt": "Go.",
        "timeout": "1m", "expected_output": "A line.", "checks": [HIDDEN] });
    let project = Project::new().with("src/a", "1\n").with_worker("a", answer);
    project.write("spec.json", json!({ "version": 1, "jobs": [job] }).to_string());
    let (line, words) = (format!("check={HIDDEN}"), format!("sh -c '{HIDDEN}'"));
    project.run_shipped("fix", &[&line], &[]).error("gate", "still fails");
    project.run_shipped("best-of", &[&line, "task=Go"], &[]).error("gate", "no attempt passed");
    project.run_shipped("migrate", &[&line, "task=Go", "files=src/a"], &[]).error("incomplete", "still fails");
    project.swarm(&["run", "Go", "--write", "src/a", "--check", &words]).error("gate", HIDDEN);
    project.swarm(&["script", "spec.json"]).error("gate", HIDDEN);
    project.swarm(&["goal", "Go", "--rounds", "1", "--check", &words]).waits_for("question", "left: check");
    assert_eq!(project.read("src/a").unwrap(), "1\n");
}

#[test]
fn the_checker_warns_of_a_gate_whose_own_shell_hides_a_failure() {
    for (shell, line, words) in [
        ("'sh', '-c'", "pytest | tee log", Some("left of `|`")),
        ("'/bin/bash', '-lc'", "if ! pytest | tee log; then exit 1; fi", Some("left of `|`")),
        ("'sh', '-ec'", "make && make check\necho done", Some("left of `&&`")),
        ("'sh', '-ec'", "for n in a b; do make $n && echo ok; done", Some("left of `&&`")),
        ("'sh', '-ec'", "! grep x f\nmake", Some("after `!`")),
        ("'sh', '-c'", "make; make check", Some("before another command")),
        ("'sh', '-ec'", "make lint & make check & wait", Some("in the background")),
        ("'sh', '-ec'", "(make; make check) || exit 1", Some("before another command")),
        ("'sh', '-c'", "make | grep x || true", None),
        ("'sh', '-c'", "set -e; make; make check", None),
        ("'sh', '-c'", "make && make check || exit 1", None),
        ("'sh', '-c'", "grep 'a|b' f; test $? = 1", None),
        ("'sh', '-c'", "echo a | grep a", None),
        ("'bash', '-o', 'pipefail', '-c'", "pytest | tee log", None),
    ] {
        let project = Project::new();
        let script =
            project.save(&format!("swarm.workflow {{ gates = {{ g = {{ check = {{ {shell}, [[{line}]] }} }} }} }}"));
        let found = project.ok(&["check", &script])["diagnostics"].take();
        let is_right = words.map_or(found == json!([]), |words| found[0]["message"].to_string().contains(words));
        assert!(is_right, "{line}: {found}");
    }
}

#[test]
fn run_lands_only_what_passes_and_hands_the_failure_to_the_agent() {
    let agent =
        "echo $(($(cat n) + 1)) > n; case $prompt in *'it is '*) note repair;; *) note edit;; esac; echo Counted.";
    let project = Project::new().with("n", "0").with_worker("a", agent);
    let check = "sh -c 'echo it is $(cat n); grep -q 4 n'";
    let failed =
        project.swarm(&["run", "Count.", "--write", "n", "--check", "true", "--check", check]).expect("failed");
    failed.error("gate", "`--input rounds=6`").error("gate", "it is 3");
    assert_eq!(
        (project.read("n").unwrap(), project.take_notes("a").join(" ")),
        ("0".into(), "edit repair repair".into())
    );
    assert_eq!(project.resume(&["--input", "rounds=6"]).expect("verified").report["value"], "Counted.");
    assert_eq!((project.read("n").unwrap(), project.take_notes("a").join(" ")), ("4\n".into(), "repair".into()));
}

#[test]
fn a_repair_goes_on_while_a_figure_changes_and_not_for_timings_or_addresses() {
    let in_the_middle = format!("{0}# failed\n{0}", "noise\n".repeat(2000));
    let figures = [
        "coverage 6#.5% is under 95%",
        "score 0.#1 in 0.#s",
        "# failed, 3 passed",
        "size 1.# MB",
        "a.rs:1#:10",
        "# user errors",
        "p95 latency: 4#0 ms",
        "took 3.#s, limit 1s",
        "8#0 req/s < 1000",
        &in_the_middle,
    ];
    let noise = [
        "1 failed in 0.#2s",
        "Finished in 1.# seconds, 8#.3 runs/s",
        "real\t0m0.00#s",
        "Time: 0.01#",
        "failed 0.0#user 0.01system",
        "thread 'adds' (412#) panicked at src/lib.rs:3:5",
        "Randomized with seed 412#",
        "cannot read /tmp/pytest-of-me/pytest-#/a, pid=41#",
        "duration_ms: 4#.25",
        "took # ms, 1#µs",
        "2027-01-0#T10:00:0#.12#Z failed",
        "Time: 00:00.01#, Memory: 4 MB",
        "<Thing at 0x7f#a> Thing@1b6d358# 127.0.0.1:5432#",
    ];
    let script = "local repair = require('std.repair')
        return swarm.map(swarm.inputs { outputs = { type = 'array' } }.outputs, function(output)
          local edits = 0
          pcall(repair.run, { rounds = 5, edit = function() edits = edits + 1 end,
            check = function() return { ok = false, output = output:gsub('#', edits) } end })
          return edits
        end)";
    let edits = |outputs| Project::new().script_with(script, &["--input", &format!("outputs={outputs}")]).value();
    assert_eq!(edits(json!(figures)), json!(figures.map(|_| 5)));
    assert_eq!(edits(json!(noise)), json!(noise.map(|_| 2)));
}
