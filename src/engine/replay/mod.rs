//! How a call finds its recorded result, and which results a resume does not want.

mod keys;
mod past;
mod preview;
mod reliance;
mod retries;

pub use keys::{Keyed, Seen, Tasks, VERDICT_TASK};
pub use past::{Past, Replay, gate_results, may_have_acted, spent};
pub use preview::{Preview, Upcoming, explain};
pub use reliance::Reliance;
pub use retries::{check_redo, has_failed, loose_ends};
