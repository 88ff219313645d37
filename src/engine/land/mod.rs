//! How changes reach the checkout, and what can be done with them afterwards.

mod change;
mod checkout;
mod ledger;
mod manual;
mod settle;

pub use change::{change_to_review, landed_change, last_report, run_change};
pub use checkout::{lock_checkout, recover_if_abandoned};
pub use ledger::{Ledger, Trails, trails};
pub use manual::{GoneWork, Undone, apply_staged, check_checkout, follow_move, undo};
pub use settle::{absorb, fit_to_task, settle, stands, wait_for_branch};
