//! Lua: the sandbox that runs workflows, and the one that runs connectors. The only user of `mlua`.

mod builtin;
mod catalog;
pub mod check;
mod codec;
mod connector;
pub mod drafts;
mod family;
mod header;
mod host;
pub mod import;
mod inputs;
mod json;
mod launch;
pub mod libraries;
mod machine;
mod message;
mod options;
pub mod rehearsal;
mod requests;
mod results;
mod sources;
pub mod testing;
mod watchdog;

pub use builtin::built_in_workflow;
pub use catalog::{About, Found, Listed, describe, find_workflow, list_workflows, locate};
pub use connector::{load_connectors, router};
pub use launch::{Continuation, Start, Version, preview, resume, start};
pub use machine::Setting;
pub use message::{Message, send};
pub use sources::ScriptSource;
