//! What a workflow says of itself, read without its inputs.

use std::{collections::BTreeMap, path::Path, sync::mpsc};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    authoring::ScriptSource,
    engine::{Host, Order, Script},
    lua::{Machine, Setting, json::mend_schema, module_name},
    store::Source,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub description: Option<String>,
    /// Each one's JSON Schema.
    pub inputs: BTreeMap<String, Value>,
}

const READER: &[u8] = include_bytes!("../../../lua/authoring/about.lua");

/// No effect runs.
pub fn describe(host: &Host, workspace: &Path, source: &ScriptSource) -> Result<About> {
    let mut program = source.store_in(workspace, BTreeMap::new(), &host.store)?;
    let reader = Source { hash: host.store.put(READER)?, ..program.script.clone() };
    program.modules.insert(module_name(&reader.name, "(workflow)"), std::mem::replace(&mut program.script, reader));

    let (tell, told) = mpsc::channel();
    let setting = Setting::new(host, workspace).overheard(move |line| _ = tell.send(serde_json::from_slice(line).ok()));
    let ending = Machine::new(&setting, &program)?.advance(None).pop();
    let mut about: Option<About> = told.try_iter().last().flatten();
    about.iter_mut().flat_map(|about| about.inputs.values_mut()).for_each(mend_schema);
    match (about, ending) {
        (None, Some(Order::End(Err(failure)))) => Err(failure.into()),
        (about, _) => Ok(about.unwrap_or_default()),
    }
}
