//! Reads a command, whether a script runs it or a gate checks with it.

use mlua::Value;

use super::{FromScript, Options, invalid, mismatch};
use crate::model::{Access, Bytes, Exec, Failure, Network, excerpt};

/// What a gate's check takes too.
pub const CHECK: &[&str] = &["scratch", "cwd", "env", "secrets", "stdin", "timeout", "network"];

pub fn check_not_a_string(argv: &Value) -> Result<(), Failure> {
    let Some(line) = argv.as_string().map(|line| excerpt(&line.to_string_lossy(), 200)) else { return Ok(()) };
    let words = match line.contains(['|', '&', ';', '<', '>', '$', '*']) {
        true => vec!["sh".into(), "-c".into(), line],
        false => shell_words::split(&line).unwrap_or_default(),
    };
    let list = words.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(", ");
    Err(invalid(format!("a command is a list of words, never one string; write {{ {list} }}")))
}

pub fn read_access(options: &Options) -> Result<Access, Failure> {
    let (write, scratch) = (options.or_default("write")?, options.or_default("scratch")?);
    Ok(Access { write, scratch, cwd: options.or_default("cwd")?, secrets: options.or_default("secrets")? })
}

fn read_network(value: Value) -> Result<Network, Failure> {
    match &value {
        Value::Nil | Value::Boolean(false) => Ok(Network::Closed),
        Value::Boolean(true) => Ok(Network::Open),
        Value::String(word) if *word == "registries" => Ok(Network::Registries),
        _ => Err(mismatch("`network`", "true, false or \"registries\"", &value)),
    }
}

pub fn read_exec(argv: &Value, what: &str, options: &Options) -> Result<Exec, Failure> {
    let exec = Exec {
        argv: Vec::<Bytes>::read(argv, what)?,
        access: read_access(options)?,
        env: options.or_default("env")?,
        stdin: options.get("stdin")?,
        network: read_network(options.raw("network"))?,
        external: options.or_default("external")?,
        may_fail: options.or_default("may_fail")?,
    };
    if exec.argv.first().is_none_or(|program| program.0.is_empty()) {
        return Err(invalid(format!("{what} must begin with a program")));
    }
    if let Some(name) = exec.env.keys().find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        return Err(invalid(format!("`{name}` cannot be the name of a variable in `env`")));
    }
    if exec.may_fail && (exec.external || !exec.access.write.is_empty()) {
        return Err(invalid(
            "`may_fail` is for a command that changes nothing; with `write` or `external`, use `try`".into(),
        ));
    }
    if exec.external && !(exec.access.write.is_empty() && exec.access.scratch.is_empty()) {
        let why = "an `external` runs in the real checkout, where `write` and `scratch` cannot be enforced";
        return Err(invalid(format!("{why}; drop them")));
    }
    Ok(exec)
}
