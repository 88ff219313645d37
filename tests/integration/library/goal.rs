use rustix::process::Signal;
use serde_json::{Value, json};

use super::say;
use crate::support::{Project, Ran, wait_until, write};

const INPUTS: [&str; 3] = ["goal=Make the answer 42", r#"checks=[["grep","42","answer"]]"#, r#"protect=["kept"]"#];

fn script(source: &str) -> Value {
    json!({ "action": "script", "script": source, "more": false, "reason": "working" })
}

fn answer(action: &str) -> Value {
    json!({ "action": action, "script": "", "more": false, "reason": "so I say" })
}

/// The planner gives its answers in turn, and the last for ever. It stops at turn N while `hold-N` exists.
/// The reviewer says no while there is a file `ugly`.
fn planned(answers: &[Value]) -> Project {
    let turn = |(index, answer): (usize, &Value)| format!("{}) {};;", index + 1, say(answer.clone()));
    let turns: String = answers.iter().enumerate().map(turn).collect();
    let verdict =
        |ok| say(json!({ "ok": ok, "summary": "looked", "concerns": if ok { vec![] } else { vec!["it is ugly"] } }));
    let body = format!(
        r#"case $prompt in 'You are reviewing'*)
          note review; printf %s "$prompt" > ~/.mind/review; if [ -e ugly ]; then {no}; else {yes}; fi; exit;; esac
        cd ~/.mind; n=$(($(cat turn 2>/dev/null) + 1)); printf %s "$prompt" > prompt-$n
        while [ -e hold-$n ]; do sleep 0.02; done
        echo $n > turn; note plan
        case $n in {turns} *) {last};; esac"#,
        no = verdict(false),
        yes = verdict(true),
        last = say(answers.last().unwrap().clone()),
    );
    Project::new().with("answer", "0").with("kept", "mine").with_worker("mind", &body)
}

fn prompt(project: &Project, turn: usize) -> String {
    project.sh(&format!("cat ~/.mind/prompt-{turn}"))
}

/// Gives the id of the question.
#[track_caller]
fn out_of_rounds(run: Ran, words: &str) -> String {
    let wait = run.expect("paused").report["waiting"][0].take();
    assert!(wait["message"].as_str().unwrap().contains(words), "{wait}");
    wait["id"].to_string()
}

fn third_time_right() -> Project {
    planned(&[script("return ("), script("swarm.fs.write('answer', '41')"), script("swarm.fs.write('answer', '42')")])
}

#[test]
fn an_invalid_script_and_a_failing_one_are_followed_by_one_that_is_verified() {
    let project = third_time_right();
    let report = project.run_shipped("goal", &INPUTS, &[]).expect("verified").report;
    assert_eq!((&report["gates"]["check"]["ok"], &report["gates"]["review"]["ok"]), (&json!(true), &json!(true)));
    assert_eq!(project.take_notes("mind"), ["plan", "plan", "plan", "review"]);
    assert!(prompt(&project, 2).contains("syntax error") && prompt(&project, 3).contains("- check (ref"));
}

#[test]
fn killed_in_each_round_it_pays_for_no_turn_twice() {
    let project = third_time_right();
    let holds = [1, 2, 3].map(|turn| project.home.join(format!(".mind/hold-{turn}")));
    holds.iter().for_each(|hold| write(hold, ""));
    let mut arguments =
        ["goal", "Make the answer 42", "--check", "grep 42 answer", "--protect", "kept"].map(String::from).to_vec();
    for (turn, hold) in (1..).zip(&holds) {
        let run = project.start(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        wait_until("the planner is asked", || project.home.join(format!(".mind/prompt-{turn}")).exists());
        run.signal(Signal::KILL);
        run.wait();
        wait_until("no process is left", || project.processes().is_empty());
        std::fs::remove_file(hold).unwrap();
        arguments = vec!["resume".into(), "last".into()];
    }
    project.resume(&[]).expect("verified");
    assert_eq!(project.take_notes("mind"), ["plan", "plan", "plan", "review"]);
}

#[test]
fn too_small_a_budget_pauses_and_says_what_is_left() {
    let project = third_time_right();
    let run = project.run_shipped("goal", &INPUTS, &["--limit", "agents=2"]).expect("paused");
    assert!(
        run.report["waiting"][0]["kind"] == "limit" && run.stderr.contains("left to pass: check, review"),
        "{run:?}"
    );
    project.resume(&["--limit", "agents=4"]).expect("verified");
    assert_eq!(project.take_notes("mind").len(), 4);
}

#[test]
fn saying_done_ends_nothing_and_buys_no_second_review() {
    let project = planned(&[
        answer("done"),
        script("swarm.fs.write('answer', '42') swarm.fs.write('ugly', '')"),
        answer("done"),
        script("swarm.fs.remove('ugly')"),
    ]);
    out_of_rounds(project.run_shipped("goal", &INPUTS, &["--input", "rounds=3"]), "left: review");
    assert_eq!(project.take_notes("mind"), ["plan", "plan", "plan", "review"]);
    project.resume(&["--input", "rounds=4"]).expect("verified");
    assert_eq!(project.take_notes("mind"), ["plan", "review"]);
    assert!(prompt(&project, 4).contains("it is ugly"));
}

#[test]
fn diagnostics_go_back_three_times_in_a_round_and_a_person_grants_more_rounds() {
    let project = planned(&[script("return (")]);
    let mut wait = out_of_rounds(project.run_shipped("goal", &INPUTS, &["--input", "rounds=1"]), "left: check");
    assert_eq!(project.take_notes("mind").len(), 4);
    project.swarm(&["answer", "last", &wait, "1"]);
    wait = out_of_rounds(project.resume(&[]), "after round 2");
    project.swarm(&["answer", "last", &wait, "0"]);
    project.resume(&[]).expect("failed").error("limit", "left: check, review");
    assert_eq!(project.take_notes("mind").len(), 4);
}

#[test]
fn the_planner_can_neither_pick_pools_nor_widen_anything() {
    for (source, words) in [
        ("swarm.agent('x', { pool = 'mind' })", "may not pick a `pool`"),
        ("swarm.agent('x', { model = 'big' })", "may not pick a `pool`"),
        ("swarm.workflow { allow = { agents = { 'mind' } } } swarm.agent('x')", "may not pick pools"),
        ("swarm.expand([[swarm.agent('x', { pool = 'mind' })]])", "`depth` limit"),
        ("swarm.add_gate('mine', { check = { 'true' } })", "may not add a gate"),
        ("swarm.fs.write('kept', 'yours')", "kept"),
        ("swarm.workflow { allow = { network = true } }", "the network"),
    ] {
        let project = planned(&[script(source), answer("blocked")]);
        project.run_shipped("goal", &INPUTS, &[]).expect("paused");
        let shown = prompt(&project, 2);
        let (_, said) = shown.split_once(source).unwrap();
        assert!(said.contains(words), "{source}: {said}");
        assert_eq!((project.take_notes("mind").len(), project.read("kept")), (2, Some("mine".into())), "{source}");
    }
}

#[test]
fn a_blocked_planner_goes_on_with_an_answer_and_a_new_goal_gets_a_new_review() {
    let project = planned(&[answer("blocked"), script("swarm.fs.write('answer', '420')")]);
    let wait = project.run_shipped("goal", &INPUTS, &[]).expect("paused").report["waiting"][0]["id"].to_string();
    assert_eq!(project.swarm(&["answer", "last", &wait, "use a pencil"]).code, Some(0));
    assert_eq!(project.swarm(&["steer", "last", "Keep it short"]).code, Some(0));
    project.resume(&[]).expect("verified");
    assert!(["use a pencil", "Keep it short"].iter().all(|words| prompt(&project, 2).contains(words)));

    let project = planned(&[script("swarm.fs.write('answer', '420')")]);
    project.run_shipped("goal", &INPUTS, &["--limit", "agents=1"]).expect("paused");
    assert_eq!(project.swarm(&["steer", "last", "--replace", "Make it 420"]).code, Some(0));
    project.resume(&["--limit", "agents=9"]).expect("verified");
    let review = project.sh("cat ~/.mind/review");
    assert!(prompt(&project, 2).contains("Goal:\nMake it 420") && review.contains("Make it 420"), "{review}");
}

#[test]
fn the_context_stays_under_64_kb_and_keeps_the_goal_the_gates_and_the_refs() {
    let source = format!("--{}\nerror(('\\xff noise'):rep(30000))", "x".repeat(9000));
    let project = planned(&[script(&source)]);
    let goal = format!("goal=first {} last", "é".repeat(8000));
    let noisy = r#"["sh","-c","seq 100000; false"]"#;
    let checks = format!("checks=[{noisy},{noisy},{noisy}]");
    out_of_rounds(project.run_shipped("goal", &[&goal, &checks, "rounds=8"], &[]), "check3");
    assert!((1..=8).all(|turn| prompt(&project, turn).len() < 64_000));
    let last = prompt(&project, 8);
    let kept =
        [&goal[5..], "- check (ref", "- check3 (ref", "100000", "your last script: ", "Round 7: the script failed"];
    assert!(kept.iter().all(|words| last.contains(words)) && !last.contains("Round 1:"));
    let index = &last.split_once("the refs of all evidence: ").unwrap().1[..64];
    let index = project.script(&format!("return swarm.cas.get('{index}')")).value();
    assert!(index.as_str().unwrap().contains("Round 1: the script failed"));

    project.run_shipped("goal", &[&format!("goal={}", "x".repeat(60_000))], &[]).error("invalid", "too long");
}

#[test]
fn plans_that_share_an_allowance_stop_when_it_is_spent() {
    let project = planned(&[script("for _ = 1, 3 do swarm.now() end return 'fine'")]);
    let lua = "local allowance, seen = { effects = 8 }, {}
        for n = 1, 3 do
          local plan = require('std.plan').run { goal = 'decide', rounds = 2, effects = 5, allowance = allowance }
          seen[n] = { plan.status, plan.value or false, allowance.effects }
        end
        return seen";
    assert_eq!(project.script(lua).value(), json!([["done", "fine", 5], ["done", "fine", 2], ["effects", false, 0]]));
}

#[test]
fn another_script_can_call_it() {
    let lua = "local allow = { write = { 'answer' } } swarm.workflow { allow = allow }
        swarm.call('goal', { allow = allow, inputs = { goal = '42', write = allow.write, checks = { { 'grep', '42', 'answer' } } } })";
    assert_eq!(third_time_right().script(lua).expect("verified").report["changed"], json!(["answer"]));
}

#[test]
fn guidance_after_a_review_brings_a_new_one_whose_no_goes_back_to_the_planner() {
    let project = Project::new().with_worker(
        "mind",
        &format!(
            r#"case $prompt in
              'You are reviewing'*) note review; touch ~/.mind/held; until [ -e ~/.mind/go ]; do sleep 0.02; done
                case $prompt in *'Add a flag'*) if [ -e flag ]; then {yes}; else {no}; fi;; *) {yes};; esac;;
              *'no flag yet'*) {mend};; *'Add a flag'*) {done};; *) {work};; esac"#,
            yes = say(json!({ "ok": true, "summary": "fine", "concerns": [] })),
            no = say(json!({ "ok": false, "summary": "no flag yet", "concerns": [] })),
            mend = say(script("swarm.fs.write('flag', '')")),
            done = say(answer("done")),
            work = say(script("swarm.fs.write('answer', '42')")),
        ),
    );
    let run = project.start(&["goal", "Make the answer 42"]);
    wait_until("the reviewer is held", || project.home.join(".mind/held").exists());
    project.ok(&["steer", "last", "Add a flag"]);
    write(&project.home.join(".mind/go"), "");
    assert_eq!(run.wait().expect("verified").report["changed"], json!(["answer", "flag"]));
    assert_eq!(project.take_notes("mind").len(), 3);
    assert!(project.plain(&["runs", "report", "last"]).stdout.contains("Add a flag"));
}
