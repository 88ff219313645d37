//! A run from its start to its report, and the state that its effects share.

mod authors;
mod budget;
mod control;
mod dispatcher;
mod end;
mod host;
mod masks;
mod notifier;
mod objective;
mod recorder;
mod resume;
mod scope;
mod sealed;
mod setups;
mod start;
mod state;
mod steps;
mod verdict;
mod waits;

pub use control::{Reply, answer, answer_as_typed, cancel, is_to_be_cancelled, take_over};
pub use end::record_stuck;
pub use host::Host;
pub use masks::refuse_typed_secret;
pub use resume::Resume;
pub use scope::Scope;
pub use sealed::{seal, unseal};
pub use setups::{Began, KeyedSteps, Left, Made, Occasion};
pub use start::{Ungranted, preview, run};
pub use state::Run;
pub use steps::{Step, steps};
