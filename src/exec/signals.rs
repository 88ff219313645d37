//! Which signals interrupt a run.

use nix::sys::signal::{SigSet, Signal};

/// `SIGHUP` is left out under `nohup` or once detached, since the kernel hands even an ignored signal to a thread that waits for it.
pub fn interruptions() -> SigSet {
    // SAFETY: all zeros is a valid action, and with no new one the call only reads the present one.
    let is_ignored = unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    };
    [Signal::SIGINT, Signal::SIGTERM].into_iter().chain((!is_ignored).then_some(Signal::SIGHUP)).collect()
}
