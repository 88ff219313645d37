//! The git in a view. Nothing that is done in it ever lands.

use std::{collections::BTreeSet, os::unix::ffi::OsStrExt, path::Path};

use anyhow::Result;
use gix_index::entry::{Flags, Mode};

use super::{
    stack::{Stacked, is_opaque, names_in, prepare},
    supervisor::Process,
};
use crate::{
    model::{Bytes, Change, RelPath},
    workspace::{Kept, Repository, Snapshot, Workspace, entry_at, materialise},
};

/// In a view for a moment, with the files as they were before an agent's earlier turns.
const BASE: &str = ".swarm-base";

/// Runs in the view, at a repository's top. `$1` is a prefix for the lists of paths, and `$2` the base folder.
const PREPARE: &str = r#"
g() { git -c 'safe.directory=*' -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.safecrlf=false -c core.compression=0 "$@"; }
trap '[ ! -d "$2" ] || rm -rf "$2"' EXIT
dir=$(g rev-parse --absolute-git-dir 2>/dev/null) || exit 0
[ ! -e "$dir/index.lock" ] || rm "$dir/index.lock"
[ ! -s "$1outside" ] || g update-index -z --skip-worktree --stdin <"$1outside"
[ -e "$1dirty" ] || exit 0
[ ! -s "$1flagged" ] || g update-index -z --force-remove --stdin <"$1flagged"
g update-index -z --force-write-index --add --remove --replace --stdin <"$1dirty"
[ ! -s "$1own" ] || g -C "$2" --git-dir="$dir" --work-tree=. update-index -z --add --remove --replace --stdin <"$1own"
tree=$(g write-tree)
old=$(g rev-parse -q --verify HEAD || true)
new=$(g -c user.name=swarm -c user.email=swarm@localhost commit-tree --no-gpg-sign ${old:+-p "$old"} -m 'Uncommitted work' "$tree")
# Writing the branch and HEAD also keeps the person's later commits from showing here.
g update-ref HEAD "$new"
: >>"$dir/HEAD"
[ -z "$old" ] || [ "$(g rev-parse "$old^{tree}")" != "$tree" ] || g update-ref HEAD "$old"
"#;

/// Where a view has the workspace: for its job, and for the host to write in before the job starts.
pub struct Places<'a> {
    pub root: &'a Path,
    pub writable: &'a Path,
    pub temp: &'a Path,
}

/// Processes that make the view's git ready, innermost repository first. With a `snapshot`, they commit it, less `own` work.
/// Git is told to leave alone what lies outside the workspace, which the job cannot write or does not have.
pub fn preparations(
    workspace: &Workspace,
    snapshot: Option<&Snapshot>,
    own: &Change,
    places: Places,
) -> Result<Vec<Process>> {
    let mut nested = Vec::new();
    snapshot.into_iter().for_each(|snapshot| {
        snapshot.visit(|path, node| {
            nested.extend(node.folder().filter(|folder| folder.has_git() && !path.is_root()).map(|_| path.clone()));
            true
        })
    });
    let inner = nested
        .iter()
        .rev()
        .filter_map(|path| Some((path.clone(), Repository::at(&path.under(workspace.root()))?.into())));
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
        let is_new = |path: &RelPath, file: &crate::workspace::File| {
            let is_listed =
                || index.is_some_and(|index| index.entry_index_by_path(from_top(path).0[..].into()).is_ok());
            let is_readable =
                || file.kept != Kept::Nowhere || std::fs::File::open(path.under(workspace.root())).is_ok();
            !is_listed() && is_ours(path) && own.edit(path).is_none() && !workspace.is_hidden(path) && is_readable()
        };
        dirty.extend(snapshot.iter().flat_map(|snapshot| snapshot.paths(is_new)).map(|path| from_top(&path)));
        let base = format!("{BASE}-{}", processes.len());
        for edit in own.edits().filter(|edit| is_ours(&edit.path)) {
            let place = prepare(
                &RelPath::try_from(from_top(&edit.path)).map_err(anyhow::Error::msg)?,
                &places.writable.join(&base),
            )?;
            edit.before.map(|entry| materialise(entry, &place, workspace.store())).transpose()?;
            earlier.insert(from_top(&edit.path));
        }
        if !folder.is_root() && dirty.is_empty() && flagged.is_empty() && earlier.is_empty()
            || snapshot.is_none() && outside.is_empty()
        {
            continue;
        }
        let lists = [("outside", outside), ("flagged", flagged), ("own", earlier)]
            .into_iter()
            .chain(snapshot.map(|_| ("dirty", dirty)));
        let start = places.temp.join(format!("{base}-"));
        let file = |(name, paths): (&str, BTreeSet<Bytes>)| {
            let list = paths.iter().flat_map(|path| [&path.0[..], b"\0"]).collect::<Vec<_>>().concat();
            (Bytes([start.as_os_str().as_bytes(), name.as_bytes()].concat()), Bytes(list))
        };
        let top = folder.under(places.root).ancestors().nth(prefix.iter().count()).unwrap_or(places.root).to_owned();
        let words = ["/bin/sh", "-ec", PREPARE, "sh"].map(Bytes::from).into_iter();
        let argv = words.chain([Bytes::from_os(&start), Bytes::from_os(places.root.join(base))]).collect();
        processes.push(Process {
            argv,
            cwd: Bytes::from_os(top),
            files: lists.map(file).collect(),
            ..Process::default()
        });
        committed.insert(folder);
    }
    Ok(processes)
}

/// Whether a job, whose writes to a `.git` folder are at `upper`, changed what its branches, tags or `HEAD` point to.
pub fn refs_differ(upper: &Path, was: &Stacked) -> bool {
    let inside = |name: &str| {
        was.child(name)
            .and_then(|it| it.children().ok())
            .unwrap_or_default()
            .into_iter()
            .map(move |(inner, was)| (upper.join(name).join(inner), was))
            .collect::<Vec<_>>()
    };
    is_replaced(upper)
        || ["HEAD", "refs", "packed-refs", "reftable"]
            .iter()
            .any(|name| differs(&upper.join(name), was.child(name), false))
        || inside("modules").iter().chain(&inside("worktrees")).any(|(upper, was)| refs_differ(upper, was))
}

fn is_replaced(upper: &Path) -> bool {
    upper.symlink_metadata().is_ok_and(|meta| !meta.is_dir() || is_opaque(upper))
}

fn differs(upper: &Path, was: Option<Stacked>, is_in_replaced: bool) -> bool {
    let is_replaced = is_in_replaced || is_replaced(upper);
    let mut names = names_in([upper]).unwrap_or_default();
    names.extend(
        was.iter().filter(|_| is_replaced).flat_map(|was| was.children().unwrap_or_default()).map(|(name, _)| name),
    );
    let old = was.as_ref().and_then(|was| entry_at(was.location(), None).ok()?);
    is_replaced && entry_at(upper, None).ok().flatten() != old
        || names
            .iter()
            .any(|name| differs(&upper.join(name), was.as_ref().and_then(|was| was.child(name)), is_replaced))
}
