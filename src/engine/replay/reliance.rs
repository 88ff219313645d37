//! Finds the failures that work was built on. With another result, that work would be done again.

use std::collections::HashMap;

use super::keys::Keyed;
use crate::{
    engine::TaskId,
    model::{EffectId, Receipt, Request},
};

#[derive(Clone, Copy)]
enum Known {
    Failure(EffectId),
    /// The first so many things that another task knows.
    Through(TaskId, usize),
}

#[derive(Default)]
struct Knowledge {
    known: Vec<Known>,
    /// This many of them have been built on, so each is visited once.
    settled: usize,
}

#[derive(Default)]
pub struct Reliance {
    tasks: HashMap<TaskId, Knowledge>,
    built_on: Vec<EffectId>,
}

impl Reliance {
    pub fn built_on(&self) -> &[EffectId] {
        &self.built_on
    }

    /// From now on `task` knows what `other` does now: it has been started by it, or has waited for it.
    pub fn tell(&mut self, task: TaskId, other: TaskId) {
        if let Some(theirs) = self.tasks.get(&other).filter(|theirs| theirs.settled < theirs.known.len()) {
            let through = Known::Through(other, theirs.known.len());
            self.tasks.entry(task).or_default().known.push(through);
        }
    }

    pub fn learn(&mut self, keyed: &Keyed, effect: Option<EffectId>, receipt: &Receipt) {
        // Writing a file again costs nothing, and does not add to the first time.
        let request = &keyed.call.request;
        let has_acted =
            request.is_external() || !receipt.changed.is_empty() && !matches!(request, Request::Write { .. });
        if receipt.failure().is_some() {
            self.tasks.entry(keyed.task).or_default().known.extend(effect.map(Known::Failure));
        } else if receipt.is_ok() && (has_acted || receipt.answer.agent().is_some()) {
            self.settle(keyed.task);
        }
    }

    /// Work has been built on all that the task knows.
    pub fn settle(&mut self, task: TaskId) {
        let mut open = vec![Known::Through(task, usize::MAX)];
        while let Some(known) = open.pop() {
            match known {
                Known::Failure(effect) => self.built_on.push(effect),
                Known::Through(task, count) => {
                    let Some(task) = self.tasks.get_mut(&task) else { continue };
                    let count = count.clamp(task.settled, task.known.len());
                    open.extend(&task.known[std::mem::replace(&mut task.settled, count)..count]);
                }
            }
        }
    }
}
