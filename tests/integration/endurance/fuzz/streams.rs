//! What agent CLIs print.

use std::{collections::BTreeMap, path::Path, rc::Rc};

use serde_json::json;
use swarm::{
    agent::{Connector, Transcript},
    config::Dirs,
};

use super::{AWKWARD, cases, mutate_document, pick, pieces};

pub fn connectors() -> BTreeMap<String, Rc<dyn Connector>> {
    let empty = tempfile::tempdir().unwrap();
    let [home, config, state] = [(); 3].map(|()| empty.path().to_owned());
    swarm::lua::load_connectors(&Dirs { home, config, state }).unwrap()
}

pub fn lines_of(text: &[u8]) -> Vec<Vec<u8>> {
    text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).map(Into::into).collect()
}

/// As the host does, this passes over a line that the connector trips on.
fn hear(connector: &dyn Connector, lines: &[Vec<u8>]) -> Transcript {
    let (mut parser, mut transcript) = (connector.parser().unwrap().unwrap(), Transcript::default());
    for line in lines.iter().map(|line| Some(line.as_slice())).chain([None]) {
        parser(line).unwrap_or_default().into_iter().for_each(|event| transcript.take(event));
    }
    transcript
}

/// The first is a success.
fn captured_streams(connector: &str) -> Vec<Vec<Vec<u8>>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/captures").join(connector);
    let read = |capture| lines_of(&std::fs::read(folder.join(format!("{capture}.stdout"))).unwrap());
    ["answer", "command", "broken", "quota", "http-400", "http-401", "http-429"].map(read).into()
}

/// Not captures: they hold the fields that its connector reads, for a success, a refused tool and an error.
fn grok_streams() -> Vec<Vec<Vec<u8>>> {
    let says = |block| json!({ "type": "assistant", "message": { "content": [block] } });
    let stream = |(stop_reason, errors): (&str, Option<[&str; 1]>)| {
        let records = [
            json!({ "type": "system", "subtype": "init", "session_id": "s", "model": "grok-4" }),
            says(json!({ "type": "tool_use", "name": "read_file", "input": { "target_file": "a" } })),
            says(json!({ "type": "text", "text": "Done." })),
            json!({
                "type": "result", "is_error": errors.is_some(), "errors": errors, "stop_reason": stop_reason,
                "result": "Done.", "total_cost_usd": 0.25,
                "usage": { "input_tokens": 700, "cache_read_input_tokens": 300, "output_tokens": 50 },
            }),
        ];
        records.iter().map(|record| record.to_string().into()).collect()
    };
    [("end_turn", None), ("cancelled", None), ("", Some(["status 402"]))].map(stream).into()
}

#[test]
fn a_negative_cost_takes_nothing_from_the_sum() {
    let step = |cost: f64| {
        let tokens = json!({ "input": 1, "output": 1, "reasoning": 0, "cache": {} });
        json!({ "type": "step_finish", "part": { "tokens": tokens, "cost": cost } }).to_string().into()
    };
    assert_eq!(hear(&*connectors()["opencode"], &[step(2.0), step(-1.5)]).usage.cost, Some(2.0));
}

#[test]
fn noise_changes_no_stream_and_a_cut_one_is_no_success() {
    for (name, connector) in connectors() {
        let streams = if name == "grok" { grok_streams() } else { captured_streams(&name) };
        assert_eq!(hear(&*connector, &streams[0]).ending, Some(Ok(())), "{name}");
        for mut random in cases(60) {
            let stream = pick(&mut random, &streams);
            let (clean, at) = (hear(&*connector, stream), random.usize(..stream.len()));

            let (mut noisy, noise) = (stream.clone(), pieces(&mut random, AWKWARD, 4));
            noisy.insert(at, noise.clone().into());
            let heard = hear(&*connector, &noisy);
            assert_eq!((heard.answer, heard.ending), (clean.answer, clean.ending), "{name}: {noise:?}");

            let mut cut = stream[..=at].to_vec();
            cut[at].truncate(random.usize(..stream[at].len()));
            assert_ne!(hear(&*connector, &cut).ending, Some(Ok(())), "{name}: cut in line {at}");

            let mut damaged = stream.clone();
            damaged[at] = mutate_document(&mut random, &stream[at]);
            let usage = hear(&*connector, &damaged).usage;
            let spent = serde_json::to_value(usage.plus(&usage)).unwrap();
            let is_negative = |amount: &serde_json::Value| amount.as_f64().is_some_and(|amount| amount < 0.0);
            assert!(!spent.as_object().unwrap().values().any(is_negative), "{name}: {}", damaged[at].escape_ascii());
        }
    }
}
