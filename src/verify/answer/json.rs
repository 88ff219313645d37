//! The JSON value that an answer gives.

use serde_json::Value;

use super::after;
use crate::{model::json_fault, verify::Schema};

/// The JSON in an answer: all of it, or the one value that ends it on lines of its own, fenced or not. A value that
/// is inside a sentence, has words after it or follows other JSON may only be quoted.
pub fn structured(text: &str, schema: &Schema) -> Result<Value, String> {
    let value = serde_json::from_str::<Value>(text).or_else(|error| {
        closing_value(text).ok_or_else(|| format!("it is not one JSON value: {}", json_fault(&error)))
    })?;
    schema.check(&value).map(|()| value)
}

fn closing_value(text: &str) -> Option<Value> {
    let text = text.trim_end();
    let text = text.strip_suffix("```").unwrap_or(text);
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let rest = text[start..].trim_start_matches([' ', '\t']);
        let fenced = rest.strip_prefix("```").map(|block| after(block, "json").unwrap_or(block));
        let reading = fenced.or(rest.starts_with(['{', '[']).then_some(rest));
        if let Some(value) = reading.and_then(|reading| serde_json::from_str(reading).ok()) {
            let before = &text[..start];
            let opens_json = |(at, bracket): (usize, &str)| {
                let is_index =
                    bracket == "[" && before[..at].ends_with(|c: char| c.is_alphanumeric() || "_)]".contains(c));
                !is_index && before[at + 1..].trim_start().starts_with(['"', '\''])
            };
            let is_second = before.match_indices(['{', '[']).any(opens_json)
                || before.lines().any(|line| line.trim() == "[" || line.trim_start().starts_with("[["));
            return (!is_second).then_some(value);
        }
        start += line.len();
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_is_taken_only_where_it_is_the_answer() {
        let any = Schema::new(json!({})).unwrap();
        for (text, value) in [
            (" {\"ok\":false}\n", json!({"ok": false})),
            ("```json {\"ok\":false} ```", json!({"ok": false})),
            ("See [1], and `fn f() {}`:\r\n```JSON\r\n{\r\n\"ok\":false}\r\n```\r\n", json!({"ok": false})),
            ("[info] reading\n```sh\nls\n```\n[\n  {\"fix\": \"```a```\"}\n]", json!([{"fix": "```a```"}])),
            ("```\n42\n```", json!(42)),
            ("Both cfg[\"a\"]['b'] and f()[\"c\"] are safe.\n{\"ok\":true}", json!({"ok": true})),
        ] {
            assert_eq!(structured(text, &any), Ok(value), "{text}");
        }
        for text in [
            "fine",
            "{\"ok\":true",
            "It asked for {\"ok\":true}, but I say {\"ok\":false}",
            "The stub returns ```json {\"ok\":true} ``` so it is faked. My verdict: {\"ok\":false}",
            "The stub returns\n```json\n{\"ok\":true}\n```\nso I reject this.",
            "No: the stub always returns {\"ok\":true}.",
            "My verdict: {\"ok\":false}. The stub returns:\n```json\n{\"ok\":true}\n```",
            "I found one serious bug: parse() takes a string[] and never checks its length.",
            "[\n{\"ok\":false},\n{\"ok\":true}",
            "[\n[1],\n[2]",
        ] {
            assert!(structured(text, &any).is_err(), "{text}");
        }
        assert!(structured("{}", &Schema::new(json!({"required": ["ok"]})).unwrap()).is_err());
    }
}
