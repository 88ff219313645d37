//! Lints for schemas that are valid, and say less than their author thinks.

use emmylua_parser::{LuaAstNode, LuaCallExpr, LuaExpr};
use serde_json::Value;

use super::{among, analysis::Lints, tree::arguments};
use crate::{lua::json::schema_from_lua, model::suggest};

const KEYWORDS: &str = "type enum const default description title examples format properties required items \
    additionalProperties patternProperties propertyNames minProperties maxProperties dependentRequired dependentSchemas \
    dependencies unevaluatedProperties prefixItems additionalItems unevaluatedItems contains minContains maxContains \
    minItems maxItems uniqueItems minLength maxLength pattern minimum maximum exclusiveMinimum exclusiveMaximum \
    multipleOf allOf anyOf oneOf not if then else definitions deprecated readOnly writeOnly nullable example \
    contentEncoding contentMediaType contentSchema";

/// Why no value that fits the schema equals `literal`, if that is plain.
pub fn refusal_of(schema: &Value, literal: &Value) -> Option<String> {
    let is_same = |it: &Value| it == literal || it.as_f64().is_some_and(|number| Some(number) == literal.as_f64());
    if let Some(choices) = schema["enum"].as_array() {
        let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
        let advice = || suggest(&text(literal), choices.iter().map(text));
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
    let rules = schema.as_object()?;
    let is_known = |key: &str| key.starts_with('$') || key.starts_with("x-") || among(KEYWORDS, key);
    if let Some(key) = rules.keys().find(|key| !is_known(key)) {
        let advice = Some(suggest(key, KEYWORDS.split(' ')))
            .filter(|it| it.starts_with("did you") && rules.contains_key("type"));
        let usual = "an object's fields go in `properties`, and choices in `enum`";
        return Some(format!("`{key}` means nothing in a JSON Schema; {}", advice.as_deref().unwrap_or(usual)));
    }
    let misplaced = [("properties", "object"), ("items", "array")]
        .into_iter()
        .find(|(key, kind)| rules.contains_key(*key) && schema["type"].is_string() && schema["type"] != *kind);
    if let Some((key, kind)) = misplaced {
        return Some(format!("`{key}` means nothing where `type` is {}; it goes with \"{kind}\"", schema["type"]));
    }
    let typed = serde_json::json!({ "type": schema["type"] });
    if schema["enum"].as_array().is_some_and(|choices| {
        choices.iter().all(|it| refusal_of(&typed, it).is_some() && !it.is_object() && !it.is_array())
    }) {
        return Some(format!(
            "nothing fits this schema, since no choice in `enum` is of the type {}; change one of them",
            schema["type"]
        ));
    }
    let fields = schema["properties"].as_object();
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some((name, fields)) =
        fields.and_then(|fields| Some((required.find(|it| !fields.contains_key(*it))?, fields)))
    {
        return Some(format!("`required` names `{name}`, which `properties` lacks; {}", suggest(name, fields.keys())));
    }
    fields.into_iter().flat_map(|fields| fields.values()).chain([&schema["items"]]).find_map(idle_part)
}

impl Lints<'_> {
    /// If all of it is written out.
    pub fn schema(&self, expr: &LuaExpr) -> Option<Value> {
        schema_from_lua(&self.tree.literal(self.lua, expr, true)?).ok()
    }

    pub fn schemas(&self, call: &LuaCallExpr) -> Option<()> {
        let given = arguments(call);
        let schemas = match &*self.tree.api(call)? {
            "agent" | "ask" => vec![self.tree.field(given.get(1)?, "schema")?],
            "inputs" => self.tree.record(given.first()?)?.iter().filter_map(|it| it.1.get_value_expr()).collect(),
            _ => return None,
        };
        for schema in schemas {
            if let Some(message) = self.schema(&schema).and_then(|json| idle_part(&json)) {
                self.warn(schema.syntax(), message, true);
            }
        }
        Some(())
    }
}
