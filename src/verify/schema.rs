//! What people type and agents answer, against a JSON Schema.

use serde_json::Value;

use crate::model::{Question, excerpt, json_fault, suggest};

pub struct Schema {
    json: Value,
    /// None when `type` is the only rule. Building a validator takes longer than the rest of a run's start.
    validator: Option<jsonschema::Validator>,
}

const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];

impl Schema {
    pub fn new(json: Value) -> Result<Self, String> {
        if let Some(name) = json["type"].as_str().filter(|name| !TYPES.contains(name)) {
            return Err(format!("`{name}` is not a type; {}", suggest(name, TYPES)));
        }
        let plain = |(key, value): (&String, &Value)| {
            key == "default" || (value.is_string() && (key == "type" || key == "description"))
        };
        let validator = match json.as_object().is_some_and(|rules| rules.iter().all(plain)) {
            true => None,
            false => Some(jsonschema::validator_for(&json).map_err(|error| format!("not a JSON Schema: {error}"))?),
        };
        Ok(Self { json, validator })
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        if let Some(validator) = &self.validator {
            let describe = |error: jsonschema::ValidationError| {
                // The value comes first, and a long one would leave no room for what is wrong with it.
                let whole = error.instance().to_string();
                let problem = excerpt(&error.to_string().replacen(&whole, &excerpt(&whole, 80), 1), 300);
                match error.instance_path().as_str() {
                    "" => problem,
                    place => format!("at `{place}`: {problem}"),
                }
            };
            let problems: Vec<_> = validator.iter_errors(value).take(10).map(describe).collect();
            return if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) };
        }
        let is = [
            value.is_string(),
            value.is_i64(),
            value.is_number(),
            value.is_boolean(),
            value.is_array(),
            value.is_object(),
            value.is_null(),
        ];
        match TYPES.iter().zip(is).find(|(name, _)| self.json["type"] == **name) {
            Some((name, false)) => Err(format!("{} is not of type \"{name}\"", excerpt(&value.to_string(), 80))),
            _ => Ok(()),
        }
    }

    /// The JSON that an answer gives: all of it or, unless it must stand `alone`, the value that ends it. Either may be fenced.
    pub fn read_json(&self, answer: &str, alone: bool) -> Result<Value, String> {
        let value: Value = serde_json::from_str(answer).or_else(|error| {
            let closing = closing_value(answer.trim()).filter(|(before, _)| before.is_empty() || !alone);
            closing.map(|(_, value)| value).ok_or_else(|| format!("it is not one JSON value: {}", json_fault(&error)))
        })?;
        // Of two fields with one name only the last is read, which leaves fewer quotes.
        if alone && answer.matches('"').count() > value.to_string().matches('"').count() {
            return Err("it gives a field twice".into());
        }
        self.check(&value).map(|()| value)
    }

    /// Text is itself where the schema wants text, and JSON elsewhere.
    pub fn read(&self, text: &str) -> Result<Value, String> {
        let as_text = Value::from(text);
        let text_fits = self.check(&as_text);
        match serde_json::from_str::<Value>(text) {
            Ok(value) if text_fits.is_err() && self.json["type"] != "string" => self.check(&value).map(|()| value),
            Err(error) if self.json["type"] == "array" || self.json["type"] == "object" => {
                Err(format!("it must be JSON: {}", json_fault(&error)))
            }
            _ => text_fits.map(|()| as_text),
        }
    }
}

/// With what comes before it. A value that is inside a sentence, has words after it or follows other JSON may only be quoted.
fn closing_value(text: &str) -> Option<(&str, Value)> {
    let text = text.strip_suffix("```").unwrap_or(text);
    let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1));
    let (before, value) = line_starts.map(|at| text.split_at(at)).find_map(|(before, rest)| {
        let rest = rest.trim_start_matches([' ', '\t']);
        let fenced = ["```json", "```JSON", "```"].iter().find_map(|fence| rest.strip_prefix(fence));
        Some((before, serde_json::from_str(fenced.or(rest.starts_with(['{', '[']).then_some(rest))?).ok()?))
    })?;
    let opens_json = |(at, bracket): (usize, &str)| {
        let is_index = bracket == "[" && before[..at].ends_with(|c: char| c.is_alphanumeric() || "_)]".contains(c));
        !is_index && before[at + 1..].trim_start().starts_with(['"', '\''])
    };
    let is_second = before.match_indices(['{', '[']).any(opens_json)
        || before.lines().any(|line| line.trim() == "[" || line.trim_start().starts_with("[["));
    (!is_second).then_some((before, value))
}

pub fn read_answer(question: &Question, text: &str) -> Result<Value, String> {
    if !question.choices.is_empty() && !question.choices.iter().any(|choice| choice == text) {
        return Err(format!("`{text}` is not one of the choices; {}", suggest(text, &question.choices)));
    }
    question.schema.clone().map_or_else(|| Ok(text.into()), |schema| Schema::new(schema)?.read(text))
}
