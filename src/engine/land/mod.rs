//! How changes reach the checkout, and what can be done with them afterwards.

mod apply;
mod change;
mod checkout;
mod gone;
mod ledger;
mod settle;
mod undo;

pub use apply::apply_staged;
pub use change::{change_to_review, landed_change, last_report, run_change};
pub use checkout::{lock_checkout, recover_if_abandoned};
pub use gone::{GoneWork, check_checkout};
pub use ledger::{Ledger, Trails, trails};
pub use settle::{absorb, fit_to_task, fits, settle, wait_for_branch};
pub use undo::{Undone, undo};
