//! The functions that the prelude calls; `lua/prelude/host.lua` has their types.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
};

use mlua::{FromLuaMulti, Function, IntoLua, IntoLuaMulti, Lua, LuaString, MultiValue, Table, Value, Variadic};

use super::{
    FromScript, Leniency, MEMORY, compile, find_module,
    inputs::{Invented, read_inputs},
    invalid, json, out_of_memory, read_call, read_header, reference, results,
    watchdog::Watchdog,
};
use crate::{
    engine::{CallId, Host, Order, TaskId},
    model::{Bytes, Event, Failure, Gate, Hash, Kind, Project, Site, list, suggest},
    store::{Program, locked},
    workspace::{patch, read_project},
};

pub struct State {
    pub host: Host,
    pub program: Program,
    pub workspace: PathBuf,
    pub watchdog: Arc<Watchdog>,
    pub inner: RefCell<Inner>,
}

#[derive(Default)]
pub struct Inner {
    orders: Vec<Order>,
    /// How the script ends, whatever it does from here on.
    tripped: Option<Order>,
    /// How much of the header is behind us: none, the inputs, or all.
    stage: u8,
    inputs_read: bool,
    pub gates: BTreeMap<String, Gate>,
    last_call: CallId,
    /// Each open call's name, and the bytes that it holds outside Lua's memory.
    open: HashMap<CallId, (&'static str, usize)>,
    held_bytes: usize,
    pub probe: Option<Probe>,
}

/// Makes a script stop once its header is known.
#[derive(Default)]
pub struct Probe {
    /// How many more times the VM's hook may let it go on.
    pub patience: Option<u32>,
    /// Set to have required inputs made up.
    pub invented: Option<Invented>,
}

pub const HEADER_ORDER: &str =
    "`swarm.inputs` and then `swarm.workflow` come once each, before any effect; move this call up";

impl State {
    pub fn trip(&self, end: Order) {
        self.inner.borrow_mut().tripped.get_or_insert(end);
    }

    /// Counts a call of the VM's hook.
    pub fn has_lost_patience(&self) -> bool {
        let mut inner = self.inner.borrow_mut();
        inner.probe.as_mut().and_then(|probe| probe.patience.as_mut()).is_some_and(|left| {
            *left = left.saturating_sub(1);
            *left == 0
        })
    }

    pub fn last_seen(&self) -> Site {
        let seen = locked(&self.watchdog.last_seen).clone();
        Site { file: seen.file.or_else(|| Some(self.program.script.name.clone())), ..seen }
    }

    pub fn take_orders(&self) -> Vec<Order> {
        let mut inner = self.inner.borrow_mut();
        let mut orders = std::mem::take(&mut inner.orders);
        let failed = !matches!(inner.tripped, None | Some(Order::End(Ok(_))))
            || matches!(orders.last(), Some(Order::End(Err(_))));
        if !std::mem::replace(&mut inner.inputs_read, true) && self.program.given_inputs().next().is_some() && !failed {
            let message = format!("the script declares no inputs, but was given {}", list(self.program.given_inputs()));
            inner.tripped = Some(Order::Refuse(invalid(message).at(self.last_seen())));
        }
        orders.extend(inner.tripped.take());
        orders
    }

    /// Forgets a call that is being answered, and gives its name.
    pub fn answered(&self, call: CallId) -> &'static str {
        let mut inner = self.inner.borrow_mut();
        let (name, bytes) = inner.open.remove(&call).unwrap_or_default();
        inner.held_bytes -= bytes;
        name
    }

    fn order(&self, order: Order) {
        self.inner.borrow_mut().orders.push(order);
    }

    fn open_call(&self, name: &'static str, bytes: usize, order: impl FnOnce(CallId) -> Order) -> CallId {
        let mut inner = self.inner.borrow_mut();
        let id = inner.last_call + 1;
        (inner.last_call, inner.stage, inner.held_bytes) = (id, 2, inner.held_bytes + bytes);
        inner.open.insert(id, (name, bytes));
        inner.orders.push(order(id));
        if inner.held_bytes > MEMORY {
            inner.tripped.get_or_insert(Order::End(Err(out_of_memory().at(self.last_seen()))));
        }
        id
    }

    /// A mistake in the header refuses the whole script, and cannot be caught.
    fn header_part<T>(&self, stage: u8, site: Site, read: impl FnOnce(Site) -> Result<T, Failure>) -> Option<T> {
        let late = std::mem::replace(&mut self.inner.borrow_mut().stage, stage) >= stage;
        let result = if late { Err(invalid(HEADER_ORDER.into())) } else { read(site.clone()) };
        result.map_err(|failure| self.trip(Order::Refuse(failure.at(site)))).ok()
    }

    fn module(&self, lua: &Lua, name: &Value) -> Result<Function, Failure> {
        let name = String::read(name, "the argument of `require`")?;
        let found = match self.program.modules.get(&name) {
            Some(source) => self.host.store.get(source.hash).map(|text| (source.clone(), text)),
            None => find_module(&self.program.script, &name, &self.host.store)
                .inspect(|found| self.order(Order::Module(name, found.0.clone()))),
        };
        let (source, text) = found.map_err(|error| Failure::from_error(error, Kind::INVALID))?;
        compile(lua, &source.name, &text, None)
    }

    fn reference(&self) -> anyhow::Result<Vec<u8>> {
        let text = self.program.reference.map_or_else(|| self.host.store.put(reference().as_bytes()), Ok)?;
        self.order(Order::Reference(text));
        self.host.store.get(text)
    }

    /// A blob that a result refers to must be there, so a failure here ends the script.
    fn load(&self, lua: &Lua, read: impl FnOnce() -> anyhow::Result<Vec<u8>>) -> mlua::Result<LuaString> {
        let bytes = read().map_err(|error| {
            self.trip(Order::End(Err(Kind::HOST.because(format!("{error:#}")))));
            mlua::Error::runtime("stopped")
        });
        lua.create_string(bytes?)
    }

    fn finish(&self, value: &Value, failure: Option<Table>) -> Result<serde_json::Value, Failure> {
        let Some(raised) = failure else {
            let unfit = |why| Kind::SCRIPT.because(format!("the script's result cannot be written as JSON: {why}"));
            return json::from_lua(value, Leniency::Text).map_err(|why| unfit(why).at(self.last_seen()));
        };
        let text = |field: &str| String::read(&raised.raw_get(field).unwrap_or(Value::Nil), "").ok();
        let kind = text("kind").map_or(Kind::SCRIPT, |kind| Kind(kind.into()));
        let site = Site { file: text("file"), line: raised.raw_get("line").ok() };
        Err(kind.because(text("message").unwrap_or_else(|| "an error was raised with no message".into())).at(site))
    }
}

/// Lua's way to fail without raising: nil, and then the failure.
fn either(lua: &Lua, result: Result<impl IntoLua, Failure>) -> mlua::Result<MultiValue> {
    match result {
        Ok(value) => value.into_lua_multi(lua),
        Err(failure) => (Value::Nil, results::failure(lua, &failure, None, None)?).into_lua_multi(lua),
    }
}

/// Short text is its own name. Anything else, or text that could pass for a hash, is named by its hash.
fn fingerprint(value: &Value) -> Result<String, Failure> {
    let json = json::from_lua(value, Leniency::All)
        .map_err(|why| invalid(format!("this item cannot name its task, as {why}; pass `key`")))?;
    Ok(match json {
        serde_json::Value::String(text) if (1..=80).contains(&text.len()) && !text.starts_with('#') => text,
        serde_json::Value::Number(number) => number.to_string(),
        other => format!("#{}", Hash::of(other.to_string().as_bytes()).short()),
    })
}

struct Builder<'a> {
    lua: &'a Lua,
    state: &'a Rc<State>,
    table: Table,
}

impl Builder<'_> {
    fn add<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        body: impl Fn(&Lua, &State, A) -> mlua::Result<R> + 'static,
    ) -> mlua::Result<()> {
        let state = self.state.clone();
        self.table.raw_set(name, self.lua.create_function(move |lua, arguments| body(lua, &state, arguments))?)
    }

    /// For a function that cannot fail, and gives nothing.
    fn add_action<A: FromLuaMulti>(&self, name: &str, act: impl Fn(&State, A) + 'static) -> mlua::Result<()> {
        self.add(name, move |_, state, arguments| {
            act(state, arguments);
            Ok(())
        })
    }

    fn add_order<A: FromLuaMulti>(&self, name: &str, order: impl Fn(&State, A) -> Order + 'static) -> mlua::Result<()> {
        self.add_action(name, move |state, arguments| state.order(order(state, arguments)))
    }

    fn add_output(&self, name: &str, event: impl Fn(Vec<u8>) -> Event + 'static) -> mlua::Result<()> {
        self.add_action(name, move |state, text: LuaString| {
            state.host.tell(event(state.host.masks().redact(&text.as_bytes())))
        })
    }
}

pub fn table(lua: &Lua, state: &Rc<State>) -> mlua::Result<Table> {
    let host = Builder { lua, state, table: lua.create_table()? };
    for name in ["keep_caller", "site", "exhausted_at", "marked"] {
        host.table.raw_set(name, lua.named_registry_value::<Function>(&format!("swarm.{name}"))?)?;
    }
    host.add("tripped", |_, state, ()| Ok(state.inner.borrow().tripped.is_some()))?;
    host.add_action("mark", |state, (file, line)| *locked(&state.watchdog.last_seen) = Site { file, line })?;
    host.add_action("out_of_memory", |state, (file, line)| {
        state.trip(Order::End(Err(out_of_memory().at(Site { file, line }))))
    })?;
    add_header(&host)?;
    add_tasks(&host)?;
    add_data(&host)?;
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    host.add_output("print", Event::Print)?;
    host.add_output("log", move |bytes| Event::Log(text(bytes)))?;
    host.add_output("phase", move |bytes| Event::Phase(text(bytes)))?;
    Ok(host.table)
}

fn add_header(host: &Builder) -> mlua::Result<()> {
    host.add("inputs", |lua, state, (declared, file, line): (Value, _, _)| {
        state.inner.borrow_mut().inputs_read = true;
        let mut invented = state.inner.borrow().probe.as_ref().and_then(|probe| probe.invented.clone());
        let values =
            state.header_part(1, Site { file, line }, |_| read_inputs(&declared, &state.program, &mut invented));
        if let Some(probe) = state.inner.borrow_mut().probe.as_mut().filter(|_| values.is_some()) {
            probe.invented = invented;
        }
        values.map(|values| json::to_lua(lua, &values)).transpose()
    })?;
    host.add("workflow", |_, state, (declared, file, line): (Value, _, _)| {
        Ok(state.header_part(2, Site { file, line }, |site| read_header(&declared, site)).map(|header| {
            state.inner.borrow_mut().gates.extend(header.gates.clone());
            state.order(Order::Header(Box::new(header)));
            let goes_on = state.inner.borrow().probe.is_none();
            if !goes_on {
                state.trip(Order::End(Ok(serde_json::Value::Null)));
            }
            goes_on
        }))
    })?;
    host.add("module", |lua, state, name: Value| either(lua, state.module(lua, &name)))
}

fn add_tasks(host: &Builder) -> mlua::Result<()> {
    host.add_order("fork", |_, (task, parent, key, isolated)| Order::Fork { task, parent, key, isolated })?;
    host.add_order("join", |_, (task, child)| Order::Join { task, child })?;
    host.add_order("cancel", |_, call| Order::Cancel(call))?;
    host.add_order("finish", |state, (value, failure): (Value, _)| Order::End(state.finish(&value, failure)))?;
    host.add("seal", |_, state, isolate| Ok(state.open_call("seal", 0, |id| Order::Seal { id, isolate })))?;
    type Arguments =
        (LuaString, TaskId, Option<LuaString>, Option<String>, Option<u32>, Option<TaskId>, Value, Variadic<Value>);
    host.add("call", |lua, state, (name, task, phase, file, line, isolate, options, subjects): Arguments| {
        let gates = if name == "gate" { state.inner.borrow().gates.clone() } else { BTreeMap::new() };
        let id = read_call(&name.to_str()?, &options, &subjects, &gates).map(|mut call| {
            (call.phase, call.site) = (phase.map(|phase| phase.to_string_lossy()), Site { file, line });
            locked(&state.watchdog.last_seen).clone_from(&call.site);
            let kind = if call.request.is_external() { "exec" } else { call.request.kind().name() };
            let bytes = call.request.bodies().iter().map(|body| body.bytes.len()).sum();
            state.open_call(kind, bytes, |id| Order::Call { id, task, call: Box::new(call), isolate })
        });
        either(lua, id)
    })
}

fn add_data(host: &Builder) -> mlua::Result<()> {
    host.table.raw_set("array", json::array_marker(host.lua)?)?;
    host.table.raw_set("null", Value::NULL)?;
    host.add("suggest", |_, _, (unknown, known): (LuaString, Vec<Value>)| {
        let known = known.iter().filter_map(|name| Some(name.as_string()?.to_string_lossy()));
        Ok(suggest(&unknown.to_string_lossy(), known))
    })?;
    host.add("reference", |lua, state, ()| state.load(lua, || state.reference()))?;
    host.add("project", |lua, state, ()| {
        let project = state.program.project.clone().map_or_else(|| read_project(&state.workspace), Ok);
        let Project { check, sources, .. } = match project {
            Ok(project) => project,
            Err(error) => return either(lua, Err::<Value, _>(invalid(format!("{error:#}")))),
        };
        let table = lua.create_table_from([("sources", json::array(lua, sources)?)])?;
        table.raw_set("check", check).and_then(|()| table.into_lua_multi(lua))
    })?;
    host.add("fingerprint", |lua, _, value: Value| either(lua, fingerprint(&value)))?;
    host.add("encode", |lua, _, value: Value| {
        let unfit = |why| invalid(format!("cannot encode as JSON: {why}"));
        either(lua, json::encode(&value, Leniency::None).map_err(unfit))
    })?;
    host.add("decode", |lua, _, text: Value| {
        let unfit = |why| invalid(format!("cannot decode as JSON: {why}"));
        let text = Bytes::read(&text, "the argument of `swarm.json.decode`");
        match text.and_then(|text| json::parse_exactly(&text.0).map_err(unfit)) {
            Ok(value) => json::to_lua(lua, &value)?.into_lua_multi(lua),
            Err(failure) => either(lua, Err::<Value, _>(failure)),
        }
    })?;
    host.add("blob", |lua, state, blob: String| {
        state.load(lua, || state.host.store.get(blob.parse().map_err(anyhow::Error::msg)?))
    })?;
    host.add("diff", |lua, state, change: String| {
        state.load(lua, || {
            let (store, mut text) = (&state.host.store, Vec::new());
            patch(&store.get_change(change.parse().map_err(anyhow::Error::msg)?)?, store, &mut text)?;
            Ok(state.host.masks().redact(&text))
        })
    })
}
