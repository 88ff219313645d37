//! Starts, confines, watches and ends processes.
//!
//! The host never forks. It starts its own program again as a *keeper*, which confines itself, runs jobs one at
//! a time, and relays their output over a socket. When that socket closes, for whatever reason, the keeper ends
//! everything that it started.

#![allow(unsafe_code)]

mod capture;
mod client;
pub mod detach;
mod keeper;
mod landlock;
mod mounts;
mod namespaces;
mod protocol;
pub mod tool;

pub use capture::{Capture, OUTPUT_LIMIT};
pub use client::{Ending, Keeper, Stop, Watch, start_keeper_early};
pub use keeper::serve_if_keeper;
pub use protocol::{Confinement, Job, Overlay, Rule, Stream};
