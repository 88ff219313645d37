//! Runs jobs: a [`Job`] in, its output as it comes, and then what it changed and what it left as a layer.
//!
//! Both kinds of view, and every call that only Linux has, are behind this module.

#![allow(unsafe_code)]

mod caches;
mod composer;
pub mod detach;
mod editor;
mod executor;
mod exposure;
mod git;
mod harvest;
mod jail;
mod job;
mod layer;
mod list;
mod machine;
mod mirror;
mod pins;
mod run_dir;
mod sandbox;
mod signals;
mod sources;
mod stack;
mod supervisor;
mod survey;
mod view;

pub use editor::edit;
pub use executor::{Closed, Executor};
pub use exposure::{Exposure, Needs, PoolPaths};
pub use harvest::{Harvest, Policy};
pub use jail::Jail;
pub use job::{Files, Job, Keep, Role, Stale};
pub use machine::{Linux, ThreadClock, boot, own_program};
pub use run_dir::{RECORD, RunDir};
pub use sandbox::Sandbox;
pub use signals::interruptions;
pub use supervisor::{
    Capture, Ending, Keeper, OUTPUT_LIMIT, Process, Stop, Stream, Watch, read_record, serve_if_fork_server,
    start_keeper_early,
};
