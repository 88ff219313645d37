//! Opens views with their keepers, and lets an untouched one serve the next command.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use tokio::task::JoinSet;

use super::{
    Host,
    branch::{Branch, Missing},
    errors::invalid,
};
use crate::{
    config::Environment,
    model::{Bytes, EffectId, RelPath, RunId},
    supervisor::{Confinement, Job, Keeper},
    workspace::{
        Adopt, Fence, Harvest, Mirror, Needs, Policy, Revision, Shelf, Tree, View, ViewKind, Workspace, remove_tree,
    },
};

/// A person's edit may not show in a view that is already mounted, so one is reused for only this long.
const REUSE: Duration = Duration::from_secs(1);

/// A view with the keeper that runs jobs in it.
pub struct Room {
    pub view: View,
    pub keeper: Keeper,
    needs: Needs,
    opened: Instant,
}

impl Room {
    /// Waits until a person's edit could no longer look older than the view.
    async fn let_clock_tick(&self) {
        while !self.view.opened.moment.has_passed() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// A room, and the version of the branch that it shows.
pub struct Lease {
    pub room: Room,
    version: u64,
}

struct Spare {
    room: Room,
    branch: Rc<Branch>,
    version: u64,
}

pub struct Views {
    host: Rc<Host>,
    workspace: Arc<Workspace>,
    shelf: Arc<Shelf>,
    fence: Fence,
    /// The host's variables that every job gets.
    harmless: Environment,
    kind: Cell<ViewKind>,
    confined: Cell<bool>,
    spares: RefCell<Vec<Spare>>,
    most_spares: usize,
    missing: RefCell<HashMap<EffectId, Rc<Missing>>>,
    mirrors: RefCell<Vec<Mirror>>,
    removals: RefCell<JoinSet<()>>,
}

impl Views {
    pub fn new(host: Rc<Host>, workspace: Arc<Workspace>, run: &RunId, fence: Fence, most_spares: usize) -> Self {
        let (shelf, harmless) = (Arc::new(Shelf::open(host.store.run_dir(run))), host.settings.job_environment());
        let (kind, confined) = (ViewKind::Overlay.into(), true.into());
        let (spares, missing, mirrors, removals) = Default::default();
        Self {
            host,
            workspace,
            shelf,
            fence,
            harmless,
            kind,
            confined,
            spares,
            most_spares,
            missing,
            mirrors,
            removals,
        }
    }

    pub fn kind(&self) -> ViewKind {
        self.kind.get()
    }

    pub fn shelf(&self) -> &Arc<Shelf> {
        &self.shelf
    }

    /// What no job or script may see of the workspace.
    pub fn hidden(&self) -> &[PathBuf] {
        &self.fence.hidden_inside
    }

    pub fn note_missing(&self, layer: Missing) {
        self.missing.borrow_mut().insert(layer.effect, Rc::new(layer));
    }

    pub fn missing(&self, layer: EffectId) -> Option<Rc<Missing>> {
        self.missing.borrow().get(&layer).cloned()
    }

    /// Waits until the folders of closed views are gone. A runtime that is dropped skips what is still in its queue.
    pub async fn finish_removing(&self) {
        self.removals.take().join_all().await;
    }

    pub fn is_under_landlock(&self) -> bool {
        self.kind() == ViewKind::Copy && self.confined.get()
    }

    /// `fresh` is for a job that must see the tree as it is now.
    pub async fn lease(
        &self,
        branch: &Rc<Branch>,
        tree: Tree,
        needs: Needs,
        fresh: bool,
        may_share: bool,
    ) -> Result<Lease> {
        let version = branch.version();
        let room = match (!fresh && may_share).then(|| self.spare_room(branch, &needs)).flatten() {
            Some(room) => room,
            None => self.open_room(tree, needs, self.shelf.temporary_dir()).await?,
        };
        if fresh {
            room.let_clock_tick().await;
        }
        Ok(Lease { room, version })
    }

    /// A view for an agent, which is kept if the host dies.
    pub async fn lease_on(&self, effect: EffectId, branch: &Branch, tree: Tree, needs: Needs) -> Result<Lease> {
        let dir = self.shelf.unfinished_dir(effect).join(format!("{:08x}", fastrand::u32(..)));
        let room = self.open_room(tree, needs, dir).await?;
        room.let_clock_tick().await;
        Ok(Lease { room, version: branch.version() })
    }

    /// The real path of a job's `cwd`, below the workspace.
    pub async fn working_dir_in(&self, tree: &Tree, cwd: &RelPath) -> Result<RelPath> {
        if cwd.is_root() {
            return Ok(RelPath::default());
        }
        let (tree, kind, cwd) = (tree.clone(), self.kind(), cwd.clone());
        self.blocking(move |workspace| {
            let visible = tree.visible(workspace, kind)?;
            let real = visible.resolve(&cwd, workspace.root())?;
            match visible.find(&real).is_some_and(|node| node.is_dir()) {
                true => Ok(real),
                false => invalid(format!("`cwd` is `{cwd}`, which is not a folder in the workspace")),
            }
        })
        .await
    }

    /// A job for `room`, with nothing of the host's environment but what is harmless.
    pub fn job_in(&self, room: &Room, needs: &Needs, cwd: &RelPath) -> Job {
        let settings = &self.host.settings;
        let (root, temp) = (room.view.root(&self.workspace), room.view.temp());
        let mut env = self.harmless.clone();
        if needs.network {
            env.merge(settings.environment.proxies());
        }
        if root != self.workspace.root() {
            let moved = |dir: std::path::PathBuf| {
                dir.strip_prefix(self.workspace.root()).map_or(dir.clone(), |rest| root.join(rest))
            };
            env.set("PATH", std::env::join_paths(env.search_path().into_iter().map(moved)).unwrap_or_default());
        }
        // A view is a file system of its own, and git would not look above it for the repository.
        env.set("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1");
        env.set("TMPDIR", &temp);
        env.set("TERM", "dumb");
        if settings.depth() + 1 < settings.max_depth() {
            env.set("SWARM_HOME", temp.join("swarm"));
            env.set("SWARM_MAX_DEPTH", settings.max_depth().to_string());
        }
        self.fence.redirect_caches(self.kind(), needs, &temp, &mut env);
        Job { env, cwd: Bytes::from_os(cwd.under(root)), ..Job::default() }
    }

    /// What the job changed, with what it takes over from the layers. The view stays open, for its ignored files.
    pub async fn harvest(&self, lease: Lease, policy: Policy, adopt: Adopt) -> Result<(Lease, Harvest)> {
        let (Lease { mut room, version }, shelf) = (lease, self.shelf.clone());
        let (view, harvest) = self
            .blocking(move |workspace| {
                room.view.collect()?;
                let withheld = workspace.adopt(&room.view.opened, &policy, adopt, &shelf)?;
                workspace
                    .harvest(&room.view.opened, &policy)
                    .map(|harvest| (room.view, Harvest { withheld, ..harvest }))
            })
            .await?;
        room.view = view;
        Ok((Lease { room, version }, harvest))
    }

    pub async fn revision(&self, tree: Tree) -> Result<Revision> {
        let kind = self.kind();
        self.blocking(move |workspace| workspace.revision(&tree.base(workspace, kind)?)).await
    }

    pub async fn keep_layer(&self, effect: EffectId, lease: &Lease, harvest: Harvest) -> Result<()> {
        let (shelf, upper) = (self.shelf.clone(), lease.room.view.opened.upper.clone());
        shelf.note_beginning(effect, lease.room.view.opened.moment.time)?;
        self.blocking(move |_| shelf.keep_layer(effect, &upper, &harvest)).await
    }

    pub fn give_back(&self, lease: Lease, branch: &Rc<Branch>, reusable: bool) {
        self.release(lease.room, branch, reusable.then_some(lease.version));
    }

    /// Finds out which kind of view this machine allows. The trial view serves the first command.
    pub async fn probe(&self, branch: &Rc<Branch>, allows_unconfined: bool) -> Result<()> {
        let forced = self.host.settings.environment.get("SWARM_VIEWS").map(|kind| kind.text());
        let no_overlay = match forced.as_deref() {
            Some("copy") => "`SWARM_VIEWS=copy` rules them out".into(),
            None if !self.workspace.is_users_own() => "the workspace has another owner or group".into(),
            None | Some("overlay") => {
                match self.try_room(Tree::default(), Needs::default(), self.shelf.temporary_dir()).await? {
                    Ok(room) => {
                        self.release(room, branch, Some(branch.version()));
                        return Ok(());
                    }
                    Err(why) if forced.is_some() => bail!("`SWARM_VIEWS=overlay`, but {why}"),
                    Err(why) => why,
                }
            }
            Some(other) => bail!("`SWARM_VIEWS` is `overlay` or `copy`, not `{other}`"),
        };
        self.kind.set(ViewKind::Copy);
        if let Err(no_landlock) = Keeper::start(Confinement::Landlock { rules: Vec::new() }).await? {
            if !allows_unconfined {
                bail!(
                    "jobs cannot be confined on this machine. Overlay views: {no_overlay}. Copy views: {no_landlock}. \
                     To run in private copies that nothing keeps a job inside, pass `--allow unconfined`"
                );
            }
            self.confined.set(false);
        }
        Ok(())
    }

    fn spare_room(&self, branch: &Rc<Branch>, needs: &Needs) -> Option<Room> {
        let mut spares = self.spares.borrow_mut();
        let stale = |spare: &mut Spare| {
            spare.room.opened.elapsed() > REUSE
                || spare.version != spare.branch.version()
                || !self.workspace.is_still(&spare.room.view.opened.moment)
        };
        spares.extract_if(.., stale).for_each(|spare| self.close(spare.room));
        let fitting =
            spares.iter().rposition(|spare| Rc::ptr_eq(&spare.branch, branch) && spare.room.needs == *needs)?;
        Some(spares.swap_remove(fitting).room)
    }

    pub async fn open_room(&self, tree: Tree, needs: Needs, dir: PathBuf) -> Result<Room> {
        self.try_room(tree, needs, dir).await?.map_err(|why| anyhow!("cannot open a view: {why}"))
    }

    async fn try_room(&self, tree: Tree, needs: Needs, dir: PathBuf) -> Result<Result<Room, String>> {
        let fresh = || Mirror::new(&self.shelf.temporary_dir(), self.workspace.root());
        let mirror = (self.kind() == ViewKind::Copy).then(|| self.mirrors.borrow_mut().pop().unwrap_or_else(fresh));
        let (rules, network, nested, opened) =
            (self.fence.rules(&needs), needs.network, needs.nested_sandbox, Instant::now());
        let hidden = self.fence.hidden_inside.clone();
        let (view, confinement) = self
            .blocking(move |workspace| {
                let view = View::open(workspace, tree, dir, mirror, &hidden)?;
                view.confinement(workspace, rules, network, nested).map(|confinement| (view, confinement))
            })
            .await?;
        let keeper = Keeper::start(if self.confined.get() { confinement } else { Confinement::None }).await?;
        Ok(keeper.map(|keeper| Room { view, keeper, needs, opened }))
    }

    /// `untouched` is the branch's version when the view opened, if the job left nothing behind in it.
    pub fn release(&self, room: Room, branch: &Rc<Branch>, untouched: Option<u64>) {
        let mut spares = self.spares.borrow_mut();
        match untouched {
            Some(version) => spares.push(Spare { room, branch: branch.clone(), version }),
            None => self.close(room),
        }
        if spares.len() > self.most_spares {
            self.close(spares.remove(0).room);
        }
    }

    pub fn close_spares(&self) {
        self.spares.take().into_iter().for_each(|spare| self.close(spare.room));
    }

    fn close(&self, room: Room) {
        let (mirror, dir) = room.view.close();
        self.mirrors.borrow_mut().extend(mirror);
        let mut removals = self.removals.borrow_mut();
        while removals.try_join_next().is_some() {}
        removals.spawn_blocking(move || remove_tree(&dir));
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || work(&workspace)).await?
    }
}
