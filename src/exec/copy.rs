//! The private copies of a workspace that copy views work in. Each serves one view after another, in one run after
//! another, and stays at its path, which build tools record.

use std::{
    fs::File,
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{
    mirror::{Exceptions, Mirror},
    relocation::Relocation,
    stack::Stacked,
};
use crate::{
    config::{Home, ecosystems},
    workspace::{Repository, Workspace, entries, remove_tree},
};

/// So many outlast a run.
const MOST_KEPT: usize = 4;
/// A link to the stamps of the last agent that worked in it. While those are there, so are its edits.
const OWNER: &str = "owner";
/// There until it has been put away. A copy that a kill has left may hold anything.
const IN_USE: &str = "in-use";
const PARTS: [&str; 3] = ["files-1", "around-1", "git-1"];

pub struct Copy {
    number: usize,
    dir: PathBuf,
    /// Of the workspace, the rest of its repository, and git's own files.
    mirrors: [Option<Mirror>; 3],
    _lock: File,
}

/// What a copy is to hold, besides the tree that a job is shown.
pub struct Original<'a> {
    pub workspace: &'a Workspace,
    pub repository: Option<&'a Repository>,
    /// Real paths.
    pub hidden: Vec<PathBuf>,
    pub home: &'a Home,
    /// Whether the file at this real path is ignored, and so may be changed to fit its new place.
    pub is_environment: &'a (dyn Fn(&Path) -> bool + Sync),
}

/// None if a run is using it, or it holds an agent's edits.
fn lock(dir: &Path) -> Result<Option<File>> {
    let lock = File::create(dir.with_extension("lock"))?;
    Ok((lock.try_lock().is_ok() && !dir.join(OWNER).exists()).then_some(lock))
}

/// Calls `free` with each of the copies and caches in a workspace's folder of the store that nothing needs.
pub fn free_copies(workspace_dir: &Path, mut free: impl FnMut(&Path)) -> Result<()> {
    let places = entries(&workspace_dir.join("copies"))?.into_iter().map(|entry| entry.path());
    let locked = places.filter(|it| it.is_dir()).map(|dir| Ok((lock(&dir)?, dir))).collect::<Result<Vec<_>>>()?;
    locked.iter().filter(|(lock, _)| lock.is_some()).for_each(|(_, dir)| free(dir));
    let tools = workspace_dir.join("tools");
    (tools.exists() && locked.iter().all(|(lock, _)| lock.is_some())).then(|| free(&tools));
    Ok(())
}

/// Removes those that were never put away.
pub fn remove_abandoned(workspace: &Workspace) -> Result<()> {
    let is_abandoned = |dir: &Path| dir.join(IN_USE).exists();
    free_copies(&workspace.store().workspace_dir(workspace.root()), |dir| {
        is_abandoned(dir).then(|| remove_tree(dir));
    })
}

impl Copy {
    /// The first of `idle`, or else the first of the workspace's that is free.
    pub fn take(idle: &mut Vec<Self>, workspace: &Workspace) -> Result<Self> {
        if let Some(first) =
            (0..idle.len()).filter(|it| !idle[*it].dir.join(OWNER).exists()).min_by_key(|it| idle[*it].number)
        {
            return Ok(idle.swap_remove(first));
        }
        let all = workspace.store().workspace_dir(workspace.root()).join("copies");
        fs_err::create_dir_all(&all)?;
        let mut free = (0..).map(|number: usize| Ok(lock(&all.join(number.to_string()))?.map(|lock| (number, lock))));
        let (number, _lock) = free.find_map(Result::transpose).unwrap_or_else(|| anyhow::bail!("no copy is free"))?;
        let dir = all.join(number.to_string());
        dir.join(IN_USE).exists().then(|| remove_tree(&dir));
        fs_err::create_dir_all(&dir)?;
        File::create(dir.join(IN_USE))?;
        Ok(Self { number, mirrors: PARTS.map(|name| Mirror::load(&dir.join(name)).ok()), dir, _lock })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn home(&self) -> PathBuf {
        self.dir.join("home")
    }

    pub fn files(&self) -> Option<&Mirror> {
        self.mirrors[0].as_ref()
    }

    pub fn git(&self) -> Option<&Mirror> {
        self.mirrors[2].as_ref()
    }

    /// Lets another process find an agent's edits in it through `stamps`, and keeps other runs off it until then.
    pub fn reserve(&self, stamps: &Path) -> Result<()> {
        remove_tree(&self.dir.join(OWNER));
        fs_err::os::unix::fs::symlink(stamps, self.dir.join(OWNER))?;
        self.files().map_or(Ok(()), |files| files.save(stamps))
    }

    /// Leaves it for a later run, without what may be secret.
    pub fn put_away(self, has_secrets: bool) -> Result<()> {
        if self.dir.join(OWNER).exists() {
            return Ok(());
        } else if has_secrets || self.number >= MOST_KEPT {
            remove_tree(&self.dir);
            return Ok(());
        }
        remove_tree(&self.home());
        for (name, mirror) in PARTS.iter().zip(&self.mirrors) {
            let Some(mirror) = mirror else { continue };
            mirror.remove_env_files();
            mirror.has_changed().then(|| mirror.save(&self.dir.join(name))).transpose()?;
        }
        Ok(fs_err::remove_file(self.dir.join(IN_USE))?)
    }

    fn refresh(
        &mut self,
        part: usize,
        place: PathBuf,
        moved: Relocation,
        tree: &Stacked,
        but: &Exceptions,
    ) -> Result<()> {
        self.mirrors[part].take_if(|mirror| mirror.dir() != place);
        let mirror = self.mirrors[part].get_or_insert_with(|| Mirror::new(place, Relocation::none()));
        mirror.set_moved(moved);
        mirror.update(tree, but)
    }

    /// For an overlay, whose layers cannot have mounts in them: the checkout as it is, to be shown at its own path.
    pub fn flatten(&mut self, workspace: &Workspace) -> Result<()> {
        let (tree, but) = (Stacked::root([workspace.root()])?, Exceptions::hiding(&workspace.limits().hidden));
        self.refresh(0, self.dir.join("flat"), Relocation::none(), &tree, &but)
    }

    /// The copy has the names of the workspace and the folders above it in its repository, which tools go by.
    pub fn update(&mut self, shown: &Stacked, original: &Original) -> Result<()> {
        let Original { workspace, repository, hidden, home, is_environment } = original;
        let (own_home, recorded) = (self.home(), ecosystems().flat_map(|tool| &tool.recorded));
        let caches =
            || recorded.clone().map(|usual| Relocation::new(&home.place(usual), &own_home.join(usual))).collect();
        let (root, real_top) = (workspace.root(), repository.map_or(workspace.root(), |git| git.top()));
        let top = self.dir.join("top").join(real_top.file_name().unwrap_or_default());
        let within = |real: &Path, base: &Path, copy: &Path| {
            copy.iter().chain(real.strip_prefix(base).unwrap_or(Path::new(""))).collect::<PathBuf>()
        };
        let (place, moved) = (within(root, real_top, &top), || Relocation::new(real_top, &top).with(caches()));
        let mut refresh = |part, real: &Path, copy: &Path, tree: &Stacked, apart: &[PathBuf]| {
            let hidden: Vec<_> = hidden.iter().filter_map(|path| Some(path.strip_prefix(real).ok()?.into())).collect();
            let is_movable = |path: &Path| is_environment(&real.join(path));
            let but = Exceptions { apart, is_movable: Some(&is_movable), ..Exceptions::hiding(&hidden) };
            self.refresh(part, copy.into(), moved(), tree, &but)
        };
        let git_apart = Vec::from_iter(repository.filter(|_| real_top == root).map(|_| ".git".into()));
        if real_top != root && surrounds(workspace, real_top) {
            let apart = [".git".into(), root.strip_prefix(real_top)?.into()];
            refresh(1, real_top, &top, &Stacked::root([real_top])?, &apart)?;
        }
        refresh(0, root, &place, shown, &git_apart)?;
        let Some(repository) = repository else {
            self.mirrors[2] = None;
            return Ok(());
        };
        let (common, is_plain) = (repository.common_dir(), repository.own_dir() == real_top.join(".git"));
        let git = if is_plain { top.join(".git") } else { self.dir.join("git") };
        self.refresh(2, git.clone(), Relocation::new(common, &git), &Stacked::root([common])?, &Exceptions::default())?;
        for above in
            root.ancestors().skip(1).take_while(|it| it.starts_with(real_top) && !surrounds(workspace, real_top))
        {
            let _ = std::fs::copy(above.join(".gitignore"), within(above, real_top, &top).join(".gitignore"));
        }
        if !is_plain {
            let own = within(repository.own_dir(), common, &git);
            remove_tree(&top.join(".git"));
            fs_err::write(top.join(".git"), [b"gitdir: ", own.as_os_str().as_bytes()].concat())?;
            // A submodule's settings name its folder from the old place.
            if own == git {
                let folder = Path::new("..").join(top.strip_prefix(&self.dir)?).to_string_lossy().into_owned();
                let mut config = fs_err::OpenOptions::new().append(true).open(git.join("config"))?;
                writeln!(config, "\n[core]\nworktree = {}", serde_json::to_string(&folder)?)?;
            }
        }
        Ok(())
    }
}

/// Whether a copy has all of the repository at `top`. One that is a whole home folder, or holds the store, is too much.
pub fn surrounds(workspace: &Workspace, top: &Path) -> bool {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    !workspace.store().dir().starts_with(top) && !home.is_some_and(|home| home.starts_with(top))
}

/// The real folder of which a copy has all.
pub fn copied_top(workspace: &Workspace) -> PathBuf {
    let top = workspace.repository().map(|git| git.top().to_owned());
    top.filter(|top| surrounds(workspace, top)).unwrap_or_else(|| workspace.root().into())
}
