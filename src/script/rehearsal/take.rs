//! One way through a script.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Instant,
};

use anyhow::Result;

use super::{
    sample::is_loose,
    stage::{FAILURE, Props, Side, Stage, schema_of, sides},
};
use crate::{
    admission::admit,
    engine::{Delivery, Order, Script, TaskId},
    model::{Allow, Call, Failure, Gate, Kind, Limit, Limits, Receipt, Request, Site},
    script::family::Family,
    store::Program,
};

/// A loop that waits for something real would otherwise go on until the time is up.
const MOST_CALLS: u64 = 20_000;
/// A call that has been turned this often passes after all, so that a loop that retries for ever ends.
const MOST_TURNS: u32 = 200;

/// The calls of one kind on one line.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    file: Option<String>,
    line: Option<u32>,
    kind: &'static str,
}

impl Place {
    pub fn describe(&self, from: &Site) -> String {
        let file = self.file.as_ref().filter(|_| self.file != from.file).map(|file| format!(" of {file}"));
        format!("the `{}` on line {}{}", self.kind, self.line.unwrap_or_default(), file.unwrap_or_default())
    }
}

/// The calls that do not just pass.
pub type Plan = BTreeMap<Place, Side>;

pub enum Ending {
    Finished,
    /// With a failure that the plan called for.
    Unhandled,
    Raised(Failure),
    Spent(Limit, Site),
    OutOfTime,
}

#[derive(Clone, Default)]
struct Task {
    allow: Allow,
    is_isolated: bool,
}

pub struct Take {
    pub ending: Ending,
    pub agents: u64,
    /// A made-up value may have lacked what a real one would have.
    pub was_loose: bool,
    /// Each with the other sides that it has.
    pub calls: BTreeMap<Place, Vec<Side>>,
}

struct Player<'a> {
    stage: &'a Stage<'a>,
    plan: &'a Plan,
    take: Take,
    props: Props,
    tasks: HashMap<TaskId, Task>,
    turns: HashMap<Place, u32>,
    /// The review gates that the host would still have to run at the end.
    unreviewed: BTreeMap<String, bool>,
    effects: u64,
}

impl Take {
    /// `granted` are the operator's limits, which override the header's.
    pub fn play(stage: &Stage, program: &Program, plan: &Plan, granted: &Limits, deadline: Instant) -> Result<Self> {
        let take = Self { ending: Ending::Finished, agents: 0, was_loose: false, calls: BTreeMap::new() };
        let (props, tasks, turns, unreviewed) = Default::default();
        let mut player = Player { stage, plan, take, props, tasks, turns, unreviewed, effects: 0 };
        player.take.ending = player.play(Family::new(stage.setting.clone(), program)?, granted, deadline)?;
        Ok(player.take)
    }
}

impl Player<'_> {
    fn play(&mut self, mut script: Family, granted: &Limits, deadline: Instant) -> Result<Ending> {
        let (mut orders, mut ready) = (script.advance(None), VecDeque::new());
        loop {
            for order in orders {
                match order {
                    Order::Header(header) => {
                        self.props.limits = header.limits.overridden_by(granted);
                        header.gates.iter().for_each(|(name, gate)| self.note_gate(name, gate, true));
                        self.tasks.entry(0).or_default().allow = header.allow;
                    }
                    Order::Fork { task, parent, isolated, .. } => {
                        let parent = self.tasks.entry(parent).or_default().clone();
                        self.tasks.insert(task, Task { is_isolated: isolated || parent.is_isolated, ..parent });
                    }
                    Order::Lend { task, allow, .. } => self.tasks.entry(task).or_default().allow = *allow,
                    Order::Call { id, task, call, .. } => {
                        if let Some(limit) = self.spend(&call.request) {
                            return Ok(Ending::Spent(limit, call.site));
                        }
                        ready.push_back(Delivery { call: id, effect: None, receipt: self.answer(task, &call)? });
                    }
                    Order::Seal { id, .. } => {
                        ready.push_back(Delivery { call: id, effect: None, receipt: self.stage.seal(&self.props)? })
                    }
                    Order::Deliver(delivery) => ready.push_back(*delivery),
                    Order::End(Ok(_)) => {
                        self.take.agents += self.unreviewed.values().filter(|is_due| **is_due).count() as u64;
                        return Ok(Ending::Finished);
                    }
                    Order::End(Err(failure)) if failure.message.contains(FAILURE) => return Ok(Ending::Unhandled),
                    Order::End(Err(failure)) | Order::Refuse(failure) => return Ok(Ending::Raised(failure)),
                    Order::Module(..) | Order::Join { .. } | Order::Cancel(_) => {}
                }
            }
            match ready.pop_front().filter(|_| Instant::now() < deadline) {
                Some(delivery) => orders = script.advance(Some(delivery)),
                None => return Ok(Ending::OutOfTime),
            }
        }
    }

    fn note_gate(&mut self, name: &str, gate: &Gate, is_due: bool) {
        if let Gate::Review(..) = gate {
            self.unreviewed.insert(name.into(), is_due);
        }
    }

    /// Gives the limit that the request would go over.
    fn spend(&mut self, request: &Request) -> Option<Limit> {
        let is_over = |limit, spent: u64| self.props.limits.get(limit).is_some_and(|most| spent as f64 >= most);
        if request.calls_agent() && is_over(Limit::Agents, self.take.agents) {
            return Some(Limit::Agents);
        }
        if self.effects == MOST_CALLS || is_over(Limit::Effects, self.effects) {
            return Some(Limit::Effects);
        }
        self.effects += 1;
        self.take.agents += u64::from(request.calls_agent());
        self.props.agents = self.take.agents;
        None
    }

    fn answer(&mut self, task: TaskId, Call { request, site, .. }: &Call) -> Result<Receipt> {
        let task = self.tasks.entry(task).or_default();
        match request {
            // Gates were admitted where they were declared.
            Request::Gate { name, definition } => self.note_gate(name, definition, false),
            _ if let Err(denied) = admit(request, &task.allow, task.is_isolated) => return Ok(denied.into()),
            Request::AddGate { name, definition } => self.note_gate(name, definition, true),
            _ if request.acts() => self.unreviewed.values_mut().for_each(|is_due| *is_due = true),
            _ => {}
        }
        self.take.was_loose |= schema_of(request).is_some_and(is_loose);
        let place = Place { file: site.file.clone(), line: site.line, kind: request.kind() };
        self.take.calls.entry(place.clone()).or_insert_with(|| sides(request));
        let turns = self.turns.entry(place.clone()).or_default();
        *turns += 1;
        let side = match self.plan.get(&place) {
            Some(Side::FailOnce) if *turns == 1 => Side::Fail,
            Some(Side::FailOnce) | None => Side::Pass,
            Some(_) if *turns > MOST_TURNS => Side::Pass,
            Some(side) => *side,
        };
        let receipt = self.stage.receipt(request, side, &mut self.props);
        Ok(receipt.unwrap_or_else(|error| Failure::from_error(error, Kind::INVALID).into()))
    }
}
