//! Builds the file system that a job sees in a mount namespace.
//!
//! Every mount is first made detached, while the real paths are still visible. They are then attached from the
//! shallowest path to the deepest, so that a deeper rule wins.

use std::{
    ffi::{CStr, OsStr},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use rustix::{
    fs::{self, CWD, Mode, OFlags},
    mount::{
        self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags, MoveMountFlags,
        OpenTreeFlags,
    },
};

use super::protocol::{Overlay, Rule};
use crate::model::Bytes;

/// Root owns the disks' device files even without capabilities, so `/dev` is built anew.
pub const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// One tmpfs behind all private folders and throwaway overlays.
pub struct Scratch {
    root: OwnedFd,
    made: usize,
    free_inodes: u64,
}

impl Scratch {
    pub fn is_pristine(&self) -> bool {
        fs::fstatfs(&self.root).is_ok_and(|now| now.f_ffree == self.free_inodes)
    }

    /// A new empty folder or file.
    fn make(&mut self, folder: bool) -> Result<OwnedFd> {
        self.made += 1;
        let name = self.made.to_string();
        if folder {
            fs::mkdirat(&self.root, &name, Mode::from(0o755))?;
        } else {
            fs::mknodat(&self.root, &name, fs::FileType::RegularFile, Mode::from(0o600), 0)?;
        }
        Ok(fs::openat(&self.root, &name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
    }
}

struct Planned {
    path: PathBuf,
    mount: OwnedFd,
    rule: Rule,
}

pub fn arrange(
    rules: &[(Bytes, Rule)],
    substitutes: &[(Bytes, Bytes)],
    overlays: &[Overlay],
    as_root: bool,
) -> Result<Scratch> {
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("mounts are refused")?;
    // Overlay options are short and have their own syntax, so layers are named by descriptor.
    std::env::set_current_dir("/proc/self/fd")?;
    let mut plan = Vec::new();
    for overlay in overlays {
        let lowers = overlay.lowers.iter().map(|lower| open(lower.as_path())).collect::<Result<Vec<_>>>()?;
        let (upper, work) = (open(overlay.upper.as_path())?, open(overlay.work.as_path())?);
        let mount = match if lowers.is_empty() { bind(upper) } else { overlay_of(&lowers, &upper, &work) } {
            Err(_) if overlay.is_optional => continue,
            mount => mount.with_context(|| format!("cannot mount an overlay on `{}`", overlay.target))?,
        };
        plan.push(Planned { path: overlay.target.as_path().into(), mount, rule: Rule::Writable });
    }
    for name in DEVICES {
        let path = Path::new("/dev").join(name);
        plan.extend(open(&path).ok().map(bind).transpose()?.map(|mount| Planned { path, mount, rule: Rule::Writable }));
    }
    let sources: Vec<_> =
        rules.iter().filter_map(|(path, rule)| Some((path.as_path(), *rule, open(path.as_path()).ok()?))).collect();
    for (path, rule, source) in sources.iter().filter(|source| source.1 == Rule::Writable) {
        plan.push(Planned { path: path.into(), mount: bind(source)?, rule: *rule });
    }
    make_read_only(CWD, c"/", libc::AT_RECURSIVE)?;

    // The new `/dev` covers this mount point later.
    mount::mount("tmpfs", "/dev", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    let mut scratch = Scratch { root: open(Path::new("/dev"))?, made: 0, free_inodes: 0 };
    plan.push(Planned { path: "/dev".into(), mount: bind(scratch.make(true)?)?, rule: Rule::Private });
    let mut frozen = Vec::new();
    for (path, rule, source) in sources {
        let mount = match rule {
            Rule::Writable => continue,
            Rule::ReadOnly => bind(&source)?,
            Rule::Frozen => bind(scratch.make(true)?).inspect(|_| frozen.push((path, source)))?,
            Rule::Hidden if substitutes.iter().any(|(place, _)| place.as_path() == path) => continue,
            Rule::Private | Rule::Hidden => bind(scratch.make(is_folder(&source)?)?)?,
            Rule::Throwaway => match overlay_of(&[source], &scratch.make(true)?, &scratch.make(true)?) {
                Ok(mount) => mount,
                // A cache that cannot be overlaid, such as one with a mount inside it, stays read-only.
                Err(_) => continue,
            },
        };
        plan.push(Planned { path: path.into(), mount, rule });
    }
    for (path, _) in rules.iter().filter(|(path, rule)| *rule == Rule::Private && !path.as_path().exists()) {
        plan.push(Planned { path: path.as_path().into(), mount: bind(scratch.make(true)?)?, rule: Rule::Private });
    }
    for (path, content) in substitutes {
        let file = scratch.make(false)?;
        fs_err::write(file.as_raw_fd().to_string(), &content.0)?;
        plan.push(Planned { path: path.as_path().into(), mount: bind(file)?, rule: Rule::Hidden });
    }
    plan.sort_by_key(|planned| (planned.path.components().count(), planned.rule));
    let mut hidden = Vec::new();
    for planned in &plan {
        let was_needed = attach(planned).with_context(|| format!("cannot mount `{}`", planned.path.display()))?;
        if let Some((path, real)) = frozen.iter().find(|it| planned.rule == Rule::Frozen && it.0 == planned.path) {
            fill(path, real, &plan)?;
        }
        if was_needed && [Rule::Hidden, Rule::Frozen].contains(&planned.rule) {
            hidden.push(&planned.mount);
        }
    }
    hidden.into_iter().try_for_each(|mount| make_read_only(mount, c"", libc::AT_EMPTY_PATH))?;
    add_kernel_folders(as_root)?;
    std::env::set_current_dir("/")?;
    scratch.free_inodes = fs::fstatfs(&scratch.root)?.f_ffree;
    Ok(scratch)
}

/// Says whether it was made. What is out of sight is not hidden again, and what is missing from a read-only folder stays so.
fn attach(Planned { path, mount, rule }: &Planned) -> Result<bool> {
    if path.symlink_metadata().is_err() {
        if *rule == Rule::Hidden {
            return Ok(false);
        }
        let made = match is_folder(mount)? {
            true => std::fs::create_dir_all(path),
            false => std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| std::fs::write(path, "")),
        };
        match made {
            Err(error) if error.kind() == std::io::ErrorKind::ReadOnlyFilesystem => return Ok(false),
            made => made?,
        }
    }
    mount::move_mount(mount, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    Ok(true)
}

/// Gives the empty `folder` the entries of the `real` one, but for those that the plan covers anyway.
fn fill(folder: &Path, real: &OwnedFd, plan: &[Planned]) -> Result<()> {
    let Ok(listing) = fs::openat(real, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()) else { return Ok(()) };
    for entry in fs::Dir::new(listing)? {
        let entry = entry?;
        let (name, flags) = (OsStr::from_bytes(entry.file_name().to_bytes()), OFlags::PATH | OFlags::NOFOLLOW);
        let path = folder.join(name);
        // One that has just gone, or is a mount that does not answer, is left out.
        let Ok(source) = fs::openat(real, name, flags | OFlags::CLOEXEC, Mode::empty()) else { continue };
        let Ok(stat) = fs::fstat(&source) else { continue };
        match fs::FileType::from_raw_mode(stat.st_mode) {
            _ if name == "." || name == ".." => continue,
            fs::FileType::Symlink => {
                fs::symlink(fs::readlinkat(&source, "", Vec::new())?, &path)?;
                continue;
            }
            fs::FileType::Directory => fs::mkdir(&path, Mode::from(0o755))?,
            _ => fs::mknodat(CWD, &path, fs::FileType::RegularFile, Mode::from(0o600), 0)?,
        }
        if !plan.iter().any(|planned| planned.path == path) {
            mount::move_mount(bind(source)?, "", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        }
    }
    Ok(())
}

fn add_kernel_folders(as_root: bool) -> Result<()> {
    for (name, target) in DEVICE_LINKS {
        std::os::unix::fs::symlink(target, Path::new("/dev").join(name))?;
    }
    std::fs::create_dir("/dev/pts")?;
    std::fs::create_dir_all("/dev/shm")?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount("devpts", "/dev/pts", "devpts", flags, c"newinstance,ptmxmode=666")
        .context("cannot mount `/dev/pts`")?;
    mount::mount("proc", "/proc", "proc", flags | MountFlags::NODEV, None).context("cannot mount `/proc`")?;
    // Root may write these by ownership alone.
    let owned = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"].map(Path::new);
    for path in owned.into_iter().filter(|_| as_root) {
        let Ok(source) = open(path) else { continue };
        let mount = bind(source)?;
        make_read_only(&mount, c"", libc::AT_EMPTY_PATH)?;
        attach(&Planned { path: path.into(), mount, rule: Rule::ReadOnly })?;
    }
    Ok(())
}

fn open(path: &Path) -> Result<OwnedFd> {
    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        .with_context(|| format!("cannot open `{}`", path.display()))
}

fn is_folder(file: impl AsFd) -> Result<bool> {
    Ok(fs::FileType::from_raw_mode(fs::fstat(file)?.st_mode).is_dir())
}

fn bind(source: impl AsFd) -> Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(mount::open_tree(source, "", flags | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_RECURSIVE)?)
}

fn overlay_of(lowers: &[OwnedFd], upper: &OwnedFd, work: &OwnedFd) -> Result<OwnedFd> {
    let name = |folder: &OwnedFd| folder.as_raw_fd().to_string();
    let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
    mount::fsconfig_set_string(&context, "lowerdir", lowers.iter().map(name).collect::<Vec<_>>().join(":"))?;
    mount::fsconfig_set_string(&context, "upperdir", name(upper))?;
    mount::fsconfig_set_string(&context, "workdir", name(work))?;
    mount::fsconfig_set_flag(&context, "userxattr")?;
    // Without this, unmounting syncs the whole disk. What is kept from a view is synced when it is stored.
    mount::fsconfig_set_flag(&context, "volatile")?;
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())?)
}

fn make_read_only(from: impl AsFd, path: &CStr, flags: libc::c_int) -> Result<()> {
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let from = from.as_fd().as_raw_fd();
    // SAFETY: `path` ends in NUL, and `change` is as large as the call is told.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, from, path.as_ptr(), flags, &change, size_of_val(&change)) };
    nix::errno::Errno::result(result).map(drop).context("cannot make mounts read-only")
}
