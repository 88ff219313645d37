//! A feature, the ways to reach it, and the proof that it did its work.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{bed::Bed, mcp::Session, meter::Cost};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Interface {
    Cli,
    Lua,
    Mcp,
    Library,
}

impl Interface {
    pub const ALL: [Self; 4] = [Self::Cli, Self::Lua, Self::Mcp, Self::Library];

    pub fn name(self) -> &'static str {
        ["CLI", "Lua", "MCP", "Library"][self as usize]
    }
}

/// Does the work, and counts what was done.
pub type Way = Box<dyn Fn(&Bed) -> Result<u64>>;

type Preparation = Box<dyn Fn(&mut Bed) -> Result<()>>;

/// Rows that need the same files and history, whose making is not timed.
pub struct Suite {
    pub size: u64,
    pub prepare: Preparation,
    pub rows: Vec<Row>,
}

impl Suite {
    pub fn new(size: u64, prepare: impl Fn(&mut Bed) -> Result<()> + 'static, rows: Vec<Row>) -> Self {
        Self { size, prepare: Box::new(prepare), rows }
    }
}

pub struct Row {
    pub title: &'static str,
    /// It changes its bed, or warms a cache in it, so the next sample needs a new one.
    pub spends: bool,
    /// The size is that of its surroundings, and the work is the same at any.
    pub flat: bool,
    expected: fn(u64) -> u64,
    on_disk: Option<Way>,
    ways: [Option<Way>; 4],
}

impl Row {
    /// Each way must count as much as the size.
    pub fn new(title: &'static str) -> Self {
        Self { title, spends: false, flat: false, expected: |size| size, on_disk: None, ways: Default::default() }
    }

    /// Starts a workflow by name in all four ways, and counts what `pointer` finds in its report.
    pub fn workflow(title: &'static str, name: &'static str, inputs: fn(u64) -> Value, pointer: &'static str) -> Self {
        Self::new(title).script(name, inputs, pointer).lua(move |bed| {
            let inputs = format!("swarm.json.decode [==[{}]==]", inputs(bed.size));
            let call = format!("return swarm.call('{name}', {{ inputs = {inputs}, allow = ALLOW }})");
            count(&bed.lua(&call)?, pointer)
        })
    }

    /// As `workflow`, for what Lua cannot call.
    pub fn script(self, name: &'static str, inputs: fn(u64) -> Value, pointer: &'static str) -> Self {
        let words = Rc::new(move |bed: &Bed| {
            let pairs = inputs(bed.size).as_object().cloned().unwrap_or_default().into_iter();
            let flags = pairs.map(|(name, value)| format!("--input={name}={}", swarm::model::plain_text(&value)));
            ["script".into(), name.into()].into_iter().chain(flags).collect::<Vec<String>>()
        });
        let same = words.clone();
        self.spending()
            .cli(move |bed| count(&bed.json(&words(bed))?, pointer))
            .library(move |bed| count(&bed.library(&same(bed))?, pointer))
            .mcp(move |bed, session| {
                session.run("start_script", json!({ "workflow": name, "inputs": inputs(bed.size) }), pointer)
            })
    }

    /// A command, split at spaces, and the library calls that do the same. Both documents have `pointer`.
    pub fn command(self, line: &'static str, pointer: &'static str) -> Self {
        self.cli(move |bed| count(&bed.json(&words(line))?, pointer))
            .library(move |bed| count(&bed.library(&words(line))?, pointer))
    }

    /// One call of an MCP tool.
    pub fn tool(self, name: &'static str, arguments: Value, pointer: &'static str) -> Self {
        self.mcp(move |_, session| session.count(name, arguments.clone(), pointer))
    }

    pub fn cli(self, way: impl Fn(&Bed) -> Result<u64> + 'static) -> Self {
        self.through(Interface::Cli, way)
    }

    pub fn lua(self, way: impl Fn(&Bed) -> Result<u64> + 'static) -> Self {
        self.through(Interface::Lua, way)
    }

    pub fn mcp(self, way: impl Fn(&Bed, &mut Session) -> Result<u64> + 'static) -> Self {
        self.through(Interface::Mcp, move |bed| Session::with(bed, |session| way(bed, session)))
    }

    pub fn library(self, way: impl Fn(&Bed) -> Result<u64> + 'static) -> Self {
        self.through(Interface::Library, way)
    }

    fn through(mut self, interface: Interface, way: impl Fn(&Bed) -> Result<u64> + 'static) -> Self {
        self.ways[interface as usize] = Some(Box::new(way));
        self
    }

    pub fn spending(self) -> Self {
        Self { spends: true, ..self }
    }

    /// Each way must count one.
    pub fn flat(self) -> Self {
        Self { flat: true, expected: |_| 1, ..self }
    }

    pub fn expecting(self, expected: fn(u64) -> u64) -> Self {
        Self { expected, ..self }
    }

    /// Afterwards, and untimed, this must count as much as the size.
    pub fn leaving(self, on_disk: impl Fn(&Bed) -> Result<u64> + 'static) -> Self {
        Self { on_disk: Some(Box::new(on_disk)), ..self }
    }

    pub fn way(&self, interface: Interface) -> Option<&Way> {
        self.ways[interface as usize].as_ref()
    }

    pub fn measure(&self, way: &Way, bed: &Bed) -> Result<Cost> {
        let sample = || {
            let (counted, cost) = bed.cost_of(way)?;
            let expected = (self.expected)(bed.size);
            ensure!(counted == expected, "it counted {counted}, not {expected}");
            if let Some(left) = self.on_disk.as_ref().map(|on_disk| on_disk(bed)).transpose()? {
                ensure!(left == bed.size, "it left {left}, not {}", bed.size);
            }
            Ok(cost)
        };
        // One sample of a few milliseconds can double by chance.
        let further = if self.flat { 4 } else { 0 };
        (0..further).try_fold(sample()?, |best, _| Ok(best.least(sample()?)))
    }
}

pub fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// A number, the length of a list or an object, the number in a text or else its lines, or one for `true`.
pub fn count(document: &Value, pointer: &str) -> Result<u64> {
    Ok(match document.pointer(pointer) {
        Some(Value::Number(number)) => number.as_u64().context("a count is a whole number")?,
        Some(Value::Array(items)) => items.len() as u64,
        Some(Value::Object(fields)) => fields.len() as u64,
        Some(Value::String(text)) => text.trim().parse().unwrap_or(text.lines().count() as u64),
        Some(Value::Bool(yes)) => u64::from(*yes),
        _ => bail!("there is no `{pointer}` in {:.600}", document.to_string()),
    })
}
