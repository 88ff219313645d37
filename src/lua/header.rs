//! Reads the table given to `swarm.workflow`.

use std::collections::BTreeMap;

use mlua::Value;

use super::{CHECK, FromScript, Options, check_not_a_string, invalid, mismatch, read_exec};
use crate::model::{Allow, Deadlines, Failure, Gate, Header, Limit, Limits, Site};

pub fn read_header(value: &Value, site: Site) -> Result<Header, Failure> {
    if !value.is_table() {
        return Err(mismatch("the argument of `swarm.workflow`", "a table", value));
    }
    let header = Options::new(value, "`swarm.workflow`", &[&["name", "description", "allow", "limits", "gates"]])?;
    let gates = header.or_default::<BTreeMap<String, Value>>("gates")?.into_iter();
    Ok(Header {
        name: header.get("name")?,
        description: header.get("description")?,
        allow: read_allow(&header.raw("allow"))?,
        limits: read_limits(&header.raw("limits"))?,
        gates: gates.map(|(name, gate)| read_gate(&name, &gate).map(|gate| (name, gate))).collect::<Result<_, _>>()?,
        site,
    })
}

pub fn read_allow(value: &Value) -> Result<Allow, Failure> {
    let allow = Options::new(value, "`allow`", &[&["write", "exec", "agents", "network", "secrets", "external"]])?;
    Ok(Allow {
        write: allow.or_default("write")?,
        exec: allow.get("exec")?,
        agents: allow.get("agents")?,
        network: allow.or_default("network")?,
        secrets: allow.or_default("secrets")?,
        external: allow.or_default("external")?,
    })
}

pub fn read_limits(value: &Value) -> Result<Limits, Failure> {
    let (options, mut limits) = (Options::new(value, "`limits`", &[&Limit::ALL.map(Limit::name)])?, Limits::default());
    for limit in Limit::ALL {
        let name = limit.name();
        let Some(value) = options.get::<Value>(name)? else { continue };
        let text =
            String::read(&value, "").map_err(|_| mismatch(&format!("the `{name}` limit"), "a number", &value))?;
        limits.0.insert(limit, limit.parse_value(&text).map_err(invalid)?);
    }
    Ok(limits)
}

pub fn read_gate(name: &str, value: &Value) -> Result<Gate, Failure> {
    let owner = format!("gate `{name}`");
    let shapes = r#"{ check = { "program", "argument" } }, { review = "criteria" } or { approval = "question" }"#;
    let shape = || invalid(format!("{owner} must be {shapes}"));
    if value.as_table().is_none_or(|table| table.raw_len() > 0) {
        return Err(shape());
    }
    let options = Options::new(value, &owner, &[&["check", "review", "approval", "idle"], CHECK])?;
    if let Some(criteria) = options.get("review")? {
        let options = Options::new(value, &format!("review {owner}"), &[&["review", "timeout", "idle"]])?;
        let deadlines = Deadlines { timeout: options.get("timeout")?, idle: options.get("idle")? };
        return Ok(Gate::Review(criteria, deadlines.or(Deadlines::AGENT)));
    }
    if let Some(question) = options.get("approval")? {
        return Options::new(value, &format!("approval {owner}"), &[&["approval"]]).map(|_| Gate::Approval(question));
    }
    let check = options.get::<Value>("check")?.ok_or_else(shape)?;
    Options::new(value, &owner, &[&["check"], CHECK])?;
    check_not_a_string(&check)?;
    let deadlines = Deadlines { timeout: options.get("timeout")?.or(Some(Deadlines::COMMAND)), idle: None };
    Ok(Gate::Check(Box::new(read_exec(&check, &format!("the check of {owner}"), &options)?), deadlines))
}
