//! Finding, checking, trying and starting workflows.

mod catalog;
pub mod check;
pub mod drafts;
pub mod import;
mod launch;
pub mod libraries;
mod message;
pub mod rehearsal;
mod shell;
mod source;
mod steering;
pub mod testing;
mod tokens;

pub use catalog::{About, Found, Listed, describe, find_workflow, list_workflows, locate};
pub use launch::{Continuation, Start, Version, preview, resume, start, start_recheck};
use launch::{checked_family, new_run, rerun, start_program};
pub use message::{Message, send};
pub use source::{Inputs, ScriptSource, built_in_workflow};
pub use steering::steer;
