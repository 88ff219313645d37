//! Lets a job rename a folder in an overlay, which the kernel refuses for one that has files in a lower layer.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use libc::c_long;

use super::call::{Call, Verdict, resolve};

/// Each with whether its paths follow descriptors.
pub const CALLS: &[(c_long, bool)] = &[
    (libc::SYS_renameat, true),
    (libc::SYS_renameat2, true),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, false),
];

/// None for a call of another kind. The kernel still does the renaming, and so decides whether the job may.
pub fn judge(call: &Call) -> Option<io::Result<Verdict>> {
    let (_, has_descriptors) = CALLS.iter().find(|(number, _)| *number == call.number())?;
    let path = |index: usize| {
        if *has_descriptors { call.path(Some(2 * index), 2 * index + 1) } else { call.path(None, index) }
    };
    let prepare = || {
        let is_swap = call.number() == libc::SYS_renameat2 && call.argument(4) as u32 & libc::RENAME_EXCHANGE != 0;
        let (from, to) = (path(0)?, path(1)?);
        if is_swap {
            make_movable(&to, &from)?;
        }
        // Making a folder anew strands whoever is in it, which a rename that is bound to fail is not worth.
        let is_in_the_way =
            || to.symlink_metadata().is_ok() && !fs::read_dir(&to).is_ok_and(|mut it| it.next().is_none());
        if from.symlink_metadata()?.is_dir() && (is_swap || !is_in_the_way()) {
            make_movable(&from, &to)?;
        }
        Ok(Verdict::Proceed)
    };
    Some(prepare())
}

fn make_movable(place: &Path, to: &Path) -> io::Result<()> {
    let (meta, Some(beside)) = (place.symlink_metadata()?, to.parent()) else { return Ok(()) };
    let is_inside = resolve(beside, true)?.starts_with(resolve(place, false)?);
    if !meta.is_dir() || place.file_name().is_none() || beside.metadata()?.dev() != meta.dev() || is_inside {
        return Ok(());
    }
    let aside = place.with_file_name(format!(".swarm-{:016x}", fastrand::u64(..)));
    move_entry(place, &aside).and_then(|()| fs::rename(aside, place))
}

/// A folder that cannot be renamed is made anew, in the upper layer, and its entries are moved there.
fn move_entry(from: &Path, to: &Path) -> io::Result<()> {
    let meta = from.symlink_metadata()?;
    if !meta.is_dir() {
        return fs::rename(from, to);
    }
    let is_locked = meta.mode() & 0o700 != 0o700;
    is_locked.then(|| fs::set_permissions(from, Permissions::from_mode(meta.mode() | 0o700))).transpose()?;
    let moved = match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices => fs::create_dir(to).and_then(|()| {
            // Half a move, as on a full disk, is taken back.
            move_entries(from, to).inspect_err(|_| drop(move_entries(to, from)))
        }),
        moved if !is_locked => return moved,
        moved => moved,
    };
    let place = if moved.is_ok() { to } else { from };
    // The caller must find the folder where this says that it is.
    let _ = File::open(place).and_then(|it| it.set_modified(meta.modified()?));
    let _ = fs::set_permissions(place, meta.permissions());
    moved
}

fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.iter().try_for_each(|name| move_entry(&from.join(name), &to.join(name)))?;
    fs::remove_dir(from)
}
