//! Gives each call the key under which its result is found again.
//!
//! A key is made of the request, the task's path, the task's basis, and how many equal keys came before.

use std::{
    collections::{HashMap, HashSet},
    rc::Rc,
};

use crate::{
    engine::{Branch, TaskId, run::Scope},
    model::{Allow, Answer, Call, Failure, Hash, Kind, Limits, Receipt, RelPath, Request, child_task},
    store::Intent,
};

/// A script's task paths are empty or begin with `/`.
pub const VERDICT_TASK: &str = "verdict";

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
}

impl Task {
    fn build_on(&mut self, step: Basis) {
        self.basis.add(step);
        self.own.add(step);
    }
}

/// A call with all that the effect path needs to know of its task.
pub struct Keyed {
    pub call: Call,
    pub intent: Intent,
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

pub struct Tasks {
    tasks: HashMap<TaskId, Task>,
    occurrences: HashMap<Hash, u64>,
    /// The requests of outward actions that were stopped half way.
    unknown_outcomes: HashSet<String>,
}

impl Tasks {
    pub fn new(path: &str, branch: Rc<Branch>, scope: Rc<Scope>) -> Self {
        let (basis, own) = Default::default();
        let root = Task {
            path: path.into(),
            parent: None,
            branch,
            scope,
            objective: 0,
            basis,
            own,
            joined: HashSet::new(),
            seen: HashMap::new(),
        };
        Self { tasks: HashMap::from([(0, root)]), occurrences: HashMap::new(), unknown_outcomes: HashSet::new() }
    }

    fn task(&mut self, id: TaskId) -> &mut Task {
        self.tasks.get_mut(&id).expect("a script names only tasks that it forked")
    }

    pub fn branch(&self, task: TaskId) -> &Rc<Branch> {
        &self.tasks[&task].branch
    }

    pub fn parent(&self, task: TaskId) -> Option<TaskId> {
        self.tasks[&task].parent
    }

    /// An isolate's value may hold what it read, so a write that follows must not overwrite a person's edit either.
    pub fn take_reads(&mut self, id: TaskId, isolate: TaskId) {
        let own = self.branch(isolate).held_change();
        for (path, seen) in self.tasks[&isolate].seen.clone() {
            if own.edit(&path).is_none() && self.last_read(id, &path) != Some(seen) {
                self.task(id).seen.insert(path, seen.outdated());
            }
        }
    }

    pub fn fork(&mut self, id: TaskId, parent: TaskId, key: &str, isolated: bool) {
        let above = &self.tasks[&parent];
        let branch = if isolated { above.branch.fork(above.scope.files(&above.branch)) } else { above.branch.clone() };
        let (path, basis) = (child_task(&above.path, Some(key).filter(|_| !isolated)), above.basis);
        let task = Task {
            path,
            parent: Some(parent),
            branch,
            scope: above.scope.clone(),
            objective: above.objective,
            basis,
            own: Basis::default(),
            joined: HashSet::new(),
            seen: HashMap::new(),
        };
        self.tasks.insert(id, task);
    }

    pub fn lend(&mut self, id: TaskId, allow: Allow, limits: Limits) {
        let task = self.task(id);
        task.scope = task.scope.lend(allow, limits, &task.branch);
    }

    pub fn join(&mut self, id: TaskId, child: TaskId) {
        if !Rc::ptr_eq(self.branch(id), self.branch(child)) || !self.task(id).joined.insert(child) {
            return;
        }
        let (own, seen, objective) =
            (self.tasks[&child].own, self.tasks[&child].seen.clone(), self.tasks[&child].objective);
        let task = self.task(id);
        task.objective = task.objective.max(objective);
        task.build_on(own);
        for (path, theirs) in seen {
            // When two have seen a file differently, there is no telling which of them a write builds on.
            let agreed = task.seen.get(&path).is_none_or(|ours| *ours == theirs);
            task.seen.insert(path, if agreed { theirs } else { theirs.outdated() });
        }
    }

    pub fn key(&mut self, id: TaskId, call: Call, isolate: Option<TaskId>) -> Keyed {
        let task = &self.tasks[&id];
        let request = serde_json::to_string(&call.request).expect("a request has only string keys");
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
            label: call.label.clone().unwrap_or_else(|| call.request.summary()),
            phase: call.phase.clone(),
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
            call,
            intent,
            task: id,
            branch: task.branch.clone(),
            expects,
            follows_unknown_outcome,
            origin: isolate.map(|isolate| self.branch(isolate).clone()),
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

    /// Called as the task gets a result.
    pub fn learn(&mut self, keyed: &Keyed, receipt: &Receipt) {
        if keyed.call.request.is_external() && matches!(receipt.answer, Answer::Command { .. }) {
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
        let (path, content) = match (&keyed.call.request, &receipt.answer) {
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
