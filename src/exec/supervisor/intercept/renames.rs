//! Lets a job rename a folder in an overlay, which the kernel refuses for one that has files in a lower layer.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use libc::c_long;

use super::call::{Call, Verdict};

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
        for index in 0..=usize::from(is_swap) {
            let place = path(index)?;
            let meta = place.symlink_metadata()?;
            let is_nearby = || Some(path(1 - index).ok()?.parent()?.metadata().ok()?.dev() == meta.dev());
            if meta.is_dir() && place.file_name().is_some() && is_nearby() == Some(true) {
                let aside = place.with_file_name(format!(".swarm-{:016x}", fastrand::u64(..)));
                move_entry(&place, &aside)?;
                fs::rename(aside, place)?;
            }
        }
        Ok(Verdict::Proceed)
    };
    Some(prepare())
}

/// A folder that cannot be renamed is made anew, in the upper layer, and its entries are moved there.
fn move_entry(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices && from.symlink_metadata()?.is_dir() => {}
        moved => return moved,
    }
    let meta = from.symlink_metadata()?;
    fs::create_dir(to)?;
    let move_all = |from: &Path, to: &Path| {
        let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.iter().try_for_each(|name| move_entry(&from.join(name), &to.join(name)))?;
        fs::remove_dir(from)
    };
    let moved =
        fs::set_permissions(from, Permissions::from_mode(meta.mode() | 0o700)).and_then(|()| move_all(from, to));
    // Half a move, as on a full disk, is taken back.
    let place = if moved.is_ok() { to } else { move_all(to, from).map(|()| from)? };
    File::open(place)?.set_modified(meta.modified()?)?;
    fs::set_permissions(place, meta.permissions()).and(moved)
}
