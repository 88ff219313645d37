//! Starts, confines, watches and ends processes.
//!
//! Jobs run under a *keeper*, a process that confines itself, runs them one at a time, and relays their output over
//! a pipe. When the host's pipe closes, for whatever reason, the keeper ends everything that it started.

mod capture;
mod client;
mod descriptors;
mod fork_server;
mod intercept;
mod keeper;
mod landlock;
mod launch;
mod mounts;
mod namespaces;
mod protocol;
mod record;
mod tripwire;

pub use capture::{Capture, OUTPUT_LIMIT};
pub use client::{Ending, Keeper, Stop, Watch, start_keeper_early};
pub use fork_server::{fork_alone, serve_if_fork_server, take_descriptors};
pub use landlock::version as landlock_version;
pub use protocol::{Confinement, Overlay, Process, Refusal, Rule, Stream};
pub use record::read_record;
