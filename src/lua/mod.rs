//! The VMs that run workflows and connectors, and all that a script can reach from inside one.

pub(crate) mod builtin;
mod command;
mod connectors;
pub(crate) mod definitions;
pub(crate) mod errors;
pub(crate) mod family;
pub(crate) mod header;
pub(crate) mod host;
mod inputs;
pub(crate) mod json;
pub(crate) mod library;
pub(crate) mod machine;
pub(crate) mod names;
pub(crate) mod options;
mod reference;
pub(crate) mod requests;
mod results;
pub(crate) mod sources;
mod watchdog;

pub use connectors::{load_connectors, router};
pub use machine::Setting;
pub use reference::{docs, reference};
