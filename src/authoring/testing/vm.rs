//! The VM of a test file. It has no effects of its own, and gives every error its line.

use mlua::{Function, IntoLuaMulti, Lua, LuaOptions, LuaString, StdLib, Table, Value};

use crate::{
    lua::{Leniency, MEMORY, json, sites},
    model::{Failure, Kind, Site},
};

/// How much of a value a failure shows.
const SHOWN: usize = 2000;

pub fn new() -> mlua::Result<Lua> {
    let lua = Lua::new_with(StdLib::MATH | StdLib::STRING | StdLib::TABLE | StdLib::UTF8, LuaOptions::default())?;
    ["dofile", "load", "loadfile"].into_iter().try_for_each(|name| lua.globals().raw_remove(name))?;
    let guard = "local xpcall, locate = xpcall, ...; return function(f, ...) return xpcall(f, locate, ...) end";
    let guard: Function = lua.load(guard).call(lua.create_function(locate)?)?;
    lua.set_named_registry_value("guard", guard)?;
    lua.set_memory_limit(MEMORY)?;
    Ok(lua)
}

/// Calls a function of the test's.
pub fn call(lua: &Lua, function: &Function, argument: impl IntoLuaMulti) -> Result<Value, Failure> {
    let called = || {
        let mut arguments = argument.into_lua_multi(lua)?;
        arguments.push_front(Value::Function(function.clone()));
        lua.named_registry_value::<Function>("guard")?.call::<(bool, Value)>(arguments)
    };
    match called() {
        Ok((true, value)) => Ok(value),
        Ok((false, raised)) => Err(failure_of(&raised)),
        Err(error) => Err(failure_in(&error)),
    }
}

pub fn raise(error: impl Into<anyhow::Error>) -> mlua::Error {
    mlua::Error::external(Failure::from_error(error.into(), Kind::INVALID))
}

/// The innermost line of a test file, or else of a module.
pub fn site(lua: &Lua) -> Site {
    let outside_tests = |site: &Site| site.file.as_ref().is_none_or(|file| !file.ends_with("_test.lua"));
    sites(lua, 200).min_by_key(outside_tests).unwrap_or_default()
}

fn locate(lua: &Lua, raised: Value) -> mlua::Result<Value> {
    let mut failure = failure_of(&raised);
    if failure.site.file.is_none() {
        failure.site = site(lua);
        let position = format!(".lua:{}: ", failure.site.line.unwrap_or_default());
        if let Some((_, rest)) = failure.message.split_once(&position).filter(|(file, _)| !file.contains('\n')) {
            failure.message = rest.into();
        }
    }
    Ok(Value::Error(Box::new(mlua::Error::external(failure))))
}

fn failure_of(raised: &Value) -> Failure {
    match raised {
        Value::Error(error) => failure_in(error),
        Value::String(text) => Kind::SCRIPT.because(text.to_string_lossy()),
        other => Kind::SCRIPT.because(show(other)),
    }
}

fn failure_in(error: &mlua::Error) -> Failure {
    match error {
        mlua::Error::CallbackError { cause, .. } => failure_in(cause),
        other => other.downcast_ref::<Failure>().cloned().unwrap_or_else(|| Kind::SCRIPT.because(other.to_string())),
    }
}

pub fn show(value: &Value) -> String {
    let text = match value {
        Value::Nil | Value::Function(_) => value.type_name().into(),
        _ => json::encode(value, Leniency::All).unwrap_or_else(|_| value.type_name().into()),
    };
    if text.len() > SHOWN { format!("{}…", &text[..text.floor_char_boundary(SHOWN)]) } else { text }
}

pub fn json_module(lua: &Lua) -> mlua::Result<Table> {
    let encode = |_: &Lua, value: Value| json::encode(&value, Leniency::None).map_err(mlua::Error::runtime);
    let decode =
        |lua: &Lua, text: LuaString| json::to_lua(lua, &json::parse(&text.as_bytes()).map_err(mlua::Error::runtime)?);
    let array = |lua: &Lua, list: Option<Vec<Value>>| json::array(lua, list.unwrap_or_default());
    let module = lua.create_table_from([
        ("encode", lua.create_function(encode)?),
        ("decode", lua.create_function(decode)?),
        ("array", lua.create_function(array)?),
    ])?;
    module.raw_set("null", Value::NULL).map(|()| module)
}
