//! Checking this machine and the store, and freeing what no run needs.

mod cleaning;
mod doctor;
mod health;

pub use cleaning::{collect_garbage, delete_run};
pub use doctor::{Finding, Level, audit_store, doctor};
pub use health::{Health, health};
