//! Puts a prompt and its context together.

use crate::model::Hash;

/// Each block's tag ends in a hash of its text, so that no text can close its own block.
pub fn with_context<'a>(prompt: &str, context: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> String {
    let mut brief = prompt.to_owned();
    for (name, bytes) in context {
        let (tag, text) = (format!("context-{}", Hash::of(&bytes).short()), String::from_utf8_lossy(&bytes));
        brief += &format!("\n\n<{tag} name={}>\n{text}\n</{tag}>", serde_json::Value::from(name));
    }
    brief
}
