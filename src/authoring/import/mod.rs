//! Translates other tools' specs into Lua.

mod checks;
mod document;
mod jobs;
mod lua;
mod node;
mod phases;

use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::node::Node;
use crate::{
    lua::read_file,
    model::{Failure, Hash, Site},
};

type Parse = fn(&str) -> Result<Node, Failure>;

fn parser_for(path: &Path) -> Option<Parse> {
    match path.extension()?.to_ascii_lowercase().to_str()? {
        "yaml" | "yml" => Some(document::yaml),
        "json" => Some(document::json),
        _ => None,
    }
}

pub(super) fn read_as_lua(path: &Path) -> Result<Vec<u8>> {
    as_lua(path, read_file(path)?)
}

/// A run stores its spec only as Lua, so an unedited spec must still give the Lua that an earlier release stored.
#[derive(Clone, Copy, Default, PartialEq)]
enum Edition {
    StoreFormat1,
    #[default]
    Latest,
}

/// Whether a file still stands for the Lua that a run has stored.
pub(super) fn stands_for(path: &Path, stored: Hash) -> bool {
    let gives = |edition| read_file(path).and_then(|text| in_edition(path, text, edition)).map(|lua| Hash::of(&lua));
    [Edition::Latest, Edition::StoreFormat1].into_iter().any(|edition| gives(edition).ok() == Some(stored))
}

/// The Lua that a file stands for.
pub fn as_lua(path: &Path, text: Vec<u8>) -> Result<Vec<u8>> {
    in_edition(path, text, Edition::Latest)
}

fn in_edition(path: &Path, text: Vec<u8>, edition: Edition) -> Result<Vec<u8>> {
    let Some(parse) = parser_for(path) else { return Ok(text) };
    let name = path.display().to_string();
    let text = String::from_utf8(text).ok().with_context(|| format!("`{name}` is not UTF-8 text; save it as UTF-8"))?;
    let lua =
        parse(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n")).and_then(|spec| translate(&spec, edition));
    Ok(lua.map_err(|fault| Failure { site: Site { file: Some(name), ..fault.site }, ..fault })?.into())
}

fn translate(spec: &Node, edition: Edition) -> Result<String, Failure> {
    match (spec.field("jobs"), spec.field("phases")) {
        (Some(_), _) => jobs::translate(spec, edition),
        (_, Some(_)) => phases::translate(spec, edition),
        _ => Err(spec.fault("has neither `jobs` nor `phases`, so it is no spec that swarm can import")),
    }
}

pub fn import(path: &Path) -> Result<String> {
    ensure!(parser_for(path).is_some(), "`{}` is not a spec; give a `.yaml`, `.yml` or `.json` file", path.display());
    Ok(String::from_utf8(read_as_lua(path)?)?)
}
