//! The seccomp program that picks out the calls.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};
use nix::errno::Errno;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;
/// The numbers of x86-64's 32-bit calls begin here.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;
/// Has the kernel switch straight between the caller and the listener.
const SYNC_WAKE_UP: u64 = 1;

#[derive(Clone, Copy)]
pub enum Action {
    Ask,
    /// If this argument is not a null pointer.
    AskIfGiven(u32),
    Fail(i32),
    /// If these bits of this argument have this value. An error of 0 is a success.
    FailIf {
        argument: u32,
        bits: i32,
        value: i32,
        error: i32,
    },
}

fn step(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

/// From `seccomp_data`.
fn load(offset: u32) -> sock_filter {
    step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

fn give(result: u32) -> sock_filter {
    step(BPF_RET, result, 0, 0)
}

fn fail(error: i32) -> sock_filter {
    give(libc::SECCOMP_RET_ERRNO | error as u32)
}

fn skip_unless(value: u32, steps: usize) -> sock_filter {
    step(BPF_JMP | BPF_JEQ, value, 0, steps as u8)
}

/// With `is_strict`, the calls of another architecture fail, since their numbers mean other things.
pub fn install(actions: &[(c_long, Action)], is_strict: bool) -> nix::Result<OwnedFd> {
    let (allow, ask) = (give(libc::SECCOMP_RET_ALLOW), give(libc::SECCOMP_RET_USER_NOTIF));
    let (foreign, low_half) = (if is_strict { fail(libc::ENOSYS) } else { allow }, |argument| 16 + 8 * argument);
    let mut program = vec![load(4), step(BPF_JMP | BPF_JEQ, ARCHITECTURE, 1, 0), foreign];
    program.extend([load(0), step(BPF_JMP | BPF_JGE, FOREIGN_NUMBERS, 0, 1), foreign]);
    for (number, action) in actions {
        let steps = match *action {
            Action::Ask => vec![ask],
            Action::AskIfGiven(at) => {
                vec![load(low_half(at)), skip_unless(0, 3), load(low_half(at) + 4), skip_unless(0, 1), allow, ask]
            }
            Action::Fail(error) => vec![fail(error)],
            Action::FailIf { argument, bits, value, error } => {
                let masked = step(BPF_ALU | BPF_AND, bits as u32, 0, 0);
                vec![load(low_half(argument)), masked, skip_unless(value as u32, 1), fail(error), load(0)]
            }
        };
        program.push(skip_unless(*number as u32, steps.len()));
        program.extend(steps);
    }
    program.push(allow);
    let whole = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let load_with = |flags: libc::c_ulong| {
        // SAFETY: `whole` describes `program`, which outlives the call.
        Errno::result(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &whole) })
    };
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // From Linux 5.19, a signal need not interrupt a call that is being looked at.
    let listener = load_with(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| load_with(flags))?;
    // SAFETY: the kernel has just opened it for this process, and the request passes no memory.
    unsafe {
        let listener = OwnedFd::from_raw_fd(listener as i32);
        libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP);
        Ok(listener)
    }
}
