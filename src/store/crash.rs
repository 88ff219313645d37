//! Places where tests of a debug build kill the host.

use std::sync::{
    LazyLock,
    atomic::{AtomicU32, Ordering},
};

/// With `SWARM_CRASH_AT=KIND:N`, the Nth point of that kind to be reached sends SIGKILL to this process.
pub fn crash_point(kind: &str) {
    static PLAN: LazyLock<Option<(String, AtomicU32)>> = LazyLock::new(|| {
        let plan = std::env::var("SWARM_CRASH_AT").ok()?;
        let (kind, number) = plan.split_once(':')?;
        Some((kind.into(), AtomicU32::new(number.parse().ok()?)))
    });
    if cfg!(debug_assertions)
        && let Some((planned, left)) = &*PLAN
        && planned == kind
        && left.fetch_sub(1, Ordering::Relaxed) == 1
    {
        let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    }
}
