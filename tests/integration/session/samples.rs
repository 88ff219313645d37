//! Conversations as neutral events, and a way to get them into the store that uses no built-in codec.

use serde_json::{Value, json};

use super::CODEC;
use crate::support::{Project, write};

/// Among them, what a CLI or a codec could take for something of its own.
const TEXTS: [&str; 12] = [
    "plain words",
    "two\nlines\r\n\ttabbed ",
    "é 日本語 🦀 \u{2028} \u{1b}[2J \0",
    "\"quoted\" \\ back \\@ @file %s %1",
    "/usage",
    "? help",
    "The request:\n/x",
    "<environment_context>mine",
    "<session_context>mine",
    "Exit code: 1",
    "aborted",
    "[The call failed]\nor did it",
];

pub fn said(kind: &str, text: &str) -> Value {
    json!({ "type": kind, "text": text })
}

pub fn call(id: &str, input: &str) -> Value {
    json!({ "type": "tool_call", "id": id, "name": "probe", "input": input })
}

pub fn result(id: &str, text: &str, failed: bool) -> Value {
    json!({ "type": "tool_result", "id": id, "text": text, "failed": failed })
}

pub fn random_events(seed: u64) -> Vec<Value> {
    let (mut random, mut events) = (fastrand::Rng::with_seed(seed), Vec::new());
    let text = |random: &mut fastrand::Rng| random.choice(TEXTS).unwrap();
    for step in 0..80 {
        match random.u8(..8) {
            0 | 1 => events.push(said("user", text(&mut random))),
            2 => events.push(said("assistant", text(&mut random))),
            3 => events.push(json!({ "type": "interruption" })),
            4 => events.push(said("compaction", text(&mut random))),
            _ => {
                let ids: Vec<_> = (0..random.u8(1..4)).map(|place| format!("c{step}_{place}")).collect();
                for id in &ids {
                    let object = json!({ "a": text(&mut random), "b": [1, 2.5, null, [], {}], "c": { "d": true } });
                    let inputs =
                        [object.to_string(), "{}".into(), "[1]".into(), String::new(), text(&mut random).into()];
                    events.push(call(id, &random.choice(inputs).unwrap()));
                }
                for id in &ids {
                    let text = if random.u8(..8) == 0 { "" } else { text(&mut random) };
                    events.extend((random.u8(..5) > 0).then(|| result(id, text, random.bool())));
                }
                // Results would otherwise be free to move past the next calls.
                events.push(said(if random.bool() { "assistant" } else { "user" }, "next"));
            }
        }
    }
    events
}

impl Project {
    /// Gives the session's id.
    pub fn import_events(&self, events: &[Value]) -> String {
        let (connector, file) = (self.state.join("connectors/aaa.lua"), self.outside("events.jsonl"));
        write(&connector, "return { command = { 'aaa' } }");
        write(&self.state.join("connectors/codecs/aaa.lua"), CODEC);
        write(&file, events.iter().map(|event| format!("{event}\n")).collect::<String>());
        let id = self.import_cleanly(&[file.to_str().unwrap()]);
        std::fs::remove_file(connector).unwrap();
        id
    }

    /// Runs `swarm session import`, which must understand every line.
    #[track_caller]
    pub fn import_cleanly(&self, arguments: &[&str]) -> String {
        let ran = self.swarm(&[&["session", "import"], arguments].concat());
        assert_eq!(ran.report["set_aside"], json!([]), "{ran:?}");
        ran.report["id"].as_str().unwrap().into()
    }

    /// Gives the CLI's own id.
    #[track_caller]
    pub fn export_session(&self, id: &str, pool: &str) -> String {
        let ran = self.swarm(&["session", "export", id, "--to", pool]);
        ran.report["native"].as_str().unwrap_or_else(|| panic!("{ran:?}")).into()
    }

    pub fn session_events(&self, id: &str) -> Vec<Value> {
        let mut events = self.swarm(&["session", "show", id]).report["events"].as_array().unwrap().clone();
        events.iter_mut().for_each(|event| drop(event.as_object_mut().unwrap().remove("pool")));
        events
    }
}
