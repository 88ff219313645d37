//! Facts and calls that only Linux has in this form.

use std::{
    fs::Metadata,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::{
    fs::{CWD, Mode, OFlags, RenameFlags, renameat_with},
    io::Errno,
    thread::{Pid, gettid},
    time::{ClockId, clock_gettime},
};

use crate::workspace::Kernel;

pub const F_SETSIG: libc::c_int = 10;

/// Differs after each restart of the machine.
pub fn boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| "unknown".into())
}

pub fn own_program() -> std::io::Result<Metadata> {
    fs_err::metadata("/proc/self/exe")
}

/// Where something is mounted.
pub fn mounts() -> Vec<PathBuf> {
    let table = String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo").unwrap_or_default()).into_owned();
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let unescape = |text: &str| escapes.iter().fold(text.to_owned(), |text, (code, plain)| text.replace(code, plain));
    table.lines().filter_map(|line| line.split(' ').nth(4)).map(|it| unescape(it).into()).collect()
}

pub struct Linux;

impl Kernel for Linux {
    /// File systems such as NFS know neither flag, and get the same in steps.
    fn move_or_swap(&self, from: &Path, to: &Path, swap: bool) -> rustix::io::Result<()> {
        match renameat_with(CWD, from, CWD, to, if swap { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE }) {
            Err(Errno::INVAL) if swap => {
                let aside = from.with_extension("old");
                [(to, &*aside), (from, to), (&aside, from)]
                    .into_iter()
                    .try_for_each(|(from, to)| rustix::fs::rename(from, to))
            }
            Err(Errno::INVAL) if to.symlink_metadata().is_ok() => Err(Errno::EXIST),
            Err(Errno::INVAL) => rustix::fs::rename(from, to),
            moved => moved,
        }
    }

    /// The kernel then refuses a lease on it.
    fn is_being_written(&self, path: &Path) -> bool {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) else { return false };
        let ask = |command, value: libc::c_int| {
            // SAFETY: the descriptor is open, and no memory is passed.
            nix::errno::Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, value) })
        };
        // Whoever breaks the lease would otherwise end this process with `SIGIO`.
        ask(F_SETSIG, libc::SIGURG).and_then(|_| ask(libc::F_SETLEASE, libc::F_RDLCK)) == Err(nix::errno::Errno::EAGAIN)
    }

    fn begin_writeback(&self, file: &std::fs::File) {
        // SAFETY: the descriptor is open, and no memory is passed.
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

/// Whether all of the file system that holds `path` is now on disk.
pub fn sync_file_system(path: &Path) -> bool {
    std::fs::File::open(path).is_ok_and(|file| rustix::fs::syncfs(file).is_ok())
}

/// Tells any thread how much processor time one thread has used.
#[derive(Clone, Copy)]
pub struct ThreadClock(Pid);

impl ThreadClock {
    pub fn of_this_thread() -> Self {
        Self(gettid())
    }

    pub fn read(self) -> Option<Duration> {
        let text = std::fs::read_to_string(format!("/proc/self/task/{}/stat", self.0)).ok()?;
        let fields = text.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = fields.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()))
    }
}

fn read(clock: ClockId) -> i64 {
    let now = clock_gettime(clock);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// The wall clock, which file times come from, beside one that is never set.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    wall: i64,
    since_boot: i64,
}

impl Moment {
    pub fn now() -> Self {
        Self { wall: read(ClockId::Realtime), since_boot: read(ClockId::Boottime) }
    }

    /// File times come from a clock that lags by up to a tick. Until it passes this moment, an edit could look older.
    pub fn let_pass(self) {
        while read(ClockId::RealtimeCoarse) <= self.wall && read(ClockId::Realtime) >= self.wall {
            std::thread::sleep(Duration::from_micros(500));
        }
    }

    /// Gives a test for whether a ctime comes after this moment.
    pub fn precedes(self) -> impl Fn(i64) -> bool {
        // If the wall clock has been set back, this moment now has an earlier time too. The clocks are read in
        // such an order that a delay between the readings is never taken for that.
        let (elapsed, now) = (read(ClockId::Boottime) - self.since_boot, read(ClockId::Realtime));
        // Some file systems keep only whole seconds.
        move |time| time + if time % 1_000_000_000 == 0 { 1_000_000_000 } else { 0 } > self.wall.min(now - elapsed)
    }
}
