//! An agent that does what a test says. It is a real job in a real view, so that all judging stays as it is.

use std::{collections::BTreeMap, path::Path, sync::LazyLock, time::Duration};

use anyhow::Result;
use mlua::Value as LuaValue;
use serde_json::{Value, json};
use shell_words::quote;

use super::files::{Files, is_program};
use crate::{
    agent::{Brief, Connector, Control, Facts, Launch, Parser},
    engine::clock::Stint,
    lua::{FromScript, Leniency, Options, invalid, json, mismatch},
    model::{Failure, now},
};

const FAULTS: [&str; 5] = ["quota", "rate", "auth", "timeout", "crash"];

#[derive(Default)]
pub struct Reply {
    text: Option<String>,
    value: Option<Value>,
    write: Files,
    takes: Duration,
    fail: Option<&'static str>,
    resets: Option<Duration>,
    usage: BTreeMap<String, Value>,
}

impl FromScript for Reply {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        if value.is_string() {
            return Ok(Self { text: Some(String::read(value, what)?), ..Self::default() });
        } else if !value.is_table() {
            return Err(mismatch(what, "a text or a table", value));
        }
        let options = Options::new(value, what, &[&["text", "value", "write", "takes", "fail", "resets", "usage"]])?;
        let fail = options.one_of("fail", &FAULTS.map(|fault| (fault, fault)))?;
        Options::new(&options.raw("usage"), "`usage`", &[&["input", "cache_read", "cache_write", "output", "cost"]])?;
        Ok(Self {
            text: options.get("text")?,
            value: options.get("value")?,
            write: options.or_default("write")?,
            takes: options.or_default("takes")?,
            resets: options.get("resets")?,
            usage: options.or_default("usage")?,
            fail,
        })
    }
}

impl FromScript for Value {
    fn read(value: &LuaValue, what: &str) -> Result<Self, Failure> {
        json::from_lua(value, Leniency::None).map_err(|why| invalid(format!("{what}: {why}")))
    }
}

/// Lua's empty table is a list wherever the schema wants one.
fn mend_lists(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) if fields.is_empty() && schema["type"] == "array" => *value = json!([]),
        Value::Object(fields) => fields.iter_mut().for_each(|(name, it)| mend_lists(it, &schema["properties"][name])),
        Value::Array(items) => items.iter_mut().for_each(|item| mend_lists(item, &schema["items"])),
        _ => {}
    }
}

impl Reply {
    /// A shell script that makes the changes and prints the events.
    fn into_launch(mut self, brief: &Brief, stint: &Stint) -> Launch {
        stint.take(if self.fail == Some("timeout") { Duration::MAX } else { self.takes });
        if stint.has_overrun() {
            self.fail = Some("crash");
        }
        let own = |name: &str| quote(&format!("{}/{name}", brief.temp)).into_owned();
        let (mut launch, mut script) = (Launch::default(), format!("set -e\ncd {}\n", quote(&brief.workspace)));
        for (index, (path, content)) in std::mem::take(&mut self.write.0).into_iter().enumerate() {
            let (file, folder) = (format!("./{path}"), format!("./{}", path.parent().unwrap_or_default()));
            let (file, name) = (quote(&file), format!("file-{index}"));
            let Some(content) = content else {
                script += &format!("rm -f {file}\n");
                continue;
            };
            script += &format!("mkdir -p {}\ncat {} > {file}\n", quote(&folder), own(&name));
            if is_program(&content) {
                script += &format!("chmod +x {file}\n");
            }
            launch.files.insert(name, content);
        }
        script += &format!("cat {}\nexit {}\n", own("events"), u8::from(self.fail.is_some()));
        let events: String = self.events(brief).iter().map(|event| format!("{event}\n")).collect();
        launch.files.extend([("events".into(), events.as_str().into()), ("stub.sh".into(), script.as_str().into())]);
        launch.args = vec![crate::model::Bytes::from_os(Path::new(&brief.temp).join("stub.sh"))];
        launch.stdin = Some("".into());
        launch
    }

    fn events(self, brief: &Brief) -> Vec<Value> {
        let mut usage: Value = self.usage.into_iter().collect();
        usage["type"] = "usage".into();
        if let Some(fault) = self.fail {
            let message = self.text.unwrap_or_else(|| format!("the stub failed with `{fault}`"));
            let resets_at = self.resets.map(|left| (now() as u64 + left.as_millis() as u64).div_ceil(1000));
            let setback = Some(fault).filter(|fault| *fault != "crash");
            let failed = json!({ "type": "failed", "message": message, "setback": setback, "resets_at": resets_at });
            return vec![usage, failed];
        }
        let as_json = self.value.map(|mut value| {
            brief.schema.iter().for_each(|schema| mend_lists(&mut value, schema));
            value.to_string()
        });
        let text = as_json.or(self.text).unwrap_or_else(|| "The work is done.".into());
        vec![usage, json!({ "type": "answer", "text": text }), json!({ "type": "done" })]
    }
}

/// Given the call, less its `number`.
pub type Respond = std::rc::Rc<dyn Fn(Value) -> Result<Reply>>;

/// The connector of one pool.
pub struct Stub {
    pub pool: String,
    pub respond: Respond,
}

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    let controls = vec![Control::Tools, Control::Model, Control::Effort, Control::Session];
    Facts { command: vec!["/bin/sh".into()], tier: Some(3), controls, ..Facts::default() }
});

impl Connector for Stub {
    fn facts(&self) -> &Facts {
        &FACTS
    }

    fn launch(&self, brief: &Brief) -> Result<Launch> {
        let (stint, Brief { prompt, model, effort, writable, schema, tools, .. }) = (Stint::current()?, brief);
        let cwd = Path::new(&brief.cwd).strip_prefix(&brief.workspace)?.to_string_lossy();
        let call = json!({
            "kind": stint.kind, "label": stint.label, "task": stint.task, "pool": self.pool, "prompt": prompt,
            "cwd": if cwd.is_empty() { "." } else { &cwd }, "model": model, "effort": effort, "writable": writable,
            "schema": schema, "tools": tools,
        });
        Ok((self.respond)(call)?.into_launch(brief, &stint))
    }

    fn parser(&self) -> Result<Option<Parser>> {
        Ok(Some(Box::new(|line| line.into_iter().map(|line| Ok(serde_json::from_slice(line)?)).collect())))
    }
}
