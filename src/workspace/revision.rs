//! Walks over a tree's files: its revision, and lists of paths.

use std::{
    collections::HashMap,
    io::ErrorKind,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    Workspace,
    rules::Rules,
    stack::{Node, Stamp},
};
use crate::{
    model::{Entry, Globs, Hash, Millis, RelPath},
    store::locked,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Revision {
    pub hash: Hash,
    /// Differs if a file was changed and changed back.
    newest_change: i64,
}

type Hashes = HashMap<Stamp, [u8; 32]>;

/// The hashes of files that have not changed since they were last read, kept between runs.
pub struct HashCache {
    file: PathBuf,
    known: Mutex<Option<Arc<Hashes>>>,
    saved: Mutex<bool>,
}

impl HashCache {
    pub fn new(file: PathBuf) -> Self {
        Self { file, known: Mutex::default(), saved: Mutex::new(true) }
    }

    fn load(&self) -> Arc<Hashes> {
        let read = || {
            let bytes = std::fs::read(&self.file).ok()?;
            let (checksum, body) = bytes.split_first_chunk()?;
            postcard::from_bytes(Some(body).filter(|body| Hash::of(body).0 == *checksum)?).ok()
        };
        locked(&self.known).get_or_insert_with(|| Arc::new(read().unwrap_or_default())).clone()
    }

    fn save(&self) -> Option<()> {
        let body = postcard::to_stdvec(locked(&self.known).as_deref()?).ok()?;
        std::fs::create_dir_all(self.file.parent()?).ok()?;
        std::fs::write(&self.file, [&Hash::of(&body).0[..], &body].concat()).ok()
    }
}

impl Drop for HashCache {
    fn drop(&mut self) {
        if !*locked(&self.saved) {
            self.save();
        }
    }
}

/// Decides about an entry, given the outermost ignored path that it is in, if any.
type Filter<'a> = &'a (dyn Fn(&RelPath, &Node, Option<&RelPath>) -> bool + Sync);

impl Workspace {
    /// Of the files that are not ignored: their paths, their contents, and whether they can be run.
    pub fn revision(&self, root: &Node) -> Result<Revision> {
        let _no_landing = self.pause_landings();
        let known = self.hashes.load();
        let files = self.walk(root, &|_, _, ignored| ignored.is_none(), &|path, node| {
            let (stamp, settled) = (node.stamp(), node.stamp().is_settled());
            let (entry, lasting) =
                match known.get(&stamp).map_or_else(|| node.hash(), |hash| Ok(node.entry(Hash(*hash)))) {
                    Ok(entry) => (entry, settled),
                    // No job can read it either, so its stamp will do.
                    Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound) => {
                        (node.entry(Hash::of(&stamp.changed.to_le_bytes())), false)
                    }
                    Err(error) => return Err(error.into()),
                };
            Ok((path, entry, stamp, lasting))
        })?;
        let mut listing = Vec::new();
        for (path, entry, ..) in &files {
            let kind = match entry {
                Entry::File { mode, .. } => u8::from(mode & 0o100 != 0),
                Entry::Symlink { .. } => 2,
            };
            [path.as_bytes(), &[0, kind], &entry.blob().0].iter().for_each(|part| listing.extend_from_slice(part));
        }
        let lasting = || files.iter().filter(|file| file.3).map(|(_, entry, stamp, _)| (*stamp, entry.blob().0));
        if lasting().any(|(stamp, _)| !known.contains_key(&stamp)) {
            *locked(&self.hashes.known) = Some(Arc::new(lasting().collect()));
            *locked(&self.hashes.saved) = false;
        }
        Ok(Revision {
            hash: Hash::of(&listing),
            newest_change: files.iter().map(|file| file.2.changed).max().unwrap_or(0),
        })
    }

    /// Sorted. Ignored files are listed only for a glob that names them.
    pub fn list(&self, root: &Node, globs: &Globs) -> Result<Vec<RelPath>> {
        let _no_landing = self.pause_landings();
        let wanted = |path: &RelPath, node: &Node, ignored: Option<&RelPath>| {
            let globs = ignored.map_or_else(|| globs.clone(), |root| globs.naming(root));
            if node.is_dir() { globs.may_match_below(path) } else { globs.matches(path) }
        };
        let mut paths = self.walk(root, &wanted, &|path, _| Ok(path))?;
        paths.sort();
        Ok(paths)
    }

    /// The checkout's files that were written after `time`.
    pub fn written_since(&self, time: Millis) -> Result<Vec<RelPath>> {
        let newer = |node: &Node| node.is_dir() || node.stamp().changed / 1_000_000 > time;
        self.walk(&self.checkout()?, &|_, node, ignored| ignored.is_none() && newer(node), &|path, _| Ok(path))
    }

    pub fn checkout(&self) -> Result<Node> {
        Node::root([], self.root())
    }

    fn walk<T: Send>(
        &self,
        root: &Node,
        filter: Filter,
        visit: &(dyn Fn(RelPath, &Node) -> Result<T> + Sync),
    ) -> Result<Vec<T>> {
        walk(&RelPath::default(), root, &Rules::at_root(self, root), filter, visit)
    }
}

fn walk<T: Send>(
    path: &RelPath,
    folder: &Node,
    rules: &Rules,
    filter: Filter,
    visit: &(dyn Fn(RelPath, &Node) -> Result<T> + Sync),
) -> Result<Vec<T>> {
    let (mut found, mut folders) = (Vec::new(), Vec::new());
    for (name, node) in folder.children()?.into_iter().filter(|(name, _)| name != ".git") {
        let path = path.join(name);
        match filter(&path, &node, rules.ignored(&path, &node)?.as_ref()) {
            true if node.is_dir() => folders.push((path, node)),
            true => found.push(visit(path, &node)?),
            false => {}
        }
    }
    let below = folders.par_iter().map(|(path, node)| walk(path, node, &rules.enter(path, node), filter, visit));
    found.extend(below.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    Ok(found)
}
