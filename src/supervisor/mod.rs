//! Starts, confines, watches and ends processes.
//!
//! Jobs run under a *keeper*, a process that confines itself, runs them one at a time, and relays their output over
//! a pipe. When the host's pipe closes, for whatever reason, the keeper ends everything that it started.

#![allow(unsafe_code)]

mod capture;
mod client;
pub mod detach;
mod keeper;
mod landlock;
mod launch;
mod mounts;
mod namespaces;
mod nursery;
mod protocol;
pub mod tool;
mod writeback;

pub use capture::{Capture, OUTPUT_LIMIT};
pub use client::{Ending, Keeper, Stop, Watch, start_keeper_early};
pub use nursery::serve_if_nursery;
pub use protocol::{Confinement, Job, Overlay, Rule, Stream};
pub use writeback::begin_writeback;
