//! Writing names and strings as Lua source.

const KEYWORDS: &str =
    "and break do else elseif end false for function goto if in local nil not or repeat return then true until while";

pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !KEYWORDS.split(' ').any(|keyword| keyword == name)
}

/// A Lua string that is exactly `bytes`, on one line.
pub fn quote(bytes: impl AsRef<[u8]>) -> String {
    let escaped = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:03}")).collect::<String>();
    let mut quoted = String::from('"');
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' | '\n' | '\t' => quoted.extend(c.escape_default()),
                _ if c.is_control() => quoted += &escaped(c.to_string().as_bytes()),
                _ => quoted.push(c),
            }
        }
        quoted += &escaped(chunk.invalid());
    }
    quoted + "\""
}

pub fn quote_list<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> String {
    format!("{{ {} }}", items.into_iter().map(quote).collect::<Vec<_>>().join(", "))
}
