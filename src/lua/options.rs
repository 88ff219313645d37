//! Reads a script's arguments and option tables, with errors that say what was expected.

use std::{collections::BTreeMap, time::Duration};

use mlua::{Table, Value};

use crate::model::{Body, Bytes, Failure, Globs, Hash, Kind, RelPath, parse_duration, suggest};

pub fn invalid(message: String) -> Failure {
    Kind::INVALID.because(message)
}

pub fn mismatch(what: &str, expected: &str, value: &Value) -> Failure {
    let got = match value {
        Value::Nil => "nil".into(),
        Value::Integer(_) => "a number".into(),
        other => format!("a {}", other.type_name()),
    };
    invalid(format!("{what} must be {expected}, not {got}"))
}

fn pairs(table: &Table) -> impl Iterator<Item = (Value, Value)> {
    table.pairs().flatten()
}

/// `what` names the value in a message.
pub trait FromScript: Sized {
    fn read(value: &Value, what: &str) -> Result<Self, Failure>;
}

/// A table of options, all of whose keys are known.
pub struct Options(Option<Table>);

impl Options {
    pub fn new(value: &Value, owner: &str, known: &[&[&str]]) -> Result<Self, Failure> {
        let table = match value {
            Value::Nil => return Ok(Self(None)),
            Value::Table(table) => table,
            other => return Err(mismatch(&format!("the options of {owner}"), "a table", other)),
        };
        let known = || known.iter().copied().flatten();
        let name = |key: Value| String::read(&key, "").unwrap_or_else(|_| key.type_name().into());
        let names = pairs(table).map(|(key, _)| name(key));
        match names.filter(|name| !known().any(|known| known == name)).min() {
            Some(name) if name.parse::<f64>().is_ok() => {
                Err(invalid(format!("{owner} takes named options, as in {{ name = value }}, not a list")))
            }
            Some(name) => Err(invalid(format!("{owner} has no option `{name}`; {}", suggest(&name, known())))),
            None => Ok(Self(Some(table.clone()))),
        }
    }

    pub fn raw(&self, name: &str) -> Value {
        self.0.as_ref().and_then(|table| table.raw_get(name).ok()).unwrap_or(Value::Nil)
    }

    pub fn get<T: FromScript>(&self, name: &str) -> Result<Option<T>, Failure> {
        let value = self.raw(name);
        (!value.is_nil()).then(|| T::read(&value, &format!("`{name}`"))).transpose()
    }

    pub fn one_of<T: Copy>(&self, name: &str, known: &[(&str, T)]) -> Result<Option<T>, Failure> {
        let Some(word) = self.get::<String>(name)? else { return Ok(None) };
        let unknown =
            || invalid(format!("`{name}` cannot be `{word}`; {}", suggest(&word, known.iter().map(|it| it.0))));
        known.iter().find(|it| it.0 == word).map(|it| Some(it.1)).ok_or_else(unknown)
    }

    pub fn or_default<T: FromScript + Default>(&self, name: &str) -> Result<T, Failure> {
        self.get(name).map(Option::unwrap_or_default)
    }
}

impl FromScript for Value {
    fn read(value: &Value, _: &str) -> Result<Self, Failure> {
        Ok(value.clone())
    }
}

impl FromScript for bool {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        value.as_boolean().ok_or_else(|| mismatch(what, "true or false", value))
    }
}

/// Numbers and agents' results stand for their text, as they do in a concatenation.
impl FromScript for Bytes {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let has = |table: &Table, method| table.metatable().is_some_and(|it| it.contains_key(method).unwrap_or(false));
        match value {
            Value::String(text) => Ok(Self(text.as_bytes().to_vec())),
            Value::Integer(number) => Ok(Self(number.to_string().into())),
            Value::Number(number) => Ok(Self(format!("{number:?}").into())),
            Value::Table(table) if has(table, "__concat") && has(table, "__tostring") => {
                value.to_string().map(|text| Self(text.into())).map_err(|_| mismatch(what, "a string", value))
            }
            _ => Err(mismatch(what, "a string", value)),
        }
    }
}

impl FromScript for String {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        Bytes::read(value, what).map(|bytes| bytes.text().into())
    }
}

impl FromScript for Body {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        match value {
            Value::String(text) => Ok(Self::new(&text.as_bytes())),
            _ => Bytes::read(value, what).map(|bytes| Self::new(&bytes.0)),
        }
    }
}

impl FromScript for RelPath {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        Self::parse(&Bytes::read(value, what)?.0).map_err(|why| Kind::DENIED.because(why))
    }
}

impl FromScript for Hash {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let text = String::read(value, what).map_err(|_| mismatch(what, "a ref", value))?;
        text.parse().map_err(|why| invalid(format!("{what} is not a ref: {why}")))
    }
}

impl FromScript for Duration {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let text = String::read(value, what).map_err(|_| mismatch(what, "seconds, or text such as \"10m\"", value))?;
        parse_duration(&text).map_err(|why| invalid(format!("{what}: {why}")))
    }
}

impl FromScript for Globs {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let globs = Vec::<String>::read(value, what)?;
        if let Some(several) = globs.iter().find(|glob| glob.contains("*, ") || glob.contains("** ")) {
            return Err(invalid(format!("{what}: `{several}` is taken for one glob; give each as an item of a list")));
        }
        Self::parse(&globs).map_err(|why| invalid(format!("{what}: {why}")))
    }
}

/// Lua holds a repeated string once, but each item is copied out of it.
fn check_size(table: &Table, what: &str) -> Result<(), Failure> {
    let texts = pairs(table).filter_map(|(_, item)| Some(item.as_string()?.as_bytes().len()));
    let too_large = || invalid(format!("{what} holds more than 64 MiB of text; pass it in a file"));
    if texts.sum::<usize>() > 64 << 20 { Err(too_large()) } else { Ok(()) }
}

/// One string stands for a list of one.
impl<T: FromScript> FromScript for Vec<T> {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let table = match value {
            Value::String(_) => return T::read(value, what).map(|one| vec![one]),
            Value::Table(table) => table,
            other => return Err(mismatch(what, "a list of strings", other)),
        };
        check_size(table, what)?;
        let keys: Vec<Value> = pairs(table).map(|pair| pair.0).collect();
        let named = keys.iter().filter(|key| !key.is_integer());
        if let Some(name) = named.map(|key| String::read(key, "").unwrap_or_default()).min() {
            let advice = "options go in a table of their own, after it";
            return Err(invalid(format!("{what} must be a plain list, but has a field `{name}`; {advice}")));
        }
        let item = |index| T::read(&table.raw_get(index).unwrap_or(Value::Nil), &format!("item {index} of {what}"));
        (1..=keys.len()).map(item).collect()
    }
}

impl<T: FromScript> FromScript for BTreeMap<String, T> {
    fn read(value: &Value, what: &str) -> Result<Self, Failure> {
        let expected = "a table of names and values, as in { name = value }";
        let table = value.as_table().ok_or_else(|| mismatch(what, expected, value))?;
        check_size(table, what)?;
        let named = pairs(table).map(|(key, value)| Some((key.as_string()?.to_string_lossy(), value)));
        let sorted: BTreeMap<_, _> =
            named.collect::<Option<_>>().ok_or_else(|| invalid(format!("{what} must be {expected}")))?;
        let read =
            |(name, value): (String, Value)| T::read(&value, &format!("`{name}` in {what}")).map(|it| (name, it));
        sorted.into_iter().map(read).collect()
    }
}
