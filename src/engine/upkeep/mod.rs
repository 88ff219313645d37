//! What goes on beside a run: its journal of events, live output and notifications.

mod live_log;
mod notifier;
mod recorder;

pub(super) use live_log::LiveLog;
pub(super) use notifier::Notifier;
pub(super) use recorder::Recorder;
