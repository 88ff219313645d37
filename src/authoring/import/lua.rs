//! Writes Lua as a person would lay it out. A spec's text gets in only as a string literal.

use serde_json::Value;

use super::node::{Content, Node};
use crate::model::lua_text::is_identifier;

const WIDTH: usize = 120;

#[derive(Clone)]
pub enum Lua {
    Literal(String),
    Table(Table),
}

#[derive(Clone, Default)]
pub struct Table(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    /// With its `=`.
    key: String,
    value: Lua,
    comment: Option<&'static str>,
}

impl Table {
    pub fn with(mut self, key: &str, value: impl Into<Lua>) -> Self {
        let key = if is_identifier(key) { format!("{key} = ") } else { format!("[{}] = ", quoted(key)) };
        self.0.push(Entry { key, value: value.into(), comment: None });
        self
    }

    pub fn with_some(self, key: &str, value: Option<impl Into<Lua>>) -> Self {
        value.into_iter().fold(self, |table, value| table.with(key, value))
    }

    pub fn with_flag(self, key: &str, flag: bool) -> Self {
        self.with_some(key, flag.then_some(true))
    }

    pub fn with_filled(self, key: &str, table: Self) -> Self {
        self.with_some(key, Some(table).filter(|table| !table.0.is_empty()))
    }

    pub fn item(mut self, value: impl Into<Lua>) -> Self {
        self.0.push(Entry { key: String::new(), value: value.into(), comment: None });
        self
    }

    /// Says something about the last entry.
    pub fn remark(mut self, comment: &'static str) -> Self {
        self.0.last_mut().into_iter().for_each(|entry| entry.comment = Some(comment));
        self
    }

    /// The statement that gives this table to `callee`.
    pub fn passed_to(self, callee: &str) -> String {
        format!("{callee} {}\n", Lua::Table(self).laid_out(0, callee.len() + 1))
    }
}

impl Lua {
    pub fn alone(&self) -> String {
        self.laid_out(0, 0)
    }

    fn on_one_line(&self) -> Option<String> {
        match self {
            Self::Literal(text) => Some(text.clone()).filter(|text| !text.contains('\n')),
            Self::Table(Table(entries)) if entries.is_empty() => Some("{}".into()),
            Self::Table(Table(entries)) => {
                let entry = |entry: &Entry| {
                    Some(format!("{}{}", entry.key, entry.value.on_one_line().filter(|_| entry.comment.is_none())?))
                };
                Some(format!("{{ {} }}", entries.iter().map(entry).collect::<Option<Vec<_>>>()?.join(", ")))
            }
        }
    }

    /// `column` is where it begins.
    fn laid_out(&self, indent: usize, column: usize) -> String {
        let entries = match (self, self.on_one_line()) {
            (Self::Literal(text), _) => return text.clone(),
            (_, Some(line)) if column + line.len() < WIDTH => return line,
            (Self::Table(Table(entries)), _) => entries,
        };
        let line = |Entry { key, value, comment }: &Entry| {
            let comment = comment.map(|comment| format!(" -- {comment}")).unwrap_or_default();
            format!("{:indent$}  {key}{},{comment}\n", "", value.laid_out(indent + 2, indent + 2 + key.len()))
        };
        format!("{{\n{}{:indent$}}}", entries.iter().map(line).collect::<String>(), "")
    }
}

/// Such a character would be lost, or would mislead a reader, if it were written as it is.
fn is_unseen(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn quoted(text: &str) -> String {
    let quote = if text.matches('"').count() > text.matches('\'').count() { '\'' } else { '"' };
    let escape = |c: char| match c {
        '\n' | '\r' | '\t' | '\\' => c.escape_default().to_string(),
        _ if c == quote => format!("\\{c}"),
        _ if is_unseen(c) => c.escape_unicode().to_string(),
        _ => c.into(),
    };
    format!("{quote}{}{quote}", text.chars().map(escape).collect::<String>())
}

/// One of several lines is written as a block.
fn string(text: &str) -> String {
    let is_block = text.trim_end().contains('\n') && text.chars().all(|c| c == '\n' || c == '\t' || !is_unseen(c));
    let closes_early = |level: &&str| format!("{text}]").contains(&format!("]{level}]"));
    let level = ["", "=", "=="].into_iter().find(|level| is_block && !closes_early(level));
    level.map_or_else(|| quoted(text), |level| format!("[{level}[\n{text}]{level}]"))
}

impl<T: Into<Value>> From<T> for Lua {
    fn from(value: T) -> Self {
        match value.into() {
            Value::Null => Self::Literal("swarm.json.null".into()),
            Value::String(text) => Self::Literal(string(&text)),
            Value::Array(items) if items.is_empty() => Self::Literal("swarm.json.array()".into()),
            Value::Array(items) => Table::from_iter(items).into(),
            scalar => Self::Literal(scalar.to_string()),
        }
    }
}

impl From<Table> for Lua {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

impl<T: Into<Lua>> FromIterator<T> for Table {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items.into_iter().fold(Self::default(), Self::item)
    }
}

/// Data, such as an input's default.
impl From<&Node> for Lua {
    fn from(node: &Node) -> Self {
        match &node.content {
            Content::Scalar(value) => value.clone().into(),
            Content::List(items) if items.is_empty() => Value::Array(Vec::new()).into(),
            Content::List(items) => Table::from_iter(items).into(),
            Content::Fields(fields) => {
                fields.iter().fold(Table::default(), |all, field| all.with(field.name(), field)).into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_lua_as_it_was() {
        let brackets = ["]]", "]=]", "]==]", "]", "[[", "="];
        let escaped = ["\"", "'", "\\", "\n", "\r", "\t", "\0", "\u{202e}", "\u{feff}", "\x1b"];
        let others = ["1", "--", "end", "a", " ", "é", "😀", "\\u{41}", "\\z", "\" .. error() .. \""];
        let pieces = [&brackets[..], &escaped, &others].concat();
        let (lua, mut random) = (mlua::Lua::new(), fastrand::Rng::with_seed(7));
        for _ in 0..5000 {
            let text: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let source = Table::default().with(&text, Table::from_iter([text.as_str()])).passed_to("return");
            let table: std::collections::HashMap<String, Vec<String>> = lua.load(&source).eval().expect(&source);
            assert_eq!(table, [(text.clone(), vec![text])].into(), "{source}");
        }
    }
}
