//! Lua: the sandbox that runs workflows, and the one that runs connectors. The only user of `mlua`.

mod builtin;
mod connector;
mod header;
mod host;
mod inputs;
mod json;
mod launch;
mod machine;
mod options;
mod requests;
mod results;
mod sources;
mod watchdog;

pub use builtin::built_in_workflow;
pub use connector::{load_connectors, router};
pub use launch::{Continuation, Start, Version, preview, resume, start};
pub use sources::ScriptSource;
