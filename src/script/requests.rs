//! Turns the arguments of an effect into a request.

use std::{collections::BTreeMap, time::Duration};

use mlua::Value;

use super::{
    json::{self, Leniency},
    options::{FromScript, Options, invalid},
};
use crate::{
    model::{
        Access, Agent, Body, Bytes, Call, Deadlines, Exec, Failure, Gate, Question, Request, Site, excerpt, suggest,
    },
    verify::Schema,
};

const COMMON: &[&str] = &["try", "label"];
/// What a gate's check takes too.
pub const CHECK: &[&str] = &["scratch", "cwd", "env", "secrets", "stdin", "timeout", "network"];
const EXEC: &[&str] = &["write", "external"];
const AGENT: &[&str] = &["write", "scratch", "may_skip", "cwd", "context", "pool", "secrets", "timeout", "idle"];
const ASK: &[&str] = &["choices", "schema", "default", "timeout"];

pub fn read_call(
    name: &str,
    options: &Value,
    subjects: &[Value],
    gates: &BTreeMap<String, Gate>,
) -> Result<Call, Failure> {
    let own: &[&[&str]] = match name {
        "exec" => &[EXEC, CHECK, COMMON],
        "agent" => &[AGENT, COMMON],
        "ask" => &[ASK, COMMON],
        _ => &[COMMON],
    };
    let owner = format!("`swarm.{name}`");
    let subject = subjects.first().unwrap_or(&Value::Nil);
    let what = |noun: &str| format!("the {noun} of {owner}");
    if name == "exec" {
        check_not_a_string(subject)?;
    }
    let options = Options::new(options, &owner, own)?;
    options.get::<bool>("try")?;
    let mut deadlines = Deadlines { timeout: options.get("timeout")?, idle: options.get("idle")? };
    let request = match name {
        "exec" => {
            deadlines.timeout.get_or_insert(Deadlines::COMMAND);
            Request::Exec(read_exec(subject, &what("command"), &options)?)
        }
        "agent" => {
            deadlines.timeout.get_or_insert(Deadlines::AGENT);
            deadlines.idle.get_or_insert(Deadlines::AGENT_IDLE);
            Request::Agent(read_agent(Body::read(subject, &what("prompt"))?, &options)?)
        }
        "gate" => {
            let name = String::read(subject, &what("name"))?;
            let unknown =
                || invalid(format!("`swarm.workflow` declares no gate `{name}`; {}", suggest(&name, gates.keys())));
            let definition = gates.get(&name).ok_or_else(unknown)?.clone();
            deadlines = definition.deadlines();
            Request::Gate { name, definition }
        }
        "ask" => Request::Ask(read_question(String::read(subject, &what("question"))?, &options)?),
        "apply" => Request::Apply(FromScript::read(subject, &what("change"))?),
        "fs.read" => Request::Read(FromScript::read(subject, &what("path"))?),
        "fs.list" => Request::List(FromScript::read(subject, &what("glob"))?),
        "fs.write" => {
            let data = Body::read(subjects.get(1).unwrap_or(&Value::Nil), &what("data"))?;
            Request::Write { path: FromScript::read(subject, &what("path"))?, data }
        }
        "fs.remove" => Request::Remove(FromScript::read(subject, &what("path"))?),
        "cas.put" => Request::Put(Body::read(subject, &what("data"))?),
        "cas.get" => Request::Get(FromScript::read(subject, &what("argument"))?),
        "sleep" => Request::Sleep(Duration::read(subject, &what("duration"))?),
        "now" => Request::Now,
        "budget" => Request::Budget,
        _ => return Err(invalid(format!("there is no {owner}"))),
    };
    let label = options.get::<String>("label")?.map(|label| excerpt(&label, 200));
    Ok(Call { request, deadlines, label, phase: None, site: Site::default() })
}

pub fn check_not_a_string(argv: &Value) -> Result<(), Failure> {
    let Some(line) = argv.as_string().map(|line| excerpt(&line.to_string_lossy(), 200)) else { return Ok(()) };
    let words = match line.contains(['|', '&', ';', '<', '>', '$', '*']) {
        true => vec!["sh".into(), "-c".into(), line],
        false => shell_words::split(&line).unwrap_or_default(),
    };
    let list = words.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(", ");
    Err(invalid(format!("a command is a list of words, never one string; write {{ {list} }}")))
}

fn read_access(options: &Options) -> Result<Access, Failure> {
    let (write, scratch) = (options.or_default("write")?, options.or_default("scratch")?);
    Ok(Access { write, scratch, cwd: options.or_default("cwd")?, secrets: options.or_default("secrets")? })
}

pub fn read_exec(argv: &Value, what: &str, options: &Options) -> Result<Exec, Failure> {
    let exec = Exec {
        argv: Vec::<Bytes>::read(argv, what)?,
        access: read_access(options)?,
        env: options.or_default("env")?,
        stdin: options.get("stdin")?,
        network: options.or_default("network")?,
        external: options.or_default("external")?,
    };
    if exec.argv.first().is_none_or(|program| program.0.is_empty()) {
        return Err(invalid(format!("{what} must begin with a program")));
    }
    if let Some(name) = exec.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(invalid(format!("`{name}` cannot be the name of a variable in `env`")));
    }
    if exec.external && !(exec.access.write.is_empty() && exec.access.scratch.is_empty()) {
        return Err(invalid(
            "an `external` runs in the real checkout, where `write` and `scratch` cannot be enforced; drop them".into(),
        ));
    }
    Ok(exec)
}

fn read_agent(prompt: Body, options: &Options) -> Result<Agent, Failure> {
    if prompt.bytes.trim_ascii().is_empty() {
        return Err(invalid("the prompt of `swarm.agent` is empty".into()));
    }
    // A change, or the failure that kept one, stands for its ref.
    let by_ref = |value: Value| match value.as_table().and_then(|table| table.raw_get::<Value>("ref").ok()) {
        Some(reference @ Value::String(_)) => reference,
        _ => value,
    };
    let context = options.or_default::<BTreeMap<String, Value>>("context")?.into_iter();
    let context = context
        .map(|(name, value)| Body::read(&by_ref(value), &format!("`{name}` in `context`")).map(|body| (name, body)));
    let (access, may_skip, pools) =
        (read_access(options)?, options.or_default("may_skip")?, options.or_default("pool")?);
    Ok(Agent { prompt, access, may_skip, context: context.collect::<Result<_, _>>()?, pools })
}

fn read_question(text: String, options: &Options) -> Result<Question, Failure> {
    let wrong = |option: &'static str| move |why: String| invalid(format!("`{option}`: {why}"));
    let schema = options
        .get::<Value>("schema")?
        .map(|schema| json::schema_from_lua(&schema))
        .transpose()
        .map_err(wrong("schema"))?;
    let default = options
        .get::<Value>("default")?
        .map(|value| json::from_lua(&value, Leniency::None))
        .transpose()
        .map_err(wrong("default"))?;
    let choices: Vec<String> = options.or_default("choices")?;
    let rules = schema.clone().map(Schema::new).transpose().map_err(wrong("schema"))?;
    if let Some(default) = &default {
        rules.map_or(Ok(()), |rules| rules.check(default)).map_err(wrong("default"))?;
        if !choices.is_empty() && schema.is_none() && !choices.iter().any(|choice| default == choice) {
            return Err(invalid(format!("`default` is {default}, which is not one of `choices`")));
        }
    }
    Ok(Question { text, choices, schema, default })
}
