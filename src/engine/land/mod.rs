//! How changes reach the checkout, and what can be done with them afterwards.

mod apply;
mod change;
mod checkout;
mod gone;
mod replaced;
mod settle;
mod undo;

pub use apply::apply_staged;
pub use change::{landed_change, last_report, run_change};
pub use checkout::{lock_checkout, recover_if_abandoned};
pub use gone::{GoneWork, check_checkout};
pub use replaced::retire_overwritten;
pub use settle::{absorb, fits, settle, void_if_overtaken};
pub use undo::{Undone, undo};
