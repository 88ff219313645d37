//! The VM that connectors and codecs share. It has no effects.

use std::{cell::Cell, rc::Rc};

use anyhow::{Context, Result, anyhow};
use mlua::{Function, HookTriggers, IntoLuaMulti, Lua, LuaOptions, LuaString, StdLib, Table, Value, VmState};
use serde::de::DeserializeOwned;

use crate::lua::{Leniency, MEMORY, compile, json, lua_error};

/// Millions of instructions that one call may take.
const FUEL: u32 = 200;

pub struct Vm {
    pub lua: Lua,
    fuel: Rc<Cell<u32>>,
}

impl Vm {
    pub fn new() -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::MATH | StdLib::STRING | StdLib::TABLE | StdLib::UTF8, LuaOptions::default())?;
        for name in ["collectgarbage", "dofile", "load", "loadfile", "pcall", "print", "xpcall"] {
            lua.globals().raw_remove(name)?;
        }
        let encode = |_: &Lua, value: Value| json::encode(&value, Leniency::Text).map_err(mlua::Error::runtime);
        let decode = |lua: &Lua, text: LuaString| {
            let text = text.as_bytes();
            json::to_lua(lua, &json::parse(&text).or_else(|_| json::parse(&well_formed(&text))).unwrap_or_default())
        };
        let functions = [("encode", lua.create_function(encode)?), ("decode", lua.create_function(decode)?)];
        lua.globals().raw_set("json", lua.create_table_from(functions)?)?;
        let fuel = Rc::new(Cell::new(FUEL));
        let left = fuel.clone();
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(1_000_000), move |_, _| {
            left.set(left.get().checked_sub(1).ok_or_else(|| {
                mlua::Error::runtime(format!("it runs over {FUEL} million instructions; look for an endless loop"))
            })?);
            Ok(VmState::Continue)
        })?;
        lua.set_memory_limit(MEMORY)?;
        Ok(Self { lua, fuel })
    }

    /// Runs a file with globals of its own, and gives the table that it returns.
    pub fn load(&self, file: &str, text: &[u8]) -> Result<Table> {
        let globals = self.lua.create_table().map_err(lua_error)?;
        self.inherit(&globals, self.lua.globals()).map_err(lua_error)?;
        let returned = self.call(&compile(&self.lua, file, text, Some(globals))?, ())?;
        returned.as_table().cloned().context("it must return a table")
    }

    pub fn inherit(&self, table: &Table, from: Table) -> mlua::Result<()> {
        table.set_metatable(Some(self.lua.create_table_from([("__index", from)])?))
    }

    fn call(&self, function: &Function, arguments: impl IntoLuaMulti) -> Result<Value> {
        self.fuel.set(FUEL);
        function.call(arguments).map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or_default()))
    }

    pub fn value(&self, value: &impl serde::Serialize) -> Result<Value> {
        json::to_lua(&self.lua, &serde_json::to_value(value)?).map_err(lua_error)
    }
}

/// The functions of a connector or a codec.
#[derive(Clone)]
pub struct Hooks {
    pub vm: Rc<Vm>,
    pub table: Table,
    /// What messages call their file.
    pub owner: String,
}

impl Hooks {
    pub fn has(&self, name: &str) -> bool {
        self.table.raw_get::<Function>(name).is_ok()
    }

    /// None if there is no such function, or it returns nil.
    pub fn ask<T: DeserializeOwned + Default>(&self, name: &str, arguments: impl IntoLuaMulti) -> Result<Option<T>> {
        let Ok(Some(function)) = self.table.raw_get::<Option<Function>>(name) else { return Ok(None) };
        let answer = self.vm.call(&function, arguments).and_then(|it| (!it.is_nil()).then(|| convert(&it)).transpose());
        answer.with_context(|| format!("`{name}` of {}", self.owner))
    }
}

/// Puts U+FFFD for each half of a character in JSON. JavaScript writes one as an escape when it has cut a string there.
fn well_formed(json: &[u8]) -> Vec<u8> {
    let (mut json, mut at) = (String::from_utf8_lossy(json).into_owned().into_bytes(), 0);
    let unit = |json: &[u8], at: usize| {
        u16::from_str_radix(str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok()
    };
    while let Some(skipped) = json.iter().skip(at).position(|byte| *byte == b'\\') {
        at += skipped;
        match (unit(&json, at), unit(&json, at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => at += 6,
            (Some(0xD800..0xE000), _) => json[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
        at += 2;
    }
    json
}

/// Lua cannot say whether an empty table is a list or a map, so it is read as absent.
pub fn convert<T: DeserializeOwned + Default>(value: &Value) -> Result<T> {
    fn prune(json: &mut serde_json::Value) -> bool {
        json.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| prune(field)));
        !(json.is_null() || json.as_object().is_some_and(serde_json::Map::is_empty))
    }
    let mut json = json::from_lua(value, Leniency::All).map_err(anyhow::Error::msg)?;
    Ok(if prune(&mut json) { serde_json::from_value(json)? } else { T::default() })
}
