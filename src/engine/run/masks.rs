//! What a run masks in text: its declared secrets, and every value that it has found to be plainly secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};

use crate::{
    config::{Environment, Grant, Grants},
    model::Secrets,
    store::RunRecord,
    workspace::{FoundSecrets, env_files_near, find_secrets, read_env_file, secret_at},
};

/// A shorter value can stand in a text by chance.
pub const DISTINCT: usize = 8;

/// It forgets no value, since a key that was rotated during the run may still be printed.
#[derive(Default)]
pub struct Masks {
    /// Each as it was last read.
    env_files: BTreeMap<PathBuf, Vec<u8>>,
    values: BTreeSet<Vec<u8>>,
    secrets: Secrets,
}

impl Masks {
    pub fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }

    pub fn add(&mut self, values: impl IntoIterator<Item: Into<Vec<u8>>>) -> Result<()> {
        let known = self.values.len();
        self.values.extend(values.into_iter().map(Into::into));
        if self.values.len() > known {
            self.secrets = Secrets::in_any_spelling(self.values.iter().map(Vec::as_slice))?;
        }
        Ok(())
    }

    /// Reads the `.env` files that it knows of again, and these too.
    pub fn refresh(&mut self, root: &Path, env_files: Vec<PathBuf>) -> Result<()> {
        let files = self.env_files.keys().cloned().chain(env_files);
        let now = BTreeMap::from_iter(files.map(|file| (file.clone(), read_env_file(&root.join(file)))));
        if std::mem::replace(&mut self.env_files, now) == self.env_files {
            return Ok(());
        }
        self.add(find_secrets(&Environment::default(), root, self.env_files.keys()).into_values())
    }
}

/// Those that can be known before a run's script is.
pub fn secrets_near(environment: &Environment, root: &Path, grants: &Grants) -> FoundSecrets {
    let mut found = find_secrets(environment, root, env_files_near(root));
    for grant in &grants.allow {
        let Grant::Secret(name) = grant else { continue };
        found.extend(secret_at(name, environment, root).map(|value| (name.clone(), value)));
    }
    found
}

/// What a person types to a run is stored, and reaches its script as it is, so no mask will do.
pub fn refuse_typed_secret(run: &RunRecord, text: &str) -> Result<()> {
    let found = secrets_near(&Environment::of_this_process(), &run.workspace, &run.grants);
    let Some((label, _)) = found.iter().find(|(_, value)| value.len() >= DISTINCT && text.contains(*value)) else {
        return Ok(());
    };
    bail!("that holds the value of {label}, which swarm does not store; name the variable instead")
}
