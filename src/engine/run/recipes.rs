//! How to make the layers of successful commands again.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use tokio::sync::Mutex;

use crate::{
    exec::Files,
    model::{Deadlines, EffectId, Exec},
};

pub struct Recipe {
    pub command: Box<Exec>,
    pub deadlines: Deadlines,
    pub files: Files,
    /// Held while it is being made.
    pub turn: Mutex<()>,
}

#[derive(Default)]
pub struct Recipes(RefCell<HashMap<EffectId, Rc<Recipe>>>);

impl Recipes {
    pub fn add(&self, layer: EffectId, command: Box<Exec>, deadlines: Deadlines, files: Files) {
        self.0.borrow_mut().insert(layer, Recipe { command, deadlines, files, turn: Mutex::default() }.into());
    }

    pub fn get(&self, layer: EffectId) -> Option<Rc<Recipe>> {
        self.0.borrow().get(&layer).cloned()
    }

    /// The layers of `files` that a check's result depends on. Any others are only caches.
    pub fn names(&self, files: &Files) -> Vec<String> {
        files.layers().iter().filter(|layer| self.0.borrow().contains_key(layer)).map(ToString::to_string).collect()
    }
}
