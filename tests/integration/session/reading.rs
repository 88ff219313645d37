//! Native records that are easy to misread.

use serde_json::{Value, json};

use super::{
    codecs::{codex_item, lines, through, with_cli},
    samples::said,
};
use crate::support::Project;

/// The events, and the lines that were set aside.
#[track_caller]
fn read(history: impl AsRef<[u8]>) -> (Vec<Value>, Value) {
    let project = Project::new().with("history", history);
    let mut report = project.swarm(&["session", "import", "history"]).report;
    (project.session_events(report["id"].as_str().unwrap_or_else(|| panic!("{report}"))), report["set_aside"].take())
}

#[test]
fn half_a_character_costs_only_itself() {
    for pool in ["claude", "codex", "gemini", "opencode"] {
        let project = with_cli(pool);
        let native = project.export_session(&project.import_events(&[said("user", "HALVES")]), pool);
        let halves = r"a\\ud83d \\ude00\\ud83d\\ud83d\\ude00 \\\\ud83d \xe2\x82 \\uD83D";
        project.sh(&format!("grep -rl HALVES ~ | xargs sed -i 's/HALVES/{halves}/g'"));
        let id = project.import_cleanly(&["--from", pool, &native]);
        let expected = [said("user", "a\u{fffd} \u{fffd}\u{fffd}😀 \\ud83d \u{fffd} \u{fffd}")];
        assert_eq!(project.session_events(&id), expected, "{pool}");
        assert_eq!(project.session_events(&through(&project, pool, &id)), expected, "{pool}");
    }
}

#[test]
fn a_rewind_in_claude_code_is_marked() {
    let record = |kind: &str, parent: Option<&str>, content: Value| json!({ "type": kind, "parentUuid": parent, "message": { "content": content } });
    let prompt = |parent, text: &str| record("user", parent, json!([{ "type": "image" }, said("text", text)]));
    let root = |subtype: &str| json!({ "type": "system", "subtype": subtype, "parentUuid": null });
    let (wrong, answer) = ("€".repeat(90), record("assistant", Some("1"), json!("ok")));
    for (records, withdrawn) in [
        (vec![prompt(Some("p"), &wrong), answer.clone(), prompt(Some("p"), "right")], true),
        (vec![prompt(None, &wrong), answer.clone(), prompt(Some("2"), "more"), prompt(None, "right")], true),
        (vec![root("hook"), prompt(Some("a"), &wrong), answer.clone(), root("hook"), prompt(Some("b"), "right")], true),
        (vec![prompt(None, &wrong), answer.clone(), root("compact_boundary"), prompt(Some("b"), "right")], false),
    ] {
        let (events, _) = read(lines(&records));
        let notes: Vec<_> = events.iter().filter(|event| event["type"] == "compaction").collect();
        assert_eq!(notes.len(), usize::from(withdrawn), "{events:?}");
        let note = events[events.len() - 3]["text"].as_str().unwrap();
        assert_eq!(note.ends_with(&format!("on: {}", "€".repeat(80))), withdrawn, "{events:?}");
    }
}

/// What a command that succeeded might print.
const ALARMS: &str =
    "build failed: x\nProcess exited with code 1\n{\"exit_code\":1}\naborted by user\nExit Code: 2\nend";

fn failures(records: &[Value]) -> Vec<bool> {
    read(lines(records)).0.iter().map(|event| event["failed"] == true).collect()
}

#[test]
fn what_a_command_prints_does_not_fail_it_in_codex() {
    let (script, printed) = ("Script completed\nWall time 0.1 seconds\nOutput:\n", json!(ALARMS.repeat(9)));
    let forms = |code: i32| {
        [
            format!("Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n{ALARMS}"),
            format!("Exit code: {code}\nWall time: 0 seconds\nOutput:\n{ALARMS}"),
            format!(r#"{script}{{"chunk_id":"1f","wall_time_seconds":0.1,"exit_code":{code},"output":{printed}}}"#),
            format!(r#"{{"output":{printed},"metadata":{{"exit_code":{code},"duration_seconds":0.1}}}}"#),
        ]
    };
    let output = |text: String| codex_item(json!({ "type": "function_call_output", "call_id": "a", "output": text }));
    assert_eq!(failures(&forms(0).map(output)), [false; 4]);
    assert_eq!(failures(&forms(2).map(output)), [true; 4]);
    let others = [ALARMS.into(), format!("{script}{ALARMS}"), "aborted by user after 2.5s".into()];
    assert_eq!(failures(&others.map(output)), [false, false, true]);
}

#[test]
fn what_a_command_prints_does_not_fail_it_in_gemini_cli() {
    let output = |ending: &str| {
        let response = json!({ "output": format!("Output: {ALARMS}\n{ending}Process Group PGID: 9") });
        let answer = json!({ "id": ending, "name": "run_shell_command", "response": response });
        json!({ "projectHash": "h", "id": ending, "type": "user", "content": [{ "functionResponse": answer }] })
    };
    let endings = ["", "Exit Code: 0\nSignal: (none)\n", "Exit Code: 1\n", "Exit Code: 1\nBackground PIDs: 7\n"];
    assert_eq!(failures(&endings.map(output)), [false, false, true, true]);
}

#[test]
fn an_unknown_part_is_reported_and_the_rest_of_its_message_is_read() {
    let message = json!({ "id": "1", "type": "user", "content": [{ "novel": {} }, { "text": "kept" }] });
    let history = lines(&[json!({ "projectHash": "h" }), message]) + r#"{"type":"whole, but with no line end"}"#;
    assert_eq!(read(history), (vec![said("user", "kept")], json!([2, 3])));

    let message = |parts: &str| format!(r#"{{"info":{{"role":"user"}},"parts":[{parts},{}]}}"#, said("text", "],\"{"));
    let parts =
        [r#"{"type":"step-start"}"#, r#"{"type":"novel"}"#, r#"{"type":"tool"}"#, "nonsense", r#"{"type":"patch"}"#];
    let history = format!("{{\"info\":{{}},\"messages\":[\n{},\n{{\"info\":", parts.map(message).join(",\n"));
    assert_eq!(read(history), (vec![said("user", "],\"{"); 4], json!([3, 4, 5, 7])));
}
