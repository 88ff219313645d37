//! The histories that agent CLIs store.

use serde_json::json;
use swarm::agent::{Said, Target, read_history};

use super::{
    AWKWARD, cases, mutate_document, pieces,
    streams::{connectors, lines_of},
};

#[test]
fn a_history_keeps_any_text_and_survives_any_damage() {
    let target = Target {
        id: "0b0e5a52-5a0c-4c59-9d3a-3f0c4a1f7e10".into(),
        time: "2026-01-01T00:00:00.000Z".into(),
        millis: 1_767_225_600_000,
        cwd: "/project".into(),
        cwd_sha256: "0".repeat(64),
        version: None,
        model: Some("acme/large".into()),
        index: None,
    };
    let codecs = connectors().into_iter().filter_map(|(name, connector)| Some((name, connector.codec().unwrap()?)));
    let codecs: Vec<_> = codecs.collect();
    assert!(codecs.len() >= 4);
    for (name, codec) in codecs {
        let read = |history: &[u8]| {
            let mut events = Vec::new();
            read_history(&*codec, history, |event| {
                events.push(event);
                Ok(())
            })
            .map(|_| events)
        };
        for mut random in cases(60) {
            let text = format!("a{}z", pieces(&mut random, AWKWARD, 6));
            let said: Vec<Said> = serde_json::from_value(json!([
                { "type": "user", "text": text },
                { "type": "tool_call", "id": "c1", "name": "shell", "input": "{\"command\":\"ls\"}" },
                { "type": "tool_result", "id": "c1", "text": text },
                { "type": "assistant", "text": text },
            ]))
            .unwrap();
            let history = codec.write(&said, &target).unwrap().text;
            let events = read(history.as_bytes()).unwrap();
            assert!(events.contains(&said[0]) && events.contains(&said[3]), "{name}: {events:?}");

            let mut lines = if codec.is_one_document() { vec![history.into()] } else { lines_of(history.as_bytes()) };
            let at = random.usize(..lines.len());
            lines[at] = mutate_document(&mut random, &lines[at]);
            let shown = format!("{name}: {}", lines[at].escape_ascii());
            let events = read(&lines.join(&b'\n')).unwrap_or_else(|error| panic!("{shown}: {error:#}"));
            codec.write(&events, &target).unwrap_or_else(|error| panic!("{shown}: {error:#}"));
        }
    }
}
