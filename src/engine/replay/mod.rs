//! How a call finds its recorded result.

mod keys;
mod past;
mod preview;

pub use keys::{Keyed, Seen, Tasks};
pub use past::{Past, Replay, VERDICT_TASK, gate_results, may_have_acted, spent};
pub use preview::{Preview, Upcoming, explain};
