//! Connectors written in Lua.

mod codec;
mod vm;

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, anyhow, ensure};
use mlua::{LuaString, Value};

use self::vm::{Hooks, Vm, convert};
use super::{builtin::CONNECTORS, lua_error, read_file};
use crate::{
    agent::{AgentEvent, Brief, Codec, Connector, Facts, Inventory, Launch, Parser, ProbeOutput, Registration, Server},
    config::{Dirs, Environment, Settings},
    model::Hash,
    router::{Connectors, Router},
    store::Store,
};

const FUNCTIONS: [&str; 7] = ["launch", "parse", "finish", "inspect", "history", "meters", "register"];

struct LuaConnector {
    hooks: Hooks,
    facts: Facts,
    /// Where a codec of the user's would be.
    own_codec: PathBuf,
    codec: OnceCell<Option<Rc<dyn Codec>>>,
}

impl LuaConnector {
    fn load(vm: &Rc<Vm>, file: &str, text: &[u8], own_codec: PathBuf) -> Result<Self> {
        let (table, owner) = (vm.load(file, text)?, format!("connector `{file}`"));
        let hooks = Hooks { vm: vm.clone(), table: vm.lua.create_table().map_err(lua_error)?, owner };
        // What is left in the table is its facts. `state` may be a list too.
        for name in FUNCTIONS.into_iter().chain(["state"]) {
            let value: Value = table.raw_get(name).map_err(lua_error)?;
            ensure!(value.is_nil() || value.is_function() || name == "state", "`{name}` must be a function");
            hooks.table.raw_set(name, value).and_then(|()| table.raw_remove(name)).map_err(lua_error)?;
        }
        // An empty table counts as absent anywhere else.
        let lists_hosts = table.contains_key("hosts").map_err(lua_error)?;
        let mut facts = Facts { identity: Hash::of(text), ..convert(&Value::Table(table))? };
        (facts.keeps_history, facts.reads_meters) = (hooks.has("history"), hooks.has("meters"));
        facts.hosts = facts.hosts.or(lists_hosts.then(Vec::new));
        facts.signatures.without_events = !hooks.has("parse");
        ensure!(!facts.command.is_empty(), "`command` must list a program and its arguments");
        ensure!(facts.tier.is_none_or(|tier| (1..=3).contains(&tier)), "`tier` must be 1, 2 or 3");
        ensure!(facts.probes.is_empty() != hooks.has("inspect"), "`probes` and `inspect` go together");
        Ok(Self { hooks, facts, own_codec, codec: OnceCell::new() })
    }
}

impl Connector for LuaConnector {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn state(&self, environment: &Environment) -> Result<Vec<String>> {
        let Hooks { vm, table, owner } = &self.hooks;
        match table.raw_get("state").map_err(lua_error)? {
            Value::Function(_) => Ok(self.hooks.ask("state", vm.value(environment)?)?.unwrap_or_default()),
            list => convert(&list).with_context(|| format!("`state` of {owner}")),
        }
    }

    fn launch(&self, brief: &Brief) -> Result<Launch> {
        let vm = &self.hooks.vm;
        let (call, tools) = (vm.value(brief)?, brief.tools.clone().unwrap_or_default());
        let allows = vm.lua.create_function(move |_, name: String| {
            Ok(tools.allow.as_ref().is_none_or(|allowed| allowed.contains(&name)) && !tools.deny.contains(&name))
        });
        // It is inherited, so that the call itself stays plain data, which `json.encode` takes.
        let inherit = |call| vm.inherit(call, vm.lua.create_table_from([("allows", allows?)])?);
        call.as_table().map(inherit).transpose().map_err(lua_error)?;
        Ok(self.hooks.ask("launch", call)?.unwrap_or_default())
    }

    fn parser(&self) -> Result<Option<Parser>> {
        let (hooks, memo) = (self.hooks.clone(), self.hooks.vm.lua.create_table().map_err(lua_error)?);
        let parser = move |line: Option<&[u8]>| match line {
            Some(line) => hooks.ask("parse", (LuaString::wrap(line), &memo)).map(Option::unwrap_or_default),
            None => hooks.ask("finish", &memo).map(Option::unwrap_or_default),
        };
        Ok(self.hooks.has("parse").then(|| Box::new(parser) as Parser))
    }

    fn inspect(&self, outputs: &BTreeMap<String, ProbeOutput>, environment: &Environment) -> Result<Inventory> {
        let arguments = (self.hooks.vm.value(outputs)?, self.hooks.vm.value(environment)?);
        Ok(self.hooks.ask("inspect", arguments)?.unwrap_or_default())
    }

    fn codec(&self) -> Result<Option<Rc<dyn Codec>>> {
        if let Some(loaded) = self.codec.get() {
            return Ok(loaded.clone());
        }
        let built_in = CONNECTORS.get_file(Path::new("codecs").join(self.own_codec.file_name().unwrap_or_default()));
        let source = match self.own_codec.is_file() {
            true => Some((self.own_codec.display().to_string(), read_file(&self.own_codec)?)),
            false => built_in.map(|file| (file.path().display().to_string(), file.contents().to_vec())),
        };
        let loaded = source.map(|(file, text)| codec::load(&self.hooks.vm, &file, &text)).transpose()?;
        Ok(self.codec.get_or_init(|| loaded).clone())
    }

    fn history(&self, session: &str) -> Result<Option<String>> {
        Ok(self.hooks.ask("history", session)?.flatten())
    }

    fn meters(&self, line: &[u8]) -> Result<Vec<AgentEvent>> {
        Ok(self.hooks.ask("meters", LuaString::wrap(line))?.unwrap_or_default())
    }

    fn register(&self, server: &Server, environment: &Environment) -> Result<Option<Registration>> {
        Ok(self.hooks.ask("register", (self.hooks.vm.value(server)?, self.hooks.vm.value(environment)?))?.flatten())
    }
}

/// The built-in connectors and the user's, which replace those of the same name.
pub fn load_connectors(dirs: &Dirs) -> Result<Connectors> {
    let name = |path: &Path| {
        Some(path.file_name()?.to_str()?.strip_suffix(".lua")?.to_owned()).filter(|name| !name.starts_with('.'))
    };
    let mut sources: BTreeMap<_, _> = CONNECTORS
        .files()
        .filter_map(|file| Some((name(file.path())?, (file.path().display().to_string(), file.contents().to_vec()))))
        .collect();
    let own = dirs.config.join("connectors");
    for path in std::fs::read_dir(&own).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if let Some(name) = name(&path) {
            sources.insert(name, (path.display().to_string(), read_file(&path)?));
        }
    }
    let vm = Rc::new(Vm::new().map_err(lua_error)?);
    let load = |(name, (file, text)): (String, (String, Vec<u8>))| {
        let connector = LuaConnector::load(&vm, &file, &text, own.join(format!("codecs/{name}.lua")))
            .map_err(|error| anyhow!("cannot load connector `{file}`: {error:#}"))?;
        Ok((name, Rc::new(connector) as Rc<dyn Connector>))
    };
    sources.into_iter().map(load).collect()
}

pub fn router(settings: &Settings, store: &Store) -> Result<Router> {
    Router::new(&load_connectors(&settings.dirs)?, settings, store)
}
