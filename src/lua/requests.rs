//! Turns the arguments of an effect into a request.

use std::{collections::BTreeMap, time::Duration};

use mlua::Value;

use super::{
    CHECK, FromScript, Leniency, Options, check_not_a_string, invalid, json, mismatch, read_access, read_allow,
    read_exec, read_gate, read_limits,
};
use crate::{
    model::{
        Agent, Author, Body, Call, Deadlines, Effort, Expansion, Failure, Gate, Hash, Question, ROLES, Request, Review,
        Site, Tools, Wanted, excerpt, suggest,
    },
    verify::Schema,
};

const COMMON: &[&str] = &["try", "label"];
const EXEC: &[&str] = &["write", "external", "may_fail"];
const AGENT: &[&str] =
    &["write", "scratch", "may_skip", "cwd", "schema", "context", "session", "secrets", "network", "timeout", "idle"];
const ROUTE: &[&str] = &["role", "tier", "effort", "pool", "model", "independent", "tools"];
const ASK: &[&str] = &["choices", "schema", "default", "timeout"];

/// How many arguments come before an effect's options. None if `name` is not an effect.
pub fn subjects_of(name: &str) -> Option<usize> {
    match name {
        "now" | "budget" | "steering" | "router.pools" | "router.pick" => Some(0),
        "exec" | "agent" | "review" | "gate" | "ask" | "apply" | "sleep" | "expand" | "call" | "check" => Some(1),
        "fs.read" | "fs.list" | "fs.remove" | "cas.put" | "cas.get" => Some(1),
        "fs.write" | "add_gate" => Some(2),
        _ => None,
    }
}

pub fn options_of(name: &str) -> &'static [&'static [&'static str]] {
    match name {
        "exec" => &[EXEC, CHECK, COMMON],
        "agent" | "router.pick" => &[AGENT, ROUTE, COMMON],
        "review" => &[&["subject", "timeout", "idle"], COMMON],
        "ask" => &[ASK, COMMON],
        "expand" | "call" | "check" => &[&["inputs", "allow", "limits"], COMMON],
        _ => &[COMMON],
    }
}

type Gates = BTreeMap<String, Gate>;

pub fn read_call(name: &str, options: &Value, subjects: &[Value], gates: &Gates) -> Result<Call, Failure> {
    let owner = format!("`swarm.{name}`");
    let [subject, second] = [0, 1].map(|index| subjects.get(index).unwrap_or(&Value::Nil));
    let what = |noun: &str| format!("the {noun} of {owner}");
    let (text, body) = (|noun| String::read(subject, &what(noun)), |noun| Body::read(subject, &what(noun)));
    if name == "exec" {
        check_not_a_string(subject)?;
    }
    let options = Options::new(options, &owner, options_of(name))?;
    options.get::<bool>("try")?;
    let stated = Deadlines { timeout: options.get("timeout")?, idle: options.get("idle")? };
    let request = match name {
        "exec" => Request::Exec(Box::new(read_exec(subject, &what("command"), &options)?)),
        "agent" => Request::Agent(Box::new(read_agent(body("prompt")?, &options)?)),
        "review" => Request::Review(read_review(text("criteria")?, &options.raw("subject"))?),
        "expand" => Request::Expand(read_expansion(body("source")?, None, &options)?),
        "check" => Request::Check(read_expansion(body("source")?, None, &options)?),
        "call" => Request::Expand(read_expansion(Body::default(), Some(text("name")?), &options)?),
        "add_gate" => {
            let name = text("name")?;
            Request::AddGate { definition: read_gate(&name, second)?, name }
        }
        "steering" => Request::Steering,
        "router.pools" => Request::Pools,
        "router.pick" => Request::Pick(read_wanted(&options)?, read_session(&options)?),
        "gate" => {
            let name = text("name")?;
            let unknown =
                || invalid(format!("`swarm.workflow` declares no gate `{name}`; {}", suggest(&name, gates.keys())));
            Request::Gate { definition: gates.get(&name).ok_or_else(unknown)?.clone(), name }
        }
        "ask" => Request::Ask(read_question(text("question")?, &options)?),
        "apply" => Request::Apply(FromScript::read(subject, &what("change"))?),
        "fs.read" => Request::Read(FromScript::read(subject, &what("path"))?),
        "fs.list" => Request::List(FromScript::read(subject, &what("glob"))?),
        "fs.write" => {
            let data = Body::read(second, &what("data"))?;
            Request::Write { path: FromScript::read(subject, &what("path"))?, data }
        }
        "fs.remove" => Request::Remove(FromScript::read(subject, &what("path"))?),
        "cas.put" => Request::Put(body("data")?),
        "cas.get" => Request::Get(FromScript::read(subject, &what("argument"))?),
        "sleep" => Request::Sleep(Duration::read(subject, &what("duration"))?),
        "now" => Request::Now,
        "budget" => Request::Budget,
        _ => return Err(invalid(format!("there is no {owner}"))),
    };
    let deadlines = match &request {
        Request::Exec(_) => stated.or(Deadlines { timeout: Some(Deadlines::COMMAND), idle: None }),
        Request::Agent(_) | Request::Review(_) => stated.or(Deadlines::AGENT),
        Request::Gate { definition, .. } => definition.deadlines(),
        _ => stated,
    };
    let label = options.get::<String>("label")?.map(|label| excerpt(&label, 200));
    Ok(Call { request, deadlines, label, phase: None, site: Site::default() })
}

fn read_agent(prompt: Body, options: &Options) -> Result<Agent, Failure> {
    if prompt.bytes.trim_ascii().is_empty() {
        return Err(invalid("the prompt of `swarm.agent` is empty".into()));
    }
    let context = options.or_default::<BTreeMap<String, Value>>("context")?.into_iter();
    let context = context
        .map(|(name, value)| Body::read(&by_ref(value), &format!("`{name}` in `context`")).map(|body| (name, body)));
    let (access, may_skip, wanted) = (read_access(options)?, options.or_default("may_skip")?, read_wanted(options)?);
    let schema = read_schema(options)?.map(|(json, _)| json);
    let (context, session) = (context.collect::<Result<_, _>>()?, read_session(options)?);
    let network = options.or_default("network")?;
    Ok(Agent { prompt, access, may_skip, network, context, schema, session, wanted })
}

/// An agent's result would otherwise stand for its text.
fn read_session(options: &Options) -> Result<Option<String>, Failure> {
    match options.raw("session") {
        result @ Value::Table(_) => Err(mismatch("`session`", "the `session` of an earlier result", &result)),
        _ => options.get("session"),
    }
}

fn read_expansion(source: Body, name: Option<String>, options: &Options) -> Result<Box<Expansion>, Failure> {
    let mut inputs = BTreeMap::new();
    for (name, value) in options.or_default::<BTreeMap<String, Value>>("inputs")? {
        let json = json::from_lua(&value, Leniency::Text);
        inputs.insert(name.clone(), json.map_err(|why| invalid(format!("input `{name}` is not JSON: {why}")))?);
    }
    let (allow, limits) = (read_allow(&options.raw("allow"))?, read_limits(&options.raw("limits"))?);
    Ok(Box::new(Expansion { name, source, inputs, allow, limits }))
}

fn field(value: &Value, name: &str) -> Option<Value> {
    value.as_table()?.raw_get(name).ok().filter(|field: &Value| !field.is_nil())
}

/// An agent's result, a change, or the failure that kept one, stands for its ref.
fn by_ref(value: Value) -> Value {
    field(&value, "ref").unwrap_or(value)
}

fn read_review(criteria: String, subject: &Value) -> Result<Review, Failure> {
    if subject.is_nil() {
        return Err(invalid("`swarm.review` needs a `subject`: a ref, an agent's result or a change".into()));
    }
    // An agent that changed files is judged by its change.
    let change = field(subject, "change");
    let account = change.as_ref().and(field(subject, "ref")).map(|text| Hash::read(&text, "`subject`")).transpose()?;
    let subject = Body::read(&change.unwrap_or_else(|| by_ref(subject.clone())), "`subject`")?;
    Ok(Review { criteria, subject, account })
}

fn read_wanted(options: &Options) -> Result<Wanted, Failure> {
    let results = match options.raw("independent") {
        one if field(&one, "ref").is_some() => vec![one],
        _ => options.or_default("independent")?,
    };
    let authors_of = |result: &Value| {
        let coauthors = field(result, "coauthors").and_then(|list| Vec::<Value>::read(&list, "").ok());
        coauthors.into_iter().flatten().chain([field(result, "reviewer").unwrap_or_else(|| result.clone())])
    };
    let author = |by: Value| {
        let text = |name| field(&by, name).and_then(|value| String::read(&value, "").ok());
        let author = text("family").map(|family| Author { pool: text("pool").unwrap_or_default(), family });
        author.ok_or_else(|| invalid("`independent` must list results of `swarm.agent` or `swarm.review`".into()))
    };
    let tools = options.get::<Value>("tools")?.map(|tools| {
        let tools = Options::new(&tools, "`tools`", &[&["allow", "deny"]])?;
        Ok::<_, Failure>(Tools { allow: tools.get("allow")?, deny: tools.or_default("deny")? })
    });
    let pools: Option<Vec<String>> = options.get("pool")?;
    if pools.as_ref().is_some_and(Vec::is_empty) {
        return Err(invalid("`pool` is an empty list; leave it out to let any pool serve".into()));
    }
    Ok(Wanted {
        role: options.one_of("role", &ROLES.map(|(role, _)| (role, role)))?.map(Into::into),
        tier: options.one_of("tier", &[("1", 1), ("2", 2), ("3", 3)])?,
        effort: options.one_of("effort", &Effort::ALL.map(|effort| (effort.name(), effort)))?,
        pools: pools.unwrap_or_default(),
        model: options.get("model")?,
        independent: results.iter().flat_map(authors_of).map(author).collect::<Result<_, _>>()?,
        tools: tools.transpose()?,
    })
}

fn read_schema(options: &Options) -> Result<Option<(serde_json::Value, Schema)>, Failure> {
    let read =
        |value| json::schema_from_lua(&value).and_then(|json| Schema::new(json.clone()).map(|schema| (json, schema)));
    options.get::<Value>("schema")?.map(read).transpose().map_err(|why| invalid(format!("`schema`: {why}")))
}

fn read_question(text: String, options: &Options) -> Result<Question, Failure> {
    let wrong = |why: String| invalid(format!("`default`: {why}"));
    let (schema, rules) = read_schema(options)?.unzip();
    let default = options.get::<Value>("default")?.map(|value| json::from_lua(&value, Leniency::None));
    let default = default.transpose().map_err(wrong)?;
    if let one @ Value::String(_) = options.raw("choices") {
        return Err(mismatch("`choices`", "a list", &one));
    }
    let choices: Vec<String> = options.or_default("choices")?;

    if let Some(default) = &default {
        rules.map_or(Ok(()), |rules| rules.check(default)).map_err(wrong)?;
        if !choices.is_empty() && schema.is_none() && !choices.iter().any(|choice| default == choice) {
            return Err(invalid(format!("`default` is {default}, which is not one of `choices`")));
        }
    }
    Ok(Question { text, choices, schema, default })
}
