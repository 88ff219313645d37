//! Lets a command outlive its caller, with no daemon.
//!
//! The command goes on in a child that has the caller's terminal, input and signals, while the first process stands
//! in for it. So until the child lets its caller go, it asks, refuses and is interrupted as any command is.

mod own_command;

use std::{
    fs::File,
    io::{PipeWriter, Read, Write},
    os::fd::OwnedFd,
    sync::Mutex,
};

use anyhow::{Result, ensure};
use nix::{
    sys::wait::{WaitStatus, waitpid},
    unistd::ForkResult,
};
pub use own_command::{Finished, own_command};
use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal, setsid};

use super::supervisor::{fork_alone, take_descriptors};

/// Whoever started this process, and still waits for it.
pub struct Caller {
    release: PipeWriter,
    /// A script may be read from one of these. Later, they would only keep the caller's pipes and locks open.
    inherited: Mutex<Vec<OwnedFd>>,
}

impl Caller {
    /// Returns only in the child. Call it before any thread starts or any file is opened.
    pub fn hold() -> Result<Self> {
        // SAFETY: this process has opened nothing yet.
        let inherited = unsafe { take_descriptors() }?.into();
        let ((mut released, release), stand_in) = (std::io::pipe()?, getpid());
        let ForkResult::Parent { child } = fork_alone()? else {
            // A run must not begin once nobody is left to learn its id.
            set_parent_process_death_signal(Some(Signal::TERM))?;
            ensure!(getppid() == Some(stand_in), "the caller has gone");
            return Ok(Self { release, inherited });
        };
        drop(release);
        std::process::exit(match released.read_exact(&mut [0]) {
            Ok(()) => 0,
            Err(_) => match waitpid(child, None)? {
                WaitStatus::Exited(_, code) => code,
                WaitStatus::Signaled(_, signal, _) => 128 + signal as i32,
                _ => 1,
            },
        })
    }

    /// Leaves the caller's session and streams, after `last_words`. The caller then sees exit code 0.
    /// Call it on the thread that called `hold`.
    pub fn release(&self, stdout: &File, stderr: &File, last_words: impl FnOnce()) -> Result<()> {
        let nothing = File::open("/dev/null")?;
        set_parent_process_death_signal(None)?;
        setsid()?;
        // SAFETY: this disposition runs none of our code.
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
        last_words();
        rustix::stdio::dup2_stdin(nothing)?;
        rustix::stdio::dup2_stdout(stdout)?;
        rustix::stdio::dup2_stderr(stderr)?;
        drop(self.inherited.lock().map(|mut inherited| inherited.clear()));
        let _ = (&self.release).write_all(&[0]);
        Ok(())
    }
}
