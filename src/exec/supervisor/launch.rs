//! Starts a job's first process from a keeper.
//!
//! `posix_spawn` cannot enter a Landlock domain, and spends a tenth of a short command's time on resetting each
//! signal and mapping a stack. A keeper has no handlers to reset, and one stack serves all its jobs.

use std::{
    convert::Infallible,
    ffi::{CString, c_char},
    io,
    os::{
        fd::{AsRawFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use nix::{
    errno::Errno,
    sched::{CloneFlags, clone},
    sys::signal::{SigHandler, SigSet, Signal, signal},
};
use rustix::process::Pid;

use super::protocol::Process;

pub struct Launcher {
    stack: Vec<u8>,
    /// The keeper stays outside this sandbox, where jobs cannot signal it.
    ruleset: Option<OwnedFd>,
}

impl Launcher {
    pub fn new(ruleset: Option<OwnedFd>) -> Self {
        Self { stack: vec![0; 256 << 10], ruleset }
    }

    /// The process leads a group of its own. It calls `may_run` last of all, before it runs the program.
    pub fn start(
        &mut self,
        program: &Path,
        job: &Process,
        streams: [BorrowedFd; 3],
        mut may_run: impl FnMut() -> bool,
    ) -> io::Result<Pid> {
        let program = CString::new(program.as_os_str().as_bytes())?;
        let arguments = job.argv.iter().map(|word| CString::new(&*word.0)).collect::<Result<Vec<_>, _>>()?;
        let variables = job.env.0.iter().map(|(name, value)| CString::new([name.as_bytes(), &value.0].join(&b'=')));
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let (argv, envp, mut failure) = (pointers(&arguments), pointers(&variables), None);
        let mut become_job = || -> nix::Result<Infallible> {
            nix::unistd::setpgid(nix::unistd::Pid::from_raw(0), nix::unistd::Pid::from_raw(0))?;
            SigSet::empty().thread_set_mask()?;
            // SAFETY: the default disposition runs none of our code, and the descriptors are open.
            unsafe {
                // Rust's runtime ignores it, and that would be inherited.
                signal(Signal::SIGPIPE, SigHandler::SigDfl)?;
                for (stream, number) in streams.iter().zip(0..) {
                    Errno::result(libc::dup2(stream.as_raw_fd(), number))?;
                }
                if let Some(ruleset) = &self.ruleset {
                    Errno::result(libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0))?;
                }
            }
            if !may_run() {
                return Err(Errno::ECANCELED);
            }
            // SAFETY: the strings outlive the call, and both lists end in a null pointer.
            unsafe { libc::execve(program.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
            Err(Errno::last())
        };
        let child = Box::new(|| {
            failure = become_job().err();
            127
        });
        let flags = CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK;
        // SAFETY: this thread is suspended, holding no lock, for as long as the child uses its memory.
        let pid = unsafe { clone(child, &mut self.stack, flags, Some(libc::SIGCHLD)) }?;
        let Some(failure) = failure else { return Ok(Pid::from_raw(pid.as_raw()).expect("a child has an id")) };
        nix::sys::wait::waitpid(pid, None)?;
        Err(failure.into())
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}
