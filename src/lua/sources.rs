//! Finds, stores and compiles a script and its modules.

use crate::workspace::MANIFEST;
use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use mlua::{Function, Lua, Table, chunk::ChunkMode};

use super::{
    builtin::{precompiled, prelude, standard_module},
    library::{Library, project_of, scope_of},
};
use crate::{
    model::{Bytes, Failure, Kind, Site},
    store::{Program, Source, Store},
};

const LARGEST: u64 = 8 << 20;

/// What messages call it, where it is or will be, and its text.
type File = (String, Option<PathBuf>, Vec<u8>);

fn keep((name, path, text): File, store: &Store) -> Result<(Source, Vec<u8>)> {
    Ok((Source { name, path: path.map(Bytes::from_os), hash: store.put(&text)? }, text))
}

pub fn store_text((name, path, text): File, workspace: Option<&Path>, store: &Store) -> Result<Program> {
    // What a failed generator or download leaves behind must not end as a success.
    ensure!(!text.trim_ascii().is_empty(), "`{name}` is empty, so there is nothing to run");
    let mut wanted = required_names(&name, &text);
    let mut program = Program { script: keep((name, path, text), store)?.0, ..Program::default() };
    while let Some(name) = wanted.pop() {
        if !program.modules.contains_key(&name)
            && let Ok((source, text)) = search(&program.script, &name, workspace, store)?
        {
            wanted.extend(required_names(&source.name, &text));
            program.modules.insert(name, source);
        }
    }
    Ok(program)
}

pub fn read_limited(name: &str, reader: impl Read) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    reader.take(LARGEST + 1).read_to_end(&mut text).with_context(|| format!("cannot read `{name}`"))?;
    let advice = "keep data in files, and read it with `swarm.fs`";
    ensure!(text.len() as u64 <= LARGEST, "`{name}` is larger than {} MiB; {advice}", LARGEST >> 20);
    Ok(text)
}

pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    read_limited(&name, std::fs::File::open(path).with_context(|| format!("cannot read `{name}`"))?)
}

/// A guess from the text: a name that it misses is stored when it is required, and a wrong one finds no file.
fn required_names(file: &str, text: &[u8]) -> Vec<String> {
    let name = |after: &str| {
        let quoted = after.trim_start_matches([' ', '(']).strip_prefix(['"', '\''])?;
        Some(module_name(file, quoted.split(['"', '\'', '\n']).next()?))
    };
    String::from_utf8_lossy(text).split("require").skip(1).filter_map(name).collect()
}

/// The run's name for what `file` requires as `name`. A library's names are its own: they go under the library's.
pub fn module_name(file: &str, name: &str) -> String {
    match scope_of(file) {
        Some(scope) if !name.starts_with("std.") => format!("{scope}.{name}"),
        _ => name.into(),
    }
}

pub fn find_module(script: &Source, name: &str, store: &Store) -> Result<(Source, Vec<u8>)> {
    search(script, name, None, store)?
}

/// The outer error is a library that cannot be used, and the inner one says why there is no such module.
fn search(script: &Source, name: &str, workspace: Option<&Path>, store: &Store) -> Result<Result<(Source, Vec<u8>)>> {
    let plain = |part: &str| !part.is_empty() && !part.contains('\0');
    if !name.split(['.', '/']).all(plain) || name.ends_with(".lua") {
        let advice = "for `lib/util.lua` beside the script, write require(\"lib.util\")";
        return Ok(Err(anyhow!("`{name}` is not a module name; {advice}")));
    }
    let keep = |file| keep(file, store);
    if let Some(standard) = name.strip_prefix("std.") {
        let text = standard_module(standard).with_context(|| format!("the standard library has no module `{name}`"));
        return Ok(text.and_then(|text| keep((format!("std/{standard}.lua"), None, text.into()))));
    }
    let path = script.path.as_ref().map(Bytes::as_path);
    if let Some(library) = Library::of(script)? {
        let own = name.strip_prefix(&format!("{}.", library.scope)).unwrap_or(name);
        return Ok(in_library(library, own)?.and_then(keep));
    }
    let project = path.and_then(project_of).or(workspace.filter(|workspace| workspace.join(MANIFEST).is_file()));
    let (first, rest) = name.split_once(['.', '/']).unwrap_or((name, ""));
    Ok(match project.map(|project| Library::in_project(project, first)).transpose()?.flatten() {
        Some(library) => in_library(library, rest)?.and_then(keep),
        None => on_disk(script, name, project).and_then(keep),
    })
}

/// Where a project keeps its modules. A library is a project, and finds the same ones.
const MODULE_FOLDERS: [&str; 3] = ["workflows/", "lib/", ""];

fn files_for(name: &str) -> Vec<String> {
    match name.replace('.', "/") {
        stem if stem.is_empty() => vec!["init.lua".into()],
        stem => vec![format!("{stem}.lua"), format!("{stem}/init.lua")],
    }
}

fn project_files_for(name: &str) -> impl Iterator<Item = String> {
    let files_in = move |folder| files_for(name).into_iter().map(move |file| format!("{folder}{file}"));
    MODULE_FOLDERS.into_iter().flat_map(files_in)
}

fn in_library(library: Library, name: &str) -> Result<Result<File>> {
    let (first, rest) = name.split_once(['.', '/']).unwrap_or((name, ""));
    if let Some(dependency) = library.dependency(first)? {
        return in_library(dependency, rest);
    }
    let found = project_files_for(name).find_map(|file| {
        let (name, path) = library.place(&file);
        Some((name, Some(path), library.file(&file)?.into()))
    });
    Ok(found.with_context(|| format!("the library `{}` has no module `lib/{}`", library.scope, files_for(name)[0])))
}

fn on_disk(script: &Source, name: &str, project: Option<&Path>) -> Result<File> {
    let mut places = Vec::new();
    if let Some(path) = &script.path {
        let shown = |file: &str| Path::new(&script.name).with_file_name(file).display().to_string();
        places.extend(files_for(name).iter().map(|file| (shown(file), path.as_path().with_file_name(file))));
    }
    if let Some(project) = project {
        places.extend(project_files_for(name).map(|file| (file.clone(), project.join(file))));
    }
    ensure!(!places.is_empty(), "there is no module `{name}`, since the script is not a file");
    let missing = || format!("there is no module `{name}`; put `{}` beside the script", files_for(name)[0]);
    let (shown, path) = places.into_iter().find(|(_, path)| path.is_file()).with_context(missing)?;
    // A diagnostic quotes its file, so a link could show an agent what a job may not read.
    let real = fs_err::canonicalize(&path)?;
    let mut homes = script.path.iter().filter_map(|script| script.as_path().parent()).chain(project);
    ensure!(
        homes.any(|home| home.canonicalize().is_ok_and(|home| real.starts_with(home))),
        "`{shown}` links outside the script's folder and its project; copy it, or add its folder with `swarm lib add`"
    );
    let text = read_file(&path)?;
    Ok((shown, Some(path), text))
}

/// A byte order mark goes, and a `#!` line but for its line break, so that numbers still match.
fn without_preamble(text: &[u8]) -> &[u8] {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    &text[if text.starts_with(b"#") { text.iter().take_while(|byte| !b"\r\n".contains(byte)).count() } else { 0 }..]
}

/// As the compiler sees it, to which each kind of line break is the same.
pub fn as_compiled(text: &[u8]) -> String {
    String::from_utf8_lossy(without_preamble(text)).replace("\r\n", "\n").replace('\r', "\n")
}

pub fn compile(lua: &Lua, name: &str, text: &[u8], environment: Option<Table>) -> Result<Function, Failure> {
    let at = |line, message: &str| Kind::SCRIPT.because(message).at(Site { file: Some(name.into()), line });
    if text.starts_with(b"\x1b") || text.iter().take(4).any(|byte| *byte == 0) {
        return Err(at(Some(1), "this is not UTF-8 text; save the script as UTF-8, and not as UTF-16 or bytecode"));
    }
    let text = without_preamble(text);
    let chunk = match precompiled(name, text) {
        Some(bytecode) => lua.load(bytecode).set_mode(ChunkMode::Binary),
        None => lua.load(text).set_name(format!("@{name}")).set_mode(ChunkMode::Text),
    };
    let of_library = |scope| lua.load(prelude("library")).set_mode(ChunkMode::Binary).call::<Table>(scope);
    let chunk = match (environment, scope_of(name)) {
        (Some(environment), _) => chunk.set_environment(environment),
        (None, Some(scope)) => chunk.set_environment(of_library(scope).map_err(|error| at(None, &error.to_string()))?),
        (None, None) => chunk,
    };
    chunk.into_function().map_err(|error| {
        let message = if let mlua::Error::SyntaxError { message, .. } = error { message } else { error.to_string() };
        let message = message.split("\nstack traceback").next().unwrap_or_default();
        let located = message
            .match_indices(": ")
            .find_map(|(end, _)| Some((message[..end].rsplit_once(':')?.1.parse().ok()?, &message[end + 2..])));
        let (line, problem) = located.map_or((None, message), |(line, problem)| (Some(line), problem));
        let hint = hint(problem, &as_compiled(text), line.unwrap_or(0) as usize).unwrap_or_default();
        let problem = problem.strip_prefix("syntax error").map_or_else(|| format!(": {problem}"), Into::into);
        at(line, &format!("syntax error{problem}{hint}"))
    })
}

fn hint(problem: &str, text: &str, line: usize) -> Option<&'static str> {
    let code = || text.lines().take(line).map(|line| line.split("--").next().unwrap_or_default().trim());
    let here = code().last().unwrap_or_default();
    // Lua takes `continue` for a variable, and objects to whatever comes after it.
    let before = code().take(line.saturating_sub(1)).filter(|line| !line.is_empty()).last().unwrap_or_default();
    let continues = |line: &str| line.split([' ', ';']).any(|word| word == "continue") && !line.contains("goto");
    match HINTS.iter().find(|(sign, _)| problem.contains(sign)) {
        Some((_, hint)) => Some(hint),
        None if here.starts_with("```") => Some("; this is a Markdown fence, so give only the Lua inside it"),
        None if ["+=", "-=", "*=", "/=", "..=", "++"].iter().any(|sign| here.contains(sign)) => {
            Some("; Lua has no `+=` or `++`, and writes `n = n + 1`")
        }
        None if continues(here) || continues(before) => {
            Some("; Lua has no `continue`, so use `goto next`, and put `::next::` at the end of the loop")
        }
        None => None,
    }
}

/// Habits from other languages and from word processors.
const HINTS: [(&str, &str); 6] = [
    ("stack overflow", "; tables, calls and blocks can nest about 195 levels deep"),
    ("near '!'", "; Lua writes `~=` and `not`"),
    ("near '&'", "; Lua writes `and`"),
    ("near '//'", "; a comment begins with `--`"),
    ("near '<\\", "; outside strings, use plain quotes and spaces, not typographic ones"),
    ("unfinished string", "; for text over several lines, use [[ ]]"),
];
