//! Crashes, a machine that misbehaves, and load.

mod campaign;
mod fuzz;
mod limits;
mod machine;
mod mixed;
mod person;
