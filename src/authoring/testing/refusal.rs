//! A refused run did nothing, so it meets any check that something did not happen. A test has to show that it knows.

use mlua::{Lua, Table, Value};

use super::vm;
use crate::model::{Failure, Kind, Status};

const TELLING: [&str; 2] = ["status", "error"];

pub struct Refusal {
    run: Table,
    failure: Failure,
}

impl Refusal {
    /// If the run was refused, holds back the fields that tell of it until one of them is read.
    pub fn watch(lua: &Lua, run: &Table) -> mlua::Result<Option<Self>> {
        if run.raw_get::<String>("status")? != Status::Refused.name() {
            return Ok(None);
        }
        let why: String = run.raw_get::<Table>("error")?.raw_get("message")?;
        let message = format!("the workflow was refused, and the test read neither `status` nor `error`: {why}");
        let held = lua.create_table()?;
        for field in TELLING {
            held.raw_set(field, run.raw_get::<Value>(field)?)?;
            run.raw_remove(field)?;
        }
        let read = lua.create_function(move |_, (run, field): (Table, Value)| {
            let value: Value = held.raw_get(field)?;
            if !value.is_nil() {
                held.for_each(|field: Value, value: Value| run.raw_set(field, value))?;
            }
            Ok(value)
        })?;
        run.set_metatable(Some(lua.create_table_from([("__index", read)])?))?;
        Ok(Some(Self { run: run.clone(), failure: Kind::SCRIPT.because(message).at(vm::site(lua)) }))
    }

    pub fn unnoticed(&self) -> Option<Failure> {
        matches!(self.run.raw_get("status"), Ok(Value::Nil)).then(|| self.failure.clone())
    }
}
