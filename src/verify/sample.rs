//! Makes up a value that fits a JSON Schema.

use serde_json::{Map, Value, json};

/// It is a Lua comment too, so that a script that expands an agent's answer can go on.
pub const TEXT: &str = "-- made-up text";

#[derive(Clone, Copy, Default)]
pub struct Variant {
    /// Which of several choices to take.
    pub choice: usize,
    /// Leave out all that the schema does not demand.
    pub sparse: bool,
    /// What a number is, as far as its bounds allow.
    pub number: Option<u32>,
}

pub fn sample(schema: &Value, variant: Variant) -> Value {
    Sampler { root: schema, variant }.value(schema, 0)
}

/// The most alternatives that any one part of the schema offers.
pub fn choices(schema: &Value) -> usize {
    let own = ["enum", "anyOf", "oneOf"].iter().filter_map(|key| Some(schema[key].as_array()?.len()));
    let parts = schema.as_object().into_iter().flat_map(Map::values).chain(schema.as_array().into_iter().flatten());
    own.chain(parts.map(choices)).chain((schema["type"] == "boolean").then_some(2)).max().unwrap_or(1)
}

/// Whether a real value could have a shape that the schema does not spell out.
pub fn is_loose(schema: &Value) -> bool {
    let has = |key: &str| schema.get(key).is_some();
    match (schema["type"].as_str(), schema["properties"].as_object()) {
        _ if has("enum") || has("const") => false,
        _ if ["allOf", "anyOf", "oneOf", "$ref", "patternProperties", "prefixItems"].into_iter().any(has) => true,
        (_, Some(fields)) => schema["additionalProperties"].is_object() || fields.values().any(is_loose),
        (Some("array"), _) => is_loose(&schema["items"]),
        (name, _) => name.is_none_or(|name| name == "object"),
    }
}

struct Sampler<'a> {
    root: &'a Value,
    variant: Variant,
}

impl Sampler<'_> {
    fn pick<'a>(&self, list: &'a Value) -> Option<&'a Value> {
        list.as_array().and_then(|list| list.get(self.variant.choice % list.len().max(1)))
    }

    fn value(&self, schema: &Value, depth: usize) -> Value {
        // A schema may refer to itself.
        if depth > 12 {
            return Value::Null;
        }
        let sparse = self.variant.sparse || depth > 6;
        if let Some(given) = schema.get("const").or_else(|| self.pick(&schema["enum"])) {
            return given.clone();
        }
        let target = schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let alternative =
            || self.pick(&schema["anyOf"]).or_else(|| self.pick(&schema["oneOf"])).or(schema["allOf"].get(0));
        if let Some(inner) = target.or_else(|| alternative().filter(|_| schema.get("properties").is_none())) {
            return self.value(inner, depth + 1);
        }
        let implied =
            [("properties", "object"), ("items", "array")].into_iter().find(|(key, _)| schema.get(key).is_some());
        let stated = schema["type"]
            .as_str()
            .or_else(|| schema["type"].as_array()?.iter().filter_map(Value::as_str).find(|it| *it != "null"));
        let bound = |key: &str| schema[key].as_f64();
        let number = || {
            let least = bound("minimum").or(bound("exclusiveMinimum").map(|it| it + 1.0)).unwrap_or(f64::MIN);
            f64::from(self.variant.number.unwrap_or(2))
                .max(least)
                .min(bound("maximum").or(bound("exclusiveMaximum").map(|it| it - 1.0)).unwrap_or(f64::MAX))
        };
        let size = |usual: f64, least, most| {
            usual.max(bound(least).unwrap_or(0.0)).min(bound(most).unwrap_or(1000.0)).min(1000.0) as usize
        };
        match stated.or(implied.map(|(_, name)| name)) {
            Some("null") => Value::Null,
            Some("boolean") => self.variant.choice.is_multiple_of(2).into(),
            Some("integer") => json!(number().ceil() as i64),
            Some("number") => json!(number()),
            Some("array") => {
                let length = size(if sparse { 0.0 } else { 2.0 }, "minItems", "maxItems");
                vec![self.value(&schema["items"], depth + 1); length].into()
            }
            Some("object") => {
                let is_required =
                    |name: &String| schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
                let fields = schema["properties"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(name, _)| !sparse || is_required(name));
                fields.map(|(name, rules)| (name.clone(), self.value(rules, depth + 1))).collect::<Map<_, _>>().into()
            }
            _ => {
                TEXT.chars().cycle().take(size(TEXT.len() as f64, "minLength", "maxLength")).collect::<String>().into()
            }
        }
    }
}
