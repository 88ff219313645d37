//! Checking this machine and the store, and freeing what no run needs.

mod cleaning;
mod doctor;
mod finding;
mod health;
mod project;
mod views;

pub use cleaning::{collect_garbage, delete_run};
pub use doctor::{audit_store, doctor};
pub use finding::{Finding, Level, fault, sound};
pub use health::{Health, health};
