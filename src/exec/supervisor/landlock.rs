//! Confinement by Landlock, for machines that refuse user namespaces.

use std::{os::fd::OwnedFd, path::Path};

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};

use super::{mounts::DEVICES, protocol::Rule};
use crate::model::Bytes;

/// Older kernels enforce the part of this that they know.
const WANTED: ABI = ABI::V9;

/// 0 for a kernel without it.
pub fn version() -> i64 {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag, the call reads no memory and opens nothing.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, ASK_FOR_VERSION) }.max(0)
}

pub fn ruleset(rules: &[(Bytes, Rule)]) -> Result<OwnedFd> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V1))
        .ok()
        .context("this kernel has no Landlock")?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?;
    let with = |wanted: &[Rule]| -> Vec<&Path> {
        rules.iter().filter(|(_, rule)| wanted.contains(rule)).map(|(path, _)| path.as_path()).collect()
    };
    let mut closed = with(&[Rule::Hidden, Rule::Private]);
    closed.push(Path::new("/dev"));
    allow(&mut ruleset, Path::new("/"), AccessFs::ReadDir.into())?;
    for path in with(&[Rule::ReadOnly, Rule::Writable]).into_iter().chain([Path::new("/")]) {
        allow_reading(&mut ruleset, path, &closed)?;
    }
    for path in with(&[Rule::Writable]) {
        allow(&mut ruleset, path, AccessFs::from_write(WANTED) | AccessFs::ResolveUnix)?;
    }
    for name in DEVICES.into_iter().chain(["ptmx", "pts", "shm"]) {
        allow(&mut ruleset, &Path::new("/dev").join(name), AccessFs::from_all(WANTED))?;
    }
    Option::from(ruleset).context("this kernel has no Landlock")
}

/// Abstract sockets, such as a desktop's, belong to the network namespace, which agents share with the user.
pub fn hide_abstract_sockets() -> Result<()> {
    if let Ok(ruleset) =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::AbstractUnixSocket)
    {
        ruleset.create()?.restrict_self()?;
    }
    Ok(())
}

/// Landlock can only grant, so a closed path is left out by granting everything beside it.
fn allow_reading(ruleset: &mut RulesetCreated, path: &Path, closed: &[&Path]) -> Result<()> {
    if !closed.iter().any(|closed| closed.starts_with(path) && *closed != path) {
        return allow(ruleset, path, AccessFs::from_read(WANTED));
    }
    for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
        if !entry.file_type()?.is_symlink() && !closed.contains(&entry.path().as_path()) {
            allow_reading(ruleset, &entry.path(), closed)?;
        }
    }
    Ok(())
}

fn allow(ruleset: &mut RulesetCreated, path: &Path, mut access: BitFlags<AccessFs>) -> Result<()> {
    let Ok(file) = PathFd::new(path) else { return Ok(()) };
    if !path.is_dir() {
        access &= AccessFs::from_file(WANTED);
    }
    ruleset.add_rule(PathBeneath::new(file, access))?;
    Ok(())
}
