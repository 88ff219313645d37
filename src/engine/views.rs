//! Opens views with their keepers, and lets an untouched one serve the next command.

use std::{
    cell::{Cell, RefCell},
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use tokio::task::JoinSet;

use super::{branch::Branch, run::Run};
use crate::{
    config::{Environment, Grant, Settings},
    supervisor::{Confinement, Keeper},
    workspace::{Fence, Mirror, Needs, Tree, View, ViewKind, remove_tree},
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
    pub async fn let_clock_tick(&self) {
        while !self.view.opened.moment.has_passed() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

struct Spare {
    room: Room,
    branch: Rc<Branch>,
    version: u64,
}

pub struct Views {
    pub fence: Fence,
    /// The host's variables that every job gets.
    pub harmless: Environment,
    kind: Cell<ViewKind>,
    confined: Cell<bool>,
    spares: RefCell<Vec<Spare>>,
    mirrors: RefCell<Vec<Mirror>>,
    removals: RefCell<JoinSet<()>>,
}

impl Views {
    pub fn new(fence: Fence, settings: &Settings) -> Self {
        Self {
            fence,
            harmless: settings.job_environment(),
            kind: ViewKind::Overlay.into(),
            confined: true.into(),
            spares: RefCell::default(),
            mirrors: RefCell::default(),
            removals: RefCell::default(),
        }
    }

    pub fn kind(&self) -> ViewKind {
        self.kind.get()
    }

    /// Waits until the folders of closed views are gone. A runtime that is dropped skips what is still in its queue.
    pub async fn finish_removing(&self) {
        self.removals.take().join_all().await;
    }

    pub fn is_under_landlock(&self) -> bool {
        self.kind() == ViewKind::Copy && self.confined.get()
    }
}

impl Run {
    /// Finds out which kind of view this machine allows. The trial view serves the first command.
    pub async fn probe_views(&self) -> Result<()> {
        let forced = self.host.settings.environment.get("SWARM_VIEWS").map(|kind| kind.text());
        let no_overlay = match forced.as_deref() {
            Some("copy") => "`SWARM_VIEWS=copy` rules them out".into(),
            None if !self.workspace.is_users_own() => "the workspace has another owner or group".into(),
            None | Some("overlay") => {
                match self.try_room(Tree::default(), Needs::default(), self.shelf.temporary_dir()).await? {
                    Ok(room) => {
                        self.release(room, &self.branch, Some(self.branch.version()));
                        return Ok(());
                    }
                    Err(why) if forced.is_some() => bail!("`SWARM_VIEWS=overlay`, but {why}"),
                    Err(why) => why,
                }
            }
            Some(other) => bail!("`SWARM_VIEWS` is `overlay` or `copy`, not `{other}`"),
        };
        self.views.kind.set(ViewKind::Copy);
        if let Err(no_landlock) = Keeper::start(Confinement::Landlock { rules: Vec::new() }).await? {
            if !self.is_granted(&Grant::Unconfined) {
                bail!(
                    "jobs cannot be confined on this machine. Overlay views: {no_overlay}. Copy views: {no_landlock}. \
                     To run in private copies that nothing keeps a job inside, pass `--allow unconfined`"
                );
            }
            self.views.confined.set(false);
        }
        Ok(())
    }

    pub fn spare_room(&self, branch: &Rc<Branch>, needs: &Needs) -> Option<Room> {
        let mut spares = self.views.spares.borrow_mut();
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
        let mirror =
            (self.views.kind() == ViewKind::Copy).then(|| self.views.mirrors.borrow_mut().pop().unwrap_or_else(fresh));
        let (rules, network, nested, opened) =
            (self.views.fence.rules(&needs), needs.network, needs.nested_sandbox, Instant::now());
        let hidden = self.views.fence.hidden_inside.clone();
        let (view, confinement) = self
            .blocking(move |workspace| {
                let view = View::open(workspace, tree, dir, mirror, &hidden)?;
                view.confinement(workspace, rules, network, nested).map(|confinement| (view, confinement))
            })
            .await?;
        let keeper = Keeper::start(if self.views.confined.get() { confinement } else { Confinement::None }).await?;
        Ok(keeper.map(|keeper| Room { view, keeper, needs, opened }))
    }

    /// `untouched` is the branch's version when the view opened, if the job left nothing behind in it.
    pub fn release(&self, room: Room, branch: &Rc<Branch>, untouched: Option<u64>) {
        let mut spares = self.views.spares.borrow_mut();
        match untouched {
            Some(version) => spares.push(Spare { room, branch: branch.clone(), version }),
            None => self.close(room),
        }
        if spares.len() > self.concurrency() {
            self.close(spares.remove(0).room);
        }
    }

    pub fn close_spares(&self) {
        self.views.spares.take().into_iter().for_each(|spare| self.close(spare.room));
    }

    fn close(&self, room: Room) {
        let (mirror, dir) = room.view.close();
        self.views.mirrors.borrow_mut().extend(mirror);
        let mut removals = self.views.removals.borrow_mut();
        while removals.try_join_next().is_some() {}
        removals.spawn_blocking(move || remove_tree(&dir));
    }
}
