//! Finds the failures that paid or landed work was built on. With another result, that work would be done again.

use std::collections::HashMap;

use super::TaskId;
use crate::model::{EffectId, Receipt};

#[derive(Default)]
struct Knowledge {
    /// Its parent, and how many failures that knew of at the fork.
    inherited: Option<(TaskId, usize)>,
    /// Its own, and those of the tasks that it has waited for.
    failures: Vec<EffectId>,
    /// This many of them have been built on.
    settled: usize,
}

#[derive(Default)]
pub struct Reliance {
    tasks: HashMap<TaskId, Knowledge>,
    pub built_on: Vec<EffectId>,
}

impl Reliance {
    pub fn fork(&mut self, task: TaskId, parent: TaskId) {
        let known = self.tasks.entry(parent).or_default().failures.len();
        self.tasks.entry(task).or_default().inherited = Some((parent, known));
    }

    pub fn join(&mut self, task: TaskId, child: TaskId) {
        let child = self.tasks.entry(child).or_default();
        let open = child.failures[child.settled..].to_vec();
        self.tasks.entry(task).or_default().failures.extend(open);
    }

    pub fn learn(&mut self, task: TaskId, effect: Option<EffectId>, receipt: &Receipt) {
        if receipt.failure().is_some() {
            self.tasks.entry(task).or_default().failures.extend(effect);
        } else if receipt.is_ok() && (receipt.answer.agent().is_some() || !receipt.changed.is_empty()) {
            let mut next = Some((task, usize::MAX));
            while let Some((task, known)) = next {
                let task = self.tasks.entry(task).or_default();
                let known = known.clamp(task.settled, task.failures.len());
                self.built_on.extend(&task.failures[task.settled..known]);
                (task.settled, next) = (known, task.inherited);
            }
        }
    }
}
