//! A part of a spec, and ways to read it whose errors name the field and its line.

use std::{collections::HashSet, fmt::Display};

use serde_json::Value;

use crate::model::{Failure, Kind, RelPath, Site, parse_duration, suggest};

pub type Read<T> = Result<T, Failure>;

pub struct Node {
    /// Of the field that it is, or is an item of.
    pub name: Option<String>,
    pub line: u32,
    pub content: Content,
}

pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Fields(Vec<Node>),
}

impl Node {
    pub fn field_of(name: String, line: u32, mut content: Content) -> Self {
        if let Content::List(items) = &mut content {
            items.iter_mut().for_each(|item| item.name = Some(name.clone()));
        }
        Self { name: Some(name), line, content }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn error(&self, message: String) -> Failure {
        Kind::INVALID.because(message).at(Site { file: None, line: Some(self.line) })
    }

    /// `problem` goes on from the field's name.
    pub fn fault(&self, problem: impl Display) -> Failure {
        let subject = self.name.as_ref().map_or("the file".into(), |name| format!("`{name}`"));
        self.error(format!("{subject} {problem}"))
    }

    /// One that is null is absent.
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Content::Fields(fields) = &self.content else { return None };
        fields.iter().find(|field| field.name() == name && !matches!(field.content, Content::Scalar(Value::Null)))
    }

    pub fn get<'a, T>(&'a self, name: &str, read: impl FnOnce(&'a Self) -> Read<T>) -> Read<Option<T>> {
        self.field(name).map(read).transpose()
    }

    pub fn refuse_if(&self, name: &str, is_wrong: fn(&Self) -> Read<bool>, problem: &str) -> Read<()> {
        self.get(name, |field| if is_wrong(field)? { Err(field.fault(problem)) } else { Ok(()) }).map(drop)
    }

    pub fn need(&self, owner: &str, name: &str) -> Read<&Self> {
        self.field(name).ok_or_else(|| self.lacks(owner, &format!("`{name}`")))
    }

    pub fn lacks(&self, owner: &str, what: &str) -> Failure {
        self.error(format!("{owner} needs {what}"))
    }

    pub fn fields(&self) -> Read<&[Self]> {
        let Content::Fields(fields) = &self.content else { return Err(self.fault("must hold named fields")) };
        let mut seen = HashSet::new();
        let repeated = fields.iter().find(|field| !seen.insert(field.name()));
        repeated.map_or(Ok(fields), |twice| Err(twice.fault("is given twice")))
    }

    pub fn only(&self, owner: &str, known: &[&[&str]]) -> Read<&Self> {
        let known = known.concat();
        match self.fields()?.iter().find(|field| !known.contains(&field.name())) {
            Some(field) => Err(field.fault(format!("is not a field of {owner}; {}", suggest(field.name(), known)))),
            None => Ok(self),
        }
    }

    /// One value stands for a list of one.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn some_items(&self) -> Read<&[Self]> {
        Some(self.items()).filter(|items| !items.is_empty()).ok_or_else(|| self.fault("is empty"))
    }

    pub fn scalar(&self) -> Option<String> {
        match &self.content {
            Content::Scalar(Value::String(text)) => Some(text.clone()),
            Content::Scalar(value @ (Value::Number(_) | Value::Bool(_))) => Some(value.to_string()),
            _ => None,
        }
    }

    pub fn text(&self) -> Read<String> {
        // `1.10` would come back as `1.1`.
        let is_float = matches!(&self.content, Content::Scalar(value) if value.is_f64());
        let text = self.scalar().filter(|_| !is_float).ok_or_else(|| self.fault("must be text; put it in quotes"))?;
        if text.trim().is_empty() { Err(self.fault("is empty")) } else { Ok(text) }
    }

    pub fn texts(&self) -> Read<Vec<String>> {
        self.items().iter().map(Self::text).collect()
    }

    pub fn one_of(&self, choices: &[&'static str]) -> Read<&'static str> {
        let word = self.text()?;
        let found = choices.iter().find(|choice| **choice == word).copied();
        found.ok_or_else(|| self.fault(format!("cannot be `{word}`; {}", suggest(&word, choices))))
    }

    pub fn flag(&self) -> Read<bool> {
        match self.scalar().unwrap_or_default().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.fault("must be true or false")),
        }
    }

    pub fn whole(&self, least: u32) -> Read<u32> {
        let number = self.scalar().and_then(|text| text.parse::<f64>().ok());
        let whole = number.filter(|number| number.fract() == 0.0 && (f64::from(least)..=1e9).contains(number));
        whole.map(|number| number as u32).ok_or_else(|| self.fault(format!("must be a whole number from {least}")))
    }

    /// In one spelling, however it was written.
    pub fn duration(&self) -> Read<String> {
        let duration = parse_duration(&self.scalar().unwrap_or_default());
        let millis = duration.map_err(|why| self.fault(format!("is wrong: {why}")))?.as_millis();
        let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        let unit = units.into_iter().find(|(size, _)| millis > 0 && millis % size == 0);
        unit.map(|(size, unit)| format!("{}{unit}", millis / size)).ok_or_else(|| self.fault("must be more than zero"))
    }

    pub fn path(&self) -> Read<RelPath> {
        RelPath::parse(self.text()?.as_bytes()).map_err(|why| self.fault(format!("is wrong: {why}")))
    }

    /// The glob for all that is in the folder that it names.
    pub fn all_below(&self) -> Read<String> {
        let folder = self.path()?;
        match folder.to_string() {
            _ if folder.is_root() => Ok("**".into()),
            name if name.starts_with('!') || name.contains(['*', '?', '{', '\\']) => {
                Err(self.fault("would be read as a pattern, so writes cannot be held to it"))
            }
            name => Ok(format!("{name}/**")),
        }
    }

    /// `marks` are what it may hold after its first letter or digit, besides more of those.
    pub fn id(&self, marks: &str) -> Read<String> {
        let id = self.text()?;
        let fits = |(index, c): (usize, char)| c.is_ascii_alphanumeric() || (index > 0 && marks.contains(c));
        if id.len() > 100 || id.contains("..") || !id.char_indices().all(fits) {
            return Err(self.fault(format!("cannot be `{id}`; use up to 100 letters, digits and any of `{marks}`")));
        }
        Ok(id)
    }
}
