//! What a run knows of its setups: how it found the checkout's environment, and the layers made since.

use std::{cell::RefCell, rc::Rc};

use tokio::sync::{Mutex, OnceCell};

use super::steps::{Baseline, Step};
use crate::{
    exec::Files,
    model::{EffectId, Hash, RelPath, Setup},
    verify::Exit,
};

/// The checkout, when the run began.
pub struct Began {
    /// The folders that hold a project, the workspace's own first.
    pub folders: Vec<RelPath>,
    pub steps: Vec<(Step, Baseline)>,
}

impl Began {
    pub fn baseline(&self, step: &Step) -> Option<Baseline> {
        self.steps.iter().find(|(own, _)| own.name() == step.name()).map(|(_, baseline)| *baseline)
    }
}

/// What a step is run on.
#[derive(Clone)]
pub struct Occasion {
    pub step: String,
    pub key: Hash,
    /// The script's layers.
    pub base: Vec<EffectId>,
    /// A child script must not be able to plant anything for the run's gates.
    pub is_childs: bool,
}

/// What a step has left.
#[derive(Clone, Copy)]
pub enum Left {
    Nothing,
    /// Packages alone, which serve any sources with the same key.
    Packages,
    /// Also something that it built from the sources of this revision.
    Build(Hash),
}

/// One run of a step.
pub struct Made {
    pub occasion: Occasion,
    pub layer: EffectId,
    /// Held while it runs.
    pub turn: Mutex<()>,
    /// A failure comes with the revision of the sources too.
    pub result: OnceCell<Result<Left, (Exit, Hash)>>,
}

/// With each step's key.
pub type KeyedSteps = Rc<Vec<(Step, Hash)>>;

#[derive(Default)]
pub struct Setups {
    declared: Option<Setup>,
    began: OnceCell<Began>,
    made: RefCell<Vec<Rc<Made>>>,
    /// For these files, after so many writes to the checkout.
    last: RefCell<Option<(u64, Files, KeyedSteps)>>,
}

impl Setups {
    pub fn new(declared: Option<Setup>) -> Self {
        Self { declared, ..Self::default() }
    }

    pub fn declared(&self) -> Option<&Setup> {
        self.declared.as_ref()
    }

    pub fn began(&self) -> &OnceCell<Began> {
        &self.began
    }

    pub fn recall(&self, writes: u64, files: &Files) -> Option<KeyedSteps> {
        self.last.borrow().as_ref().filter(|last| last.0 == writes && last.1 == *files).map(|last| last.2.clone())
    }

    pub fn remember(&self, writes: u64, files: &Files, keyed: &KeyedSteps) {
        self.last.replace(Some((writes, files.clone(), keyed.clone())));
    }

    /// Those that were begun for the same key, beneath all or the first of its layers. The latest is first.
    pub fn like(&self, wanted: &Occasion) -> Vec<Rc<Made>> {
        let fits = |Occasion { step, key, base, is_childs }: &Occasion| {
            (step, key) == (&wanted.step, &wanted.key)
                && wanted.base.starts_with(base)
                && (wanted.is_childs || !is_childs)
        };
        self.made.borrow().iter().rev().filter(|made| fits(&made.occasion)).cloned().collect()
    }

    /// Its layer's number is one that no effect reaches.
    pub fn begin(&self, occasion: Occasion) -> Rc<Made> {
        let layer = EffectId::MAX - self.made.borrow().len() as EffectId;
        let made = Rc::new(Made { occasion, layer, turn: Mutex::default(), result: OnceCell::new() });
        self.made.borrow_mut().push(made.clone());
        made
    }

    pub fn owns(&self, layer: EffectId) -> bool {
        layer > EffectId::MAX - self.made.borrow().len() as EffectId
    }
}
