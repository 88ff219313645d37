//! What a script may do and spend: the run's own script, or a child that was lent a part of that.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::budget::Budget;
use crate::{
    admission::Spent,
    engine::Branch,
    exec::Files,
    model::{Allow, EffectId, Failure, Kind, Limit, Limits, Millis, Receipt, Request},
};

#[derive(Default)]
pub struct Scope {
    allow: Allow,
    /// How many more levels of children it may have.
    depth: u32,
    loan: Option<Loan>,
}

/// The part of a scope that only a child has. The run's own limits are the run's to keep.
struct Loan {
    parent: Rc<Scope>,
    /// Only the limits that are stated bind it.
    budget: Budget,
    /// When the last of its replayed calls had ended.
    replayed_until: Cell<Millis>,
    /// The branch that it shares with its parent, which must never see its layers.
    home: Rc<Branch>,
    layers: RefCell<Vec<EffectId>>,
    has_layers: Cell<bool>,
}

impl Scope {
    pub fn root(allow: Allow, limits: &Limits) -> Rc<Self> {
        Rc::new(Self { allow, depth: limits.get(Limit::Depth).unwrap_or(0.0) as u32, loan: None })
    }

    pub fn lend(self: &Rc<Self>, allow: Allow, limits: Limits, home: &Rc<Branch>) -> Rc<Self> {
        let depth = self.depth.saturating_sub(1).min(limits.0.get(&Limit::Depth).map_or(u32::MAX, |most| *most as u32));
        let loan = Loan {
            parent: self.clone(),
            budget: Budget::new(limits, Spent::default()),
            replayed_until: Cell::default(),
            home: home.clone(),
            layers: RefCell::new(self.layers_over(home)),
            has_layers: self.has_layers().into(),
        };
        Rc::new(Self { allow: allow.within(&self.allow), depth, loan: Some(loan) })
    }

    pub fn allow(&self) -> &Allow {
        &self.allow
    }

    pub fn is_child(&self) -> bool {
        self.loan.is_some()
    }

    /// Its own, and then its ancestors'.
    fn loans(&self) -> impl Iterator<Item = &Loan> {
        std::iter::successors(self.loan.as_ref(), |loan| loan.parent.loan.as_ref())
    }

    fn stating(&self, limit: Limit) -> impl Iterator<Item = &Budget> {
        self.loans().map(|loan| &loan.budget).filter(move |budget| budget.limits().0.contains_key(&limit))
    }

    pub fn process_limits(&self) -> impl Iterator<Item = &Semaphore> {
        self.stating(Limit::Concurrency).map(Budget::processes)
    }

    /// Counts a call as it is made, which happens the same way on a replay.
    pub fn charge(&self, request: &Request) -> Result<(), Failure> {
        if matches!(request, Request::Expand(_)) && self.depth == 0 {
            return Err(Kind::LIMIT.because("child scripts are nested as deep as the `depth` limit allows"));
        }
        let all = [Limit::Effects, Limit::Time, Limit::Agents, Limit::Tokens, Limit::Cost];
        let binding = &all[..if request.calls_agent() { 5 } else { 2 }];
        for Loan { budget, .. } in self.loans() {
            let mut stated = binding.iter().filter(|limit| budget.limits().0.contains_key(limit));
            stated
                .find_map(|limit| budget.reached(*limit))
                .map_or(Ok(()), |(limit, most)| Err(used_up(limit, most)))?;
        }
        self.spend(|spent| spent.effects += 1);
        self.spend(|spent| spent.agents += u64::from(request.calls_agent()));
        Ok(())
    }

    pub fn learn(&self, receipt: &Receipt) {
        receipt.answer.agent().into_iter().for_each(|agent| self.spend(|spent| spent.usage.add(&agent.usage)));
    }

    /// Counts the time that a replayed call once took, less its overlap with those that ended before it.
    pub fn relive(&self, started: Millis, ended: Millis) {
        for loan in self.loans() {
            let until = loan.replayed_until.get();
            let took = Duration::from_millis(ended.abs_diff(started.max(until).min(ended)));
            loan.budget.spend(|spent| spent.time += took);
            loan.replayed_until.set(ended.max(until));
        }
    }

    /// Whether `refusal` came from a time limit that it still has. A replay is quicker, and may not meet that again.
    pub fn ran_out_of_time(&self, refusal: &Failure) -> bool {
        self.stating(Limit::Time).any(|it| used_up(Limit::Time, it.limits().0[&Limit::Time]).message == refusal.message)
    }

    fn spend(&self, change: impl Fn(&mut Spent)) {
        self.loans().for_each(|loan| loan.budget.spend(&change));
    }

    /// What `swarm.budget` gives, from what is left of the run's limits.
    pub fn budget(&self, mut left: Value) -> Value {
        for loan in self.loans() {
            let own = loan.budget.left();
            for name in loan.budget.limits().0.keys().map(|limit| limit.name()) {
                if left[name].as_f64().is_none_or(|outer| own[name].as_f64() < Some(outer)) {
                    left[name] = own[name].clone();
                }
            }
        }
        left[Limit::Depth.name()] = self.depth.into();
        left
    }

    pub fn has_layers(&self) -> bool {
        self.loan.as_ref().is_some_and(|loan| loan.has_layers.get())
    }

    fn loan_on(&self, branch: &Rc<Branch>) -> Option<&Loan> {
        self.loan.as_ref().filter(|loan| Rc::ptr_eq(&loan.home, branch))
    }

    /// The layers that this script alone sees on top of `branch`.
    fn layers_over(&self, branch: &Rc<Branch>) -> Vec<EffectId> {
        self.loan_on(branch).map(|loan| loan.layers.borrow().clone()).unwrap_or_default()
    }

    pub fn files(&self, branch: &Rc<Branch>) -> Files {
        let mut files = branch.files();
        files.add_layers(&self.layers_over(branch));
        files
    }

    pub fn take_layers(&self, branch: &Rc<Branch>, layers: &[EffectId]) {
        self.loan.iter().for_each(|loan| loan.has_layers.set(loan.has_layers.get() || !layers.is_empty()));
        match self.loan_on(branch) {
            Some(loan) => loan.layers.borrow_mut().extend(layers),
            None => branch.take_layers(layers),
        }
    }
}

fn used_up(limit: Limit, most: f64) -> Failure {
    Kind::LIMIT.because(format!("the child script has used up its `{}` limit of {most}", limit.name()))
}
