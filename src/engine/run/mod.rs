//! A run from its start to its report, and the state that its effects share.

mod answers;
mod authors;
mod budget;
mod control;
mod dispatcher;
mod end;
mod gates;
mod host;
mod journal;
mod notifier;
mod recipes;
mod recorder;
mod resume;
mod scope;
mod start;
mod state;
mod steering;
mod verdict;
mod waits;

pub use answers::{Reply, answer, answer_as_typed};
pub use control::{cancel, is_to_be_cancelled, take_over};
pub use end::record_stuck;
pub use host::Host;
pub use resume::Resume;
pub use scope::Scope;
pub use start::{Ungranted, preview, run};
pub use state::Run;
