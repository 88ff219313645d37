//! How a VM fails.

use crate::model::{Failure, Kind};

pub const MEMORY: usize = 512 << 20;

pub fn out_of_memory() -> Failure {
    Kind::LIMIT.because(format!(
        "the script needs more than {} MiB of memory; look for a table or string that grows without end, or keep large data in files",
        MEMORY >> 20
    ))
}

/// mlua's errors cannot cross threads, so they travel as text, but for the one that callers tell apart.
pub fn lua_error(error: mlua::Error) -> anyhow::Error {
    match error {
        mlua::Error::MemoryError(_) => out_of_memory().into(),
        other => anyhow::anyhow!("{other}"),
    }
}
