//! Codecs written in Lua; `lua/codec.lua` has their types.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use mlua::LuaString;

use super::vm::{Hooks, Vm};
use crate::{
    agent::{Codec, Reader, Said, Target, Written},
    lua::lua_error,
};

pub fn load(vm: &Rc<Vm>, file: &str, text: &[u8]) -> Result<Rc<dyn Codec>> {
    let owner = format!("codec `{file}`");
    let codec = Hooks { vm: vm.clone(), table: vm.load(file, text).context(format!("cannot load {owner}"))?, owner };
    for needed in ["recognises", "read", "write", "open"] {
        ensure!(codec.has(needed), "{} lacks the function `{needed}`", codec.owner);
    }
    Ok(Rc::new(codec))
}

impl Codec for Hooks {
    fn recognises(&self, start: &[u8]) -> Result<bool> {
        Ok(self.ask("recognises", LuaString::wrap(start))? == Some(true))
    }

    fn is_one_document(&self) -> bool {
        self.table.raw_get("document").unwrap_or(false)
    }

    fn base(&self, first_line: &[u8]) -> Result<Option<(String, u64)>> {
        self.ask("base", LuaString::wrap(first_line))
    }

    fn index(&self) -> Option<String> {
        self.table.raw_get("index").ok()
    }

    fn reader(&self) -> Result<Reader<'_>> {
        let memo = self.vm.lua.create_table().map_err(lua_error)?;
        Ok(Box::new(move |piece| {
            let events: Vec<serde_json::Value> = match piece {
                Some(piece) => self.ask("read", (LuaString::wrap(piece), &memo))?.unwrap_or_else(|| vec![false.into()]),
                None => self.ask("finish", &memo)?.unwrap_or_default(),
            };
            Ok(events.into_iter().map(|event| serde_json::from_value(event).ok()).collect())
        }))
    }

    fn write(&self, events: &[Said], target: &Target) -> Result<Written> {
        Ok(self.ask("write", (self.vm.value(&Said::as_messages(events))?, self.vm.value(target)?))?.unwrap_or_default())
    }

    fn open(&self, id: &str) -> Result<Vec<String>> {
        Ok(self.ask("open", id)?.unwrap_or_default())
    }

    fn export(&self, id: &str) -> Result<Option<Vec<String>>> {
        self.ask("export", id)
    }

    fn import(&self, file: &str) -> Result<Option<Vec<String>>> {
        self.ask("import", file)
    }
}
