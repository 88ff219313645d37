//! What the host needs from an agent CLI, in terms that fit any vendor.

mod codec;
mod conversation;
mod inventory;
mod session;
mod transcript;

use std::{collections::BTreeMap, path::PathBuf, rc::Rc};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use codec::{Codec, Reader, Target, Written, describe_set_aside, read_history};
pub use conversation::{CAPACITY, Said};
pub use inventory::{Inventory, Meter, Model, Probe, ProbeOutput};
pub use session::{Digest, EventLog, Fingerprints, Session, resolve_session};
pub use transcript::{AgentEvent, Lines, StreamReader, Transcript};

use crate::{
    config::Environment,
    model::{Bytes, Effort, Hash, HostPattern, Tools},
};

/// Turns one line of a CLI's output into events. It is called without one when the output ends.
pub type Parser = Box<dyn FnMut(Option<&[u8]>) -> Result<Vec<AgentEvent>>>;

pub trait Connector {
    fn facts(&self) -> &Facts;
    /// The folders that the CLI writes, given its environment. They may begin with `~`.
    fn state(&self, _environment: &Environment) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
    fn launch(&self, brief: &Brief) -> Result<Launch>;
    /// None for a CLI whose whole output is its answer.
    fn parser(&self) -> Result<Option<Parser>>;
    fn inspect(&self, _outputs: &BTreeMap<String, ProbeOutput>, _environment: &Environment) -> Result<Inventory> {
        Ok(Inventory::default())
    }
    /// None if its conversations cannot be read or written.
    fn codec(&self) -> Result<Option<Rc<dyn Codec>>> {
        Ok(None)
    }
    /// A glob, below the first state folder, for a conversation's file.
    fn history(&self, _session: &str) -> Result<Option<String>> {
        Ok(None)
    }
    /// For a line of that file.
    fn meters(&self, _line: &[u8]) -> Result<Vec<AgentEvent>> {
        Ok(Vec::new())
    }
    /// None for a CLI that takes no MCP server. `environment` has `HOME`.
    fn register(&self, _server: &Server, _environment: &Environment) -> Result<Option<Registration>> {
        Ok(None)
    }
}

/// How to start swarm's MCP server.
#[derive(Clone, Debug, Serialize)]
pub struct Server {
    pub program: String,
    pub args: Vec<String>,
    /// Variables that it must inherit.
    pub env: &'static [&'static str],
}

/// Where a CLI learns of an MCP server and of skills.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registration {
    /// TOML if it ends in `.toml`, and otherwise JSON.
    pub file: PathBuf,
    /// Never empty.
    pub key: Vec<String>,
    pub value: serde_json::Value,
    pub skills: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Facts {
    /// Never empty.
    pub command: Vec<String>,
    pub family: Option<String>,
    pub tier: Option<u8>,
    /// Variables that it takes from the user's environment.
    pub env: Vec<String>,
    /// Names in the first state folder that would change later runs, and so are read-only. Folders end in `/`.
    pub settings: Vec<String>,
    /// Files outside its state that only this CLI may read.
    pub private: Vec<String>,
    /// Those that it must reach. None for one that gets the open network.
    pub hosts: Option<Vec<HostPattern>>,
    /// It confines its own commands with namespaces.
    pub sandbox: bool,
    pub signatures: Signatures,
    /// Variables that hold API keys.
    pub keys: Vec<String>,
    pub controls: Vec<Control>,
    /// Files that the host reads for it from the repository.
    pub instructions: Vec<String>,
    /// Repository paths that it would run code from, and so does not get to see.
    pub hides: Vec<String>,
    /// Figures that cover the whole of a continued conversation.
    pub cumulative: Vec<String>,
    pub probes: BTreeMap<String, Probe>,
    /// Differs whenever the connector does. The host fills in this and the next two.
    #[serde(skip)]
    pub identity: Hash,
    #[serde(skip)]
    pub keeps_history: bool,
    #[serde(skip)]
    pub reads_meters: bool,
}

/// Something that a call can ask for, and that only some CLIs can enforce.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    Tools,
    Model,
    Effort,
    Session,
}

#[derive(Clone, Debug, Serialize)]
pub struct Brief {
    pub prompt: String,
    pub writable: bool,
    /// False under Landlock, where a CLI's own sandbox cannot start.
    pub can_sandbox: bool,
    pub cwd: String,
    pub workspace: String,
    pub temp: String,
    pub instructions: Option<String>,
    /// The instructions as the start of a prompt, unless the conversation has had them.
    pub preamble: String,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub tools: Option<Tools>,
    pub schema: Option<serde_json::Value>,
    /// The CLI's own id of a conversation to fork.
    pub session: Option<String>,
    pub session_file: Option<String>,
    pub base_url: Option<String>,
}

/// Puts a prompt and its context together.
/// Each block's tag ends in a hash of its text, so that no text can close its own block.
pub fn with_context<'a>(prompt: &str, context: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> String {
    let mut brief = prompt.to_owned();
    for (name, bytes) in context {
        let (tag, text) = (format!("context-{}", Hash::of(&bytes).short()), String::from_utf8_lossy(&bytes));
        brief += &format!("\n\n<{tag} name={}>\n{text}\n</{tag}>", serde_json::Value::from(name));
    }
    brief
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// They follow `command`.
    pub args: Vec<Bytes>,
    pub stdin: Option<Bytes>,
    pub env: BTreeMap<String, Bytes>,
    pub files: BTreeMap<String, Bytes>,
}

/// Why a pool cannot serve for now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    Auth,
    Quota,
    Rate,
}

impl Setback {
    pub fn describe(self) -> &'static str {
        ["is not signed in", "is out of quota", "is rate limited"][self as usize]
    }
}

/// Phrases in a CLI's error that reveal a setback, in any case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Signatures {
    pub auth: Vec<String>,
    pub quota: Vec<String>,
    pub rate: Vec<String>,
    /// How its own error messages begin.
    pub error: Vec<String>,
    /// Its connector has no `parse`, so its errors and its answer are one text.
    #[serde(skip)]
    pub without_events: bool,
}

impl Signatures {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.auth.iter().chain(&self.quota).chain(&self.rate)
    }

    pub fn find(&self, error: &str) -> Option<Setback> {
        let error = error.to_lowercase();
        let all = [(Setback::Auth, &self.auth), (Setback::Quota, &self.quota), (Setback::Rate, &self.rate)];
        let shows = |phrase: &String| error.contains(&phrase.to_lowercase());
        all.into_iter().find_map(|(setback, phrases)| phrases.iter().any(shows).then_some(setback))
    }
}
