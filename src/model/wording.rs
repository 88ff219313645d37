//! Small pieces of the messages that people read.

use std::fmt::Display;

/// `1 file`, `2 files`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first few items in backticks, and how many more there are.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(20).map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// What to say after an unknown name: the nearest known one, or else all of them.
pub fn suggest<S: AsRef<str>>(unknown: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let unknown = excerpt(unknown, 64).to_lowercase();
    let nearest = known.iter().map(|name| (strsim::damerau_levenshtein(&unknown, name.as_ref()), name.as_ref())).min();
    match nearest {
        Some((distance, name)) if distance <= unknown.len().div_ceil(3) => format!("did you mean `{name}`?"),
        Some(_) => format!("choose from {}", list(known.iter().map(AsRef::as_ref))),
        None => "there are none".into(),
    }
}

/// A string as it is, and any other value as JSON.
pub fn plain_text(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// What is wrong with some JSON. The parser's own words for too deep a value do not say how deep it may be.
pub fn json_fault(error: &serde_json::Error) -> String {
    error.to_string().replace("recursion limit exceeded", "it is nested more than 127 deep")
}

/// The start of `text` on one line.
pub fn excerpt(text: &str, most: usize) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut start: String = characters.by_ref().take(most).collect();
    if characters.next().is_some() {
        start.push('…');
    }
    start
}

/// The last lines of some output, where programs say what went wrong.
pub fn tail(output: &[u8]) -> String {
    let end = String::from_utf8_lossy(&output[output.len().saturating_sub(2000)..]);
    let lines: Vec<&str> = end.trim().lines().collect();
    lines[lines.len().saturating_sub(15)..].join("\n")
}

/// Whether `text` is `pattern`, in which each `*` stands for anything.
pub fn fits(pattern: &str, text: &str) -> bool {
    let Some(((start, _), (front, end))) = pattern.split_once('*').zip(pattern.rsplit_once('*')) else {
        return pattern == text;
    };
    let middle = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let mut parts = front[start.len()..].split('*');
    middle.and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}
