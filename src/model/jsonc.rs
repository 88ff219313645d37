//! JSON as editors let people write it, read without losing the place of any part.

use serde_json::value::RawValue;
use serde_with::{As, Map, Same};

/// An object's names and values, as slices of its text. A name that is given twice is there twice.
pub fn members(object: &str) -> serde_json::Result<Vec<(&RawValue, &RawValue)>> {
    As::<Map<Same, Same>>::deserialize(&mut serde_json::Deserializer::from_str(object))
}

/// The text with spaces for its comments, and with spaces for its trailing commas too.
pub fn blank_out(text: &str) -> (String, String) {
    let (mut uncommented, mut trailing, mut comma) = (String::new(), Vec::new(), None);
    let (mut quoted, mut escaped) = (false, false);
    while let Some(c) = text[uncommented.len()..].chars().next() {
        let rest = &text[uncommented.len()..];
        let comment = match c {
            _ if quoted => None,
            '\u{feff}' => Some(c.len_utf8()),
            '/' if rest.starts_with("//") => Some(rest.find('\n').unwrap_or(rest.len())),
            '/' => rest.strip_prefix("/*").and_then(|inside| inside.find("*/")).map(|length| length + 4),
            _ => None,
        };
        if let Some(length) = comment {
            uncommented.extend(rest[..length].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
            continue;
        }
        if !quoted && !c.is_whitespace() {
            trailing.extend(comma.filter(|_| matches!(c, '}' | ']')));
            comma = (c == ',').then_some(uncommented.len());
        }
        (quoted, escaped) = (quoted != (c == '"' && !escaped), quoted && c == '\\' && !escaped);
        uncommented.push(c);
    }
    let mut strict = uncommented.clone();
    trailing.into_iter().for_each(|at| strict.replace_range(at..=at, " "));
    (uncommented, strict)
}
