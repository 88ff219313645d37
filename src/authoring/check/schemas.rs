//! Lints for schemas that are valid, and say less than their author thinks.

use serde_json::{Value, json};

use super::prelude::*;
use crate::{lua::json::schema_from_lua, model::plain_text};

/// Why no value that fits the schema equals `literal`, if that is plain.
pub fn refusal_of(schema: &Value, literal: &Value) -> Option<String> {
    let is_same = |it: &Value| it == literal || it.as_f64().is_some_and(|number| Some(number) == literal.as_f64());
    if let Some(choices) = schema["enum"].as_array() {
        let advice = || suggest(&plain_text(literal), choices.iter().map(plain_text));
        return (!choices.iter().any(is_same)).then(|| format!("is never {literal}; {}", advice()));
    }
    let (fits, kind) = match schema["type"].as_str()? {
        "string" => (literal.is_string(), "text"),
        "integer" | "number" => (literal.is_number(), "a number"),
        "boolean" => (literal.is_boolean(), "true or false"),
        "array" | "object" => (false, "a table"),
        _ => return None,
    };
    (!fits).then(|| format!("is {kind}, so it never equals {literal}; Lua converts nothing in a comparison"))
}

/// JSON Schema ignores a keyword that it does not know.
fn idle_part(schema: &Value) -> Option<String> {
    let (rules, kind) = (schema.as_object()?, &schema["type"]);
    let is_known = |key: &str| key.starts_with('$') || key.starts_with("x-") || WORDS.keywords.contains(key);
    if let Some(key) = rules.keys().find(|key| !is_known(key)) {
        let advice = Some(suggest(key, &WORDS.keywords)).filter(|it| it.starts_with("did you") && !kind.is_null());
        let usual = "an object's fields go in `properties`, and choices in `enum`";
        return Some(format!("`{key}` means nothing in a JSON Schema; {}", advice.as_deref().unwrap_or(usual)));
    }
    for (key, owner) in [("properties", "object"), ("items", "array")] {
        if rules.contains_key(key) && kind.is_string() && kind != owner {
            return Some(format!("`{key}` means nothing where `type` is {kind}; it goes with \"{owner}\""));
        }
    }
    let misfits = |it: &Value| refusal_of(&json!({ "type": kind }), it).is_some() && !it.is_object() && !it.is_array();
    if schema["enum"].as_array().is_some_and(|choices| choices.iter().all(misfits)) {
        let why = format!("since no choice in `enum` is of the type {kind}");
        return Some(format!("nothing fits this schema, {why}; change one of them"));
    }
    let fields = schema["properties"].as_object();
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(fields) = fields
        && let Some(name) = required.find(|name| !fields.contains_key(*name))
    {
        return Some(format!("`required` names `{name}`, which `properties` lacks; {}", suggest(name, fields.keys())));
    }
    fields.into_iter().flat_map(|fields| fields.values()).chain([&schema["items"]]).find_map(idle_part)
}

impl Lints<'_> {
    /// If all of it is written out.
    pub fn schema(&self, expr: &LuaExpr) -> Option<Value> {
        schema_from_lua(&self.literal(expr)?).ok()
    }

    pub fn schemas(&self, call: &LuaCallExpr) -> Option<()> {
        let schemas = match &*self.tree.api(call)? {
            "agent" | "ask" => vec![self.tree.option(call, "schema")?],
            "inputs" => self.tree.values(arguments(call).first().filter(|it| self.tree.record(it).is_some())?)?,
            _ => return None,
        };
        let lint = |schema: &LuaExpr| self.futile(schema.syntax(), idle_part(&self.schema(schema)?)?);
        schemas.iter().filter_map(lint).last()
    }
}
