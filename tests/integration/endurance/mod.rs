//! Crashes, a machine that misbehaves, and load.

mod campaign;
mod machine;
