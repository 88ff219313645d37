//! What a script may do. Pure functions: nothing here does I/O.

mod authority;
mod limits;

pub use authority::{admit, admit_change, missing_grants};
pub use limits::Spent;
