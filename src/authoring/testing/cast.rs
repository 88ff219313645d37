//! Everyone whom a run under test deals with: its agents, the person who answers, and the world outside.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    sync::{Arc, Mutex},
};

use anyhow::{Result, anyhow};
use mlua::{Function, Lua, Value as LuaValue};
use serde_json::{Value, json};

use super::{
    stub::{Data, Reply, Stub},
    vm,
};
use crate::{
    agent::Connector,
    config::PoolConfig,
    engine::{self, Host, clock::Outside},
    lua::{
        errors::lua_error,
        json,
        options::{FromScript, Options, invalid, mismatch},
    },
    model::{Answer, Bytes, Event, Exec, Failure, Kind, Observer, Receipt, RunId, Wait, excerpt, plain_text, tail},
    store::locked,
    verify::{Exit, judge_exit},
};

/// What a resume keeps, unless it is given again.
#[derive(Clone, Default)]
pub struct Parts {
    agent: Option<LuaValue>,
    external: Option<Function>,
    pools: Option<BTreeMap<String, PoolConfig>>,
    pub secrets: BTreeMap<String, Bytes>,
    shuffle: Option<u64>,
}

struct Whole(u64);

impl FromScript for Whole {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        value.as_u64().map(Self).ok_or_else(|| mismatch(what, "a whole number from 0", value))
    }
}

struct Tier(u8);

impl FromScript for Tier {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        let tier = value.as_u64().filter(|tier| (1..=3).contains(tier));
        tier.map(|tier| Self(tier as u8)).ok_or_else(|| invalid(format!("{what} must be 1, 2 or 3")))
    }
}

struct StubPool(PoolConfig);

impl FromScript for StubPool {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        let options = Options::new(value, what, &[&["family", "tier", "models"]])?;
        let models = options.or_default::<BTreeMap<String, Tier>>("models")?;
        Ok(Self(PoolConfig {
            family: options.get("family")?,
            tier: options.get::<Tier>("tier")?.map(|tier| tier.0),
            models: models.into_iter().map(|(name, tier)| (name, tier.0)).collect(),
            ..PoolConfig::default()
        }))
    }
}

impl Parts {
    pub fn updated(self, options: &Options) -> Result<Self, Failure> {
        let external = match options.raw("external") {
            LuaValue::Nil => self.external,
            LuaValue::Function(external) => Some(external),
            other => return Err(mismatch("`external`", "a function", &other)),
        };
        let pools = options.get::<BTreeMap<String, StubPool>>("pools")?;
        Ok(Self {
            agent: options.get("agent")?.or(self.agent),
            pools: pools.map(|pools| pools.into_iter().map(|(name, pool)| (name, pool.0)).collect()).or(self.pools),
            secrets: options.get("secrets")?.unwrap_or(self.secrets),
            shuffle: options.get::<Whole>("shuffle")?.map(|seed| seed.0).or(self.shuffle),
            external,
        })
    }

    pub fn pools(&self) -> BTreeMap<String, PoolConfig> {
        self.pools
            .clone()
            .unwrap_or_else(|| ["alpha", "beta", "gamma"].map(|name| (name.into(), PoolConfig::default())).into())
    }
}

/// What the run's observer needs, which must be fit for any thread.
struct Audience {
    host: Host,
    run: RunId,
    answers: Mutex<VecDeque<Value>>,
    output: Mutex<String>,
    fault: Mutex<Option<Failure>>,
}

impl Audience {
    fn hear(&self, event: Event) {
        match event {
            Event::Print(bytes) => *locked(&self.output) += &String::from_utf8_lossy(&bytes),
            Event::Log(line) | Event::Note(line) => *locked(&self.output) += &(line + "\n"),
            Event::Waiting(wait) if wait.kind.needs_answer() => drop(self.unless_faulty(self.answer(&wait))),
            Event::Stuck(_) => self.host.tell(event),
            _ => {}
        }
    }

    fn answer(&self, wait: &Wait) -> Result<()> {
        let Some(answer) = locked(&self.answers).pop_front() else { return Ok(()) };
        let text = plain_text(&answer);
        let reply = match (&wait.question, answer.as_bool()) {
            (Some(_), _) => Ok(engine::Reply::Text(&text)),
            (None, Some(true)) => Ok(engine::Reply::Approve),
            (None, Some(false)) => Ok(engine::Reply::Reject),
            (None, None) => Err(anyhow!("an approval takes true or false")),
        };
        let answered = reply.and_then(|reply| engine::answer(&self.host.store, &self.run, Some(wait.id), reply));
        answered.map(drop).map_err(|why| anyhow!("{answer} in `answers` is for \"{}\", and {why}", wait.message))
    }

    /// A mistake in the test stops the run, so that the workflow cannot handle it as a failure of its own.
    fn unless_faulty<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| {
            locked(&self.fault).get_or_insert(Failure::from_error(error, Kind::INVALID));
            self.host.halt.cancel();
            anyhow!("a stub failed")
        })
    }
}

pub struct Cast {
    lua: Lua,
    parts: Parts,
    audience: Arc<Audience>,
    calls: RefCell<Vec<Value>>,
    externals: RefCell<Vec<Value>>,
}

impl Cast {
    pub fn new(lua: &Lua, parts: Parts, options: &Options, host: &Host, run: &RunId) -> Result<Self, Failure> {
        let answers = Mutex::new(options.or_default::<Vec<Data>>("answers")?.into_iter().map(|data| data.0).collect());
        let (output, fault, calls, externals) = Default::default();
        let audience = Arc::new(Audience { host: host.clone(), run: run.clone(), answers, output, fault });
        Ok(Self { lua: lua.clone(), parts, audience, calls, externals })
    }

    pub fn observer(&self) -> Observer {
        let audience = self.audience.clone();
        Arc::new(move |event| audience.hear(event))
    }

    pub fn connectors(self: &Rc<Self>) -> BTreeMap<String, Rc<dyn Connector>> {
        let cast = self.clone();
        let respond = Rc::new(move |call| cast.audience.unless_faulty(cast.reply(call)));
        let connector = |pool: String| (pool.clone(), Rc::new(Stub::new(&pool, respond.clone())) as Rc<dyn Connector>);
        self.parts.pools().into_keys().map(connector).collect()
    }

    pub fn outside(self: &Rc<Self>) -> Outside {
        let cast = self.clone();
        Rc::new(move |exec| cast.audience.unless_faulty(cast.act(exec)))
    }

    fn ask(&self, stub: &Function, subject: &Value) -> Result<LuaValue> {
        Ok(vm::call(&self.lua, stub, json::to_lua(&self.lua, subject).map_err(lua_error)?)?)
    }

    fn reply(&self, mut call: Value) -> Result<Reply> {
        let number = self.calls.borrow().len() + 1;
        call["number"] = number.into();
        self.calls.borrow_mut().push(call.clone());
        let reply = match &self.parts.agent {
            Some(LuaValue::Function(agent)) => self.ask(agent, &call)?,
            Some(LuaValue::Table(list)) if list.raw_len() > 0 || list.is_empty() => {
                list.raw_get(number).map_err(lua_error)?
            }
            always => always.clone().unwrap_or(LuaValue::Nil),
        };
        let prompt = call["prompt"].as_str().unwrap_or_default();
        anyhow::ensure!(!reply.is_nil(), "`agent` has no reply to call {number}: {}", excerpt(prompt, 300));
        Ok(Reply::read(&reply, &format!("the reply to call {number}"))?)
    }

    fn act(&self, exec: &Exec) -> Result<Receipt> {
        let argv: Value = exec.argv.iter().map(Bytes::text).collect();
        let outcome = self.parts.external.as_ref().map_or(Ok(LuaValue::Nil), |external| self.ask(external, &argv))?;
        let outcome = Options::new(&outcome, "the result of `external`", &[&["code", "stdout", "stderr", "rejected"]])?;
        let name = format!("`{}`", exec.summary());
        if outcome.or_default("rejected")? {
            return Ok(Kind::REJECTED.because(format!("{name} was rejected")).into());
        }
        self.externals.borrow_mut().push(argv);
        let code = outcome.get::<Whole>("code")?.map_or(Ok(0), |code| i32::try_from(code.0))?;
        let (stdout, stderr): (Option<Bytes>, Option<Bytes>) = (outcome.get("stdout")?, outcome.get("stderr")?);
        let last_words = stderr.as_ref().or(stdout.as_ref()).map(|text| tail(&text.0)).unwrap_or_default();
        let keep = |text: Option<Bytes>| text.map(|text| self.audience.host.store.put(&text.0)).transpose();
        let receipt = Receipt::from(Answer::Command { code, stdout: keep(stdout)?, stderr: keep(stderr)? });
        Ok(match judge_exit(&name, &Exit { code, last_words, ..Exit::default() }, Default::default()) {
            Some(failure) => receipt.refused(failure),
            None => receipt,
        })
    }

    pub fn shuffle(&self) -> Option<u64> {
        self.parts.shuffle
    }

    pub fn fault(&self) -> Option<Failure> {
        locked(&self.audience.fault).take()
    }

    pub fn calls(&self) -> Value {
        json!(self.calls.take())
    }

    pub fn externals(&self) -> Value {
        json!(self.externals.take())
    }

    pub fn output(&self) -> String {
        locked(&self.audience.output).clone()
    }
}
