//! Where a script comes from: a file, a spec that stands for one, or text.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    check::sources,
    import::{read_as_lua, stands_for},
};
use crate::{
    lua::{builtin, library::Library, read_limited, store_text},
    model::Bytes,
    store::{Program, Source, Store},
};

/// As typed: each is read by its declared type.
pub type Inputs = BTreeMap<String, String>;

/// `name` is what messages call it.
#[derive(Clone)]
pub enum ScriptSource {
    File { name: String, path: PathBuf },
    Text { name: String, text: Vec<u8> },
}

impl ScriptSource {
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self> {
        Ok(Self::Text { name: name.into(), text: read_limited(name, reader)? })
    }

    /// As `store`, for a script that runs in `workspace`.
    pub fn store_in(&self, workspace: &Path, inputs: Inputs, store: &Store) -> Result<Program> {
        self.store(Some(workspace), inputs, store)
    }

    /// Stores the script, and every module that it names in so many words, so that a later edit cannot reach the run.
    /// A script that is in no project may name the modules and libraries of the workspace's.
    pub fn store(&self, workspace: Option<&Path>, inputs: Inputs, store: &Store) -> Result<Program> {
        let file = match self {
            Self::File { name, path } => {
                let text = match Library::holding(name, path)? {
                    Some((library, file)) => library.file(file).context("the library has no such file")?.into(),
                    None => read_as_lua(path)?,
                };
                (name.clone(), Some(std::path::absolute(path)?), text)
            }
            Self::Text { name, text } => (name.clone(), None, text.clone()),
        };
        Ok(Program { inputs, ..store_text(file, workspace, store)? })
    }
}

pub fn built_in_workflow(name: &str) -> Option<ScriptSource> {
    Some(ScriptSource::Text { name: format!("{name}.lua"), text: builtin::workflow(name)?.into() })
}

/// The files of a stored program that are now different on disk. One that has gone has no other version.
pub fn edited(program: &Program) -> Vec<&str> {
    let differs = |source: &&Source| {
        let file = source.path.as_ref().map(Bytes::as_path).filter(|path| path.is_file());
        file.is_some_and(|path| !stands_for(path, source.hash))
    };
    sources(program).filter(differs).map(|source| source.name.as_str()).collect()
}
