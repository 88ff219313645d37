//! A script and its children, each in a VM of its own, as the one machine that the engine drives.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};
use serde_json::Value;

use super::{
    Machine, Setting,
    library::{Library, scope_of},
    store_text,
};
use crate::{
    admission::{check_within, lend},
    engine::{CallId, Delivery, Order, Script, TaskId},
    model::{
        Allow, Answer, Body, Call, EffectId, Expansion, Failure, Gate, Hash, Kind, Limits, Outcome, Project, Receipt,
        Request, Site, tail,
    },
    store::{Program, Source},
};

/// A member's ids become the engine's with its number in the upper half.
const SHIFT: u32 = 32;

fn owner(id: u64) -> u64 {
    id >> SHIFT
}

/// What messages call a child that was generated.
pub fn expansion_name(expansion: &Expansion) -> String {
    format!("expansion-{}.lua", &expansion.source.hash.short()[..8])
}

/// Where children come from, and who checks them.
pub trait Children {
    /// Stores the workflow that `caller` knows by `name`.
    fn find(&self, setting: &Setting, caller: &Source, name: &str) -> Result<Program>;
    /// What `swarm.check` returns, and why the child may not start.
    fn check(&self, setting: &Setting, program: &Program, lent: &Allow) -> Result<(Value, Option<Failure>)>;
}

struct Member {
    machine: Machine,
    script: Source,
    allow: Allow,
    /// What its modules' names begin with among the run's.
    namespace: String,
    /// The call that started it.
    origin: Option<Origin>,
    own_gates: BTreeMap<String, Gate>,
    open: HashSet<CallId>,
    /// Set once it runs no more Lua. It ends when its open calls have.
    ending: Option<Receipt>,
}

#[derive(Clone)]
struct Origin {
    call: CallId,
    task: TaskId,
    effect: Option<EffectId>,
    site: Site,
}

/// A call whose result is not just passed on.
enum Pending {
    /// The child starts once the call is on record.
    Expansion(Origin, Box<Child>),
    /// The member that it started.
    Started(u64),
    AddGate(String, Gate),
    OwnGate(String),
}

struct Child {
    program: Program,
    namespace: String,
    lent: Allow,
    limits: Limits,
    /// Its task's.
    key: String,
}

pub struct Family {
    setting: Setting,
    catalog: &'static dyn Children,
    modules: BTreeMap<String, Source>,
    reference: Option<Hash>,
    project: Option<Project>,
    members: HashMap<u64, Member>,
    last_member: u64,
    pending: HashMap<CallId, Pending>,
    /// Results that the family has made itself.
    ready: Vec<Delivery>,
    orders: Vec<Order>,
}

impl Member {
    fn new(machine: Machine, script: Source) -> Self {
        let (allow, namespace, own_gates, open) = Default::default();
        Self { machine, script, allow, namespace, origin: None, own_gates, open, ending: None }
    }
}

impl Family {
    pub fn new(setting: Setting, program: &Program, catalog: &'static dyn Children) -> Result<Self> {
        let members = HashMap::from([(0, Member::new(Machine::new(&setting, program)?, program.script.clone()))]);
        let (modules, reference, project) = (program.modules.clone(), program.reference, program.project.clone());
        let (last_member, pending, ready, orders) = Default::default();
        Ok(Self { setting, catalog, modules, reference, project, members, last_member, pending, ready, orders })
    }

    fn member(&mut self, number: u64) -> &mut Member {
        self.members.get_mut(&number).expect("a member stays until its calls have ended")
    }

    fn relay(&mut self, number: u64, orders: Vec<Order>) {
        let shared = |id: u64| number << SHIFT | id;
        for order in orders {
            if !self.members.contains_key(&number) {
                return;
            }
            match order {
                Order::Header(mut header) if number == 0 => {
                    if let Some(ceiling) = &self.setting.ceiling {
                        let denied = check_within(&header.allow, ceiling).err();
                        self.orders.extend(denied.map(|denied| Order::Refuse(denied.at(header.site.clone()))));
                        header.allow = header.allow.within(ceiling);
                    }
                    self.member(0).allow = header.allow.clone();
                    self.orders.push(Order::Header(header));
                }
                Order::Header(_) | Order::Lend { .. } | Order::Deliver(_) => {}
                Order::Module(name, source) => {
                    let name = format!("{}{name}", self.member(number).namespace);
                    self.keep_module(name, source);
                }
                Order::Reference(_) => self.orders.push(order),
                Order::Fork { task, parent, key, isolated } => {
                    self.orders.push(Order::Fork { task: shared(task), parent: shared(parent), key, isolated })
                }
                Order::Join { task, child } => {
                    self.orders.push(Order::Join { task: shared(task), child: shared(child) })
                }
                Order::Call { id, task, call, isolate } => {
                    self.call(shared(id), shared(task), call, isolate.map(shared))
                }
                Order::Seal { id, isolate } => {
                    self.member(number).open.insert(shared(id));
                    self.orders.push(Order::Seal { id: shared(id), isolate: shared(isolate) });
                }
                Order::Cancel(id) => self.cancel(shared(id)),
                Order::End(_) | Order::Refuse(_) if number == 0 => self.orders.push(order),
                Order::End(Ok(value)) => self.run_own_gates(number, value),
                Order::End(Err(failure)) | Order::Refuse(failure) => self.stop(number, failure.into()),
            }
        }
    }

    fn keep_module(&mut self, name: String, source: Source) {
        self.modules.insert(name.clone(), source.clone());
        self.orders.push(Order::Module(name, source));
    }

    fn call(&mut self, id: CallId, task: TaskId, mut call: Box<Call>, isolate: Option<TaskId>) {
        self.member(owner(id)).open.insert(id);
        let receipt = match self.intercept(id, task, &mut call) {
            Ok(None) => return self.orders.push(Order::Call { id, task, call, isolate }),
            Ok(Some(value)) => Answer::Value(value).into(),
            Err(error) => Failure::from_error(error, Kind::INVALID).into(),
        };
        self.ready.push(Delivery { call: id, effect: None, receipt });
    }

    /// The answer, if the call does not go on to the engine.
    fn intercept(&mut self, id: CallId, task: TaskId, call: &mut Call) -> Result<Option<Value>> {
        let pending = match &mut call.request {
            Request::Check(expansion) => return Ok(Some(self.prepare(owner(id), expansion)?.1)),
            Request::Expand(expansion) => {
                let (child, _, refusal) = self.prepare(owner(id), expansion)?;
                refusal.map_or(Ok(()), Err)?;
                Pending::Expansion(Origin { call: id, task, effect: None, site: call.site.clone() }, Box::new(child))
            }
            Request::AddGate { name, definition } => {
                if self.gate_of_a_child(&self.members[&owner(id)], name).is_some_and(|gate| gate != *definition) {
                    bail!(Kind::DENIED.because(format!("gate `{name}` is declared already, and cannot be changed")));
                }
                Pending::AddGate(name.clone(), definition.clone())
            }
            _ => return Ok(None),
        };
        self.pending.insert(id, pending);
        Ok(None)
    }

    /// What `name` means to `member`, if a child's header gave it that meaning. The engine does not know these gates.
    fn gate_of_a_child(&self, member: &Member, name: &str) -> Option<Gate> {
        let mut lineage =
            std::iter::successors(Some(member), |member| self.members.get(&owner(member.origin.as_ref()?.call)));
        lineage.find_map(|member| member.own_gates.get(name).cloned())
    }

    fn setting_for_child_of(&mut self, parent: u64) -> Setting {
        Setting { gates: self.member(parent).machine.gates(), ceiling: None, ..self.setting.clone() }
    }

    /// Finds the child's source, as the run first saw it, and checks it against what it would be lent.
    fn prepare(&mut self, parent: u64, expansion: &mut Expansion) -> Result<(Child, Value, Option<Failure>)> {
        let (setting, held) = (self.setting_for_child_of(parent), self.member(parent).allow.clone());
        let (store, caller) = (&setting.host.store, self.member(parent).script.clone());
        // A library's names are its own.
        let scope = scope_of(&caller.name).map(|scope| format!("{scope}./")).unwrap_or_default();
        let namespace = format!("{scope}{}:", expansion.name.as_deref().unwrap_or_default());
        check_within(&expansion.allow, &held)?;
        let mut lent = expansion.allow.within(&held);
        let mut program = match &expansion.name {
            None => store_text((expansion_name(expansion), None, expansion.source.bytes.to_vec()), None, store)?,
            Some(name) => {
                if !self.modules.contains_key(&namespace) {
                    let Program { script, modules, .. } = self.catalog.find(&setting, &caller, name)?;
                    for (name, source) in modules.into_iter().chain([(String::new(), script)]) {
                        self.keep_module(format!("{namespace}{name}"), source);
                    }
                }
                let script = self.modules[&namespace].clone();
                if let Some(library) = Library::of(&script)? {
                    lent = lent.within(&library.authority().allow()?);
                }
                expansion.source = Body::new(&store.get(script.hash)?);
                Program { script, ..Program::default() }
            }
        };
        let own = self.modules.iter().filter_map(|(name, source)| Some((name.strip_prefix(&namespace)?, source)));
        program.modules.extend(own.filter(|it| !it.0.is_empty()).map(|(name, source)| (name.into(), source.clone())));
        (program.values, program.reference) = (expansion.inputs.clone(), self.reference);
        program.project.clone_from(&self.project);
        let (checked, refusal) = self.catalog.check(&setting, &program, &lent)?;
        let key = expansion.name.clone().unwrap_or_else(|| "expansion".into());
        Ok((Child { program, namespace, lent, limits: expansion.limits.clone(), key }, checked, refusal))
    }

    fn begin(&mut self, origin: Origin, Child { program, namespace, lent, limits, key }: Child) -> Result<()> {
        let setting = self.setting_for_child_of(owner(origin.call));
        let mut machine = Machine::new(&setting, &program)?;
        let orders = machine.advance(None);
        if let Some(Order::Refuse(refusal)) = orders.last() {
            return Err(refusal.clone().into());
        }
        let header = orders.iter().find_map(|it| if let Order::Header(header) = it { Some(&**header) } else { None });
        let allow = lend(&lent, header, &setting.gates)?;
        let limits = header.map(|header| header.limits.within(&limits)).unwrap_or(limits);
        self.last_member += 1;
        let number = self.last_member;
        self.orders.push(Order::Fork { task: number << SHIFT, parent: origin.task, key, isolated: false });
        self.orders.push(Order::Lend { task: number << SHIFT, allow: Box::new(allow.clone()), limits });
        self.pending.insert(origin.call, Pending::Started(number));
        let own_gates = header.map(|header| header.gates.clone()).unwrap_or_default();
        let member = Member::new(machine, program.script);
        self.members.insert(number, Member { allow, namespace, origin: Some(origin), own_gates, ..member });
        self.relay(number, orders);
        Ok(())
    }

    /// A child succeeds only if the gates that it declares pass, as it would on its own.
    fn run_own_gates(&mut self, number: u64, value: Value) {
        let member = self.member(number);
        member.ending = Some(Answer::Value(value).into());
        let site = member.origin.as_ref().map(|origin| origin.site.clone()).unwrap_or_default();
        for (index, (name, definition)) in (1..).zip(std::mem::take(&mut member.own_gates)) {
            let (id, deadlines) = (((number + 1) << SHIFT) - index, definition.deadlines());
            self.pending.insert(id, Pending::OwnGate(name.clone()));
            let request = Request::Gate { name, definition };
            let call = Call { request, deadlines, label: None, phase: None, site: site.clone() };
            self.call(id, number << SHIFT, Box::new(call), None);
        }
        self.end_if_quiet(number);
    }

    fn cancel(&mut self, call: CallId) {
        match self.pending.get(&call) {
            Some(&Pending::Started(child)) => return self.stop(child, Outcome::Cancelled.into()),
            // If its record is made all the same, the child must not start.
            Some(Pending::Expansion(..)) => drop(self.pending.remove(&call)),
            _ => {}
        }
        self.orders.push(Order::Cancel(call));
    }

    fn stop(&mut self, number: u64, ending: Receipt) {
        let member = self.member(number);
        member.ending = Some(ending);
        let mut open: Vec<_> = member.open.iter().copied().collect();
        open.sort_unstable();
        open.into_iter().for_each(|call| self.cancel(call));
        self.end_if_quiet(number);
    }

    fn end_if_quiet(&mut self, number: u64) {
        if self.members.get(&number).is_some_and(|member| member.ending.is_some() && member.open.is_empty())
            && let Some(Member { origin: Some(origin), ending: Some(receipt), .. }) = self.members.remove(&number)
        {
            self.pending.remove(&origin.call);
            self.orders.push(Order::Join { task: origin.task, child: number << SHIFT });
            self.ready.push(Delivery { call: origin.call, effect: origin.effect, receipt });
        }
    }

    fn deliver(&mut self, Delivery { call, effect, mut receipt }: Delivery) {
        let number = owner(call);
        match self.pending.remove(&call) {
            Some(Pending::Expansion(origin, child)) if receipt.is_ok() && self.member(number).ending.is_none() => {
                let Err(error) = self.begin(Origin { effect, ..origin }, *child) else { return };
                receipt = Failure::from_error(error, Kind::INVALID).into();
            }
            Some(Pending::AddGate(name, gate)) if receipt.is_ok() => {
                let others = self.members.values().filter(|member| self.gate_of_a_child(member, &name).is_none());
                others.for_each(|member| member.machine.know_gate(&name, &gate))
            }
            Some(Pending::OwnGate(name)) if self.member(number).ending.as_ref().is_some_and(Receipt::is_ok) => {
                if let Some(failure) = self.gate_failure(&name, &receipt) {
                    self.member(number).ending = Some(failure.into());
                }
            }
            _ => {}
        }
        let member = self.member(number);
        member.open.remove(&call);
        // A child cannot catch its own limit. What it has in flight is paid for, and is left to finish.
        let refused_here = effect.is_some()
            && receipt.failure().is_some_and(|failure| failure.kind == Kind::LIMIT && failure.site.file.is_none());
        if number != 0 && member.ending.is_none() && refused_here {
            let site = member.machine.state.last_seen();
            member.ending = receipt.failure().map(|failure| failure.clone().at(site).into());
        }
        if member.ending.is_some() {
            return self.end_if_quiet(number);
        }
        let orders = member.machine.advance(Some(Delivery { call: call & ((1 << SHIFT) - 1), effect, receipt }));
        self.relay(number, orders);
    }

    fn gate_failure(&self, name: &str, receipt: &Receipt) -> Option<Failure> {
        let store = &self.setting.host.store;
        let why = match (&receipt.answer, receipt.failure()) {
            (_, Some(failure)) => failure.message.clone(),
            (Answer::Gate(gate), None) if gate.ok => return None,
            (Answer::Gate(gate), None) => tail(&gate.output.and_then(|it| store.get(it).ok()).unwrap_or_default()),
            _ => "it was cancelled".into(),
        };
        Some(Kind::GATE.because(format!("gate `{name}` of the child script does not pass\n{why}").trim_end()))
    }
}

impl Script for Family {
    fn advance(&mut self, delivery: Option<Delivery>) -> Vec<Order> {
        match delivery {
            Some(delivery) => self.deliver(delivery),
            None => {
                let mut orders = self.member(0).machine.advance(None);
                if !orders.iter().any(|order| matches!(order, Order::Header(_))) {
                    orders.insert(0, Order::Header(Box::default()));
                }
                self.relay(0, orders);
            }
        }
        // They go by way of the engine, so that a loop of refused children can still be interrupted.
        self.orders.extend(self.ready.drain(..).map(|delivery| Order::Deliver(Box::new(delivery))));
        std::mem::take(&mut self.orders)
    }
}
