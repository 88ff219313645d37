//! A run's life and the one path that every effect takes: admission, journal, view, judge, land, receipt.

mod agent;
mod branch;
mod changes;
mod command;
mod dispatch;
mod doctor;
mod effect;
mod external;
mod files;
mod gate;
mod health;
mod job;
mod landing;
mod life;
mod preview;
mod replay;
mod review;
mod routing;
mod run;
mod script;
mod tasks;
mod turn;
mod verdict;
mod views;
mod waiting;

pub use changes::{Undone, apply_staged, run_change, undo};
pub use doctor::{Finding, doctor};
pub use health::{Health, health};
pub use life::{GoneWork, Resume, Ungranted, preview, run};
pub use preview::{Preview, Upcoming};
pub use run::Host;
pub use script::{CallId, Delivery, Order, Script, TaskId};
pub use waiting::{Reply, answer};
