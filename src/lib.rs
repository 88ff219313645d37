//! swarm runs Lua workflows over commands and coding-agent CLIs.
//!
//! Call [`init`] first in `main`, build an [`engine::Host`], and pass it to [`script::start`] or [`script::resume`].
//! `docs/architecture.md` has the map.

#[cfg(not(target_os = "linux"))]
compile_error!("swarm confines jobs with Linux namespaces and Landlock, and builds only on Linux");

pub mod admission;
pub mod agent;
pub mod authoring;
pub mod cli;
pub mod config;
pub mod engine;
pub mod evidence;
pub mod exec;
pub mod lua;
pub mod maintenance;
pub mod mcp;
pub mod model;
pub mod report;
pub mod router;
pub mod sessions;
pub mod store;
pub mod verify;
pub mod workspace;

/// The library's way in.
pub mod script {
    pub use crate::authoring::{Continuation, ScriptSource, Start, Version, preview, resume, start};
}

/// swarm supervises jobs by starting the current program again. In such a process, this call never returns.
pub fn init() {
    exec::serve_if_fork_server();
}
