//! Walks over a tree's files: its revision, and lists of paths.

use std::io::ErrorKind;

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Workspace,
    hashes::Hashes,
    rules::Rules,
    stack::{Node, Stamp},
};
use crate::model::{Entry, Globs, Hash, Millis, RelPath};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Revision {
    pub hash: Hash,
    /// Differs if a file was changed and changed back.
    newest_change: i64,
}

/// What a walk gathers from one folder.
trait Gathered: Default + Send {
    fn add_subfolder(&mut self, below: Self);

    fn finish(self) -> Self {
        self
    }
}

impl Gathered for Vec<RelPath> {
    fn add_subfolder(&mut self, below: Self) {
        self.extend(below);
    }
}

#[derive(Default)]
struct Digest {
    /// A line for each file, and the hash of each subfolder's listing.
    listing: Vec<u8>,
    files: usize,
    newest_change: i64,
    /// Hashes that the cache lacks.
    read: Vec<(Stamp, Hash)>,
}

impl Digest {
    fn add_line(&mut self, path: &[u8], kind: u8, hash: Hash) {
        [path, &[0, kind], &hash.0].iter().for_each(|part| self.listing.extend_from_slice(part));
    }

    fn add_file(&mut self, path: &RelPath, node: &Node, known: &Hashes) -> Result<()> {
        let stamp = node.stamp();
        let entry = match known.get(stamp) {
            Some(hash) => node.entry(hash),
            None => match (stamp.is_settled(), node.hash()) {
                (settled, Ok(entry)) => {
                    self.read.extend(settled.then_some((stamp, entry.blob())));
                    entry
                }
                // No job can read it either, so its stamp will do.
                (_, Err(error)) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
                    node.entry(Hash::of(&stamp.changed.to_le_bytes()))
                }
                (_, Err(error)) => return Err(error.into()),
            },
        };
        let kind = match entry {
            Entry::File { mode, .. } if mode & 0o100 != 0 => b'x',
            Entry::File { .. } => b'f',
            Entry::Symlink { .. } => b'l',
        };
        self.add_line(path.as_bytes(), kind, entry.blob());
        (self.files, self.newest_change) = (self.files + 1, self.newest_change.max(stamp.changed));
        Ok(())
    }
}

impl Gathered for Digest {
    /// Replaces the listing by one line that stands for it.
    fn finish(mut self) -> Self {
        let listing = std::mem::take(&mut self.listing);
        if self.files > 0 {
            self.add_line(b"", b'd', Hash::of(&listing));
        }
        self
    }

    fn add_subfolder(&mut self, below: Self) {
        self.listing.extend(below.listing);
        self.read.extend(below.read);
        (self.files, self.newest_change) = (self.files + below.files, self.newest_change.max(below.newest_change));
    }
}

type Visit<'a, T> = &'a (dyn Fn(&mut T, RelPath, &Node) -> Result<()> + Sync);

fn note_path(paths: &mut Vec<RelPath>, path: RelPath, _: &Node) -> Result<()> {
    paths.push(path);
    Ok(())
}

/// Decides about an entry, given the outermost ignored path that it is in, if any.
type Filter<'a> = &'a (dyn Fn(&RelPath, &Node, Option<&RelPath>) -> bool + Sync);

impl Workspace {
    /// Of the files that are not ignored: their paths, their contents, and whether they can be run.
    pub fn revision(&self, root: &Node) -> Result<Revision> {
        let _no_landing = self.pause_landings();
        let guard = self.hashes.known();
        let known = &*guard;
        let digest: Digest =
            self.walk(root, &|_, _, ignored| ignored.is_none(), &|digest: &mut Digest, path, node| {
                digest.add_file(&path, node, known)
            })?;
        drop(guard);
        self.hashes.add(digest.read, digest.files);
        Ok(Revision { hash: Hash::of(&digest.listing), newest_change: digest.newest_change })
    }

    /// Sorted. Ignored files are listed only for a glob that names them.
    pub fn list(&self, root: &Node, globs: &Globs) -> Result<Vec<RelPath>> {
        let _no_landing = self.pause_landings();
        let wanted = |path: &RelPath, node: &Node, ignored: Option<&RelPath>| globs.takes(path, node.is_dir(), ignored);
        let mut paths = self.walk(root, &wanted, &note_path)?;
        paths.sort();
        Ok(paths)
    }

    /// The checkout's files that were written after `time`.
    pub fn written_since(&self, time: Millis) -> Result<Vec<RelPath>> {
        let newer = |node: &Node| node.is_dir() || node.stamp().changed / 1_000_000 > time;
        self.walk(&self.checkout()?, &|_, node, ignored| ignored.is_none() && newer(node), &note_path)
    }

    pub fn checkout(&self) -> Result<Node> {
        Node::root([], self.root())
    }

    fn walk<T: Gathered>(&self, root: &Node, filter: Filter, visit: Visit<T>) -> Result<T> {
        walk(&RelPath::default(), root, &Rules::at_root(self, root), filter, visit)
    }
}

fn walk<T: Gathered>(path: &RelPath, folder: &Node, rules: &Rules, filter: Filter, visit: Visit<T>) -> Result<T> {
    let (mut found, mut folders) = (T::default(), Vec::new());
    for (name, node) in folder.children()?.into_iter().filter(|(name, _)| name != ".git") {
        let path = path.join(name);
        match filter(&path, &node, rules.ignored(&path, &node)?.as_ref()) {
            true if node.is_dir() => folders.push((path, node)),
            true => visit(&mut found, path, &node)?,
            false => {}
        }
    }
    let below = folders.par_iter().map(|(path, node)| walk(path, node, &rules.enter(path, node), filter, visit));
    below.collect::<Result<Vec<_>>>()?.into_iter().for_each(|below| found.add_subfolder(below));
    Ok(found.finish())
}
