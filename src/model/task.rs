//! Task paths: the keys of a task and its ancestors, each after a `/`. The first task's path is empty.

const ISOLATE: &str = "(isolate)";
/// These keep a key from passing for two keys, or for an isolate.
const ESCAPES: [(&str, &str); 3] = [("%", "%25"), ("/", "%2F"), ("(", "%28")];

/// Without a key, an isolate.
pub fn child_task(parent: &str, key: Option<&str>) -> String {
    let escape = |key: &str| ESCAPES.iter().fold(key.to_owned(), |key, (plain, escaped)| key.replace(plain, escaped));
    format!("{parent}/{}", key.map_or(ISOLATE.into(), escape))
}

pub fn is_isolated(task: &str) -> bool {
    task.split('/').any(|key| key == ISOLATE)
}

pub fn show_task(task: &str) -> String {
    let keys = task.split('/').skip(1).collect::<Vec<_>>().join(" > ");
    ESCAPES.iter().rev().fold(keys, |keys, (plain, escaped)| keys.replace(escaped, plain))
}
