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
    lua::family::{Family, expansion_name},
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

impl Place {
    pub fn describe(&self, from: &Site) -> String {
        let file = self.file.as_ref().filter(|_| self.file != from.file).map(|file| format!(" of {file}"));
        format!("the `{}` on line {}{}", self.kind, self.line.unwrap_or_default(), file.unwrap_or_default())
    }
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
        let turns = self.turns.iter().map(|(place, side)| format!("{} {}", place.describe(from), side.describe()));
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
    pub agents: u64,
    /// Some call was answered.
    pub is_made_up: bool,
    /// A made-up value may have lacked what a real one would have.
    pub was_loose: bool,
    /// Each with the other sides that it has.
    pub calls: BTreeMap<Place, Vec<Side>>,
    /// The source of each child that was generated, by its file's name.
    pub children: BTreeMap<String, String>,
    /// What the answers had to fit, by the line that asked.
    pub answers: HashSet<(u32, Value)>,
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
    header: Site,
    gates: BTreeMap<String, Gate>,
}

impl Take {
    /// `granted` are the operator's limits, which override the header's.
    pub fn play(stage: &Stage, script: Family, plan: &Plan, granted: &Limits, deadline: Instant) -> Result<Self> {
        let (take, props, tasks, turns, unreviewed, header, gates) = Default::default();
        let mut player = Player { stage, plan, take, props, tasks, turns, unreviewed, effects: 0, header, gates };
        player.take.ending = player.play(script, granted, deadline)?;
        Ok(player.take)
    }
}

/// The top folder of a path that is written, if it is not made up and the header allows nothing in it.
fn barred_folder(request: &Request, allow: &Allow) -> Option<RelPath> {
    let Request::Write { path, .. } = request else { return None };
    let folder = RelPath::parse(path.to_string().split_once('/')?.0.as_bytes()).ok()?;
    let is_real = !format!("{folder} {}", allow.write).to_lowercase().contains("made");
    (is_real && !allow.write.may_match_below(&folder)).then_some(folder)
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
                        (self.tasks.entry(0).or_default().allow, self.header) = (header.allow, header.site);
                        self.gates = header.gates;
                    }
                    Order::Fork { task, parent, isolated, .. } => {
                        let parent = self.tasks.entry(parent).or_default().clone();
                        self.tasks.insert(task, Task { is_isolated: isolated || parent.is_isolated, ..parent });
                    }
                    Order::Lend { task, allow, .. } => self.tasks.entry(task).or_default().allow = *allow,
                    Order::Call { id, task, call, .. } => {
                        if self.effects == MOST_CALLS {
                            return Ok(Ending::Endless(call.site));
                        } else if let Some(limit) = self.spend(&call.request) {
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
                        let is_over =
                            self.props.limits.get(Limit::Agents).is_some_and(|most| self.take.agents as f64 > most);
                        return Ok(if is_over {
                            Ending::Spent(Limit::Agents, self.header.clone())
                        } else {
                            Ending::Finished
                        });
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
        if self.tasks.len() == 1 && is_over(Limit::Time, self.props.slept.as_secs()) {
            return Some(Limit::Time);
        }
        if is_over(Limit::Effects, self.effects) {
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
            _ if let Err(mut denied) = admit(request, &task.allow, task.is_isolated) => {
                denied.message.extend(
                    barred_folder(request, &task.allow).map(|it| format!(", since it may write nothing in `{it}`")),
                );
                return Ok(denied.into());
            }
            Request::Expand(child) if child.name.is_none() => {
                let name = expansion_name(child);
                self.take.children.insert(name, String::from_utf8_lossy(&child.source.bytes).into());
            }
            Request::AddGate { name, definition }
                if self.gates.entry(name.clone()).or_insert(definition.clone()) != definition =>
            {
                return Ok(Kind::DENIED
                    .because(format!("gate `{name}` is declared already, and cannot be changed"))
                    .into());
            }
            Request::AddGate { name, definition } => self.note_gate(name, definition, true),
            _ if request.acts() => self.unreviewed.values_mut().for_each(|is_due| *is_due = true),
            _ => {}
        }
        self.take.is_made_up = true;
        self.take.was_loose |= schema_of(request).is_some_and(is_loose);
        let place = Place { file: site.file.clone(), line: site.line, kind: request.kind().name() };
        self.take.calls.entry(place.clone()).or_insert_with(|| sides(request, self.stage.cues.len()));
        let schema = match request {
            _ if let Some(schema) = schema_of(request) => Some(schema.clone()),
            Request::Ask(question) if !question.choices.is_empty() => Some(json!({ "enum": question.choices })),
            Request::Ask(question) if question.default.is_none() => Some(json!({ "type": "string" })),
            _ => None,
        };
        self.take.answers.extend(site.line.zip(schema));
        let turns = self.turns.entry(place.clone()).or_default();
        *turns += 1;
        let side = match self.plan.turns.get(&place) {
            Some(Side::FailOnce) if *turns == 1 => Side::Fail,
            Some(Side::FailOnce) | None => Side::Pass,
            Some(_) if *turns > MOST_TURNS => Side::Pass,
            Some(side) => *side,
        };
        let receipt = self.stage.receipt(request, side, &mut self.props);
        Ok(receipt.unwrap_or_else(|error| Failure::from_error(error, Kind::INVALID).into()))
    }
}
