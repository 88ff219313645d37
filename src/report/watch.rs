//! Following a run from another process.

use std::time::Duration;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;

use super::one_line;
use crate::{
    model::RunId,
    store::{Journaled, Store},
};

pub const POLL: Duration = Duration::from_millis(50);

/// False once stdout is a pipe whose reader has gone.
pub fn is_read() -> bool {
    poll(&mut [PollFd::new(&std::io::stdout(), PollFlags::empty())], Some(&Timespec::default())) != Ok(1)
}

/// Hands over the events after `after`, a page at a time, and with `wait` goes on until the run has no owner.
pub fn follow(store: &Store, run: &RunId, after: i64, wait: bool, mut each: impl FnMut(Vec<Journaled>)) -> Result<()> {
    let mut seen = after;
    while is_read() {
        // Asked first: an owner that has gone has written all that it will.
        let more_may_come = wait && store.is_live(run);
        let page = store.events(run, seen)?;
        match page.last() {
            Some(last) => seen = last.number,
            None if more_may_come => std::thread::sleep(POLL),
            None => break,
        }
        each(page);
    }
    Ok(())
}

pub fn event_line(journaled: &Journaled) -> String {
    let (event, at) = (json!(journaled.event), jiff::Timestamp::from_millisecond(journaled.at).unwrap_or_default());
    let kind = event["type"].as_str().unwrap_or_default();
    format!("{:>6} {at:.3} {kind:<9} {}\n", journaled.number, one_line(&event["data"].to_string()))
}
