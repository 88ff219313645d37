//! Paths inside a workspace.

use std::{
    ffi::{OsStr, OsString},
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Bytes, excerpt};

/// Walks recurse, and the kernel takes 4,096 bytes of a path, with the place of the workspace or a view in front.
const MOST_PARTS: usize = 100;
const LONGEST: usize = 3072;

/// Relative, with no `.`, `..` or empty part. The empty path is the workspace itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
#[serde(try_from = "Bytes")]
pub struct RelPath(Bytes);

impl RelPath {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let path = Self::normalise(text)?;
        path.check_size().map(|()| path)
    }

    fn normalise(text: &[u8]) -> Result<Self, String> {
        let shown = || String::from_utf8_lossy(text);
        if text.starts_with(b"/") {
            return Err(format!("`{}` is absolute; give a path relative to the workspace", shown()));
        }
        if text.contains(&0) {
            return Err("a path cannot hold a NUL byte".into());
        }
        let mut parts = Vec::new();
        for part in text.split(|byte| *byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." if parts.pop().is_some() => {}
                b".." => return Err(format!("`{}` leaves the workspace; give a path inside it", shown())),
                part if part.len() > 255 => return Err("a file name can be at most 255 bytes long".into()),
                part => parts.push(part),
            }
        }
        Ok(Self(Bytes(parts.join(&b'/'))))
    }

    /// For a path that was built with [`Self::join`] from what is on disk.
    pub fn check_size(&self) -> Result<(), String> {
        if self.as_bytes().len() <= LONGEST && self.as_bytes().split(|byte| *byte == b'/').count() <= MOST_PARTS {
            return Ok(());
        }
        let start = excerpt(&self.0.text(), 60);
        Err(format!("`{start}` is too deep: a path can have at most {MOST_PARTS} parts and {LONGEST} bytes"))
    }

    /// `name` is one directory entry.
    pub fn join(&self, name: impl AsRef<OsStr>) -> Self {
        let name = name.as_ref().as_bytes();
        let separator: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self(Bytes([self.as_bytes(), separator, name].concat()))
    }

    pub fn is_root(&self) -> bool {
        self.as_bytes().is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0.0
    }

    pub fn as_path(&self) -> &Path {
        self.0.as_path()
    }

    /// The same path below `root`, with no trailing slash when this is the root.
    pub fn under(&self, root: &Path) -> PathBuf {
        // Sized once, since a walk does this for every file.
        let mut place = PathBuf::with_capacity(root.as_os_str().len() + 1 + self.as_bytes().len());
        place.push(root);
        place.extend((!self.is_root()).then(|| self.as_path()));
        place
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &OsStr> {
        self.as_path().iter()
    }

    pub fn name(&self) -> OsString {
        self.as_path().file_name().unwrap_or_default().to_owned()
    }

    pub fn parent(&self) -> Option<Self> {
        self.as_path().parent().map(|parent| Self(Bytes::from_os(parent)))
    }

    /// From the nearest to the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// This path, and then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    pub fn is_in_git_dir(&self) -> bool {
        self.parts().any(|part| part.eq_ignore_ascii_case(".git"))
    }
}

impl TryFrom<Bytes> for RelPath {
    type Error = String;

    fn try_from(bytes: Bytes) -> Result<Self, String> {
        // A stored listing may hold a path that is too deep to change.
        Self::normalise(&bytes.0)
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() { f.write_str(".") } else { self.0.fmt(f) }
    }
}
