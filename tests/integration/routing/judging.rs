use serde_json::{Value, json};

use super::MODELS;
use crate::support::Project;

#[test]
fn what_is_not_an_answer_fails_and_its_text_is_kept() {
    let project = Project::new().with_agent("a", "read -r code text; echo \"$text\"; exit $code");
    let script = "return swarm.map({ '0 4', '0 ', \"0 I'll look into it.\", '0 API Error: 500', '3 half an answer' }, function(prompt)
        local result = swarm.agent(prompt, { try = true })
        return { result.ok and 'ok' or result.error.kind, result.text }
    end)";
    let expected = json!([
        ["ok", "4"],
        ["content", ""],
        ["content", "I'll look into it."],
        ["content", "API Error: 500"],
        ["exit", "half an answer"]
    ]);
    assert_eq!(project.script(script).value(), expected);
}

#[test]
fn the_terminal_event_and_the_exit_code_must_both_say_success() {
    for (body, kind) in [
        (r#"echo '{"type":"answer","text":"fine"}'"#, "content"),
        (r#"say fine; echo '{"type":"failed","message":"broken stream"}'"#, "content"),
        ("say fine; exit 1", "exit"),
        (r#"echo '{"type":"failed","message":"looping"}'; sleep 600"#, "exit"),
    ] {
        let run = Project::new().with_rich_agent("rich", MODELS, body).script("swarm.agent('x')").expect("failed");
        assert_eq!(run.report["error"]["kind"], kind, "{body}");
    }
}

const SCHEMA: &str = "{ type = 'object', required = { 'n' }, properties = { n = { type = 'integer', minimum = 1 } } }";

/// | Turns to put an answer's JSON right | 2 |
#[test]
fn a_schema_gets_two_repairs_in_the_same_conversation() {
    let agent = |good_at: u32| {
        format!(
            r#"n=$(wc -l < ~/.rich/calls); echo '{{"type":"session","id":"s'$n'"}}'; if [ $n = {good_at} ]; then say '{{\"n\":7}}'; else say '{{\"n\":0}}'; fi"#
        )
    };
    let script = format!(
        "local r = swarm.agent('count', {{ schema = {SCHEMA}, try = true }}); return {{ r.value or r.error.kind, r.text }}"
    );
    let project = Project::new().with_rich_agent("rich", MODELS, &agent(3));
    let run = project.script(&script);
    assert_eq!(run.report["usage"]["agents"], 1);
    assert_eq!(run.value(), json!([{"n": 7}, "{\"n\":7}"]));
    let calls: Vec<Value> = project.sent_to("rich").iter().map(|call| serde_json::from_str(call).unwrap()).collect();
    assert_eq!(json!([calls[0]["session"], calls[1]["session"], calls[2]["session"]]), json!([null, "s1", "s2"]));
    assert!(calls[1]["prompt"].as_str().unwrap().contains("at `/n`") && calls[0]["schema"]["required"] == json!(["n"]));

    let project = Project::new().with_rich_agent("rich", MODELS, &agent(4));
    assert_eq!(project.capped_script(&script).value(), json!(["schema", "{\"n\":0}"]));
    assert_eq!(project.sent_to("rich").len(), 3);
}

/// | Turns to take back a change out of scope | 1 |
#[test]
fn an_agent_gets_one_chance_to_take_a_stray_edit_back() {
    let script =
        "swarm.workflow { allow = { write = 'src/**' } }; return swarm.agent('fix', { write = 'src/**' }).text";
    let agent = |repair: &str| {
        format!(
            "echo >> ~/.a/calls; if grep -q 'Put those files back'; then {repair}; echo reverted; else echo new > src/a; echo new > t; mkdir x; touch x/y; echo fixed; fi"
        )
    };
    let project = |repair| Project::new().with("src/a", "old\n").with("t", "old\n").with_agent("a", &agent(repair));

    let willing = project("echo old > t; rm x/y");
    let run = willing.script(script).expect("finished");
    assert_eq!((&run.report["value"], &run.report["changed"]), (&json!("fixed"), &json!(["src/a"])));
    assert_eq!(willing.sh("cat src/a t; ls"), "new\nold\nsrc\nt\n");

    let stubborn = project("rm x/y");
    let before = stubborn.snapshot();
    stubborn.capped_script(script).expect("failed").error("scope", "`t`");
    assert_eq!((stubborn.snapshot(), stubborn.sent_to("a").len()), (before, 2));
}

#[test]
fn a_session_forks_and_prefers_its_own_pool() {
    let project = Project::new().with_agent("a", "grep -o 'word-[a-z]*' | sort -u | xargs").with_echoes(&["b"]);
    let script = "local root = swarm.agent('word-root', { pool = 'a' })
        local left = swarm.agent('word-left', { session = root.session })
        local right = swarm.agent('word-right', { session = root.session })
        local moved = swarm.agent('x', { session = root.session, pool = 'b' })
        return { swarm.agent('word-z', { session = left.session }).text, right.text, moved.pool }";
    assert_eq!(project.script(script).value(), json!(["word-left word-root word-z", "word-right word-root", "b"]));
}

#[test]
fn health_flags_a_good_answer_that_was_refused() {
    let project = Project::new().with_agent("a", "echo The answer is 4.");
    project.script("swarm.agent('x')").value();
    assert_eq!(project.swarm(&["health"]).code, Some(0));
    let failed = r#"json('{"failed":{"kind":"content","message":"planted"}}')"#;
    let journal = rusqlite::Connection::open(project.state.join("journal.db")).unwrap();
    journal.execute(&format!("UPDATE effects SET receipt = json_set(receipt, '$.outcome', {failed})"), []).unwrap();
    let health = project.swarm(&["health"]);
    let found = &health.report["disagreements"][0];
    assert_eq!(
        (health.code, &found["passes_now"], &found["text"]),
        (Some(1), &json!(true), &json!("The answer is 4."))
    );
}

#[test]
fn a_writer_that_reports_on_an_error_message_has_answered() {
    let body = "echo new > f; say 'Not logged in: the page now redirects to /login.'";
    let project = Project::new().with_rich_agent("rich", MODELS, body);
    project.swarm(&["run", "x", "--write", "f"]).expect("finished");
    assert_eq!(project.read("f").unwrap(), "new\n");
}

/// | Turns for an answer that looks like none | 1 |
#[test]
fn with_events_an_answer_that_looks_like_none_gets_one_more_turn_and_then_stands() {
    let script = "return swarm.agent('x').text";
    for looks in ["Not logged in.", "API Error: 500", "Let me look into it."] {
        for (second, is_noted) in [("It is in auth.rs.", false), (looks, true)] {
            let body = format!("case $call in *'looked like'*) say '{second}';; *) say '{looks}'; esac");
            let project = Project::new().with_rich_agent("rich", MODELS, &body);
            let run = project.capped_script(script);
            assert_eq!(
                (run.stderr.contains("its answer stands"), &run.report["usage"]["agents"]),
                (is_noted, &json!(1))
            );
            assert_eq!((run.value(), project.sent_to("rich").len()), (json!(second), 2));
            assert_eq!(project.swarm(&["pools"]).report[0]["state"], "available");
            assert_eq!(project.swarm(&["health"]).code, Some(0));
        }
    }
}

#[test]
fn with_events_an_empty_answer_fails_only_if_there_is_no_work_either() {
    let project = Project::new().with_rich_agent("rich", MODELS, "case $call in *edit*) echo new > f; esac; say ''");
    project.swarm(&["run", "think"]).expect("failed").error("content", "empty");
    project.swarm(&["run", "edit", "--write", "f"]).expect("finished");
    assert_eq!((project.read("f").unwrap(), project.sent_to("rich").len()), ("new\n".into(), 4));
}

#[test]
fn terminal_escapes_before_a_line_are_passed_over() {
    let escapes = r"printf '\033[?25l\033]0;title\007\033[2K\r'";
    let script = format!("return swarm.agent('x', {{ schema = {SCHEMA} }}).value");
    let rich = Project::new().with_rich_agent("rich", MODELS, &format!(r#"{escapes}; say '{{\"n\":7}}'; {escapes}"#));
    let plain = Project::new().with_agent("plain", &format!(r#"{escapes}; echo '{{"n":7}}'"#));
    let after =
        |noise| Project::new().with_rich_agent("rich", MODELS, &format!(r#"printf '{noise}'; say '{{\"n\":7}}'"#));
    for project in [rich, plain, after(r"\004\010\010"), after(r"| Working\r/ Working\033[2K\r")] {
        let run = project.script(&script);
        assert!(!run.stderr.contains("passed over"), "{}", run.stderr);
        assert_eq!(run.value(), json!({"n": 7}));
    }
}

#[test]
fn a_secret_that_is_part_of_json_breaks_no_stream_answer_or_conversation() {
    let script = "swarm.workflow { allow = { secrets = { 'PIN' } } }
        local first = swarm.agent('x', { schema = { type = 'object' } })
        local second = swarm.agent('y', { schema = { type = 'object' }, session = first.session })
        return second.value.sure == (1 > 2) and second.value.words";
    for pin in ["4821", "false", "type", "answer"] {
        let answer = format!(r#"{{"sure":false,"n":148210,"words":"it is {pin}"}}"#);
        let rich = format!(r#"echo '{{"type":"usage","input":4821}}'; say '{}'"#, answer.replace('"', "\\\""));
        let plain = Project::new().with_agent("plain", &format!("echo '{answer}'"));
        for project in [Project::new().with_rich_agent("rich", MODELS, &rich), plain] {
            let run = project.with_env("PIN", pin).script_with(script, &["--allow", "secret:PIN"]);
            assert_eq!(run.value(), "it is [redacted]", "{pin}");
        }
    }
}
