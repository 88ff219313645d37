//! A set of file edits, each with what it expects to find.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Hash, RelPath, is_default};

/// What a path holds. Contents and link targets are blobs in the CAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    File { content: Hash, mode: u32 },
    Symlink { target: Hash },
}

impl Entry {
    pub fn blob(&self) -> Hash {
        match *self {
            Self::File { content, mode: _ } => content,
            Self::Symlink { target } => target,
        }
    }

    pub fn with_blob(self, blob: Hash) -> Self {
        match self {
            Self::File { mode, .. } => Self::File { content: blob, mode },
            Self::Symlink { .. } => Self::Symlink { target: blob },
        }
    }
}

/// `None` is no file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub path: RelPath,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Edit {
    pub fn inverse(&self) -> Self {
        Self { path: self.path.clone(), before: self.after, after: self.before }
    }
}

/// Directories are made and removed along with files, but never conflict: one that is not empty stays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    #[serde(serialize_with = "to_list", deserialize_with = "from_list")]
    edits: BTreeMap<RelPath, Edit>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub made_dirs: BTreeSet<RelPath>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed_dirs: BTreeSet<RelPath>,
    /// For a step of an isolate or a staged run, what its earlier steps had done to these paths.
    /// No change that is derived from this one has them.
    #[serde(default, skip_serializing_if = "is_default", serialize_with = "to_list", deserialize_with = "from_list")]
    pub follows: BTreeMap<RelPath, Edit>,
}

impl Change {
    /// Follows any earlier edit of the same path.
    pub fn push(&mut self, mut edit: Edit) {
        if let Some(earlier) = self.edits.remove(&edit.path) {
            edit.before = earlier.before;
        }
        if edit.before != edit.after {
            self.edits.insert(edit.path.clone(), edit);
        }
    }

    pub fn append(&mut self, later: &Self) {
        later.edits().for_each(|edit| self.push(edit.clone()));
        for dir in &later.made_dirs {
            if !self.removed_dirs.remove(dir) {
                self.made_dirs.insert(dir.clone());
            }
        }
        for dir in &later.removed_dirs {
            if !self.made_dirs.remove(dir) {
                self.removed_dirs.insert(dir.clone());
            }
        }
    }

    pub fn inverse(&self) -> Self {
        let edits = self.edits().map(Edit::inverse);
        Self { made_dirs: self.removed_dirs.clone(), removed_dirs: self.made_dirs.clone(), ..edits.collect() }
    }

    /// The same directories with other edits.
    pub fn with_edits(&self, edits: impl IntoIterator<Item = Edit>) -> Self {
        Self {
            made_dirs: self.made_dirs.clone(),
            removed_dirs: self.removed_dirs.clone(),
            ..edits.into_iter().collect()
        }
    }

    /// In order of path.
    pub fn edits(&self) -> impl DoubleEndedIterator<Item = &Edit> {
        self.edits.values()
    }

    pub fn edit(&self, path: &RelPath) -> Option<&Edit> {
        self.edits.get(path)
    }

    pub fn below(&self, folder: &RelPath) -> impl Iterator<Item = &Edit> {
        let start = folder.join("");
        let after = self.edits.range(&start..).map(|(_, edit)| edit);
        after.take_while(move |edit| edit.path.as_bytes().starts_with(start.as_bytes()))
    }

    pub fn touches_below(&self, folder: &RelPath) -> bool {
        self.below(folder).next().is_some()
    }

    /// Every content and link target that it names.
    pub fn blobs(&self) -> impl Iterator<Item = Hash> {
        let Self { edits, follows, made_dirs: _, removed_dirs: _ } = self;
        let sides = |Edit { path: _, before, after }: &Edit| [*before, *after];
        edits.values().chain(follows.values()).flat_map(sides).flatten().map(|entry| entry.blob())
    }

    pub fn paths(&self) -> Vec<RelPath> {
        self.edits.keys().cloned().collect()
    }

    pub fn changes_files(&self) -> bool {
        !self.edits.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl FromIterator<Edit> for Change {
    fn from_iter<I: IntoIterator<Item = Edit>>(edits: I) -> Self {
        let mut change = Self::default();
        edits.into_iter().for_each(|edit| change.push(edit));
        change
    }
}

fn to_list<S: Serializer>(edits: &BTreeMap<RelPath, Edit>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(edits.values())
}

fn from_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<RelPath, Edit>, D::Error> {
    Ok(Vec::<Edit>::deserialize(deserializer)?.into_iter().collect::<Change>().edits)
}
