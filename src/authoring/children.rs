//! Gives a running script the workflows that it calls, and checks its children before they start.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::{catalog::find_workflow_for, check::check};
use crate::{
    lua::{
        Setting,
        family::{Children, Family},
    },
    model::{Allow, Failure},
    store::{Program, Source},
};

pub fn family(setting: Setting, program: &Program) -> Result<Family> {
    Family::new(setting, program, &Catalog)
}

struct Catalog;

impl Children for Catalog {
    fn find(&self, setting: &Setting, caller: &Source, name: &str) -> Result<Program> {
        find_workflow_for(caller, name, &setting.workspace)?.source.store(BTreeMap::new(), &setting.host.store)
    }

    fn check(&self, setting: &Setting, program: &Program, lent: &Allow) -> Result<(Value, Option<Failure>)> {
        let checked = check(setting, program, Some(lent))?;
        Ok((serde_json::to_value(&checked)?, checked.refusal()))
    }
}
