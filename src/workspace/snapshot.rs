//! The hash tree of a workspace's sources and outputs at one moment. Snapshots share the folders that they agree on.

use std::{
    collections::BTreeSet,
    ffi::{OsStr, OsString},
    sync::{Arc, OnceLock},
};

use gix_index::hash::ObjectId;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{files::entry_of, stamp::Stamp};
use crate::model::{Change, Entry, Hash, RelPath};

/// Where a file's contents can be had once the checkout no longer has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Kept {
    /// The walk was not asked to keep contents.
    #[default]
    Unasked,
    Git(ObjectId),
    Store,
    /// It is too large, or private.
    Nowhere,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// All zeros for a file that comes from a change.
    pub stamp: Stamp,
    /// While the file has this stamp, it has these contents.
    pub is_settled: bool,
    pub is_output: bool,
    /// As `stat` gives it.
    pub mode: u32,
    /// None if the walk had no need to read it.
    pub hash: Option<Hash>,
    pub kept: Kept,
}

impl File {
    pub fn entry(&self) -> Option<Entry> {
        self.hash.map(|hash| entry_of(self.mode, hash))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match self.entry().zip(other.entry()) {
            Some((ours, theirs)) => ours == theirs,
            None => self.stamp == other.stamp && self.is_settled,
        }
    }
}

type Same = fn(&File, &File) -> bool;

impl From<Entry> for File {
    fn from(entry: Entry) -> Self {
        let mode = if let Entry::File { mode, .. } = entry { 0o100000 | mode } else { 0o120777 };
        Self { mode, hash: Some(entry.blob()), kept: Kept::Store, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Node {
    File(File),
    Folder(Arc<Folder>),
}

impl PartialEq for Node {
    /// A walk hands back the same folder if nothing in it has changed.
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(ours), Self::File(theirs)) => ours == theirs,
            (Self::Folder(ours), Self::Folder(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        }
    }
}

impl Node {
    pub fn file(&self) -> Option<&File> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    pub fn folder(&self) -> Option<&Arc<Folder>> {
        if let Self::Folder(folder) = self { Some(folder) } else { None }
    }

    /// Stands for its path and contents. None for a folder without files, which is no part of a revision.
    pub fn digest(&self, path: &RelPath) -> Option<Hash> {
        match self {
            Self::File(file) => Some(Hash::of(&line(path.as_bytes(), file))),
            Self::Folder(folder) => folder.digest(path),
        }
    }

    /// The paths of the files at or below this node, which is at `path`.
    pub fn files(&self, path: &RelPath) -> Vec<RelPath> {
        self.gather(path, |path, node| node.file().map(|_| path.clone()))
    }

    /// Calls `visit` for this node, which is at `path`, and for all below it.
    pub fn visit(&self, path: &RelPath, visit: &mut dyn FnMut(&RelPath, &Self)) {
        visit(path, self);
        self.children().for_each(|(name, node)| node.visit(&path.join(name), visit));
    }

    /// What `pick` finds in those nodes.
    pub fn gather<T>(&self, path: &RelPath, pick: impl Fn(&RelPath, &Self) -> Option<T>) -> Vec<T> {
        let mut found = Vec::new();
        self.visit(path, &mut |path, node| found.extend(pick(path, node)));
        found
    }

    pub fn children(&self) -> impl Iterator<Item = &(OsString, Self)> {
        self.folder().into_iter().flat_map(|folder| &folder.nodes)
    }

    /// The files at or below it that may have been written, or put where they are, after `time`.
    pub fn arrived_after(&self, path: &RelPath, time: i64) -> Vec<RelPath> {
        match self {
            Self::File(file) if file.stamp.changed > time => vec![path.clone()],
            // Renaming a folder moves its ctime alone, and no time of the files in it.
            Self::Folder(folder) if folder.stamp.changed > time.max(folder.stamp.modified) => self.files(path),
            _ => self.children().flat_map(|(name, node)| node.arrived_after(&path.join(name), time)).collect(),
        }
    }
}

/// The lines that revisions are made of are a stored format.
fn line(path: &[u8], file: &File) -> Vec<u8> {
    let (kind, hash) = match file.entry().expect("a revision is taken only of a snapshot with hashes") {
        Entry::File { content, mode } => (if mode & 0o100 != 0 { b'x' } else { b'f' }, content),
        Entry::Symlink { target } => (b'l', target),
    };
    [path, &[0, kind], &hash.0].concat()
}

fn folder_line(digest: Hash) -> Vec<u8> {
    [&[0, b'd'][..], &digest.0].concat()
}

/// Only a snapshot changes one, since all others get it behind an `Arc`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Folder {
    /// In order of name.
    nodes: Vec<(OsString, Node)>,
    /// The names in it that are environment.
    environment: Vec<OsString>,
    /// Both of its times move when a name in it does.
    stamp: Stamp,
    has_git: bool,
    #[serde(skip)]
    digest: OnceLock<Option<Hash>>,
}

impl Folder {
    /// Gives `previous` back if it says the same.
    pub fn new(
        nodes: Vec<(OsString, Node)>,
        environment: Vec<OsString>,
        stamp: Stamp,
        has_git: bool,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let is_same = |old: &&Arc<Self>| (old.stamp, &old.environment, &old.nodes) == (stamp, &environment, &nodes);
        match previous.filter(is_same) {
            Some(previous) => previous.clone(),
            None => Arc::new(Self { nodes, environment, stamp, has_git, digest: OnceLock::new() }),
        }
    }

    pub fn nodes(&self) -> &[(OsString, Node)] {
        &self.nodes
    }

    pub fn environment(&self) -> &[OsString] {
        &self.environment
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn has_git(&self) -> bool {
        self.has_git
    }

    pub fn get(&self, name: &OsStr) -> Option<&Node> {
        self.position(name).ok().map(|index| &self.nodes[index].1)
    }

    fn position(&self, name: &OsStr) -> Result<usize, usize> {
        self.nodes.binary_search_by(|(own, _)| own.as_os_str().cmp(name))
    }

    fn digest(&self, path: &RelPath) -> Option<Hash> {
        // Not `get_or_init`: a thread that waits for subfolders may be given work that needs this one.
        if let Some(digest) = self.digest.get() {
            return *digest;
        }
        let files = self.nodes.iter().filter_map(|(name, node)| Some(line(path.join(name).as_bytes(), node.file()?)));
        let folders: Vec<_> = self.nodes.iter().filter_map(|(name, node)| Some((name, node.folder()?))).collect();
        let below: Vec<_> = folders.par_iter().filter_map(|(name, folder)| folder.digest(&path.join(name))).collect();
        let listing = files.chain(below.into_iter().map(folder_line)).collect::<Vec<_>>().concat();
        *self.digest.get_or_init(|| (!listing.is_empty()).then(|| Hash::of(&listing)))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot(Node);

impl Snapshot {
    pub fn new(root: Arc<Folder>) -> Self {
        Self(Node::Folder(root))
    }

    pub fn root(&self) -> &Node {
        &self.0
    }

    /// Of its files' paths and contents, and whether they can be run.
    pub fn revision(&self) -> Hash {
        Hash::of(&self.0.digest(&RelPath::default()).map(folder_line).unwrap_or_default())
    }

    pub fn find(&self, path: &RelPath) -> Option<&Node> {
        path.parts().try_fold(&self.0, |node, name| node.folder()?.get(name))
    }

    pub fn file(&self, path: &RelPath) -> Option<&File> {
        self.find(path)?.file()
    }

    /// Whether `path` is, or is in, something that was environment.
    pub fn is_environment(&self, path: &RelPath) -> bool {
        let listed = |it: RelPath| Some(self.find(&it.parent()?)?.folder()?.environment.contains(&it.name()));
        path.lineage().any(|it| listed(it) == Some(true))
    }

    pub fn visit(&self, mut visit: impl FnMut(&RelPath, &Node)) {
        self.0.visit(&RelPath::default(), &mut visit);
    }

    pub fn gather<T>(&self, pick: impl Fn(&RelPath, &Node) -> Option<T>) -> Vec<T> {
        self.0.gather(&RelPath::default(), pick)
    }

    /// The paths of the files that are `wanted`.
    pub fn paths(&self, wanted: impl Fn(&RelPath, &File) -> bool) -> Vec<RelPath> {
        self.gather(|path, node| wanted(path, node.file()?).then(|| path.clone()))
    }

    /// Makes the folders above `path`, unless it is to be removed.
    pub fn set(&mut self, path: &RelPath, node: Option<Node>) {
        let Some(parent) = path.parent() else { return self.0 = node.unwrap_or(Node::Folder(Arc::default())) };
        if node.is_none() && self.find(path).is_none() {
            return;
        }
        fn open(node: &mut Node) -> &mut Folder {
            if node.folder().is_none() {
                *node = Node::Folder(Arc::default());
            }
            let Node::Folder(folder) = node else { unreachable!() };
            let folder = Arc::make_mut(folder);
            folder.digest.take();
            folder
        }
        let folder = parent.parts().fold(open(&mut self.0), |folder, name| {
            let index = folder.position(name).unwrap_or_else(|index| {
                folder.nodes.insert(index, (name.into(), Node::Folder(Arc::default())));
                index
            });
            open(&mut folder.nodes[index].1)
        });
        match (folder.position(&path.name()), node) {
            (Ok(index), Some(node)) => folder.nodes[index].1 = node,
            (Err(index), Some(node)) => folder.nodes.insert(index, (path.name(), node)),
            (index, None) => drop(index.map(|index| folder.nodes.remove(index))),
        }
    }

    /// With each file of `change` in place of its own. As in a landing, a folder that is not empty stays.
    pub fn with(mut self, change: &Change) -> Self {
        for edit in change.edits().filter(|edit| edit.after.is_none()) {
            if self.file(&edit.path).is_some() {
                self.set(&edit.path, None);
            }
        }
        for path in change.removed_dirs.iter().rev() {
            if self.find(path).and_then(Node::folder).is_some_and(|folder| folder.nodes.is_empty()) {
                self.set(path, None);
            }
        }
        for path in &change.made_dirs {
            if self.find(path).is_none() {
                self.set(path, Some(Node::Folder(Arc::default())));
            }
        }
        for (path, entry) in change.edits().filter_map(|edit| Some((&edit.path, edit.after?))) {
            self.set(path, Some(Node::File(entry.into())));
        }
        self
    }

    /// The outermost paths at which `other` differs. Folders on both sides are looked into.
    pub fn differences(&self, other: &Self) -> Vec<RelPath> {
        self.compare(other, File::is_same)
    }

    pub fn changed_files(&self, other: &Self) -> BTreeSet<RelPath> {
        let files = |path: &_| [self, other].map(|side| side.find(path).map(|node| node.files(path)));
        self.differences(other).iter().flat_map(files).flatten().flatten().collect()
    }

    /// Also those of the files that were touched, or changed and changed back.
    pub fn moved(&self, other: &Self) -> Vec<RelPath> {
        self.compare(other, |ours, theirs| ours.stamp == theirs.stamp && ours.is_same(theirs))
    }

    fn compare(&self, other: &Self, same: Same) -> Vec<RelPath> {
        fn compare(path: &RelPath, ours: Option<&Node>, theirs: Option<&Node>, same: Same, found: &mut Vec<RelPath>) {
            match (ours, theirs) {
                _ if ours == theirs => {}
                (Some(Node::File(ours)), Some(Node::File(theirs))) if same(ours, theirs) => {}
                (Some(Node::Folder(ours)), Some(Node::Folder(theirs))) => {
                    let added = theirs.nodes.iter().filter(|(name, _)| ours.get(name).is_none());
                    for (name, _) in ours.nodes.iter().chain(added) {
                        compare(&path.join(name), ours.get(name), theirs.get(name), same, found);
                    }
                }
                _ => found.push(path.clone()),
            }
        }
        let mut found = Vec::new();
        compare(&RelPath::default(), Some(&self.0), Some(&other.0), same, &mut found);
        found
    }
}
