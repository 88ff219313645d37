//! Measures a command from a small process of its own, since a child's peak memory starts at its parent's.

use std::{
    process::{Command, ExitCode},
    time::Instant,
};

use anyhow::{Result, ensure};
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use serde::{Deserialize, Serialize};

pub const FLAG: &str = "--as-meter";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    /// The peak of the largest process.
    pub mebibytes: f64,
}

impl Cost {
    pub fn then(self, next: Self) -> Self {
        Self { seconds: self.seconds + next.seconds, mebibytes: self.mebibytes.max(next.mebibytes) }
    }

    pub fn least(self, other: Self) -> Self {
        Self { seconds: self.seconds.min(other.seconds), mebibytes: self.mebibytes.min(other.mebibytes) }
    }
}

/// Writes the command's cost to `file`.
pub fn run(file: &str, program: &str, words: &[&str]) -> Result<ExitCode> {
    // A run that detaches becomes this process's child, and so its memory counts.
    set_child_subreaper(Some(getpid()))?;
    let began = Instant::now();
    let status = Command::new(program).args(words).status()?;
    let seconds = began.elapsed().as_secs_f64();
    while wait(WaitOptions::empty()).is_ok() {}
    fs_err::write(file, serde_json::to_vec(&Cost { seconds, mebibytes: peak_of_children()? })?)?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[expect(unsafe_code)]
fn peak_of_children() -> Result<f64> {
    // SAFETY: `rusage` holds only integers, and the call writes to nothing else.
    let (code, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage), usage)
    };
    ensure!(code == 0, std::io::Error::last_os_error());
    Ok(usage.ru_maxrss as f64 / 1024.0)
}
