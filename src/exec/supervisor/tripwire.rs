//! Has the kernel kill a process group when this process dies, however that happens.
//!
//! Both ends of a pipe ask for `SIGKILL` to be sent to the group when anything happens to it, as the closing of the other
//! end does. Unlike a pid namespace, this leaves the job as it would be by hand.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
};

use nix::errno::Errno;
use rustix::process::Pid;

use crate::exec::machine::F_SETSIG;

pub struct Tripwire([OwnedFd; 2]);

impl Tripwire {
    pub fn arm(group: Pid) -> io::Result<Self> {
        let wire = io::pipe().map(|(reader, writer)| Self([reader.into(), writer.into()]))?;
        let settings =
            [(libc::F_SETOWN, -group.as_raw_pid()), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
        settings.into_iter().try_for_each(|(command, value)| wire.set(command, value))?;
        Ok(wire)
    }

    fn set(&self, command: libc::c_int, value: libc::c_int) -> nix::Result<()> {
        // SAFETY: the descriptors are open, and no memory is passed.
        self.0
            .iter()
            .try_for_each(|end| Errno::result(unsafe { libc::fcntl(end.as_raw_fd(), command, value) }).map(drop))
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        let _ = self.set(libc::F_SETFL, 0);
    }
}
