//! Finds, stores and compiles a script and the modules beside it.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use mlua::{Function, Lua, Table, chunk::ChunkMode};

use super::{builtin::standard_module, import::as_lua};
use crate::{
    model::{Bytes, Failure, Hash, Kind, Site},
    store::{Program, Source, Store},
};

const LARGEST: u64 = 8 << 20;

#[derive(Clone)]
pub enum ScriptSource {
    /// `name` is what messages call it.
    File {
        name: String,
        path: PathBuf,
    },
    Text {
        name: String,
        text: Vec<u8>,
    },
}

impl ScriptSource {
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self> {
        Ok(Self::Text { name: name.into(), text: read_limited(name, reader)? })
    }

    /// Stores the script, and every module that it names in so many words, so that a later edit cannot reach the run.
    pub fn store(&self, inputs: BTreeMap<String, String>, store: &Store) -> Result<Program> {
        let (name, path, text) = match self {
            Self::File { name, path } => (name.clone(), Some(Bytes::from_os(std::path::absolute(path)?)), read(path)?),
            Self::Text { name, text } => (name.clone(), None, text.clone()),
        };
        // What a failed generator or download leaves behind must not end as a success.
        ensure!(!text.trim_ascii().is_empty(), "`{name}` is empty, so there is nothing to run");
        let mut program =
            Program { script: Source { name, path, hash: store.put(&text)? }, inputs, ..Program::default() };
        let mut wanted = required_names(&text);
        while let Some(name) = wanted.pop() {
            if !program.modules.contains_key(&name)
                && let Ok((source, text)) = find_module(&program.script, &name, store)
            {
                wanted.extend(required_names(&text));
                program.modules.insert(name, source);
            }
        }
        Ok(program)
    }
}

fn read_limited(name: &str, reader: impl Read) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    reader.take(LARGEST + 1).read_to_end(&mut text).with_context(|| format!("cannot read `{name}`"))?;
    ensure!(
        text.len() as u64 <= LARGEST,
        "`{name}` is larger than {} MiB; keep data in files, and read it with `swarm.fs`",
        LARGEST >> 20
    );
    Ok(text)
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    as_lua(path, read_limited(&name, std::fs::File::open(path).with_context(|| format!("cannot read `{name}`"))?)?)
}

/// A guess from the text: a name that it misses is stored when it is required, and a wrong one finds no file.
fn required_names(text: &[u8]) -> Vec<String> {
    let name = |after: &str| {
        Some(
            after.trim_start_matches([' ', '(']).strip_prefix(['"', '\''])?.split(['"', '\'', '\n']).next()?.to_owned(),
        )
    };
    String::from_utf8_lossy(text).split("require").skip(1).filter_map(name).collect()
}

pub fn find_module(script: &Source, name: &str, store: &Store) -> Result<(Source, Vec<u8>)> {
    let plain = |part: &str| !part.is_empty() && !part.contains('\0');
    ensure!(
        name.split(['.', '/']).all(plain) && !name.ends_with(".lua"),
        "`{name}` is not a module name; for `lib/util.lua` beside the script, write require(\"lib.util\")"
    );
    if let Some(standard) = name.strip_prefix("std.") {
        let text = standard_module(standard).with_context(|| format!("the standard library has no module `{name}`"))?;
        return Ok((Source { name: format!("std/{standard}.lua"), path: None, hash: store.put(text)? }, text.into()));
    }
    let beside =
        script.path.as_ref().with_context(|| format!("there is no module `{name}`, since the script is not a file"))?;
    let stem = name.replace('.', "/");
    let candidates = [format!("{stem}.lua"), format!("{stem}/init.lua")];
    let file = candidates.iter().find(|file| beside.as_path().with_file_name(file).is_file());
    let file = file.with_context(|| format!("there is no module `{name}`; put `{stem}.lua` beside the script"))?;
    let path = beside.as_path().with_file_name(file);
    let (text, name) = (read(&path)?, Path::new(&script.name).with_file_name(file).display().to_string());
    Ok((Source { name, path: Some(Bytes::from_os(path)), hash: store.put(&text)? }, text))
}

/// The files of a stored program that are now different on disk. One that has gone has no other version.
pub fn edited(program: &Program) -> Vec<&str> {
    let differs = |source: &&Source| {
        source.path.as_ref().is_some_and(|path| read(path.as_path()).is_ok_and(|text| Hash::of(&text) != source.hash))
    };
    [&program.script]
        .into_iter()
        .chain(program.modules.values())
        .filter(differs)
        .map(|source| source.name.as_str())
        .collect()
}

pub fn compile(lua: &Lua, name: &str, text: &[u8], environment: Option<Table>) -> Result<Function, Failure> {
    let at = |line, message: &str| Kind::SCRIPT.because(message).at(Site { file: Some(name.into()), line });
    if text.starts_with(b"\x1b") || text.iter().take(4).any(|byte| *byte == 0) {
        return Err(at(Some(1), "this is not UTF-8 text; save the script as UTF-8, and not as UTF-16 or bytecode"));
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    // A `#!` line goes, and its line break stays so that numbers still match.
    let text = &text
        [if text.starts_with(b"#") { text.iter().take_while(|byte| !b"\r\n".contains(byte)).count() } else { 0 }..];
    let chunk = lua.load(text).set_name(format!("@{name}")).set_mode(ChunkMode::Text);
    let chunk = if let Some(environment) = environment { chunk.set_environment(environment) } else { chunk };
    chunk.into_function().map_err(|error| {
        let message = if let mlua::Error::SyntaxError { message, .. } = error { message } else { error.to_string() };
        let located = message
            .match_indices(": ")
            .find_map(|(end, _)| Some((message[..end].rsplit_once(':')?.1.parse().ok()?, &message[end + 2..])));
        let (line, problem) = located.map_or((None, message.as_str()), |(line, problem)| (Some(line), problem));
        let hint = HINTS.iter().find(|(sign, _)| problem.contains(sign)).map_or("", |(_, hint)| hint);
        at(line, &format!("syntax error: {problem}{hint}"))
    })
}

/// Habits from other languages and from word processors.
const HINTS: [(&str, &str); 5] = [
    ("near '!'", "; Lua writes `~=` and `not`"),
    ("near '&'", "; Lua writes `and`"),
    ("near '//'", "; a comment begins with `--`"),
    ("near '<\\", "; outside strings, use plain quotes and spaces, not typographic ones"),
    ("unfinished string", "; for text over several lines, use [[ ]]"),
];
