//! How a VM fails, and where.

use crate::model::{Failure, Kind, Site};

pub const MEMORY: usize = 512 << 20;

pub fn out_of_memory() -> Failure {
    let advice = "look for a table or string that grows without end, or keep large data in files";
    Kind::LIMIT.because(format!("the script needs more than {} MiB of memory; {advice}", MEMORY >> 20))
}

/// mlua's errors cannot cross threads, so they travel as text, but for the one that callers tell apart.
pub fn lua_error(error: mlua::Error) -> anyhow::Error {
    match error {
        mlua::Error::MemoryError(_) => out_of_memory().into(),
        other => anyhow::anyhow!("{other}"),
    }
}

/// The lines of files that are running, innermost first, as far as the first `depth` frames show them.
pub fn sites(lua: &mlua::Lua, depth: usize) -> impl Iterator<Item = Site> {
    let frames = (0..depth).map_while(|level| {
        lua.inspect_stack(level, |frame| {
            let file = frame.source().source?.strip_prefix('@')?.to_owned();
            Some(Site { file: Some(file), line: frame.current_line().map(|line| line as u32) })
        })
    });
    frames.flatten()
}
