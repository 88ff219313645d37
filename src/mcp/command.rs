//! Runs a swarm command for a client, whose words can never become a flag.

use std::{ffi::OsString, fmt::Display, path::Path, time::Duration};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    exec::detach::{Finished, own_command},
    model::tail,
};

/// Clients commonly give up on a tool after a minute.
const PATIENCE: Duration = Duration::from_secs(55);

#[derive(Default)]
pub struct Line {
    words: Vec<OsString>,
    subject: Option<String>,
    stdin: String,
}

pub struct Output {
    pub document: Value,
    pub refused: bool,
    pub stderr: String,
}

impl Line {
    pub fn new(words: &[&'static str]) -> Self {
        Self { words: words.iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Each value is joined to its flag, in one word.
    pub fn flag(mut self, name: &'static str, values: impl IntoIterator<Item = impl Display>) -> Self {
        self.words.extend(values.into_iter().map(|value| format!("--{name}={value}").into()));
        self
    }

    /// The positional argument, which follows `--`.
    pub fn subject(self, subject: String) -> Self {
        Self { subject: Some(subject), ..self }
    }

    pub fn stdin(self, stdin: String) -> Self {
        Self { stdin, ..self }
    }

    pub async fn run(mut self, workspace: &Path) -> Result<Output> {
        self.words.push("--json".into());
        self.words.extend(self.subject.into_iter().flat_map(|subject| ["--".into(), subject.into()]));
        let Finished { status, stdout, stderr } =
            own_command(&self.words, workspace, self.stdin.as_bytes(), PATIENCE).await?;
        match (serde_json::from_slice::<Value>(&stdout), status) {
            // A run that began at the last moment must not go unmentioned.
            (Ok(document), _) if status.is_some() || document["run"].is_string() => {
                let refused = status.is_some_and(|status| status.code() == Some(2));
                Ok(Output { document, refused, stderr: String::from_utf8_lossy(&stderr).into() })
            }
            (_, Some(status)) => bail!("swarm ended with {status}\n{}", tail(&stderr)),
            (_, None) => bail!("gave up after {} seconds\n{}", PATIENCE.as_secs(), tail(&stderr)),
        }
    }
}
