//! Puts a keeper in its own user, mount, pid, IPC and network namespaces, and takes its privileges away.

use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::{
    sched::{CloneFlags, unshare},
    unistd::{ForkResult, fork},
};
use rustix::{
    net::{AddressFamily, SocketType},
    process::{self, DumpableBehavior},
    thread::{self, CapabilitySet, CapabilitySets},
};

/// Returns in a new process, the first of its pid namespace: when it ends, the kernel ends all the others.
pub fn separate(network: bool) -> Result<()> {
    let (user, group) = (process::geteuid(), process::getegid());
    let mut kinds =
        CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    kinds.set(CloneFlags::CLONE_NEWNET, !network);
    unshare(kinds).context("user namespaces are refused")?;
    fs_err::write("/proc/self/setgroups", "deny")?;
    fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // SAFETY: a keeper has one thread.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        let _ = nix::sys::wait::waitpid(child, None);
        std::process::exit(0);
    }
    process::setsid()?;
    process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
    if !network {
        raise_loopback().context("cannot bring up loopback")?;
    }
    Ok(())
}

/// Root can map itself into a nested user namespace, as an agent's own sandbox does, only with `CAP_SETFCAP`.
pub fn drop_privileges(keep_setfcap: bool) -> Result<()> {
    let kept = if keep_setfcap { CapabilitySet::SETFCAP } else { CapabilitySet::empty() };
    for capability in (0..64).map(|bit| CapabilitySet::from_bits_retain(1 << bit)).filter(|one| *one != kept) {
        // Fails past the last capability, and for an ordinary user, who has none to lose.
        if thread::remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
    thread::set_no_new_privs(true)?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets)?;
    // Jobs run as the same user, and must not reach the host's pipes through `/proc` or `ptrace`.
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn raise_loopback() -> Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data, for which all zeros is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: this request reads one `ifreq`.
    nix::errno::Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })?;
    Ok(())
}
