//! One system call that waits for its verdict, and the process that made it.

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::FileExt},
    },
    path::{Path, PathBuf},
};

use nix::errno::Errno;

pub enum Verdict {
    Proceed,
    Fail(i32),
}

pub struct Call(libc::seccomp_notif);

impl Call {
    pub fn next(listener: &OwnedFd) -> nix::Result<Self> {
        loop {
            // SAFETY: it is plain data, which must be all zeros, and the request writes one.
            let (call, result) = unsafe {
                let mut call = std::mem::zeroed();
                let result = libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call);
                (call, result)
            };
            match Errno::result(result) {
                // The caller was killed or interrupted.
                Err(Errno::ENOENT | Errno::EINTR) => {}
                received => return received.map(|_| Self(call)),
            }
        }
    }

    pub fn answer(self, listener: &OwnedFd, verdict: Verdict) {
        let (error, flags) = match verdict {
            Verdict::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Verdict::Fail(error) => (-error, 0),
        };
        let answer = libc::seccomp_notif_resp { id: self.0.id, val: 0, error, flags };
        // SAFETY: the request reads one of these. It fails if the caller has gone.
        unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }

    pub fn number(&self) -> libc::c_long {
        self.0.data.nr.into()
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.0.data.args[index]
    }

    fn own(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0.pid).into()
    }

    /// Fewer bytes if the caller's memory ends sooner.
    pub fn read(&self, address: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let length = File::open(self.own("mem"))?.read_at(&mut bytes, address).map_err(|_| Errno::EFAULT)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        File::options().write(true).open(self.own("mem"))?.write_all_at(bytes, address)
    }

    /// A link to what the descriptor in this argument stands for.
    pub fn descriptor(&self, argument: usize) -> PathBuf {
        match self.argument(argument) as i32 {
            libc::AT_FDCWD => self.own("cwd"),
            number => self.own(&format!("fd/{number}")),
        }
    }

    /// Where the keeper finds the path in the argument `name`, which is relative to the descriptor in `folder`.
    pub fn path(&self, folder: Option<usize>, name: usize) -> io::Result<PathBuf> {
        let bytes = match self.argument(name) {
            0 => vec![0],
            address => self.read(address, libc::PATH_MAX as usize)?,
        };
        let text = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::ENAMETOOLONG)?.to_bytes();
        Ok(self.locate(folder, Path::new(OsStr::from_bytes(text))))
    }

    pub fn locate(&self, folder: Option<usize>, path: &Path) -> PathBuf {
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/", "root")];
        let absolute = own.into_iter().find_map(|(start, name)| Some((self.own(name), path.strip_prefix(start).ok()?)));
        let (base, rest) = absolute.unwrap_or_else(|| (folder.map_or(self.own("cwd"), |it| self.descriptor(it)), path));
        if rest.as_os_str().is_empty() { base } else { base.join(rest) }
    }
}

/// The path of what `place` leads to.
pub fn resolve(place: &Path, follows_link: bool) -> io::Result<PathBuf> {
    use rustix::fs::{Mode, OFlags};
    let link = if follows_link { OFlags::empty() } else { OFlags::NOFOLLOW };
    let file = rustix::fs::open(place, OFlags::PATH | OFlags::CLOEXEC | link, Mode::empty())?;
    std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}
