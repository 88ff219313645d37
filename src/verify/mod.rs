//! Judges jobs, answers and runs. Pure functions: nothing here does I/O.

mod job;
mod schema;
mod verdict;

pub use job::{Exit, Judgement, judge_agent, judge_change, judge_exit};
pub use schema::{Schema, read_answer};
pub use verdict::{GateResults, definition_hash};
