//! What a workflow says of itself, read without its inputs.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    authoring::ScriptSource,
    engine::{Host, Order, Script},
    lua::{Setting, json::mend_schema, machine::Machine, sources::module_name},
    store::{Source, locked},
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct About {
    pub description: Option<String>,
    /// Each one's JSON Schema.
    pub inputs: BTreeMap<String, Value>,
}

/// Runs the workflow as a module, as far as its header, and prints what it learns on the way.
const READER: &str = r#"
local about = {}
local function tell() print("\0" .. swarm.json.encode(about)) end
function swarm.inputs(schemas)
  about.inputs = schemas
  tell()
  local values = {}
  for name, schema in pairs(schemas) do
    local blanks = { integer = 1, number = 1, boolean = false, array = { "" }, object = {} }
    values[name] = schema.default
    if values[name] == nil then values[name] = blanks[schema.type] end
    if values[name] == nil then values[name] = name end
  end
  return values
end
function swarm.workflow(header)
  about.description = header.description
  tell()
  error("that is all")
end
require("(workflow)")
"#;

/// No effect runs.
pub fn describe(host: &Host, workspace: &Path, source: &ScriptSource) -> Result<About> {
    let mut program = source.store_in(workspace, BTreeMap::new(), &host.store)?;
    let reader = Source { hash: host.store.put(READER.as_bytes())?, ..program.script.clone() };
    program.modules.insert(module_name(&reader.name, "(workflow)"), std::mem::replace(&mut program.script, reader));

    let told = Arc::new(Mutex::new(None));
    let heard = told.clone();
    let setting =
        Setting::new(host, workspace).overheard(move |line| *locked(&heard) = serde_json::from_slice(line).ok());
    let ending = Machine::new(&setting, &program)?.advance(None).pop();
    let mut about: Option<About> = locked(&told).take();
    about.iter_mut().flat_map(|about| about.inputs.values_mut()).for_each(mend_schema);
    match (about, ending) {
        (None, Some(Order::End(Err(failure)))) => Err(failure.into()),
        (about, _) => Ok(about.unwrap_or_default()),
    }
}
