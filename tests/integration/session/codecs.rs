//! The built-in codecs, with no CLI: what they write, and what they make of the CLIs' own records.

use serde_json::{Value, json};

use super::samples::{call, random_events, result, said};
use crate::support::{Project, write};

/// Stands in for OpenCode's database.
const OPENCODE: &str = r#"kept=~/.local/share/opencode/session.json
case $1 in import) cp "$3" "$kept" ;; export) cat "$kept" ;; esac"#;

pub fn with_cli(name: &str) -> Project {
    let project = Project::new().with_config(&format!("[pools.{name}]\nmodel = 'some/model'"));
    project.with_program(name, if name == "opencode" { OPENCODE } else { "" })
}

pub fn through(project: &Project, pool: &str, id: &str) -> String {
    project.import_cleanly(&["--from", pool, &project.export_session(id, pool)])
}

fn round_trips(pool: &str) {
    let project = with_cli(pool);
    for seed in 0..3 {
        let events = random_events(seed);
        let back = project.session_events(&through(&project, pool, &project.import_events(&events)));
        events.iter().zip(&back).for_each(|(sent, got)| assert_eq!(sent, got, "seed {seed}"));
        assert_eq!(back.len(), events.len(), "seed {seed}");
    }
}

#[test]
fn claude_round_trips() {
    round_trips("claude");
}

#[test]
fn codex_round_trips() {
    round_trips("codex");
}

#[test]
fn gemini_round_trips() {
    round_trips("gemini");
}

#[test]
fn opencode_round_trips() {
    round_trips("opencode");
}

#[test]
fn what_an_api_would_refuse_is_put_right() {
    let project = with_cli("claude");
    let (user, blank) = (said("user", "meanwhile"), said("assistant", " "));
    let events = [
        call("a.b", "{}"),
        user.clone(),
        result("a.b", "late", true),
        blank,
        call("a.b", "{}"),
        result("a.b", "", false),
    ];
    assert_eq!(
        project.session_events(&through(&project, "claude", &project.import_events(&events))),
        [call("a_b", "{}"), result("a_b", "late", true), user, call("call_1", "{}"), result("call_1", "", false)]
    );
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// Every sample says the same, but for how the tool's failure reads.
#[track_caller]
fn reads_as_the_sample(history: &str, failure: &str, set_aside: Value) {
    let project = Project::new().with("history", history);
    let report = project.swarm(&["session", "import", "history"]).report;
    assert_eq!(report["set_aside"], set_aside, "{report}");
    let expected = [
        said("user", "task"),
        said("other", "reasoning"),
        call("a", "{}"),
        result("a", failure, true),
        said("compaction", "<state_snapshot>"),
        call("b", "{}"),
        json!({ "type": "interruption" }),
    ];
    assert_eq!(project.session_events(report["id"].as_str().unwrap()), expected);
}

/// With an unknown second line, a broken third, and an unfinished last one.
fn damaged(records: &[Value]) -> String {
    format!("{}{{\"type\":\"novel\"}}\n{{]\n{}{{\"type\":\"us", lines(&records[..1]), lines(&records[1..]))
}

#[test]
fn claudes_own_records_are_read() {
    let message =
        |role: &str, flag: &str, content: Value| json!({ "type": role, flag: true, "message": { "content": content } });
    let tool = |id: &str| json!([{ "type": "tool_use", "id": id, "name": "probe", "input": {} }]);
    let failure =
        json!([{ "type": "tool_result", "tool_use_id": "a", "is_error": true, "content": [said("text", "no")] }]);
    let made_up = "[Tool call result not in this copy: this session was copied]";
    let records = [
        json!({ "type": "queue-operation", "sessionId": "s" }),
        json!({ "type": "user", "parentUuid": null, "message": { "content": "task" } }),
        message("user", "isMeta", json!("Continue from where you left off.")),
        message("assistant", "isSidechain", json!("a subagent's")),
        message("assistant", "", json!([{ "type": "thinking", "signature": "x" }])),
        message("assistant", "", tool("a")),
        message("user", "", failure),
        json!({ "type": "system", "subtype": "compact_boundary", "uuid": "u", "parentUuid": null }),
        message("user", "isCompactSummary", json!("<state_snapshot>")),
        message("assistant", "", tool("b")),
        message(
            "user",
            "",
            json!([{ "type": "tool_result", "tool_use_id": "b", "is_error": true, "content": made_up }]),
        ),
        message("user", "", json!([said("text", "[Request interrupted by user for tool use]")])),
        json!({ "type": "assistant", "message": { "model": "<synthetic>", "content": "No response requested." } }),
    ];
    reads_as_the_sample(&damaged(&records), "no", json!([2, 3]));
}

pub fn codex_item(payload: Value) -> Value {
    json!({ "type": "response_item", "payload": payload })
}

fn codex_message(role: &str, text: &str) -> Value {
    codex_item(json!({ "type": "message", "role": role, "content": [said("input_text", text)] }))
}

#[test]
fn codexs_own_records_are_read() {
    let tool =
        |id: &str| codex_item(json!({ "type": "function_call", "call_id": id, "name": "probe", "arguments": "{}" }));
    let output =
        |id: &str, text: &str| codex_item(json!({ "type": "function_call_output", "call_id": id, "output": text }));
    let failure = "Wall time: 0.1 seconds\nProcess exited with code 2\nOutput:\n";
    let records = [
        json!({ "type": "session_meta", "payload": {} }),
        codex_message("developer", "rules"),
        codex_message("user", "<environment_context>"),
        codex_message("user", "task"),
        codex_item(json!({ "type": "reasoning", "encrypted_content": "x" })),
        tool("a"),
        output("a", failure),
        json!({ "type": "compacted", "payload": { "message": "<state_snapshot>", "replacement_history": [] } }),
        tool("b"),
        output("b", "aborted"),
        codex_message("user", "<turn_aborted>"),
        json!({ "type": "event_msg", "payload": { "type": "turn_aborted" } }),
    ];
    reads_as_the_sample(&damaged(&records), failure, json!([2, 3]));
}

#[test]
fn a_codex_fork_is_read_with_its_share_of_its_parent() {
    let project = Project::new();
    let file = |id: &str| project.home.join(format!(".codex/sessions/2027/01/02/rollout-t-{id}.jsonl"));
    let header = |base: Value| json!({ "type": "session_meta", "payload": { "history_base": base } });
    let shared = lines(&[header(Value::Null), codex_message("user", "shared")]);
    let base = json!({ "thread_id": "parent", "end_byte_offset": shared.len() });
    write(&file("parent"), shared + &lines(&[codex_message("user", "after the fork")]));
    write(&file("fork"), lines(&[header(base), codex_message("user", "own")]));
    let fork = file("fork").display().to_string();
    assert_eq!(
        project.session_events(&project.import_cleanly(&[&fork])),
        [said("user", "shared"), said("user", "own")]
    );
    std::fs::remove_file(file("parent")).unwrap();
    project.swarm(&["session", "import", &fork]).expect("refused").error("invalid", "goes on from conversation parent");
}

#[test]
fn geminis_own_records_are_read() {
    let failure = "Output: no\nExit Code: 3\nProcess Group PGID: 9";
    let answer =
        json!([{ "functionResponse": { "id": "a", "name": "run_shell_command", "response": { "output": failure } } }]);
    let tool = |id: &str, result: &Value| json!([{ "id": id, "name": "probe", "args": {}, "result": result }]);
    let made_up = json!({ "error": "Operation interrupted or cancelled." });
    let records = [
        json!({ "sessionId": "s", "projectHash": "h" }),
        json!({ "id": "0", "type": "user", "content": [{ "text": "<session_context>" }] }),
        json!({ "id": "1", "type": "user", "content": "task" }),
        json!({ "id": "2", "type": "gemini", "content": "", "thoughts": [{}], "toolCalls": tool("a", &Value::Null) }),
        json!({ "id": "2", "type": "gemini", "content": "", "thoughts": [{}], "toolCalls": tool("a", &answer) }),
        json!({ "id": "3", "type": "user", "content": answer }),
        json!({ "$set": { "messages": [{ "id": "4", "type": "user", "content": [{ "text": "<state_snapshot>" }] }] } }),
        json!({ "$patch": { "removeIds": ["1", "2", "3"] } }),
        json!({ "id": "5", "type": "gemini", "content": "", "toolCalls": tool("b", &Value::Null) }),
        json!({ "id": "6", "type": "user", "content": [{ "functionResponse": { "id": "b", "response": made_up } }] }),
        json!({ "id": "7", "type": "info", "content": "Request cancelled." }),
    ];
    reads_as_the_sample(&damaged(&records), failure, json!([2, 3]));
}

#[test]
fn opencodes_own_records_are_read() {
    let tool = |id: &str, state: Value| json!({ "type": "tool", "callID": id, "tool": "probe", "state": state });
    let failed = tool("a", json!({ "status": "completed", "output": "no", "metadata": { "exit": 3 } }));
    let aborted = tool("b", json!({ "status": "error", "error": "Tool execution aborted" }));
    let messages = json!([
        { "info": { "id": "1", "role": "user", "summary": {} }, "parts": [said("text", "task")] },
        { "info": { "id": "2", "role": "assistant" }, "parts": [{ "type": "step-start" }, said("reasoning", "hm"), failed] },
        { "info": { "id": "3", "role": "assistant", "summary": true }, "parts": [said("text", "<state_snapshot>")] },
        { "info": { "id": "4", "role": "assistant", "error": { "name": "MessageAbortedError" } }, "parts": [aborted] },
        { "info": { "id": "5", "role": "user" }, "parts": [said("text", "undone")] },
    ]);
    let session = json!({ "info": { "revert": { "messageID": "5" } }, "messages": messages });
    reads_as_the_sample(&format!("{session:#}"), "no", json!([]));
}
