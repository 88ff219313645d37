//! Keeps a job in a copy view from changing the modes, owners, times and lengths of files that it may not write.
//! Landlock has no rule for the first three, and none for the last before its third version.

use std::{io, path::PathBuf};

use libc::c_long;

use super::{
    call::{Call, Verdict, resolve},
    filter::Action,
};

/// The same on every architecture, and too new for `libc`.
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

/// How a call names its file.
#[derive(Clone, Copy)]
enum Target {
    Descriptor,
    Path,
    Link,
    /// A folder's descriptor and a path, with flags in this argument.
    At(Option<usize>),
}

const CALLS: &[(c_long, Target)] = &[
    (libc::SYS_fchmod, Target::Descriptor),
    (libc::SYS_fchmodat, Target::At(None)),
    (libc::SYS_fchmodat2, Target::At(Some(3))),
    (libc::SYS_fchown, Target::Descriptor),
    (libc::SYS_fchownat, Target::At(Some(4))),
    (libc::SYS_utimensat, Target::At(Some(3))),
    (libc::SYS_truncate, Target::Path),
    (libc::SYS_setxattr, Target::Path),
    (libc::SYS_lsetxattr, Target::Link),
    (libc::SYS_fsetxattr, Target::Descriptor),
    (SETXATTRAT, Target::At(Some(2))),
    (libc::SYS_removexattr, Target::Path),
    (libc::SYS_lremovexattr, Target::Link),
    (libc::SYS_fremovexattr, Target::Descriptor),
    (REMOVEXATTRAT, Target::At(Some(2))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Target::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Target::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Target::At(None)),
];

/// Each with the argument that has its flags.
const OPENS: &[(c_long, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

pub fn actions() -> Vec<(c_long, Action)> {
    let mut actions: Vec<_> = CALLS.iter().map(|(number, _)| (*number, Action::Ask)).collect();
    // A ring's operations pass no filter.
    actions.push((libc::SYS_io_uring_setup, Action::Fail(libc::ENOSYS)));
    // The keeper could not read the calls of a process that had made itself private.
    actions.push((libc::SYS_prctl, Action::FailIf { argument: 0, bits: -1, value: libc::PR_SET_DUMPABLE, error: 0 }));
    if super::super::landlock::version() < 3 {
        // `O_TRUNC` empties a file even if it is not opened for writing.
        for (&(number, argument), mode) in OPENS.iter().flat_map(|it| [(it, libc::O_RDONLY), (it, libc::O_ACCMODE)]) {
            let (bits, value) = (libc::O_ACCMODE | libc::O_TRUNC, mode | libc::O_TRUNC);
            actions.push((number, Action::FailIf { argument, bits, value, error: libc::EACCES }));
        }
        actions.push((libc::SYS_openat2, Action::Fail(libc::ENOSYS)));
    }
    actions
}

/// None for a call of another kind.
pub fn judge(call: &Call, writable: &[PathBuf]) -> Option<io::Result<Verdict>> {
    let (_, target) = CALLS.iter().find(|(number, _)| *number == call.number())?;
    let is_writable = |path: PathBuf| {
        // A pipe or a socket has no path, and a file in memory a made-up one.
        let is_own = !path.is_absolute() || path.to_string_lossy().starts_with("/memfd:");
        is_own
            || path.starts_with("/dev/shm")
            || path.starts_with("/dev/pts")
            || writable.iter().any(|it| path.starts_with(it))
    };
    Some(
        file_of(call, *target)
            .map(|path| if is_writable(path) { Verdict::Proceed } else { Verdict::Fail(libc::EROFS) }),
    )
}

fn file_of(call: &Call, target: Target) -> io::Result<PathBuf> {
    match target {
        Target::Descriptor => std::fs::read_link(call.descriptor(0)),
        Target::Path => resolve(&call.path(None, 0)?, true),
        Target::Link => resolve(&call.path(None, 0)?, false),
        Target::At(flags) => {
            let is_of_link = flags.is_some_and(|it| call.argument(it) as i32 & libc::AT_SYMLINK_NOFOLLOW != 0);
            let place = call.path(Some(0), 1)?;
            resolve(&place, !is_of_link || place == call.descriptor(0))
        }
    }
}
