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
    stub::{Reply, Stub},
    vm,
};
use crate::{
    agent::Connector,
    config::PoolConfig,
    engine::{self, Host, clock::Outside},
    lua::{FromScript, Options, invalid, json, lua_error, mismatch},
    model::{
        Answer, Bytes, Event, Exec, Failure, Kind, Observer, Receipt, Report, RunId, Wait, excerpt, plain_text, tail,
    },
    router::Connectors,
    store::locked,
    verify::{Exit, judge_exit},
};

/// What a resume keeps, unless it is given again.
#[derive(Clone, Default)]
pub struct Parts {
    agent: Option<LuaValue>,
    external: Option<Function>,
    pub pools: BTreeMap<String, PoolConfig>,
    pub secrets: BTreeMap<String, Bytes>,
    pub shuffle: Option<u64>,
}

impl FromScript for u64 {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        value.as_u64().ok_or_else(|| mismatch(what, "a whole number from 0", value))
    }
}

impl FromScript for Function {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        value.as_function().cloned().ok_or_else(|| mismatch(what, "a function", value))
    }
}

struct Tier(u8);

impl FromScript for Tier {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        let tier = value.as_u64().filter(|tier| (1..=3).contains(tier));
        tier.map(|tier| Self(tier as u8)).ok_or_else(|| invalid(format!("{what} must be 1, 2 or 3")))
    }
}

impl FromScript for PoolConfig {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        let options = Options::new(value, what, &[&["family", "tier", "models"]])?;
        let models = options.or_default::<BTreeMap<String, Tier>>("models")?;
        let models = models.into_iter().map(|(name, Tier(tier))| (name, tier)).collect();
        let (family, tier) = (options.get("family")?, options.get("tier")?.map(|Tier(tier)| tier));
        Ok(Self { family, tier, models, ..Self::default() })
    }
}

impl Parts {
    pub fn usual() -> Self {
        let pools = ["alpha", "beta", "gamma"].map(|name| (name.into(), PoolConfig::default()));
        Self { pools: pools.into(), ..Self::default() }
    }

    pub fn updated(self, options: &Options) -> Result<Self, Failure> {
        Ok(Self {
            agent: options.get("agent")?.or(self.agent),
            external: options.get("external")?.or(self.external),
            pools: options.get("pools")?.unwrap_or(self.pools),
            secrets: options.get("secrets")?.unwrap_or(self.secrets),
            shuffle: options.get("shuffle")?.or(self.shuffle),
        })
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
        let answers = Mutex::new(options.or_default::<Vec<_>>("answers")?.into());
        let (output, fault, calls, externals) = Default::default();
        let audience = Arc::new(Audience { host: host.clone(), run: run.clone(), answers, output, fault });
        Ok(Self { lua: lua.clone(), parts, audience, calls, externals })
    }

    pub fn observer(&self) -> Observer {
        let audience = self.audience.clone();
        Arc::new(move |event| audience.hear(event))
    }

    pub fn connectors(self: &Rc<Self>) -> Connectors {
        let cast = self.clone();
        let respond = Rc::new(move |call| cast.audience.unless_faulty(cast.reply(call)));
        let stub = |pool: &String| Rc::new(Stub { pool: pool.clone(), respond: respond.clone() }) as Rc<dyn Connector>;
        self.parts.pools.keys().map(|pool| (pool.clone(), stub(pool))).collect()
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
        let code = i32::try_from(outcome.or_default::<u64>("code")?)?;
        let (stdout, stderr): (Option<Bytes>, Option<Bytes>) = (outcome.get("stdout")?, outcome.get("stderr")?);
        let last_words = stderr.as_ref().or(stdout.as_ref()).map(|text| tail(&text.0)).unwrap_or_default();
        let keep = |text: Option<Bytes>| text.map(|text| self.audience.host.store.put(&text.0)).transpose();
        let receipt = Receipt::from(Answer::Command { code, stdout: keep(stdout)?, stderr: keep(stderr)? });
        Ok(match judge_exit(&name, &Exit { code, last_words, ..Exit::default() }, Default::default()) {
            Some(failure) => receipt.refused(failure),
            None => receipt,
        })
    }

    /// The report with all that the cast has seen, unless the test was at fault.
    pub fn account(&self, report: &Report) -> Result<Value, Failure> {
        locked(&self.audience.fault).take().map_or(Ok(()), Err)?;
        let mut seen = json!(report);
        (seen["calls"], seen["externals"]) = (self.calls.take().into(), self.externals.take().into());
        seen["output"] = locked(&self.audience.output).as_str().into();
        Ok(seen)
    }
}
