//! What a script may do. Pure functions: nothing here does I/O.

mod authority;
mod lending;
mod limits;
mod trust;

pub use authority::{admit, admit_change, denied_gates, missing_grants};
pub use lending::{check_within, lend};
pub use limits::Spent;
pub use trust::{is_trusted, trust};
