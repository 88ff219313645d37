//! The built-in connectors: against recorded streams, and (ignored; see `.ci/real-clis`) the real CLIs and a mock model.

mod accounts;
mod confinement;
mod controls;
mod dialects;
mod endings;
mod grok;
mod mcp;
mod mock;
mod person;
mod prompts;
pub mod rig;
mod sessions;
mod workflow;
