//! The git in a view. Nothing that is done in it ever lands.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

use anyhow::Result;
use gix_index::entry::{Flags, Mode};

use super::{copy::surrounds, job::Job, stack::prepare, supervisor::Process, view::View};
use crate::{
    model::{Bytes, Change, RelPath},
    workspace::{File, Kept, Node, Repository, Workspace, materialise},
};

/// In a view for a moment, with the files as they were before an agent's earlier turns.
const BASE: &str = ".swarm-base";

const PREPARE: &str = include_str!("../../assets/prepare-git.sh");

/// Processes that make the view's git ready, innermost repository first. For a writing agent, they commit its snapshot,
/// less its own work. Git is told to leave alone what lies outside the workspace, which the job cannot write or does
/// not have.
pub fn preparations(workspace: &Workspace, view: &View, job: &Job) -> Result<Vec<Process>> {
    let snapshot = view.composed().snapshot.as_ref().filter(|_| job.is_writing_agent());
    let lacks_some = |git: Arc<Repository>| git.top() != workspace.root() && !surrounds(workspace, git.top());
    let is_partial = || view.is_copy() && workspace.repository().is_some_and(lacks_some);
    if snapshot.is_none() && !is_partial() {
        return Ok(Vec::new());
    }
    let own = if snapshot.is_some() { &job.own_work } else { &Change::default() };
    let root = view.root(workspace);
    let inner_top = |path: &RelPath, node: &Node| (node.folder()?.has_git() && !path.is_root()).then(|| path.clone());
    let nested = snapshot.map(|snapshot| snapshot.gather(inner_top)).unwrap_or_default();
    let open = |path: &RelPath| Some((path.clone(), Repository::at(&path.under(workspace.root()))?.into()));
    let inner = nested.iter().rev().filter_map(open);
    let (mut processes, mut committed) = (Vec::new(), BTreeSet::new());
    for (folder, repository) in inner.chain(workspace.repository().map(|repository| (RelPath::default(), repository))) {
        let real = folder.under(workspace.root());
        let prefix = real.strip_prefix(repository.top())?;
        let from_top = |path: &RelPath| {
            Bytes::from_os(prefix.join(path.as_path().strip_prefix(folder.as_path()).unwrap_or(path.as_path())))
        };
        let is_ours = |path: &RelPath| {
            path.ancestors().find(|above| above.is_root() || nested.contains(above)).as_ref() == Some(&folder)
        };
        let [mut outside, mut flagged, mut dirty, mut earlier] = [const { BTreeSet::new() }; 4];
        let index = repository.index()?;
        for (entry, name) in index.into_iter().flat_map(|index| index.entries().iter().map(|it| (it, it.path(index)))) {
            let (place, is_merged) = (Path::new(std::ffi::OsStr::from_bytes(name)), entry.stage_raw() == 0);
            let Ok(inside) = place.strip_prefix(prefix) else {
                if is_merged { &mut outside } else { &mut flagged }.insert(Bytes::from_os(place));
                continue;
            };
            let Some(snapshot) = snapshot else { continue };
            let path = inside.iter().fold(folder.clone(), |above, name| above.join(name));
            let is_clean = match snapshot.file(&path) {
                _ if workspace.is_hidden(&path) || own.edit(&path).is_some() => true,
                Some(file) => {
                    is_merged
                        && file.kept == Kept::Git(entry.id)
                        && (file.mode & 0o100 != 0) == (entry.mode != Mode::FILE)
                }
                None if entry.mode == Mode::COMMIT => !committed.contains(&path),
                None => entry.flags.contains(Flags::SKIP_WORKTREE),
            };
            if !is_clean {
                // Git would not look at these, or would refuse a folder in a file's place.
                let is_stuck = entry.flags.intersects(Flags::ASSUME_VALID | Flags::SKIP_WORKTREE);
                let is_gone = entry.mode != Mode::COMMIT && snapshot.file(&path).is_none();
                flagged.extend((is_stuck || is_gone).then(|| Bytes::from_os(place)));
                dirty.extend((!is_gone).then(|| Bytes::from_os(place)));
            }
        }
        let is_new = |path: &RelPath, file: &File| {
            let is_listed =
                || index.is_some_and(|index| index.entry_index_by_path(from_top(path).0[..].into()).is_ok());
            let is_readable =
                || file.kept != Kept::Nowhere || std::fs::File::open(path.under(workspace.root())).is_ok();
            !is_listed() && is_ours(path) && own.edit(path).is_none() && !workspace.is_hidden(path) && is_readable()
        };
        dirty.extend(snapshot.iter().flat_map(|snapshot| snapshot.paths(is_new)).map(|path| from_top(&path)));
        let base = format!("{BASE}-{}", processes.len());
        for edit in own.edits().filter(|edit| is_ours(&edit.path)) {
            let path = RelPath::try_from(from_top(&edit.path)).map_err(anyhow::Error::msg)?;
            let place = prepare(&path, &view.writable().join(&base))?;
            edit.before.map(|entry| materialise(entry, &place, workspace.store())).transpose()?;
            earlier.insert(from_top(&edit.path));
        }
        if !folder.is_root() && dirty.is_empty() && flagged.is_empty() && earlier.is_empty()
            || snapshot.is_none() && outside.is_empty()
        {
            continue;
        }
        let mut lists = vec![("outside", outside), ("flagged", flagged), ("own", earlier)];
        lists.extend(snapshot.map(|_| ("dirty", dirty)));
        let start = view.temp().join(format!("{base}-"));
        let file = |(name, paths): (&str, BTreeSet<Bytes>)| {
            let list = paths.iter().flat_map(|path| [&path.0[..], b"\0"]).collect::<Vec<_>>().concat();
            (Bytes([start.as_os_str().as_bytes(), name.as_bytes()].concat()), Bytes(list))
        };
        let top = folder.under(root).ancestors().nth(prefix.iter().count()).unwrap_or(root).to_owned();
        let words = ["/bin/sh", "-ec", PREPARE, "sh"].map(Bytes::from).into_iter();
        let argv = words.chain([Bytes::from_os(&start), Bytes::from_os(root.join(base))]).collect();
        let files = lists.into_iter().map(file).collect();
        processes.push(Process { argv, cwd: Bytes::from_os(top), files, ..Process::default() });
        committed.insert(folder);
    }
    Ok(processes)
}
