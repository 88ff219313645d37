//! One test file: what `swarm.test` does, and the running of its cases.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use mlua::{FromLuaMulti, Function, HookTriggers, IntoLuaMulti, Lua, LuaString, Table, Value, Variadic, VmState};

use super::{
    Selection, Tested,
    refusal::Refusal,
    sandbox::{OPTIONS, Sandbox, Workflow},
    shown, vm,
};
use crate::{
    authoring::{ScriptSource, find_workflow},
    engine::Host,
    lua::{
        errors::lua_error,
        options::Options,
        sources::{compile, find_module, read},
    },
    model::{Bytes, Failure, Kind, Site, show_duration},
    store::Source,
};

const PRELUDE: &str = include_str!("../../../lua/prelude/testing.lua");

struct Suite {
    host: Host,
    workspace: PathBuf,
    path: PathBuf,
    timeout: Duration,
    /// When the current case began. None while the file loads.
    began: Cell<Option<Instant>>,
    deadline: Cell<Instant>,
    cases: RefCell<Vec<(String, Function, Site)>>,
    /// The current case's runs, each with the sandbox that a resume needs.
    runs: RefCell<Vec<(Table, Rc<Sandbox>)>>,
    refusals: RefCell<Vec<Refusal>>,
    printed: RefCell<String>,
    last_run: RefCell<String>,
}

pub fn run_file(host: &Host, selection: &Selection, path: &Path, each: &mut dyn FnMut(Tested)) -> Result<()> {
    let (began, cases, runs, refusals, printed, last_run) = Default::default();
    let (host, workspace, timeout) = (host.clone(), selection.workspace.clone(), selection.timeout);
    let (file, deadline) = (shown(path, &workspace), Cell::new(Instant::now() + timeout));
    let suite = Rc::new(Suite {
        host,
        workspace,
        path: path.into(),
        timeout,
        began,
        deadline,
        cases,
        runs,
        refusals,
        printed,
        last_run,
    });
    let lua = vm::new().map_err(lua_error)?;
    suite.install(&lua).map_err(lua_error)?;
    if let Err(error) = suite.load(&lua, &file) {
        let error = Some(Failure::from_error(error, Kind::SCRIPT));
        each(Tested { file, name: "(the file)".into(), error, output: suite.finish(), ..Tested::default() });
        return Ok(());
    }
    for (name, body, site) in suite.cases.take() {
        if !name.contains(&selection.filter) && !file.contains(&selection.filter) {
            continue;
        }
        let began = Instant::now();
        suite.began.set(Some(began));
        suite.deadline.set(began + timeout);
        let located = |failure: Failure| if failure.site.file.is_some() { failure } else { failure.at(site) };
        let error = vm::call(&lua, &body, ()).err().or_else(|| suite.unnoticed_refusal()).map(located);
        each(Tested {
            file: file.clone(),
            name,
            error,
            output: suite.finish(),
            seconds: began.elapsed().as_secs_f64(),
        });
    }
    Ok(())
}

impl Suite {
    fn load(&self, lua: &Lua, file: &str) -> Result<()> {
        vm::call(lua, &compile(lua, file, &read(&self.path)?, None)?, ())?;
        self.unnoticed_refusal().map_or(Ok(()), Err)?;
        if self.cases.borrow().is_empty() {
            bail!("it declares no test; call `require(\"swarm.test\").case(name, function)`");
        }
        Ok(())
    }

    fn unnoticed_refusal(&self) -> Option<Failure> {
        self.refusals.borrow().iter().find_map(Refusal::unnoticed)
    }

    /// Removes the case's workspaces, and gives its output.
    fn finish(&self) -> String {
        self.runs.take();
        self.refusals.take();
        self.printed.take() + &self.last_run.take()
    }

    fn bind<A: FromLuaMulti, R: IntoLuaMulti>(
        self: &Rc<Self>,
        lua: &Lua,
        function: impl Fn(&Self, &Lua, A) -> Result<R> + 'static,
    ) -> mlua::Result<Function> {
        let suite = self.clone();
        lua.create_function(move |lua, arguments| function(&suite, lua, arguments).map_err(vm::raise))
    }

    fn install(self: &Rc<Self>, lua: &Lua) -> mlua::Result<()> {
        let host = lua.create_table_from([
            ("case", self.bind(lua, Self::case)?),
            ("run", self.bind(lua, Self::run)?),
            ("script", self.bind(lua, Self::script)?),
            ("resume", self.bind(lua, Self::resume)?),
            ("module", self.bind(lua, Self::module)?),
            ("show", lua.create_function(|_, value: Value| Ok(vm::show(&value)))?),
        ])?;
        host.raw_set("json", vm::json_module(lua)?)?;
        lua.globals().raw_set("print", self.bind(lua, Self::print)?)?;
        let suite = self.clone();
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(100_000), move |_, _| {
            suite.check_time().map(|()| VmState::Continue).map_err(vm::raise)
        })?;
        lua.load(PRELUDE).set_name("=swarm.test").call(host)
    }

    fn check_time(&self) -> Result<()> {
        if Instant::now() >= self.deadline.get() {
            let most = show_duration(self.timeout);
            bail!(
                Kind::TIMEOUT.because(format!("the test took more than {most}; raise `--timeout` if it needs longer"))
            );
        }
        Ok(())
    }

    fn case(&self, lua: &Lua, (name, body): (Value, Value)) -> Result<()> {
        let (Value::String(name), Value::Function(body)) = (name, body) else {
            bail!("`test.case` takes a name and a function");
        };
        let (name, mut cases) = (name.to_string_lossy(), self.cases.borrow_mut());
        if self.began.get().is_some() {
            bail!("a test cannot be declared inside another");
        } else if cases.iter().any(|case| case.0 == name) {
            bail!("there is already a test `{name}`");
        }
        cases.push((name, body, vm::site(lua)));
        Ok(())
    }

    fn print(&self, _: &Lua, values: Variadic<Value>) -> Result<()> {
        let words =
            values.iter().map(|value| value.as_string().map_or_else(|| vm::show(value), LuaString::to_string_lossy));
        *self.printed.borrow_mut() += &(words.collect::<Vec<_>>().join("\t") + "\n");
        Ok(())
    }

    fn source(&self) -> Source {
        let name = shown(&self.path, &self.workspace);
        Source { name, path: Some(Bytes::from_os(&self.path)), ..Source::default() }
    }

    fn module(&self, lua: &Lua, name: String) -> Result<Function> {
        let (source, text) = find_module(&self.source(), &name, &self.host.store)?;
        Ok(compile(lua, &source.name, &text, None)?)
    }

    fn run(&self, lua: &Lua, (name, options): (String, Value)) -> Result<Table> {
        let path = self.path.with_file_name(&name);
        let workflow = if path.is_file() || Path::new(&name).extension().is_some() {
            let source = ScriptSource::File { name: shown(&path, &self.workspace), path };
            Workflow { source, ceiling: None, beside: None }
        } else {
            let found = find_workflow(&name, &self.workspace)?;
            Workflow { source: found.source, ceiling: found.ceiling, beside: None }
        };
        self.start(lua, &workflow, &options)
    }

    fn script(&self, lua: &Lua, (text, options): (LuaString, Value)) -> Result<Table> {
        let name = shown(&self.path.with_file_name("(script)"), &self.workspace);
        let source = ScriptSource::Text { name, text: text.as_bytes().to_vec() };
        self.start(lua, &Workflow { source, ceiling: None, beside: self.source().path }, &options)
    }

    fn start(&self, lua: &Lua, workflow: &Workflow, options: &Value) -> Result<Table> {
        let options = Options::new(options, "a test's run", &[OPTIONS, &["commits"]])?;
        self.play(lua, Rc::new(Sandbox::new(&self.host, &self.workspace, workflow, &options)?), &options)
    }

    fn resume(&self, lua: &Lua, (run, options): (Table, Value)) -> Result<Table> {
        let sandbox = self.runs.borrow().iter().find(|(known, _)| *known == run).map(|(_, sandbox)| sandbox.clone());
        let sandbox = sandbox.context("`test.resume` takes a run of this test")?;
        self.play(lua, sandbox, &Options::new(&options, "`test.resume`", &[OPTIONS, &["retry_failed"]])?)
    }

    fn play(&self, lua: &Lua, sandbox: Rc<Sandbox>, options: &Options) -> Result<Table> {
        self.last_run.take();
        let played = sandbox.play(lua, options, self.deadline.get());
        self.check_time()?;
        let (run, account) = played?;
        self.last_run.replace(account);
        self.refusals.borrow_mut().extend(Refusal::watch(lua, &run).map_err(lua_error)?);
        self.runs.borrow_mut().push((run.clone(), sandbox));
        Ok(run)
    }
}
