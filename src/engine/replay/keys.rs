//! Gives each call the key under which its result is found again.
//!
//! A key is made of the request, the task's path, the task's basis, and how many equal keys came before.
//! It also finds the failures that work was built on. With another result, that work would be done again.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use super::past::Past;
use crate::{
    engine::{Branch, CallId, TaskId, run::Scope},
    model::{
        Allow, Answer, Call, Change, EffectId, Failure, Hash, Kind, Limits, Receipt, RelPath, Request, Secrets,
        child_task, masked_request,
    },
    store::Intent,
};

/// What came before a call, as sums of hashes, which are the same in whatever order they are added.
#[derive(Clone, Copy, Default)]
struct Basis {
    changes: [u8; 32],
    /// Only another outward action depends on these, as a push does on a commit.
    actions: [u8; 32],
}

impl Basis {
    fn add(&mut self, other: Self) {
        for (sum, other) in [(&mut self.changes, other.changes), (&mut self.actions, other.actions)] {
            let mut carry = 0;
            for (byte, other) in sum.iter_mut().zip(other) {
                [*byte, carry] = (u16::from(*byte) + u16::from(other) + u16::from(carry)).to_le_bytes();
            }
        }
    }
}

/// What a task last read or wrote at a path.
#[derive(Clone, Copy, PartialEq)]
pub struct Seen {
    /// None if there was no file.
    pub content: Option<Hash>,
    /// What it last read. What it wrote since may have been merged, and so never have been in the file.
    pub read: Option<Hash>,
    /// The task may have changed the file by other means since.
    pub is_outdated: bool,
}

impl Seen {
    fn outdated(self) -> Self {
        Self { is_outdated: true, ..self }
    }
}

#[derive(Clone, Copy)]
enum Known {
    Failure(EffectId),
    /// The first so many things that another task knows.
    Through(TaskId, usize),
}

#[derive(Default)]
struct Task {
    path: String,
    parent: Option<TaskId>,
    branch: Rc<Branch>,
    scope: Rc<Scope>,
    /// The replacement that set the objective that it works on, or 0.
    objective: u32,
    basis: Basis,
    /// The part of the basis that it did not inherit.
    own: Basis,
    joined: HashSet<TaskId>,
    seen: HashMap<RelPath, Seen>,
    known: Vec<Known>,
    /// This many of them have been built on, so each is visited once.
    settled: usize,
}

impl Task {
    fn build_on(&mut self, step: Basis) {
        self.basis.add(step);
        self.own.add(step);
    }
}

/// A call with all that the effect path needs to know of its task.
pub struct Keyed {
    pub id: CallId,
    pub call: Call,
    pub intent: Intent,
    pub past: Past,
    pub task: TaskId,
    pub branch: Rc<Branch>,
    pub scope: Rc<Scope>,
    pub objective: u32,
    /// Set if a child script's limit does not allow the call.
    pub refusal: Option<Failure>,
    /// For a write, what the task last read there.
    pub expects: Option<Seen>,
    /// For an `apply`, the isolate that made the change.
    pub origin: Option<Rc<Branch>>,
    /// For an outward action, whether the last equal one was stopped half way.
    pub follows_unknown_outcome: bool,
}

#[derive(Default)]
pub struct Tasks {
    tasks: HashMap<TaskId, Task>,
    occurrences: HashMap<Hash, u64>,
    /// The requests of outward actions that were stopped half way.
    unknown_outcomes: HashSet<String>,
    built_on: Vec<EffectId>,
}

impl Tasks {
    pub fn new(path: &str, branch: Rc<Branch>, scope: Rc<Scope>) -> Self {
        let root = Task { path: path.into(), branch, scope, ..Task::default() };
        Self { tasks: HashMap::from([(0, root)]), ..Self::default() }
    }

    fn task(&mut self, id: TaskId) -> &mut Task {
        self.tasks.get_mut(&id).expect("a script names only tasks that it forked")
    }

    pub fn built_on(&self) -> &[EffectId] {
        &self.built_on
    }

    /// From now on `task` knows what `other` does now: it has been started by it, or has waited for it.
    fn tell(&mut self, task: TaskId, other: TaskId) {
        let Task { known, settled, .. } = &self.tasks[&other];
        let through = (*settled < known.len()).then_some(Known::Through(other, known.len()));
        self.task(task).known.extend(through);
    }

    /// Gives the change of an isolate that has ended.
    pub fn seal(&mut self, isolate: TaskId) -> Change {
        let own = self.tasks[&isolate].branch.held_change();
        let Some(id) = self.tasks[&isolate].parent else { return own };
        self.tell(id, isolate);
        // Its value may hold what it read, so a write that follows must not overwrite a person's edit either.
        for (path, seen) in self.tasks[&isolate].seen.clone() {
            if own.edit(&path).is_none() && self.last_read(id, &path) != Some(seen) {
                self.task(id).seen.insert(path, seen.outdated());
            }
        }
        own
    }

    pub fn fork(&mut self, id: TaskId, parent: TaskId, key: &str, isolated: bool) {
        let above = &self.tasks[&parent];
        let branch = if isolated { above.branch.fork(above.scope.files(&above.branch)) } else { above.branch.clone() };
        let (path, basis) = (child_task(&above.path, Some(key).filter(|_| !isolated)), above.basis);
        let (scope, objective) = (above.scope.clone(), above.objective);
        self.tasks.insert(id, Task { path, parent: Some(parent), branch, scope, objective, basis, ..Task::default() });
        self.tell(id, parent);
    }

    pub fn lend(&mut self, id: TaskId, allow: Allow, limits: Limits) {
        let task = self.task(id);
        task.scope = task.scope.lend(allow, limits, &task.branch);
    }

    pub fn join(&mut self, id: TaskId, child: TaskId) {
        self.tell(id, child);
        if !Rc::ptr_eq(&self.tasks[&id].branch, &self.tasks[&child].branch) || !self.task(id).joined.insert(child) {
            return;
        }
        let Task { own, objective, ref seen, .. } = self.tasks[&child];
        let (seen, task) = (seen.clone(), self.task(id));
        task.objective = task.objective.max(objective);
        task.build_on(own);
        for (path, theirs) in seen {
            // When two have seen a file differently, there is no telling which of them a write builds on.
            let agreed = task.seen.get(&path).is_none_or(|ours| *ours == theirs);
            task.seen.insert(path, if agreed { theirs } else { theirs.outdated() });
        }
    }

    pub fn key(
        &mut self,
        call_id: CallId,
        id: TaskId,
        call: Call,
        isolate: Option<TaskId>,
        [sealed, masks]: [&Secrets; 2],
    ) -> Keyed {
        let task = &self.tasks[&id];
        // Nothing is paid for again because a key among the inputs was rotated.
        let request = masked_request(&call.request, sealed).to_json();
        // An outward action must be recognised even when what came before it has changed.
        let (in_key, basis): (&[u8], _) = match call.request.is_external() {
            true => (&[], Hash::of_parts(&[&task.basis.changes, &task.basis.actions])),
            false => (&task.basis.changes, Hash(task.basis.changes)),
        };
        let follows_unknown_outcome = self.unknown_outcomes.contains(&request);
        let stem = Hash::of_parts(&[request.as_bytes(), task.path.as_bytes(), in_key]);
        let earlier = self.occurrences.entry(stem).or_default();
        let key = Hash::of_parts(&[&stem.0, &earlier.to_le_bytes()]);
        *earlier += 1;
        let intent = Intent {
            key,
            task: task.path.clone(),
            basis,
            kind: call.request.kind(),
            label: masks.redact_text(&call.label.clone().unwrap_or_else(|| call.request.summary())),
            phase: call.phase.as_ref().map(|phase| masks.redact_text(phase)),
            site: call.site.clone(),
            request,
        };
        let expects = match &call.request {
            Request::Write { path, .. } | Request::Remove(path) => self.last_read(id, path),
            _ => None,
        };
        Keyed {
            refusal: task.scope.charge(&call.request).err(),
            scope: task.scope.clone(),
            // A change that was made for an old objective stays one.
            objective: isolate.map_or(task.objective, |isolate| task.objective.min(self.tasks[&isolate].objective)),
            id: call_id,
            call,
            intent,
            past: Past::default(),
            task: id,
            branch: task.branch.clone(),
            expects,
            follows_unknown_outcome,
            origin: isolate.map(|isolate| self.tasks[&isolate].branch.clone()),
        }
    }

    fn last_read(&self, task: TaskId, path: &RelPath) -> Option<Seen> {
        let mut lineage = std::iter::successors(Some(&self.tasks[&task]), |task| Some(&self.tasks[&task.parent?]));
        lineage.find_map(|task| task.seen.get(path)).copied()
    }

    fn learn_action(&mut self, keyed: &Keyed, receipt: &Receipt) {
        if receipt.was_cut_short() {
            self.unknown_outcomes.insert(keyed.intent.request.clone());
        } else {
            self.unknown_outcomes.remove(&keyed.intent.request);
        }
        if receipt.is_ok() {
            self.task(keyed.task).build_on(Basis { actions: keyed.intent.key.0, ..Basis::default() });
        }
    }

    /// Work has been built on all that the task knows.
    pub fn settle(&mut self, task: TaskId) {
        let mut open = vec![Known::Through(task, usize::MAX)];
        while let Some(known) = open.pop() {
            match known {
                Known::Failure(effect) => self.built_on.push(effect),
                Known::Through(task, count) => {
                    let task = self.task(task);
                    let count = count.clamp(task.settled, task.known.len());
                    open.extend(&task.known[std::mem::replace(&mut task.settled, count)..count]);
                }
            }
        }
    }

    /// Called as the task gets a result.
    pub fn learn(&mut self, keyed: &Keyed, effect: Option<EffectId>, receipt: &Receipt) {
        let request = &keyed.call.request;
        // Writing a file again costs nothing, and does not add to the first time.
        let has_changed = !receipt.changed.is_empty() && !matches!(request, Request::Write { .. });
        if receipt.failure().is_some() {
            self.task(keyed.task).known.extend(effect.map(Known::Failure));
        } else if receipt.is_ok() && (request.is_external() || has_changed || receipt.answer.agent().is_some()) {
            self.settle(keyed.task);
        }
        if request.is_external() && matches!(receipt.answer, Answer::Command { .. }) {
            self.learn_action(keyed, receipt);
        }
        keyed.scope.learn(receipt);
        for path in &receipt.changed {
            let outdated = self.last_read(keyed.task, path).map(|seen| (path.clone(), seen.outdated()));
            self.task(keyed.task).seen.extend(outdated);
        }
        let task = self.task(keyed.task);
        if let Some(change) = receipt.change {
            task.build_on(Basis { changes: Hash::of_parts(&[&keyed.intent.key.0, &change.0]).0, ..Basis::default() });
        }
        let follows_read = receipt.is_ok() && keyed.expects.is_some();
        let (path, content) = match (request, &receipt.answer) {
            (_, Answer::Guidance(guidance)) => {
                task.objective =
                    guidance.iter().rfind(|message| message.replace).map_or(task.objective, |message| message.id);
                return;
            }
            (Request::Read(path), Answer::Blob(content)) => (path, Some(*content)),
            (Request::Read(path), _) if receipt.failure().is_some_and(|it| it.kind == Kind::INVALID) => (path, None),
            (Request::Remove(path), _) if follows_read => (path, None),
            (Request::Write { path, data }, _) if follows_read => (path, Some(data.hash)),
            _ => return,
        };
        let read = keyed.expects.map_or(content, |earlier| earlier.read);
        task.seen.insert(path.clone(), Seen { content, read, is_outdated: false });
    }
}
