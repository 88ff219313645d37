//! What a run tells whoever watches it.

use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::{EffectId, Failure, Receipt, RunId, Status, Wait};

/// Must return at once: it is called on the run's own thread.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", content = "data", rename_all = "snake_case")]
pub enum Event {
    Began {
        run: RunId,
        name: String,
        resumed: bool,
    },
    Phase(String),
    Print(#[serde(serialize_with = "as_text", deserialize_with = "serde_bytes::deserialize")] Vec<u8>),
    Log(String),
    /// From the host, not the script.
    Note(String),
    /// How many calls want a process and have none yet.
    Queued(usize),
    /// The journal holds the effect's row in its place.
    #[serde(skip_deserializing)]
    Started(EffectInfo),
    Activity {
        effect: EffectId,
        text: String,
    },
    Ended {
        effect: EffectId,
        receipt: Box<Receipt>,
    },
    Reused(u64),
    Waiting(Wait),
    WaitOver(u32),
    /// The script is stuck where it cannot be interrupted. All that is left is to end the process.
    Stuck(Failure),
    /// This and the next come only from the journal: a run's own observer gets its report instead.
    Stopped {
        status: Status,
    },
    /// The `notify` command was run.
    Notified {
        error: Option<String>,
    },
}

fn as_text<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&String::from_utf8_lossy(bytes))
}

#[derive(Clone, Debug, Serialize)]
pub struct EffectInfo {
    pub id: EffectId,
    pub kind: &'static str,
    pub label: String,
    pub task: String,
}
