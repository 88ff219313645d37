//! Seeded fuzzing of swarm's own parsers. `SWARM_TEST_FUZZ=100` runs a hundred times the cases.

mod histories;
mod settings;
mod sources;
mod streams;

use fastrand::Rng;
use serde_json::{Value, json};

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "\"", "'", "\\", "\n", "\r", "\r\n", "\t", "\0", "[", "]", "]]", "[[", "[=[", "{", "}", "{{", "}}", "(", ")", ":", ",", "#",
    "--", "--[[", "/*", "//", "- ", "&a ", "*a", "=", ".", "é", "\u{feff}", "\u{2028}", "null", "-1", "0", "1e999",
    "9223372036854775808", "\\ud800", "{{item}}", "{{outputs.", "end", "\n-- step: x\n",
];

/// A generator for each case, so that one seed repeats one case.
fn cases(count: u64) -> impl Iterator<Item = Rng> {
    let times = std::env::var("SWARM_TEST_FUZZ").map_or(1, |times| times.parse().unwrap());
    (0..count * times).map(Rng::with_seed)
}

fn pick<'a, T>(random: &mut Rng, items: &'a [T]) -> &'a T {
    &items[random.usize(..items.len())]
}

fn pieces(random: &mut Rng, from: &[&str], most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| *pick(random, from)).collect()
}

fn mutate(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let span = start..bytes.len().min(start + random.usize(..24));
        match random.u8(..8) {
            0 => drop(bytes.drain(span)),
            1 => drop(bytes.splice(start..start, bytes[span].to_vec())),
            2 => bytes.insert(start, random.u8(..)),
            3 => drop(bytes.splice(span, pick(random, AWKWARD).bytes())),
            _ => drop(bytes.splice(start..start, pick(random, AWKWARD).bytes())),
        }
    }
    bytes
}

fn mutate_text(random: &mut Rng, original: &str) -> String {
    String::from_utf8_lossy(&mutate(random, original.as_bytes())).into()
}

/// Replaces one part of a document, which stays valid JSON.
fn mutate_value(random: &mut Rng, value: &mut Value) {
    let parts: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(part) = random.choice(parts).filter(|_| random.u8(..8) > 0) {
        return mutate_value(random, part);
    }
    let text = mutate_text(random, value.as_str().unwrap_or_default());
    let others =
        json!([null, true, 0, -1, 0.5, 1e300, u64::MAX, i64::MAX, "", [], {}, [null], [value], text, text, text]);
    *value = pick(random, others.as_array().unwrap()).clone();
}

/// Half the time, if it is JSON, by its structure.
fn mutate_document(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let Some(mut value) = serde_json::from_slice(original).ok().filter(|_| random.bool()) else {
        return mutate(random, original);
    };
    mutate_value(random, &mut value);
    value.to_string().into()
}
