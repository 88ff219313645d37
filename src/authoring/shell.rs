//! Asks `std.shell` about a shell line, so that swarm has one reading of the shell's syntax.

use mlua::{Function, IntoLua, Lua, LuaOptions, StdLib, Table, Value};

use crate::lua::builtin::standard_module;

fn require(lua: &Lua, name: String) -> mlua::Result<Value> {
    lua.load(name.strip_prefix("std.").and_then(standard_module).unwrap_or_default()).eval()
}

/// None also if the function raises, as it does for what is not a shell line.
fn ask(module: &str, function: &str, argument: impl IntoLua) -> Option<String> {
    let lua = Lua::new_with(StdLib::MATH | StdLib::STRING | StdLib::TABLE, LuaOptions::default()).ok()?;
    lua.globals().set("require", lua.create_function(require).ok()?).ok()?;
    let module: Table = lua.unpack(require(&lua, module.into()).ok()?).ok()?;
    module.get::<Function>(function).ok()?.call(argument).ok()?
}

/// Where in its line a command could fail and leave `argv` passing.
pub fn hidden_failure(argv: Vec<String>) -> Option<String> {
    argv.iter().any(|word| word.ends_with("sh")).then(|| ask("std.shell.lint", "hidden_failure", argv))?
}

/// Whether `sh -e` notices every failure in the line as it stands.
pub fn is_strict(line: &str) -> bool {
    ask("std.shell", "strict", line).is_some_and(|strict| strict == line)
}
