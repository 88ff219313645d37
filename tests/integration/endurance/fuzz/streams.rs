//! What agent CLIs print.

use std::{collections::BTreeMap, path::Path, rc::Rc};

use swarm::{
    agent::{Connector, Transcript},
    config::Dirs,
};

use super::{AWKWARD, cases, mutate_document, pick, pieces};

pub fn connectors() -> BTreeMap<String, Rc<dyn Connector>> {
    let empty = tempfile::tempdir().unwrap();
    let [home, config, state] = [(); 3].map(|()| empty.path().to_owned());
    swarm::script::load_connectors(&Dirs { home, config, state }).unwrap()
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

#[test]
fn noise_changes_no_stream_and_a_cut_one_is_no_success() {
    let captures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/captures");
    let captured: Vec<_> = connectors().into_iter().filter(|(name, _)| captures.join(name).exists()).collect();
    assert!(captured.len() >= 4);
    for (name, connector) in captured {
        let folder = captures.join(&name);
        let streams = ["answer", "command", "broken", "quota", "http-400", "http-401", "http-429"]
            .map(|capture| lines_of(&std::fs::read(folder.join(format!("{capture}.stdout"))).unwrap()));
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
