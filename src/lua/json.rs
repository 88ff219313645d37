//! Between Lua values and JSON, without dropping or inventing anything.

use mlua::{Function, Lua, Table, Value as LuaValue};
use serde_json::{Map, Value};

use crate::model::{excerpt, json_fault};

const DEEPEST: usize = 100;
/// A table that appears twice is written twice, so a small one can stand for a great deal of JSON.
const LARGEST: usize = 256 << 20;
const LONGEST_TEXT: usize = 64 << 20;
/// In memory an object takes some 700 bytes and any other value 32, however short their text.
const MOST_OBJECTS: usize = 1_000_000;
const MOST_VALUES: usize = 8_000_000;
const ARRAY: &str = "swarm.array";

#[derive(Clone, Copy, PartialEq)]
pub enum Leniency {
    None,
    /// Bytes that are not UTF-8 are replaced.
    Text,
    /// Whatever JSON cannot hold is approximated.
    All,
}

/// The metatable that makes an empty table an array.
pub fn array_marker(lua: &Lua) -> mlua::Result<Table> {
    lua.named_registry_value(ARRAY).or_else(|_| {
        let marker = lua.create_table_from([("__array", true)])?;
        lua.set_named_registry_value(ARRAY, &marker).map(|()| marker)
    })
}

pub fn array<T: mlua::IntoLua>(lua: &Lua, items: impl IntoIterator<Item = T>) -> mlua::Result<Table> {
    let list = lua.create_sequence_from(items)?;
    list.set_metatable(Some(array_marker(lua)?)).map(|()| list)
}

pub fn from_lua(value: &LuaValue, leniency: Leniency) -> Result<Value, String> {
    Encoder { leniency, bytes_left: LARGEST, objects: 0 }.value(value, 0)
}

pub fn encode(value: &LuaValue, leniency: Leniency) -> Result<String, String> {
    from_lua(value, leniency).map(|json| json.to_string())
}

struct Encoder {
    leniency: Leniency,
    bytes_left: usize,
    objects: usize,
}

impl Encoder {
    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or_else(|| format!("it would take more than {} MiB", LARGEST >> 20))?;
        Ok(())
    }

    fn unless_lenient(&self, problem: String) -> Result<(), String> {
        if self.leniency == Leniency::All { Ok(()) } else { Err(problem) }
    }

    fn text(&mut self, text: &mlua::LuaString) -> Result<String, String> {
        let bytes = text.as_bytes();
        self.spend(bytes.len())?;
        match self.leniency {
            Leniency::None => String::from_utf8(bytes.to_vec()).map_err(|_| "a string is not UTF-8".into()),
            _ => Ok(String::from_utf8_lossy(&bytes).into()),
        }
    }

    fn value(&mut self, value: &LuaValue, depth: usize) -> Result<Value, String> {
        self.spend(size_of::<Value>())?;
        Ok(match value {
            LuaValue::Nil | LuaValue::LightUserData(_) => Value::Null,
            LuaValue::Boolean(flag) => (*flag).into(),
            LuaValue::Integer(number) => (*number).into(),
            LuaValue::Number(number) if number.is_finite() => (*number).into(),
            LuaValue::Number(number) => self.unless_lenient(format!("JSON has no {number}")).map(|()| Value::Null)?,
            LuaValue::String(text) => self.text(text)?.into(),
            LuaValue::Table(_) if depth == DEEPEST => {
                return Err(format!("it contains itself, or is nested more than {DEEPEST} deep"));
            }
            LuaValue::Table(table) => self.table(table, depth + 1)?,
            other => self.unless_lenient(format!("JSON cannot hold a {}", other.type_name())).map(|()| Value::Null)?,
        })
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<Value, String> {
        let metatable = table.metatable();
        if let Some(load) = metatable.as_ref().and_then(|metatable| metatable.raw_get::<Function>("__load").ok()) {
            load.call::<()>(()).map_err(|error| error.to_string())?;
        }
        let (mut items, mut fields) = (Vec::new(), Map::new());
        for pair in table.pairs::<LuaValue, LuaValue>() {
            let (key, value) = pair.map_err(|error| error.to_string())?;
            let value = self.value(&value, depth)?;
            match key {
                LuaValue::Integer(index) => items.push((index, value)),
                LuaValue::String(name) => drop(fields.insert(self.text(&name)?, value)),
                other => self.unless_lenient(format!("a table has a {} as a key", other.type_name()))?,
            }
        }
        self.objects += usize::from(!fields.is_empty());
        check_count(self.objects, MOST_OBJECTS, "objects")?;
        items.sort_by_key(|item| item.0);
        let dense = items.iter().zip(1..).all(|(item, expected)| item.0 == expected);
        let marked = metatable.is_some_and(|metatable| metatable.raw_get("__array").unwrap_or(false));
        if fields.is_empty() && dense && (marked || !items.is_empty()) {
            return Ok(items.into_iter().map(|item| item.1).collect());
        }
        // A map gives a list with gaps where its function returns nothing.
        let last = items.last().map_or(0, |item| item.0);
        if marked && fields.is_empty() && items.first().is_some_and(|first| first.0 >= 1) {
            self.spend(size_of::<Value>().saturating_mul(last as usize))?;
            let mut list = vec![Value::Null; last as usize];
            items.into_iter().for_each(|(index, value)| list[index as usize - 1] = value);
            return Ok(list.into());
        }
        if !items.is_empty() {
            let problem = match fields.is_empty() {
                true => "a list has a gap; fill it with `swarm.json.null`",
                false => "a table mixes list items and named fields",
            };
            self.unless_lenient(problem.into())?;
            fields.extend(items.into_iter().map(|(index, value)| (format!("[{index}]"), value)));
        }
        Ok(fields.into())
    }
}

/// Lua cannot tell an empty list from an empty object, so the keywords that take a list say which it is.
pub fn schema_from_lua(value: &LuaValue) -> Result<Value, String> {
    let mut schema = from_lua(value, Leniency::None)?;
    mend_schema(&mut schema);
    Ok(schema)
}

/// Makes a list of each empty table that stands for one.
pub fn mend_schema(schema: &mut Value) {
    let is_list = schema["type"] == "array";
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let wants_list = keyword == "required" || (keyword == "default" && is_list);
        if wants_list && value.as_object().is_some_and(Map::is_empty) {
            *value = Value::Array(Vec::new());
        }
        mend_schema(value);
    }
    schema.as_array_mut().into_iter().flatten().for_each(mend_schema);
}

fn check_count(count: usize, most: usize, things: &str) -> Result<(), String> {
    if count > most { Err(format!("it holds more than {most} {things}")) } else { Ok(()) }
}

/// Given each byte of JSON in turn, says whether it is in a string.
fn quotes() -> impl FnMut(u8) -> bool {
    let (mut quoted, mut escaped) = (false, false);
    move |byte| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        quoted
    }
}

pub fn parse(text: &[u8]) -> Result<Value, String> {
    if text.len() > LONGEST_TEXT {
        return Err(format!("it is longer than {} MiB", LONGEST_TEXT >> 20));
    }
    if text.len() > MOST_OBJECTS {
        let mut quoted = quotes();
        let (objects, commas) = text.iter().filter(|byte| !quoted(**byte)).fold((0, 0), |(objects, commas), byte| {
            (objects + usize::from(*byte == b'{'), commas + usize::from(b",[".contains(byte)))
        });
        check_count(objects, MOST_OBJECTS, "objects").and(check_count(commas, MOST_VALUES, "values"))?;
    }
    serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)).map_err(|error| json_fault(&error))
}

/// `null` is nil, so that it is false in a test, except in a list, where nil would cut the list short.
pub fn to_lua(lua: &Lua, value: &Value) -> mlua::Result<LuaValue> {
    Ok(match value {
        Value::Null => LuaValue::Nil,
        Value::Bool(flag) => LuaValue::Boolean(*flag),
        Value::Number(number) if let Some(whole) = number.as_i64() => LuaValue::Integer(whole),
        Value::Number(number) => LuaValue::Number(number.as_f64().unwrap_or(f64::NAN)),
        Value::String(text) => LuaValue::String(lua.create_string(text)?),
        Value::Array(items) => {
            let list = array::<bool>(lua, [])?;
            for item in items {
                list.raw_push(if item.is_null() { LuaValue::NULL } else { to_lua(lua, item)? })?;
            }
            LuaValue::Table(list)
        }
        Value::Object(fields) => {
            let table = lua.create_table_with_capacity(0, fields.len())?;
            fields.iter().try_for_each(|(name, field)| table.raw_set(name.as_str(), to_lua(lua, field)?))?;
            LuaValue::Table(table)
        }
    })
}

/// Also refuses an integer that Lua would have to round. Once parsed, it could not be told from a float.
pub fn parse_exactly(text: &[u8]) -> Result<Value, String> {
    let value = parse(text)?;
    let mut quoted = quotes();
    let words = text.split(|&byte| quoted(byte) || !(byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)));
    let is_integer = |word: &&str| word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let mut integers = words.filter_map(|word| std::str::from_utf8(word).ok()).filter(is_integer);
    let oversized = integers.find(|word| !word.is_empty() && word.parse::<i64>().is_err());
    oversized.map_or(Ok(value), |number| Err(format!("{} is too large for a Lua integer", excerpt(number, 40))))
}
