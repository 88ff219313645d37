//! One test file: what `swarm.test` does, and the running of its cases.

use std::{
    cell::{Cell, RefCell},
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use mlua::{FromLuaMulti, Function, HookTriggers, IntoLuaMulti, Lua, LuaString, Table, Value, Variadic, VmState};

use super::{
    Selection, Tested,
    sandbox::{OPTIONS, Sandbox},
    shown, vm,
};
use crate::{
    authoring::{Found, ScriptSource, find_workflow},
    engine::Host,
    lua::{Options, compile, find_module, lua_error, read_file},
    model::{Bytes, Failure, Kind, Report, Site, Status, show_duration, tail},
    store::Source,
};

const PRELUDE: &str = include_str!("../../../lua/prelude/testing.lua");
/// Where the function that the prelude gives is kept.
const HOLD_BACK: &str = "hold_back";

struct Suite {
    host: Host,
    workspace: PathBuf,
    path: PathBuf,
    timeout: Duration,
    deadline: Cell<Instant>,
    /// None once the file has loaded.
    declared: RefCell<Option<Vec<(String, Function, Site)>>>,
    case: RefCell<Case>,
}

/// What the current case, or the loading of the file, has done.
#[derive(Default)]
struct Case {
    /// Each with the sandbox that a resume needs.
    runs: Vec<(Table, Rc<Sandbox>)>,
    /// The runs that were refused, each with what fails the test unless it reads of that.
    refusals: Vec<(Table, Failure)>,
    printed: String,
    last_run: String,
}

pub fn run_file(host: &Host, selection: &Selection, path: &Path, each: &mut dyn FnMut(Tested)) -> Result<()> {
    let (host, workspace, timeout) = (host.clone(), selection.workspace.clone(), selection.timeout);
    let (file, deadline) = (shown(path, &workspace), Cell::new(Instant::now() + timeout));
    let (declared, case) = (Some(Vec::new()).into(), RefCell::default());
    let suite = Rc::new(Suite { host, workspace, path: path.into(), timeout, deadline, declared, case });
    let lua = vm::new().and_then(|lua| suite.install(&lua).map(|()| lua)).map_err(lua_error)?;
    let load = || Ok(vm::call(&lua, &compile(&lua, &file, &read_file(path)?, None)?, ())?);
    let (loaded, cases) = (load(), suite.declared.take().unwrap_or_default());
    let none = "it declares no test; call `require(\"swarm.test\").case(name, function)`";
    let error =
        loaded.map_or_else(|error| Some(Failure::from_error(error, Kind::SCRIPT)), |_| suite.unnoticed_refusal());
    if let Some(error) = error.or_else(|| cases.is_empty().then(|| Kind::SCRIPT.because(none))) {
        each(Tested { file, name: "(the file)".into(), error: Some(error), output: suite.finish(), seconds: 0.0 });
        return Ok(());
    }
    let is_wanted = |name: &str| name.contains(&selection.filter) || file.contains(&selection.filter);
    for (name, body, site) in cases.into_iter().filter(|case| is_wanted(&case.0)) {
        let began = Instant::now();
        suite.deadline.set(began + timeout);
        let located = |failure: Failure| if failure.site.file.is_some() { failure } else { failure.at(site) };
        let error = vm::call(&lua, &body, ()).err().or_else(|| suite.unnoticed_refusal()).map(located);
        let (output, seconds) = (suite.finish(), began.elapsed().as_secs_f64());
        each(Tested { file: file.clone(), name, error, output, seconds });
    }
    Ok(())
}

impl Suite {
    fn unnoticed_refusal(&self) -> Option<Failure> {
        let is_unread = |run: &Table| matches!(run.raw_get("status"), Ok(Value::Nil));
        self.case.borrow().refusals.iter().find(|(run, _)| is_unread(run)).map(|(_, failure)| failure.clone())
    }

    /// Removes the case's workspaces, and gives its output.
    fn finish(&self) -> String {
        let Case { printed, last_run, .. } = self.case.take();
        printed + &last_run
    }

    fn bind<A: FromLuaMulti + 'static, R: IntoLuaMulti + 'static>(
        self: &Rc<Self>,
        lua: &Lua,
        function: fn(&Self, &Lua, A) -> Result<R>,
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
        lua.set_named_registry_value(HOLD_BACK, lua.load(PRELUDE).set_name("=swarm.test").call::<Function>(host)?)
    }

    fn check_time(&self) -> Result<()> {
        let late = |most| format!("the test took more than {most}; raise `--timeout` if it needs longer");
        ensure!(Instant::now() < self.deadline.get(), Kind::TIMEOUT.because(late(show_duration(self.timeout))));
        Ok(())
    }

    fn case(&self, lua: &Lua, (name, body): (Value, Value)) -> Result<()> {
        let (Value::String(name), Value::Function(body)) = (name, body) else {
            bail!("`test.case` takes a name and a function");
        };
        let (name, mut declared) = (name.to_string_lossy(), self.declared.borrow_mut());
        let cases = declared.as_mut().context("a test cannot be declared inside another")?;
        ensure!(cases.iter().all(|case| case.0 != name), "there is already a test `{name}`");
        cases.push((name, body, vm::site(lua)));
        Ok(())
    }

    fn print(&self, _: &Lua, values: Variadic<Value>) -> Result<()> {
        let word = |value: &Value| value.as_string().map_or_else(|| vm::show(value), LuaString::to_string_lossy);
        let line = values.iter().map(word).collect::<Vec<_>>().join("\t") + "\n";
        self.case.borrow_mut().printed += &line;
        Ok(())
    }

    fn module(&self, lua: &Lua, name: String) -> Result<Function> {
        let (file, path) = (shown(&self.path, &self.workspace), Some(Bytes::from_os(&self.path)));
        let (source, text) = find_module(&Source { name: file, path, ..Source::default() }, &name, &self.host.store)?;
        Ok(compile(lua, &source.name, &text, None)?)
    }

    fn run(&self, lua: &Lua, (name, options): (String, Value)) -> Result<Table> {
        let path = self.path.with_file_name(&name);
        let found = match path.is_file() || Path::new(&name).extension().is_some() {
            true => ScriptSource::File { name: shown(&path, &self.workspace), path }.into(),
            false => find_workflow(&name, &self.workspace)?,
        };
        self.start(lua, found, None, &options)
    }

    fn script(&self, lua: &Lua, (text, options): (LuaString, Value)) -> Result<Table> {
        let name = shown(&self.path.with_file_name("(script)"), &self.workspace);
        let source = ScriptSource::Text { name, text: text.as_bytes().to_vec() };
        self.start(lua, source.into(), Some(Bytes::from_os(&self.path)), &options)
    }

    fn start(&self, lua: &Lua, found: Found, beside: Option<Bytes>, options: &Value) -> Result<Table> {
        let options = Options::new(options, "a test's run", &[OPTIONS, &["commits"]])?;
        self.play(lua, Rc::new(Sandbox::new(&self.host, &self.workspace, found, beside, &options)?), &options)
    }

    fn resume(&self, lua: &Lua, (run, options): (Table, Value)) -> Result<Table> {
        let known = self.case.borrow().runs.iter().find(|(known, _)| *known == run).cloned();
        let (_, sandbox) = known.context("`test.resume` takes a run of this test")?;
        self.play(lua, sandbox, &Options::new(&options, "`test.resume`", &[OPTIONS, &["retry_failed"]])?)
    }

    fn play(&self, lua: &Lua, sandbox: Rc<Sandbox>, options: &Options) -> Result<Table> {
        self.case.borrow_mut().last_run.clear();
        let played = sandbox.play(lua, options, self.deadline.get());
        self.check_time()?;
        let (run, report, output) = played?;
        if let (Status::Refused, Some(Failure { message, .. })) = (report.status, &report.error) {
            vm::call(lua, &lua.named_registry_value(HOLD_BACK).map_err(lua_error)?, &run)?;
            let message =
                format!("the workflow was refused, and the test read neither `status` nor `error`: {message}");
            self.case.borrow_mut().refusals.push((run.clone(), Kind::SCRIPT.because(message).at(vm::site(lua))));
        }
        let mut case = self.case.borrow_mut();
        case.last_run = account(&report, &output);
        case.runs.push((run.clone(), sandbox));
        Ok(run)
    }
}

fn account(report: &Report, output: &str) -> String {
    let mut lines = vec![format!("The last run ended as `{}`.", report.status.name())];
    lines.extend(report.error.iter().map(|error| format!("{}: {error}", error.kind.0)));
    lines.extend(report.waiting.iter().map(|wait| format!("waiting: {}", wait.message)));
    lines.extend((!output.is_empty()).then(|| tail(output.as_bytes())));
    lines.join("\n") + "\n"
}
