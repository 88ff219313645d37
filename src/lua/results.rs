//! Turns a receipt into what the script gets.

use anyhow::Result;
use mlua::{IntoLua, Lua, Table, Value};
use serde_json::json;

use super::{json, lua_error};
use crate::{
    model::{AgentAnswer, Answer, EffectId, Failure, Hash, Receipt, RelPath},
    store::Store,
};

fn paths(lua: &Lua, paths: &[RelPath]) -> mlua::Result<Table> {
    json::array(lua, paths.iter().map(|path| mlua::LuaString::wrap(path.as_bytes())))
}

pub fn failure(lua: &Lua, failure: &Failure, effect: Option<EffectId>, kept: Option<Hash>) -> mlua::Result<Table> {
    let table = lua.create_table_from([("kind", &*failure.kind.0), ("message", &failure.message)])?;
    table.raw_set("file", failure.site.file.as_deref())?;
    table.raw_set("line", failure.site.line)?;
    table.raw_set("effect", effect)?;
    table.raw_set("ref", kept.map(|kept| kept.to_string()))?;
    Ok(table)
}

fn identity(agent: &AgentAnswer) -> serde_json::Value {
    json!({ "pool": agent.pool, "family": agent.family, "model": agent.model, "usage": agent.usage })
}

/// `name` is the call's, as in `fs.read`.
pub fn result(lua: &Lua, store: &Store, name: &str, receipt: &Receipt) -> Result<Value> {
    let (mut fields, mut texts) = (json!({ "ok": receipt.is_ok() }), Vec::new());
    match &receipt.answer {
        // Its receipt keeps the timeout for `swarm verify`, which is of no use to the script.
        _ if name == "add_gate" => return Ok(Value::Nil),
        Answer::Ref(change) if name == "seal" => fields["ref"] = change.to_string().into(),
        Answer::Ref(blob) => return blob.to_string().into_lua(lua).map_err(lua_error),
        Answer::Blob(blob) => return lua.create_string(store.get(*blob)?).map(Value::String).map_err(lua_error),
        Answer::Paths(found) => return paths(lua, found).map(Value::Table).map_err(lua_error),
        Answer::Value(value) => return json::to_lua(lua, value).map_err(lua_error),
        Answer::Guidance(guidance) => return json::to_lua(lua, &json!(guidance)).map_err(lua_error),
        Answer::Command { code, stdout, stderr } => {
            fields["code"] = (*code).into();
            texts = vec![("stdout", *stdout), ("stderr", *stderr)];
        }
        Answer::Skipped => {
            (fields["code"], fields["skipped"]) = (0.into(), true.into());
            texts = vec![("stdout", None), ("stderr", None)];
        }
        Answer::Agent(agent) => {
            fields = identity(agent);
            (fields["ok"], fields["change"]) = (receipt.is_ok().into(), json!(receipt.change));
            (fields["ref"], fields["session"]) = (json!(agent.text), json!(agent.session));
            fields["coauthors"] = json!(agent.coauthors);
            fields["dropped"] = agent.dropped.iter().map(ToString::to_string).collect();
            if let Some(value) = agent.value {
                fields["value"] = serde_json::from_slice(&store.get(value)?)?;
            }
            texts = vec![("text", Some(agent.text))];
        }
        Answer::Review(review) => {
            fields = json!({ "ok": review.ok, "summary": review.summary, "concerns": review.concerns, "subject": review.subject });
            fields["reviewer"] = identity(&review.by);
            fields["reviewer"]["independent"] = review.independent.into();
        }
        Answer::Gate(gate) => {
            (fields["ok"], fields["revision"]) = (gate.ok.into(), json!(gate.revision));
            fields["change"] = json!(gate.review.as_ref().map(|review| json!({ "ref": review.subject })));
            texts = vec![("output", gate.output)];
        }
        Answer::None => match name {
            "exec" => texts = vec![("stdout", None), ("stderr", None)],
            "agent" => texts = vec![("text", None)],
            "gate" => texts = vec![("output", None)],
            "review" => fields = json!({ "ok": false, "summary": "", "concerns": [] }),
            "apply" => {}
            _ => return Ok(Value::Nil),
        },
    }
    if name == "gate" || !receipt.withheld.is_empty() && name == "exec" {
        fields["withheld"] = receipt.withheld.iter().map(ToString::to_string).collect();
    }
    let mut loaded = Vec::new();
    for (field, blob) in texts {
        match blob {
            Some(large) if store.large_blob_size(large).is_some() => fields["unloaded"][field] = json!(large),
            small => loaded.push((field, small.map_or(Ok(Vec::new()), |small| store.get(small))?)),
        }
    }
    let build = || {
        let table: Table = lua.unpack(json::to_lua(lua, &fields)?)?;
        loaded.iter().try_for_each(|(field, bytes)| table.raw_set(*field, lua.create_string(bytes)?))?;
        if name != "gate" && name != "review" {
            table.raw_set(if name == "seal" { "files" } else { "changed" }, paths(lua, &receipt.changed)?)?;
        }
        Ok(Value::Table(table))
    };
    build().map_err(lua_error)
}
