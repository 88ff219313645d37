//! What goes on beside a run: its journal of events, live output and notifications. And looking after the store.

mod audit;
mod cleaning;
mod live_log;
mod notifier;
mod recorder;

pub use audit::audit_store;
pub use cleaning::{collect_garbage, delete_run};
pub(super) use live_log::LiveLog;
pub(super) use notifier::Notifier;
pub(super) use recorder::Recorder;
