//! Runs jobs: a [`Job`] in, its output as it comes, and then what it changed and what it left as a layer.
//!
//! Both kinds of view, and every call that only Linux has, are behind this module.

#![allow(unsafe_code)]

mod caches;
mod composer;
mod copy;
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
mod needs;
mod network;
mod pins;
mod platform;
mod registries;
mod relocation;
mod run_dir;
mod runpath;
mod sandbox;
mod signals;
mod sources;
mod stack;
mod stand_in;
mod supervisor;
mod surroundings;
mod survey;
mod tool_layers;
mod tool_stores;
mod view;
mod withheld;

pub use copy::free_copies;
pub use editor::edit;
pub use executor::{Closed, Executor};
pub use exposure::Exposure;
pub use harvest::{Harvest, Policy};
pub use jail::Jail;
pub use job::{Files, Job, Keep, Role, Stale};
pub use machine::{Linux, ThreadClock, boot, own_program};
pub use needs::{CacheUse, Needs, PoolPaths};
pub use network::Reach;
pub use platform::Platform;
pub use run_dir::{RECORD, RunDir};
pub use sandbox::Sandbox;
pub use signals::interruptions;
pub use supervisor::{
    Capture, Ending, Keeper, OUTPUT_LIMIT, Process, Stop, Stream, Watch, read_record, serve_if_fork_server,
    start_keeper_early,
};
pub use surroundings::Surroundings;
pub use withheld::variables as missed_variables;
