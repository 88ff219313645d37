//! Values as people type them, and as they are stored and shown.

use serde_json::json;
use swarm::{
    model::{Hash, Request, parse_duration},
    report::inert,
    verify::Schema,
};

#[test]
fn durations() {
    for (text, seconds) in [("600", 600.0), ("10m", 600.0), ("1h 30m", 5400.0), ("250ms", 0.25), ("2d", 172_800.0)] {
        assert_eq!(parse_duration(text).unwrap().as_secs_f64(), seconds);
    }
    for text in ["-1", "soon", "NaN", "1e300", "5m ago", ""] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn text_is_read_by_the_declared_type() {
    for (schema, text, expected) in [
        (json!({"type": "string"}), "42", Some(json!("42"))),
        (json!({"type": "integer"}), " 42 ", Some(json!(42))),
        (json!({"type": "integer"}), "4.5", None),
        (json!({"type": "integer", "minimum": 1}), "0", None),
        (json!({"type": "boolean"}), "maybe", None),
        (json!({"enum": [1, "a"]}), "1", Some(json!(1))),
        (json!({"type": "array", "items": {"type": "string"}}), "[\"a\"]", Some(json!(["a"]))),
        (json!({"type": "array", "items": {"type": "string"}}), "[1]", None),
    ] {
        assert_eq!(Schema::new(schema.clone()).unwrap().read(text).ok(), expected, "{text} as {schema}");
    }
}

#[test]
fn stored_requests_read_back_to_the_same_bytes() {
    let stored = [
        r#"{"exec":{"argv":["a",[255]],"write":["src/**","!src/a"],"scratch":["t"],"cwd":"d","secrets":["S"],"env":{"K":"v"},"stdin":"H","network":true,"external":true}}"#,
        r#"{"agent":{"prompt":"H"}}"#,
        r#"{"agent":{"prompt":"H","write":["**"],"cwd":[255],"may_skip":true,"context":{"a":"H"},"schema":{"minimum":0.1},"session":"3fa9","role":"test","tier":2,"effort":"low","pools":["p"],"model":"m","independent":[{"pool":"p","family":"f"}],"tools":{"deny":["x"]}}}"#,
        r#"{"gate":{"name":"g","definition":{"check":[{"argv":["true"]}]}}}"#,
        r#"{"add_gate":{"name":"g","definition":{"review":["good"]}}}"#,
        r#"{"add_gate":{"name":"g","definition":{"approval":"Go?"}}}"#,
        r#"{"expand":{"name":null,"source":"H","inputs":{"n":1},"allow":{"write":[],"exec":null,"agents":["p"],"network":false,"secrets":[],"external":[]},"limits":{"agents":3,"cost":0.5}}}"#,
        r#"{"review":{"criteria":"c","subject":"H","account":"H"}}"#,
        r#"{"pick":[{},null]}"#,
        r#"{"ask":{"text":"?","choices":["a"],"default":"a"}}"#,
        r#"{"write":{"path":"a","data":"H"}}"#,
        r#"{"list":["*.rs"]}"#,
        r#"{"put":"H"}"#,
        r#"{"sleep":{"secs":1,"nanos":5}}"#,
        r#""steering""#,
    ];
    for json in stored.map(|json| json.replace("\"H\"", &format!("\"{}\"", Hash::of(b"body")))) {
        let request: Request = serde_json::from_str(&json).expect(&json);
        assert_eq!(serde_json::to_string(&request).unwrap(), json);
    }
}

#[test]
fn control_sequences_are_shown_and_colours_dropped() {
    let text = "\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\x1b[2J\u{202e}";
    assert_eq!(inert(text), "red\n\\u{1b}]0;title\\u{7}\\u{1b}[2J\\u{202e}");
}
