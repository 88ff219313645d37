//! The values that every other module passes around. Nothing here does I/O.

mod bytes;
mod change;
mod command;
mod event;
mod failure;
mod globs;
mod hash;
mod header;
mod ids;
pub mod jsonc;
pub mod lua_text;
mod masked;
mod network;
mod path;
mod project;
mod receipt;
mod redact;
mod report;
mod request;
mod route;
mod time;
mod usage;
mod wait;
mod wording;

pub use bytes::{Body, Bytes};
pub use change::{Change, Edit, Entry};
pub use command::{Access, Deadlines, Exec};
pub use event::{EffectInfo, Event, Observer};
pub use failure::{Failure, Kind, Site};
pub use globs::Globs;
pub use hash::Hash;
pub use header::{Allow, Gate, Header, Limit, Limits};
pub use ids::{EffectId, RunId, child_task, is_isolated, show_task};
pub use masked::{masked_body, masked_question, masked_receipt, masked_request};
pub use network::{HostPattern, Network, Service, Withheld};
pub use path::RelPath;
pub use project::{Project, Setup};
pub use receipt::{
    AgentAnswer, Answer, Attempt, Carried, GateAnswer, Guidance, Outcome, Passage, Purpose, Receipt, ReviewAnswer,
};
pub use redact::{MASK, Redactor, Secrets};
pub use report::{Counts, GateReport, Report, Status};
pub use request::{Agent, Call, EffectKind, Expansion, Question, Request, Review};
pub use route::{Author, Candidate, Effort, Pick, ROLES, Tools, Wanted};
pub use time::{HEARTBEAT, Millis, awake, millis, now, parse_duration, show_duration};
pub use usage::{Amounts, Mark, Price, Usage};
pub use wait::{Wait, WaitKind};
pub use wording::{count, excerpt, fits, json_fault, list, plain_text, suggest, tail};

/// Leaves defaults out of stored values, so that a new option does not change the keys of old effects.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
