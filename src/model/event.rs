//! What a run tells whoever watches it.

use std::sync::Arc;

use super::{Failure, Receipt, RunId, Wait};

/// Counts from 1 within a run.
pub type EffectId = u32;

/// Must return at once: it is called on the run's own thread.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

#[derive(Debug)]
pub enum Event {
    Began {
        run: RunId,
        name: String,
        resumed: bool,
    },
    Phase(String),
    Print(Vec<u8>),
    Log(String),
    /// From the host, not the script.
    Note(String),
    /// How many calls want a process and have none yet.
    Queued(usize),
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
}

#[derive(Clone, Debug)]
pub struct EffectInfo {
    pub id: EffectId,
    pub kind: &'static str,
    pub label: String,
    pub task: String,
}
