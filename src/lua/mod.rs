//! The VMs that run workflows and connectors, and all that a script can reach from inside one.

pub(crate) mod builtin;
mod command;
mod connectors;
pub(crate) mod definitions;
mod errors;
mod family;
mod header;
mod host;
mod inputs;
pub(crate) mod json;
pub(crate) mod library;
mod machine;
mod names;
mod options;
mod reference;
mod requests;
mod results;
mod sources;
mod watchdog;

use command::{CHECK, check_not_a_string, read_access, read_exec};
pub use connectors::{load_connectors, router};
pub(crate) use definitions::{Entry, Member};
pub(crate) use errors::{MEMORY, lua_error, out_of_memory, sites};
pub(crate) use family::{Children, Family, expansion_name};
pub(crate) use header::{read_allow, read_gate, read_header, read_limits};
pub(crate) use host::{HEADER_ORDER, Probe};
pub(crate) use json::Leniency;
pub(crate) use machine::Machine;
pub use machine::Setting;
pub(crate) use names::{NAME_RULE, is_name, names_in, workflow_name};
pub(crate) use options::{FromScript, Options, invalid, mismatch};
pub use reference::{docs, reference};
pub(crate) use requests::{options_of, read_call, subjects_of};
pub(crate) use sources::{as_compiled, compile, find_module, module_name, read_file, read_limited, store_text};
