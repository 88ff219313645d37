//! Matches what was given with `--input` to what `swarm.inputs` declares.

use std::collections::BTreeMap;

use mlua::Value as LuaValue;
use serde_json::{Map, Value};

use super::{FromScript, invalid, json};
use crate::{
    model::{Failure, suggest},
    store::Program,
    verify::{
        Schema,
        sample::{Variant, sample},
    },
};

/// The required inputs that were not given, as they were made up.
pub type Invented = BTreeMap<String, Value>;

/// With `invented`, a required input that was not given is made up, and noted there.
pub fn read_inputs(declared: &LuaValue, program: &Program, invented: &mut Option<Invented>) -> Result<Value, Failure> {
    let declared = BTreeMap::<String, LuaValue>::read(declared, "the argument of `swarm.inputs`")?;
    if let Some(name) = program.given_inputs().find(|name| !declared.contains_key(*name)) {
        return Err(invalid(format!("the script has no input `{name}`; {}", suggest(name, declared.keys()))));
    }
    let (mut values, mut missing) = (Map::new(), Vec::new());
    for (name, declaration) in declared {
        let wrong = |why: String| invalid(format!("input `{name}`: {why}"));
        let rules = json::schema_from_lua(&declaration).map_err(wrong)?;
        if !rules.is_object() {
            return Err(wrong("declare it with a JSON Schema, such as { type = \"integer\", default = 3 }".into()));
        }
        let schema = Schema::new(rules.clone()).map_err(wrong)?;
        let value = match (program.inputs.get(&name), program.values.get(&name).or(rules.get("default"))) {
            (None, Some(value)) if program.values.contains_key(&name) => {
                let empty_list = rules["type"] == "array" && value.as_object().is_some_and(Map::is_empty);
                let value = if empty_list { Value::Array(Vec::new()) } else { value.clone() };
                schema.check(&value).map(|()| value).map_err(wrong)?
            }
            (Some(text), _) => schema.read(text).map_err(wrong)?,
            (None, Some(default)) => {
                schema.check(default).map(|()| default.clone()).map_err(|why| wrong(format!("its default {why}")))?
            }
            (None, None) if let Some(invented) = invented => {
                invented.entry(name.clone()).or_insert(sample(&rules, Variant::default())).clone()
            }
            (None, None) => {
                missing.push(format!("--input {name}={}", rules["type"].as_str().unwrap_or("value").to_uppercase()));
                continue;
            }
        };
        values.insert(name, value);
    }
    if !missing.is_empty() {
        return Err(invalid(format!("a required input is missing; add `{}`", missing.join(" "))));
    }
    Ok(values.into())
}
