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
use mlua::{Function, IntoLuaMulti, LuaString, Table, Value};
use serde::de::DeserializeOwned;

use self::{
    codec::LuaCodec,
    vm::{Vm, convert},
};
use super::{builtin::CONNECTORS, errors::lua_error, sources::read};
use crate::{
    agent::{AgentEvent, Brief, Codec, Connector, Facts, Inventory, Launch, Parser, ProbeOutput, Registration, Server},
    config::{Dirs, Environment, Settings},
    model::Hash,
    router::Router,
    store::Store,
};

#[derive(Clone)]
struct LuaConnector {
    vm: Rc<Vm>,
    file: String,
    facts: Facts,
    state: Value,
    launch: Option<Function>,
    parse: Option<Function>,
    finish: Option<Function>,
    inspect: Option<Function>,
    history: Option<Function>,
    meters: Option<Function>,
    register: Option<Function>,
    identity: Hash,
    /// Where a codec of the user's would be.
    own_codec: PathBuf,
    codec: OnceCell<Option<Rc<dyn Codec>>>,
}

impl LuaConnector {
    fn load(vm: &Rc<Vm>, file: String, text: &[u8], own_codec: PathBuf) -> Result<Self> {
        let table = vm.load(&file, text)?;
        let take = |name: &str| {
            table.raw_get::<Value>(name).and_then(|value| table.raw_remove(name).map(|()| value)).map_err(lua_error)
        };
        let function = |name: &str| match take(name)? {
            Value::Nil => Ok(None),
            value => value.as_function().cloned().map(Some).with_context(|| format!("`{name}` must be a function")),
        };
        let (state, launch, parse) = (take("state")?, function("launch")?, function("parse")?);
        let (finish, inspect, history, meters) =
            (function("finish")?, function("inspect")?, function("history")?, function("meters")?);
        let register = function("register")?;
        let mut facts: Facts = convert(&Value::Table(table.clone()))?;
        facts.signatures.without_events = parse.is_none();
        ensure!(!facts.command.is_empty(), "`command` must list a program and its arguments");
        ensure!(facts.tier.is_none_or(|tier| (1..=3).contains(&tier)), "`tier` must be 1, 2 or 3");
        ensure!(facts.probes.is_empty() == inspect.is_none(), "`probes` and `inspect` go together");
        Ok(Self {
            vm: vm.clone(),
            file,
            facts,
            state,
            launch,
            parse,
            finish,
            inspect,
            history,
            meters,
            register,
            identity: Hash::of(text),
            own_codec,
            codec: OnceCell::new(),
        })
    }

    /// A function that the connector lacks gives the default.
    fn ask<T: DeserializeOwned + Default>(
        &self,
        name: &str,
        function: Option<&Function>,
        arguments: impl IntoLuaMulti,
    ) -> Result<T> {
        let answer = function.map_or(Ok(T::default()), |function| convert(&self.vm.call(function, arguments)?));
        answer.with_context(|| format!("`{name}` of connector `{}`", self.file))
    }
}

impl Connector for LuaConnector {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn state(&self, environment: &Environment) -> Result<Vec<String>> {
        match &self.state {
            Value::Function(state) => self.ask("state", Some(state), self.vm.value(environment)?),
            list => convert(list).with_context(|| format!("`state` of connector `{}`", self.file)),
        }
    }

    fn launch(&self, brief: &Brief) -> Result<Launch> {
        let (call, tools) = (self.vm.value(brief)?, brief.tools.clone().unwrap_or_default());
        let allows = self.vm.lua.create_function(move |_, name: String| {
            Ok(tools.allow.as_ref().is_none_or(|allowed| allowed.contains(&name)) && !tools.deny.contains(&name))
        });
        // It is inherited, so that the call itself stays plain data, which `json.encode` takes.
        let inherit = |table: &Table| {
            let helpers = self.vm.lua.create_table_from([("allows", allows?)])?;
            table.set_metatable(Some(self.vm.lua.create_table_from([("__index", helpers)])?))
        };
        call.as_table().map(inherit).transpose().map_err(lua_error)?;
        self.ask("launch", self.launch.as_ref(), call)
    }

    fn parser(&self) -> Result<Option<Parser>> {
        let (this, memo) = (self.clone(), self.vm.lua.create_table().map_err(lua_error)?);
        let parser = move |line: Option<&[u8]>| match line {
            Some(line) => this.ask("parse", this.parse.as_ref(), (LuaString::wrap(line), &memo)),
            None => this.ask("finish", this.finish.as_ref(), &memo),
        };
        Ok(self.parse.as_ref().map(|_| Box::new(parser) as Parser))
    }

    fn identity(&self) -> Hash {
        self.identity
    }

    fn inspect(&self, outputs: &BTreeMap<String, ProbeOutput>, environment: &Environment) -> Result<Inventory> {
        self.ask("inspect", self.inspect.as_ref(), (self.vm.value(outputs)?, self.vm.value(environment)?))
    }

    fn codec(&self) -> Result<Option<Rc<dyn Codec>>> {
        if let Some(loaded) = self.codec.get() {
            return Ok(loaded.clone());
        }
        let built_in = CONNECTORS.get_file(Path::new("codecs").join(self.own_codec.file_name().unwrap_or_default()));
        let source = match self.own_codec.is_file() {
            true => Some((self.own_codec.display().to_string(), read(&self.own_codec)?)),
            false => built_in.map(|file| (file.path().display().to_string(), file.contents().to_vec())),
        };
        let loaded = source.map(|(file, text)| LuaCodec::load(&self.vm, file, &text)).transpose()?;
        Ok(self.codec.get_or_init(|| loaded.map(|codec| Rc::new(codec) as Rc<dyn Codec>)).clone())
    }

    fn keeps_history(&self) -> bool {
        self.history.is_some()
    }

    fn history(&self, session: &str) -> Result<Option<String>> {
        self.ask("history", self.history.as_ref(), session)
    }

    fn reads_meters(&self) -> bool {
        self.meters.is_some()
    }

    fn meters(&self, line: &[u8]) -> Result<Vec<AgentEvent>> {
        self.ask("meters", self.meters.as_ref(), LuaString::wrap(line))
    }

    fn register(&self, server: &Server, environment: &Environment) -> Result<Option<Registration>> {
        self.ask("register", self.register.as_ref(), (self.vm.value(server)?, self.vm.value(environment)?))
    }
}

/// The built-in connectors and the user's, which replace those of the same name.
pub fn load_connectors(dirs: &Dirs) -> Result<BTreeMap<String, Rc<dyn Connector>>> {
    let name = |path: &Path| {
        Some(path.file_name()?.to_str()?.strip_suffix(".lua")?.to_owned()).filter(|name| !name.starts_with('.'))
    };
    let mut sources: BTreeMap<_, _> = CONNECTORS
        .files()
        .filter_map(|file| Some((name(file.path())?, (file.path().display().to_string(), file.contents().to_vec()))))
        .collect();
    for path in
        std::fs::read_dir(dirs.config.join("connectors")).into_iter().flatten().flatten().map(|entry| entry.path())
    {
        if let Some(name) = name(&path) {
            sources.insert(name, (path.display().to_string(), read(&path)?));
        }
    }
    let vm = Rc::new(Vm::new().map_err(lua_error)?);
    let load = |(name, (file, text)): (String, (String, Vec<u8>))| {
        let connector =
            LuaConnector::load(&vm, file.clone(), &text, dirs.config.join(format!("connectors/codecs/{name}.lua")))
                .map_err(|error| anyhow!("cannot load connector `{file}`: {error:#}"))?;
        Ok((name, Rc::new(connector) as Rc<dyn Connector>))
    };
    sources.into_iter().map(load).collect()
}

pub fn router(settings: &Settings, store: &Store) -> Result<Router> {
    Router::new(&load_connectors(&settings.dirs)?, settings, store)
}
