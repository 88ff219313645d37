//! A workflow in its sandbox, as the machine that the engine drives.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use anyhow::Result;
use mlua::{Function, HookTriggers, Lua, LuaOptions, MultiValue, StdLib, Table, Value, VmState};

use super::{
    MEMORY, Probe,
    builtin::prelude,
    compile,
    host::{self, State},
    lua_error, results, sites,
    watchdog::{Watchdog, too_long},
};
use crate::{
    engine::{Delivery, Host, Order, Script, unseal},
    model::{Allow, Event, Failure, Gate, Kind},
    store::{Program, locked},
};

/// Each part gets the host's table, and what the parts before it returned.
const PRELUDE: [&str; 4] = ["sandbox", "tasks", "api", "patterns"];

/// What a script's VM is given besides the script.
#[derive(Clone)]
pub struct Setting {
    pub host: Host,
    pub workspace: PathBuf,
    /// For a child, its ancestors' gates.
    pub gates: BTreeMap<String, Gate>,
    /// For a library's workflow, the authority that the library declares.
    pub ceiling: Option<Allow>,
}

impl Setting {
    pub fn new(host: &Host, workspace: &Path) -> Self {
        Self { host: host.clone(), workspace: workspace.into(), gates: BTreeMap::new(), ceiling: None }
    }

    /// For a VM whose output is not the user's. `hear` gets each line that it prints after a NUL.
    pub(crate) fn overheard(&self, hear: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        let (mut quiet, observer) = (self.clone(), self.host.observer.clone());
        quiet.host.observer = Arc::new(move |event| match event {
            Event::Print(line) if line.starts_with(b"\0") => hear(&line[1..]),
            Event::Stuck(_) => observer(event),
            _ => {}
        });
        quiet
    }

    pub(crate) fn quiet(&self) -> Self {
        self.overheard(|_| {})
    }
}

pub struct Machine {
    /// The checker asks the sandbox itself what it has.
    pub lua: Lua,
    pub(super) state: Rc<State>,
    /// Taken by the first advance.
    main: Option<Function>,
    begin: Function,
    deliver: Function,
}

impl Machine {
    pub fn new(Setting { host, gates, workspace, .. }: &Setting, program: &Program) -> Result<Self> {
        let libraries = StdLib::COROUTINE | StdLib::MATH | StdLib::STRING | StdLib::TABLE | StdLib::UTF8;
        let lua = Lua::new_with(libraries, LuaOptions::default()).map_err(lua_error)?;
        let main = Some(compile(&lua, &program.script.name, &host.store.get(program.script.hash)?, None)?);
        let (watchdog, program) =
            (Watchdog::start(host.observer.clone()), unseal(program, &host.settings.environment, workspace));
        let state = Rc::new(State {
            host: host.clone(),
            program,
            workspace: workspace.clone(),
            watchdog,
            inner: RefCell::default(),
        });
        state.inner.borrow_mut().gates.clone_from(gates);
        let (begin, deliver) = install(&lua, &state).map_err(lua_error)?;
        Ok(Self { lua, state, main, begin, deliver })
    }

    /// Runs as far as the header, or the first effect.
    pub fn probe(mut self, probe: Probe) -> (Vec<Order>, Probe) {
        if probe.patience.is_some() {
            self.lua.set_memory_limit(MEMORY / 16).expect("the VM has its own allocator");
        }
        self.state.inner.borrow_mut().probe = Some(probe);
        (self.advance(None), self.state.inner.borrow_mut().probe.take().unwrap_or_default())
    }

    pub fn gates(&self) -> BTreeMap<String, Gate> {
        self.state.inner.borrow().gates.clone()
    }

    pub fn know_gate(&self, name: &str, gate: &Gate) {
        self.state.inner.borrow_mut().gates.insert(name.into(), gate.clone());
    }

    fn run(&mut self, delivery: Option<Delivery>) -> Result<()> {
        let watchdog = &self.state.watchdog;
        let Some(Delivery { call, effect, receipt }) = delivery else {
            return watchdog.timed(|| self.begin.call(self.main.take())).map_err(lua_error);
        };
        let name = self.state.answered(call);
        let result = results::result(&self.lua, &self.state.host.store, name, &receipt)?;
        let failure = receipt.failure().map(|failure| results::failure(&self.lua, failure, effect, receipt.kept));
        let failure = failure.transpose().map_err(lua_error)?;
        watchdog.timed(|| self.deliver.call((call, result, failure))).map_err(lua_error)
    }
}

fn install(lua: &Lua, state: &Rc<State>) -> mlua::Result<(Function, Function)> {
    let mut loaded = vec![Value::Table(host::table(lua, state)?)];
    for part in PRELUDE {
        loaded.push(lua.load(prelude(part)).call(MultiValue::from_vec(loaded.clone()))?);
    }
    let state = state.clone();
    lua.set_global_hook(HookTriggers::new().every_nth_instruction(10_000), move |lua, _| {
        let site = sites(lua, 8).next();
        if state.watchdog.has_expired() || state.has_lost_patience() || state.host.halt.is_cancelled() {
            state.trip(Order::End(Err(too_long().at(site.unwrap_or_else(|| state.last_seen())))));
            return Err(mlua::Error::runtime("stopped"));
        }
        site.into_iter().for_each(|site| *locked(&state.watchdog.last_seen) = site);
        Ok(VmState::Continue)
    })?;
    lua.set_memory_limit(MEMORY)?;
    let tasks: Table = lua.unpack(loaded.swap_remove(2))?;
    Ok((tasks.get("begin")?, tasks.get("deliver")?))
}

impl Script for Machine {
    fn advance(&mut self, delivery: Option<Delivery>) -> Vec<Order> {
        if let Err(error) = self.run(delivery) {
            self.state.trip(Order::End(Err(Failure::from_error(error, Kind::HOST).at(self.state.last_seen()))));
        }
        self.state.take_orders()
    }
}
