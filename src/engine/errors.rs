//! The errors that end a call without being faults of the host.

use std::fmt;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::model::Kind;

/// Raised at any wait of a call whose task was cancelled, or whose run is stopping.
#[derive(Debug)]
pub struct Cancelled;

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Cancelled {}

pub async fn unless_cancelled<T>(cancel: &CancellationToken, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Cancelled.into()),
        output = work => Ok(output),
    }
}

pub fn invalid<T>(message: String) -> Result<T> {
    Err(Kind::INVALID.because(message).into())
}
