//! What is timed, by section of the table.

mod agents;
mod authoring;
mod effects;
mod stored;
mod workflows;

use anyhow::Result;
use serde_json::json;

use crate::{
    bed::Bed,
    row::{Row, Suite},
};

const PUTS: &str = "for i = 1, n do swarm.cas.put(tostring(i)) end return n";
const COMMANDS: &str = "return sum(swarm.map(items, function() return swarm.exec({ 'true' }).code + 1 end))";
const ANSWERS: &str = "return sum(swarm.map(items, function() return tonumber(swarm.agent('x').text) // 42 end))";
const FILES: &str = "return #swarm.exec({ 'sh', '-c', 'mkdir out; seq ' .. n .. ' | split -l 1 -a 4 - out/' }, \
    { write = '**' }).changed";

pub fn all() -> [(&'static str, Vec<Suite>); 8] {
    [
        ("Effects", effects::effects()),
        ("Files", effects::files()),
        ("Agents", agents::agents()),
        ("Conversations", agents::conversations()),
        ("Standard library", workflows::modules()),
        ("Built-in workflows", workflows::built_in()),
        ("Stored runs", stored::all()),
        ("Authoring", authoring::all()),
    ]
}

/// Starts the workflow `bench`, which returns how much it did.
fn bench(title: &'static str) -> Row {
    Row::workflow(title, "bench", |_| json!({}), "/value")
}

fn script(title: &'static str, size: u64, body: &'static str) -> Suite {
    Suite::new(size, move |bed| bed.workflow(body), vec![bench(title)])
}

/// As `script`, in a bed that needs more.
fn script_after(title: &'static str, size: u64, prepare: fn(&mut Bed) -> Result<()>, body: &'static str) -> Suite {
    Suite::new(size, move |bed| prepare(bed).and_then(|()| bed.workflow(body)), vec![bench(title)])
}

/// Leaves a finished run of `body`.
fn run(bed: &Bed, body: &str) -> Result<()> {
    bed.workflow(body)?;
    bed.json(&["script", "bench"]).map(drop)
}

/// One for each unit of size, counted from 1.
fn each(bed: &Bed, text: impl Fn(u64) -> String) -> Vec<String> {
    (1..=bed.size).map(text).collect()
}
