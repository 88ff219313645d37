//! What each kind of request does.

mod agent;
mod ask;
mod command;
mod external;
mod files;
mod gate;
mod job;
mod live_log;
mod perform;
mod review;
mod sleep;
mod steering;
mod view;

pub use perform::perform;
