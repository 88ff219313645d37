//! A run's life and the one path that every effect takes: admission, journal, view, judge, land, receipt.

mod branch;
pub mod clock;
mod effect;
mod effects;
mod land;
mod replay;
mod run;
mod script;

pub(crate) use land::recover_if_abandoned;
pub use land::{GoneWork, Undone, apply_staged, follow_move, last_report, run_change, undo};
pub(crate) use replay::VERDICT_TASK;
pub use replay::{Preview, Upcoming, may_have_acted};
pub use run::{
    Host, Reply, Resume, Ungranted, answer, answer_as_typed, cancel, preview, record_stuck, refuse_typed_secret, run,
    seal, take_over, unseal,
};
pub use script::{CallId, Delivery, Order, Script, TaskId};

use branch::Branch;
use effect::{Cancelled, Effect};
use replay::{Keyed, Past, Replay};
use run::Run;
pub use run::steps;
