//! The state that a run's effects share. It lives on one thread.

use std::{
    cell::{Cell, RefCell, RefMut},
    collections::BTreeSet,
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    authors::Authors,
    budget::Budget,
    host::Host,
    masks::DISTINCT,
    objective::{Gates, Steering},
    resume::History,
    sealed::sealed_values,
    setups::Setups,
    waits::{Waits, next},
};
use crate::{
    admission::{Spent, is_trusted},
    config::Grant,
    engine::{
        Branch, Replay,
        branch::Recipes,
        land::Ledger,
        replay::{gate_results, spent},
    },
    exec::{Executor, Exposure, Files, Surroundings},
    model::{EffectId, Hash, Header, RunId, Secrets, Wait, WaitKind, millis},
    router::Router,
    store::{Recorded, RunRecord, Store},
    workspace::{Limits, Workspace},
};

pub struct Run {
    id: RunId,
    host: Rc<Host>,
    header: Header,
    /// By flags, the config and a trusted project.
    granted: BTreeSet<Grant>,
    /// The secrets among its inputs.
    sealed: Secrets,
    last_effect: Cell<EffectId>,
    /// In the order of results.
    last_position: Cell<u32>,
    budget: Budget,
    waits: Waits,
    steering: Steering,
    gates: Gates,
    replay: RefCell<Replay>,
    authors: RefCell<Authors>,
    workspace: Arc<Workspace>,
    executor: Executor,
    recipes: Recipes,
    setups: Setups,
    ledger: Ledger,
    /// The git branch that its changes are meant for.
    git_branch: RefCell<Option<String>>,
    branch: Rc<Branch>,
    router: Router,
    /// Set on a resume, until a pool has been tried.
    may_retry_pools: Cell<bool>,
    stop: CancellationToken,
}

pub(super) fn granted(host: &Host, record: &RunRecord) -> Result<BTreeSet<Grant>> {
    let mut granted: BTreeSet<_> = record.grants.allow.iter().chain(&host.settings.config.allow).cloned().collect();
    if let Some(project) = &record.program.project
        && is_trusted(&host.store, &record.workspace, project)?
    {
        granted.extend(project.needs.iter().filter_map(|need| need.parse().ok()));
    }
    Ok(granted)
}

impl Run {
    pub fn new(
        host: &Host,
        router: Router,
        header: Header,
        workspace: Workspace,
        record: &RunRecord,
        history: History,
    ) -> Result<Rc<Self>> {
        let History { is_resumed, rows, asked, trails, unwanted: _ } = history;
        let granted = granted(host, record)?;
        let has_secrets = !header.allow.secrets.is_empty() || Grant::credentials(&granted).next().is_some();
        let private_dir = has_secrets.then(|| host.store.run_dir(&record.id).join("tmp"));
        let exposure = Exposure::new(&host.settings, workspace.root(), &router.state);
        let limits = Limits {
            write: record.program.outputs.clone(),
            hidden: exposure.hidden_inside().into(),
            secrets: host.secrets(),
        };
        let (host, id, workspace) = (Rc::new(host.clone()), &record.id, Arc::new(workspace.with_limits(limits)));
        let used = Spent { time: millis(record.elapsed), ..spent(&rows) };
        let budget = Budget::new(header.limits.overridden_by(&record.grants.limits), used);
        let mut authors = Authors::default();
        rows.iter().filter_map(Recorded::latest).for_each(|receipt| authors.record(receipt));
        let (checkout, stop) = (Rc::new(Branch::default()), host.halt.child_token());
        let sealed = sealed_values(&record.program, &host.settings.environment, workspace.root())?;
        Ok(Rc::new(Self {
            sealed: Secrets::new(sealed.iter().filter(|value| value.len() >= DISTINCT).map(String::as_bytes))?,
            id: id.clone(),
            last_effect: rows.last().map_or(0, |row| row.id).into(),
            last_position: rows.iter().map(|row| row.position).max().unwrap_or(0).into(),
            gates: Gates::new(header.gates.clone(), gate_results(&rows)),
            waits: Waits::new(host.clone(), id.clone(), stop.clone(), asked),
            steering: Steering::new(host.store.clone(), id.clone()),
            ledger: Ledger::new(trails, &rows),
            replay: Replay::new(rows).into(),
            authors: authors.into(),
            executor: Executor::new(
                record,
                workspace.clone(),
                Surroundings::new(&host.settings, granted.clone(), exposure, &workspace, &router.state, private_dir),
                budget.processes().available_permits(),
            ),
            recipes: Recipes::default(),
            setups: Setups::new(record.program.project.as_ref().and_then(|it| it.setup.clone())),
            granted,
            git_branch: record.branch.clone().into(),
            branch: if record.stage { checkout.fork(Files::default()) } else { checkout },
            may_retry_pools: is_resumed.into(),
            host,
            header,
            budget,
            workspace,
            router,
            stop,
        }))
    }

    pub fn id(&self) -> &RunId {
        &self.id
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn store(&self) -> &Store {
        &self.host.store
    }

    pub fn sealed(&self) -> &Secrets {
        &self.sealed
    }

    /// For a job that starts now: a `.env` file may have changed, or a snapshot have found another.
    pub fn fresh_masks(&self) -> Result<Secrets> {
        self.host.refresh_masks(self.workspace.root(), self.workspace.take_env_files())?;
        Ok(self.host.masks())
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn next_effect(&self) -> EffectId {
        next(&self.last_effect)
    }

    pub fn next_position(&self) -> u32 {
        next(&self.last_position)
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn waits(&self) -> &Waits {
        &self.waits
    }

    pub fn steering(&self) -> &Steering {
        &self.steering
    }

    pub fn gates(&self) -> &Gates {
        &self.gates
    }

    pub fn replay(&self) -> RefMut<'_, Replay> {
        self.replay.borrow_mut()
    }

    pub fn authors(&self) -> RefMut<'_, Authors> {
        self.authors.borrow_mut()
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    pub fn recipes(&self) -> &Recipes {
        &self.recipes
    }

    pub fn setups(&self) -> &Setups {
        &self.setups
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// What to wait for if the checkout is on another git branch than the run's.
    pub fn wait_for_branch(&self) -> Option<Wait> {
        let own = self.git_branch.borrow().clone()?;
        let now = self.workspace.branch().filter(|now| *now != own)?;
        let message = format!(
            "the run works on `{own}`, and the checkout is on `{now}`; switch back, or resume with `--here` to go on there"
        );
        let id = self.waits.identify(Hash::of(b"branch")).0;
        Some(Wait { id, kind: WaitKind::Branch, message, question: None, flags: None })
    }

    /// For a switch of branch that the run has made itself.
    pub fn follow_branch(&self) {
        if let Some((own, now)) = self.git_branch.borrow_mut().as_mut().zip(self.workspace.branch()) {
            self.store().set_branch(self.id(), &now);
            *own = now;
        }
    }

    /// The first task's.
    pub fn branch(&self) -> &Rc<Branch> {
        &self.branch
    }

    pub fn router(&self) -> &Router {
        &self.router
    }

    /// Cancelled when the run stops before its script has ended.
    pub fn stop(&self) -> &CancellationToken {
        &self.stop
    }

    /// True at most once, and only on a resume.
    pub fn take_pool_retry(&self) -> bool {
        self.may_retry_pools.take()
    }

    pub fn is_granted(&self, grant: &Grant) -> bool {
        self.granted.contains(grant)
    }

    pub fn granted(&self) -> &BTreeSet<Grant> {
        &self.granted
    }

    /// Does file work off the run's thread.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || work(&workspace)).await?
    }
}
