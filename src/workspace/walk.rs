//! Takes snapshots. A file is read only if neither git's index nor an earlier walk has seen it as it is.

use std::{
    ffi::OsString,
    fs::Metadata,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Instant,
};

use anyhow::Result;
use rayon::prelude::*;

use super::{
    checkout::{Class, Workspace},
    files::{entries, hash_of, is_out_of_reach, open_item},
    ignore::{CACHE_TAG, Rules},
    snapshot::{File, Folder, Kept, Node, Snapshot},
    stamp::Stamp,
};
use crate::{
    config::Environment,
    model::{Hash, RelPath},
    store::locked,
};

/// A larger file that git does not have is not copied to the store.
pub const LARGEST_KEPT: u64 = 64 << 20;

/// What a snapshot must know of each file, beyond its stamp.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub hashes: bool,
    /// They can be had later, whatever becomes of the checkout.
    pub contents: bool,
}

impl Detail {
    pub const STAMPS: Self = Self { hashes: false, contents: false };
    pub const HASHES: Self = Self { hashes: true, contents: false };
    pub const ALL: Self = Self { hashes: true, contents: true };

    fn is_met_by(self, file: &File) -> bool {
        (!self.hashes || file.hash.is_some()) && (!self.contents || file.kept != Kept::Unasked)
    }

    fn is_met_below(self, node: &Node) -> bool {
        node.file().is_none_or(|file| self.is_met_by(file)) && node.children().all(|(_, node)| self.is_met_below(node))
    }
}

/// The checkout as it is now. Callers that wait for one walk share the next.
pub fn snapshot(workspace: &Workspace, detail: Detail) -> Result<Snapshot> {
    snapshot_after(workspace, detail, Some(Instant::now()))
}

/// The last snapshot, however old, if it will do.
pub fn latest_snapshot(workspace: &Workspace, detail: Detail) -> Result<Snapshot> {
    snapshot_after(workspace, detail, None)
}

fn snapshot_after(workspace: &Workspace, detail: Detail, time: Option<Instant>) -> Result<Snapshot> {
    let mut latest = locked(workspace.latest());
    let is_recent = |(began, _): &&(Instant, Snapshot)| Some(*began) >= time;
    if let Some((_, last)) = latest.as_ref().filter(is_recent).filter(|(_, last)| detail.is_met_below(last.root())) {
        return Ok(last.clone());
    }
    let began = Instant::now();
    let taken = walk(workspace, detail, None, latest.as_ref().map(|(_, last)| last))?;
    Ok(latest.insert((began, taken)).1.clone())
}

type Wanted<'a> = &'a (dyn Fn(&RelPath, bool) -> bool + Sync);

/// Only the paths that are `wanted`, which is told whether each is a folder.
pub fn snapshot_of(workspace: &Workspace, detail: Detail, wanted: Wanted) -> Result<Snapshot> {
    walk(workspace, detail, Some(wanted), None)
}

fn walk(
    workspace: &Workspace,
    detail: Detail,
    wanted: Option<Wanted>,
    previous: Option<&Snapshot>,
) -> Result<Snapshot> {
    let _no_landing = workspace.pause_landings();
    let walk = Walk { workspace, detail, wanted, read: Mutex::default(), files: AtomicUsize::new(0) };
    let previous = previous.and_then(|previous| previous.root().folder());
    let root = walk.folder(&RelPath::default(), &fs_err::metadata(workspace.root())?, None, previous)?;
    workspace.hashes().add(std::mem::take(&mut locked(&walk.read)), wanted.is_none().then(|| walk.files.into_inner()));
    Ok(Snapshot::new(root))
}

struct Walk<'a> {
    workspace: &'a Workspace,
    detail: Detail,
    wanted: Option<Wanted<'a>>,
    /// Hashes that the cache lacks.
    read: Mutex<Vec<(Stamp, Hash)>>,
    files: AtomicUsize,
}

impl Walk<'_> {
    fn folder(
        &self,
        path: &RelPath,
        meta: &Metadata,
        above: Option<&Arc<Rules>>,
        previous: Option<&Arc<Folder>>,
    ) -> Result<Arc<Folder>> {
        let place = path.under(self.workspace.root());
        let mut listed: Vec<_> = entries(&place)?.into_iter().map(|entry| (entry.file_name(), entry)).collect();
        listed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let kind_of = |name: &str| {
            let index = listed.binary_search_by(|(own, _)| own.as_os_str().cmp(name.as_ref())).ok()?;
            listed[index].1.file_type().ok()
        };
        let rules = self.workspace.rules(path, above, &|name| match kind_of(name)? {
            kind if name == ".gitignore" => std::fs::read(place.join(name)).ok().filter(|_| kind.is_file()),
            _ => Some(Vec::new()),
        });
        let has_git = kind_of(".git").is_some();
        let (mut nodes, mut environment, mut folders) = (Vec::with_capacity(listed.len()), Vec::new(), Vec::new());
        for (name, entry) in listed.into_iter().filter(|(name, _)| name != ".git") {
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if self.wanted.is_some_and(|wanted| !wanted(&path.join(&name), is_dir)) {
                continue;
            }
            let tracked = rules.tracked(&name, is_dir)?;
            let is_cache = || entry.path().join(CACHE_TAG).exists();
            let class = tracked
                .map_or_else(|| self.workspace.class(&rules, &path.join(&name), is_dir, &is_cache), |_| Class::Source);
            if class == Class::Environment {
                self.workspace.note_environment(Path::new(""), &path.join(&name));
                environment.push(name);
                continue;
            }
            let Ok(meta) = entry.metadata() else { continue };
            if meta.is_dir() {
                folders.push((nodes.len(), meta));
                nodes.push((name, Node::File(File::default())));
            } else if meta.is_file() || meta.is_symlink() {
                let old = previous.and_then(|previous| previous.get(&name)?.file());
                let index = rules.repository().and_then(|git| git.index_stamp());
                let file = self.file(path, &name, &meta, old, tracked.zip(index))?;
                nodes.push((name, Node::File(File { is_output: class == Class::Output, ..file })));
            }
        }
        self.files.fetch_add(nodes.len(), Ordering::Relaxed);
        let below = folders.par_iter().map(|(index, meta)| {
            let name = &nodes[*index].0;
            let previous = previous.and_then(|previous| previous.get(name)?.folder());
            Ok((*index, self.folder(&path.join(name), meta, Some(&rules), previous)?))
        });
        for (index, folder) in below.collect::<Result<Vec<_>>>()? {
            nodes[index].1 = Node::Folder(folder);
        }
        Ok(Folder::new(nodes, environment, Stamp::of(meta), has_git, previous))
    }

    /// `tracked` is its entry in the index, with the index's own stamp.
    fn file(
        &self,
        folder: &RelPath,
        name: &OsString,
        meta: &Metadata,
        old: Option<&File>,
        tracked: Option<(&gix_index::Entry, Stamp)>,
    ) -> Result<File> {
        static HAS_GIT: LazyLock<bool> =
            LazyLock::new(|| Environment::of_this_process().find_program(&"git".into()).is_some());
        let (stamp, tracked) = (Stamp::of(meta), tracked.filter(|_| *HAS_GIT));
        let fresh = || {
            // A file that changed in the tick in which the index was written may have changed after git read it.
            let clean = tracked.filter(|(entry, index)| stamp.matches(&entry.stat) && stamp.changed < index.modified);
            let kept = clean.map_or(Kept::Unasked, |(entry, _)| Kept::Git(entry.id));
            let is_settled = clean.is_some() || stamp.is_settled();
            File { stamp, is_settled, mode: meta.mode(), kept, ..File::default() }
        };
        let mut file = old.filter(|old| old.is_settled && old.stamp == stamp).copied().unwrap_or_else(fresh);
        if !self.detail.is_met_by(&file) && file.hash.is_none() {
            file.hash = self.workspace.hashes().get(stamp);
        }
        if self.detail.is_met_by(&file) {
            return Ok(file);
        }
        let was_known = file.hash.is_some();
        match self.read(&folder.join(name), meta, &mut file, tracked.map(|(entry, _)| entry)) {
            // No job can read it either, so its stamp will do.
            Err(error) if error.downcast_ref().is_some_and(is_out_of_reach) => {
                (file.hash, file.kept) = (Some(Hash::of(&stamp.changed.to_le_bytes())), Kept::Nowhere);
            }
            read => {
                read?;
                locked(&self.read)
                    .extend(file.hash.filter(|_| file.is_settled && !was_known).map(|hash| (stamp, hash)));
            }
        }
        Ok(file)
    }

    /// Gives `file` its hash and, if that is wanted, a place for its contents.
    fn read(&self, path: &RelPath, meta: &Metadata, file: &mut File, tracked: Option<&gix_index::Entry>) -> Result<()> {
        let (place, store) = (path.under(self.workspace.root()), self.workspace.store());
        let is_wanted = self.detail.contents && file.kept == Kept::Unasked;
        if is_wanted && file.hash.map_or(Ok(false), |hash| store.has_blob(hash))? {
            file.kept = Kept::Store;
        } else if !is_wanted || meta.len() > LARGEST_KEPT || self.workspace.is_hidden(path) {
            file.hash = Some(file.hash.map_or_else(|| hash_of(open_item(&place, meta)?), io::Result::Ok)?);
            file.kept = if is_wanted { Kept::Nowhere } else { file.kept };
        } else {
            let mut bytes = Vec::with_capacity(meta.len() as usize);
            open_item(&place, meta)?.read_to_end(&mut bytes)?;
            let is_gits = |entry: &&gix_index::Entry| {
                let mut hasher = gix_index::hash::hasher(entry.id.kind());
                [format!("blob {}\0", bytes.len()).as_bytes(), &bytes].iter().for_each(|part| hasher.update(part));
                hasher.try_finalize().is_ok_and(|id| id == entry.id)
            };
            (file.hash, file.stamp.size) = (Some(Hash::of(&bytes)), bytes.len() as u64);
            file.kept = match tracked.filter(is_gits).filter(|_| !bytes.is_empty()) {
                Some(entry) => Kept::Git(entry.id),
                None if self.workspace.limits().secrets.appear_in(&bytes[..])? => Kept::Nowhere,
                None => store.put(&bytes).map(|_| Kept::Store)?,
            };
        }
        // What was read of a file that was being written is not what either stamp stands for.
        file.is_settled &= Stamp::at(&place) == Some(file.stamp);
        Ok(())
    }
}
