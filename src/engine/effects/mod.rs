//! What each kind of request does.

mod agent;
mod approval;
mod external;
mod files;
mod gate;
mod job;
mod live_log;
mod perform;
mod review;
mod setup;
mod view;
mod wait;
mod withheld;

pub use perform::perform;
pub use setup::survey_environment;
