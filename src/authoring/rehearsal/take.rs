//! One way through a script.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::Instant,
};

use anyhow::Result;
use serde_json::{Value, json};

use super::stage::{FAILURE, Props, Side, Stage, schema_of, sides};
use crate::{
    admission::admit,
    engine::{Delivery, Order, Script, TaskId},
    lua::{Family, expansion_name},
    model::{Allow, Call, Failure, Gate, Kind, Limit, Limits, Receipt, RelPath, Request, Site},
    verify::sample::is_loose,
};

/// A loop that waits for something real would otherwise go on until the time is up.
pub const MOST_CALLS: u64 = 20_000;
/// A call that has been turned this often passes after all, so that a loop that retries for ever ends.
const MOST_TURNS: u32 = 200;

/// The calls of one kind on one line.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    file: Option<String>,
    line: Option<u32>,
    kind: &'static str,
}

/// How a path differs from the one on which every call passes.
#[derive(Clone, Default)]
pub struct Plan {
    pub turns: BTreeMap<Place, Side>,
    /// An input that has another value than its default.
    pub input: Option<(String, Value)>,
}

impl Plan {
    pub fn is_plain(&self) -> bool {
        self.turns.is_empty() && self.input.is_none()
    }

    /// It only tries to reach more of the script, with values that may not go together.
    pub fn is_probe(&self) -> bool {
        self.input.is_some() || self.turns.values().any(|side| side.is_probe())
    }

    pub fn has(&self, side: Side) -> bool {
        self.turns.values().any(|it| *it == side)
    }

    pub fn describe(&self, from: &Site) -> String {
        let input = self.input.iter().map(|(name, value)| format!("the input `{name}` is {value}"));
        let turns = self.turns.iter().map(|(Place { file, line, kind }, side)| {
            let file = file.as_ref().filter(|_| *file != from.file).map(|file| format!(" of {file}"));
            format!("the `{kind}` on line {}{} {}", line.unwrap_or_default(), file.unwrap_or_default(), side.describe())
        });
        input.chain(turns).collect::<Vec<_>>().join(" and ")
    }
}

#[derive(Default)]
pub enum Ending {
    #[default]
    Finished,
    /// With a failure that the plan called for.
    Unhandled,
    Raised(Failure),
    Spent(Limit, Site),
    Endless(Site),
    OutOfTime,
}

#[derive(Clone, Default)]
struct Task {
    allow: Allow,
    is_isolated: bool,
}

#[derive(Default)]
pub struct Take {
    pub ending: Ending,
    pub props: Props,
    /// A made-up value may have lacked what a real one would have.
    pub was_loose: bool,
    /// Those that were answered, each with the other sides that it has.
    pub calls: BTreeMap<Place, Vec<Side>>,
    /// The source of each child that was generated, by its file's name.
    pub children: BTreeMap<String, String>,
    /// What the answers had to fit, by the line that asked.
    pub answers: HashSet<(u32, Value)>,
    plan: Plan,
    tasks: HashMap<TaskId, Task>,
    turns: HashMap<Place, u32>,
    gates: BTreeMap<String, Gate>,
    /// The gates that have run since the last change, so that the host need not run them at the end.
    judged: HashSet<String>,
    effects: u64,
}

/// The top folder of a path that is written, if it is not made up and the header allows nothing in it.
fn barred_folder(request: &Request, allow: &Allow) -> Option<RelPath> {
    let Request::Write { path, .. } = request else { return None };
    let folder = RelPath::parse(path.to_string().split_once('/')?.0.as_bytes()).ok()?;
    let is_real = !format!("{folder} {}", allow.write).to_lowercase().contains("made");
    (is_real && !allow.write.may_match_below(&folder)).then_some(folder)
}

impl Take {
    /// `granted` are the operator's limits, which override the header's.
    pub fn play(stage: &Stage, script: Family, plan: &Plan, granted: &Limits, deadline: Instant) -> Result<Self> {
        let mut take = Self { plan: plan.clone(), ..Self::default() };
        take.ending = take.drive(stage, script, granted, deadline)?;
        Ok(take)
    }

    fn drive(&mut self, stage: &Stage, mut script: Family, granted: &Limits, deadline: Instant) -> Result<Ending> {
        let (mut orders, mut ready, mut header_site) = (script.advance(None), VecDeque::new(), Site::default());
        loop {
            for order in orders {
                let mut deliver = |call, receipt| ready.push_back(Delivery { call, effect: None, receipt });
                match order {
                    Order::Header(header) => {
                        self.props.limits = header.limits.overridden_by(granted);
                        self.tasks.entry(0).or_default().allow = header.allow;
                        (self.gates, header_site) = (header.gates, header.site);
                    }
                    Order::Fork { task, parent, isolated, .. } => {
                        let parent = self.tasks.entry(parent).or_default().clone();
                        self.tasks.insert(task, Task { is_isolated: isolated || parent.is_isolated, ..parent });
                    }
                    Order::Lend { task, allow, .. } => self.tasks.entry(task).or_default().allow = *allow,
                    Order::Call { call, .. } if self.effects == MOST_CALLS => return Ok(Ending::Endless(call.site)),
                    Order::Call { id, task, call, .. } => match self.spend(&call.request) {
                        Some(limit) => return Ok(Ending::Spent(limit, call.site)),
                        None => deliver(id, self.answer(stage, task, &call).unwrap_or_else(Receipt::from)),
                    },
                    Order::Seal { id, .. } => deliver(id, stage.seal(&self.props)?),
                    Order::Deliver(delivery) => ready.push_back(*delivery),
                    Order::End(Ok(_)) => return Ok(self.finish(header_site)),
                    Order::End(Err(failure)) if failure.message.contains(FAILURE) => return Ok(Ending::Unhandled),
                    Order::End(Err(failure)) | Order::Refuse(failure) => return Ok(Ending::Raised(failure)),
                    Order::Module(..) | Order::Reference(_) | Order::Join { .. } | Order::Cancel(_) => {}
                }
            }
            match ready.pop_front().filter(|_| Instant::now() < deadline) {
                Some(delivery) => orders = script.advance(Some(delivery)),
                None => return Ok(Ending::OutOfTime),
            }
        }
    }

    /// Counts the reviews that the host would still have to run.
    fn finish(&mut self, header: Site) -> Ending {
        let reviews = self.gates.iter().filter(|(_, gate)| matches!(gate, Gate::Review(..)));
        self.props.agents += reviews.filter(|(name, _)| !self.judged.contains(*name)).count() as u64;
        let is_over = self.props.limits.get(Limit::Agents).is_some_and(|most| self.props.agents as f64 > most);
        if is_over { Ending::Spent(Limit::Agents, header) } else { Ending::Finished }
    }

    /// Gives the limit that the request would go over.
    fn spend(&mut self, request: &Request) -> Option<Limit> {
        let over = |limit, spent: u64| self.props.limits.get(limit).filter(|most| spent as f64 >= *most).map(|_| limit);
        let agents = over(Limit::Agents, self.props.agents).filter(|_| request.calls_agent());
        let time = over(Limit::Time, self.props.slept.as_secs()).filter(|_| self.tasks.len() == 1);
        let limit = agents.or(time).or(over(Limit::Effects, self.effects));
        if limit.is_none() {
            self.effects += 1;
            self.props.agents += u64::from(request.calls_agent());
        }
        limit
    }

    fn answer(&mut self, stage: &Stage, task: TaskId, Call { request, site, .. }: &Call) -> Result<Receipt, Failure> {
        let task = self.tasks.entry(task).or_default();
        match request {
            // Gates were admitted where they were declared.
            Request::Gate { name, .. } => drop(self.judged.insert(name.clone())),
            _ if let Err(mut denied) = admit(request, &task.allow, task.is_isolated) => {
                let folder = barred_folder(request, &task.allow);
                denied.message.extend(folder.map(|it| format!(", since it may write nothing in `{it}`")));
                return Err(denied);
            }
            Request::Expand(child) if child.name.is_none() => {
                self.children.insert(expansion_name(child), String::from_utf8_lossy(&child.source.bytes).into());
            }
            Request::AddGate { name, definition } if self.gates.get(name).is_some_and(|old| old != definition) => {
                return Err(Kind::DENIED.because(format!("gate `{name}` is declared already, and cannot be changed")));
            }
            Request::AddGate { name, definition } => {
                self.gates.insert(name.clone(), definition.clone());
                self.judged.remove(name);
            }
            _ if request.acts() => self.judged.clear(),
            _ => {}
        }
        self.was_loose |= schema_of(request).is_some_and(is_loose);
        let place = Place { file: site.file.clone(), line: site.line, kind: request.kind().name() };
        self.calls.entry(place.clone()).or_insert_with(|| sides(request, stage.cues.len()));
        let schema = match request {
            _ if let Some(schema) = schema_of(request) => Some(schema.clone()),
            Request::Ask(question) if !question.choices.is_empty() => Some(json!({ "enum": question.choices })),
            Request::Ask(question) if question.default.is_none() => Some(json!({ "type": "string" })),
            _ => None,
        };
        self.answers.extend(site.line.zip(schema));
        let turns = self.turns.entry(place.clone()).or_default();
        *turns += 1;
        let side = match self.plan.turns.get(&place) {
            Some(Side::FailOnce) if *turns == 1 => Side::Fail,
            Some(side) if *side != Side::FailOnce && *turns <= MOST_TURNS => *side,
            _ => Side::Pass,
        };
        stage.receipt(request, side, &mut self.props).map_err(|error| Failure::from_error(error, Kind::INVALID))
    }
}
