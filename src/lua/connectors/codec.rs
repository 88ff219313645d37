//! Codecs written in Lua; `lua/codec.lua` has their types.

use std::rc::Rc;

use anyhow::{Context, Result};
use mlua::{Function, IntoLuaMulti, LuaString, Table};
use serde::de::DeserializeOwned;

use super::vm::{Vm, convert};
use crate::{
    agent::{Codec, Reader, Said, Target, Written},
    lua::errors::lua_error,
};

pub struct LuaCodec {
    vm: Rc<Vm>,
    file: String,
    table: Table,
}

impl LuaCodec {
    pub fn load(vm: &Rc<Vm>, file: String, text: &[u8]) -> Result<Self> {
        let codec = Self {
            vm: vm.clone(),
            table: vm.load(&file, text).with_context(|| format!("cannot load codec `{file}`"))?,
            file,
        };
        for needed in ["recognises", "read", "write", "open"] {
            codec
                .table
                .raw_get::<Function>(needed)
                .ok()
                .with_context(|| format!("codec `{}` lacks the function `{needed}`", codec.file))?;
        }
        Ok(codec)
    }

    /// None if the codec lacks the function, or it returns nil.
    fn ask<T: DeserializeOwned + Default>(&self, name: &str, arguments: impl IntoLuaMulti) -> Result<Option<T>> {
        let Ok(function) = self.table.raw_get::<Function>(name) else { return Ok(None) };
        let answer =
            self.vm.call(&function, arguments).and_then(|value| (!value.is_nil()).then(|| convert(&value)).transpose());
        answer.with_context(|| format!("`{name}` of codec `{}`", self.file))
    }
}

impl Codec for LuaCodec {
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
