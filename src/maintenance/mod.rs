//! Checking this machine and the store, and freeing what no run needs.

mod audit;
mod cleaning;
mod doctor;
mod health;

pub use audit::audit_store;
pub use cleaning::{collect_garbage, delete_run};
pub use doctor::{Finding, Level, doctor};
pub use health::{Health, health};
