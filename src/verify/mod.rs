//! Judges jobs, answers and runs. Pure functions: nothing here does I/O.

mod answer;
mod job;
pub mod sample;
mod schema;
mod verdict;

pub use answer::{NonAnswer, non_answer};
pub use job::{Exit, Judgement, Unserved, judge_agent, judge_change, judge_exit};
pub use schema::{Schema, read_answer};
pub use verdict::{GateResults, definition_hash};
