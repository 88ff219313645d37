//! The facts about this machine that decide which views it allows, and what would change that.

use std::path::{Path, PathBuf};

use super::{machine::mounts, supervisor::landlock_version};

const NFS: u64 = 0x6969;
const OVERLAY: u64 = 0x794c_7630;

#[derive(Default)]
pub struct Platform {
    /// Its major and minor version.
    pub kernel: (u32, u32),
    /// 0 without it.
    pub landlock: i64,
    pub is_container: bool,
    /// Ubuntu's rule: only a program with an AppArmor profile that says so may use a user namespace.
    pub wants_profile: bool,
    /// A kernel setting that is 0, and so allows no user namespaces.
    pub switched_off: Option<&'static str>,
    /// The kind of file system that the store is on, if an overlay cannot write to that.
    pub unfit_store: Option<&'static str>,
    pub program: PathBuf,
}

impl Platform {
    pub fn read(store: &Path) -> Self {
        let setting = |name: &str| {
            std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let release = setting("kernel.osrelease");
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
        let has_marker = ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists());
        // Every runtime covers this, and such a cover is one of the things in the way.
        let masks_proc = mounts().iter().any(|place| place == Path::new("/proc/sys"));
        let file_system = rustix::fs::statfs(store).map_or(0, |it| it.f_type as u64);
        Self {
            kernel: (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0)),
            landlock: landlock_version(),
            is_container: has_marker || masks_proc,
            wants_profile: setting("kernel.apparmor_restrict_unprivileged_userns") == "1",
            switched_off: ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"]
                .into_iter()
                .find(|it| setting(it) == "0"),
            unfit_store: [(NFS, "NFS"), (OVERLAY, "an overlay")]
                .into_iter()
                .find(|it| it.0 == file_system)
                .map(|it| it.1),
            program: std::env::current_exe().unwrap_or_default(),
        }
    }
}
