//! Lints for effects: what is written out in a call goes through the code that reads and admits it in a run.

use std::collections::{BTreeMap, BTreeSet};

use mlua::{IntoLua, Table, Value};

use super::{calls::Certainty, prelude::*};
use crate::{
    admission::{admit, check_within},
    lua::{Options, options_of, read_call},
    model::{Failure, Gate, Hash, RelPath, Request},
};

/// Stands in for text that is computed.
const SOMETHING: &str = "…";

fn read(name: &str, options: &Table, subjects: &[Value]) -> Result<Request, Failure> {
    let any_gate = BTreeMap::from([(SOMETHING.into(), Gate::Approval(String::new()))]);
    read_call(name, &Value::Table(options.clone()), subjects, &any_gate).map(|call| call.request)
}

impl Lints<'_> {
    /// Arguments that are sure to be accepted.
    fn stand_ins(&self, name: &str) -> mlua::Result<[Value; 2]> {
        let lua = self.lua;
        let first = match name {
            "exec" => [SOMETHING].into_lua(lua),
            "apply" | "cas.get" => Hash::of(b"").to_string().into_lua(lua),
            "sleep" => 1.into_lua(lua),
            _ => SOMETHING.into_lua(lua),
        };
        let second = match name {
            "add_gate" => Value::Table(lua.create_table_from([("approval", SOMETHING)])?),
            _ => SOMETHING.into_lua(lua)?,
        };
        Ok([first?, second])
    }

    fn least_options(&self, name: &str) -> mlua::Result<Table> {
        self.lua.create_table_from((name == "review").then_some(("subject", SOMETHING)))
    }

    /// A command keeps its shape, even where its words are computed.
    fn command(&self, expr: &LuaExpr) -> Option<Value> {
        if let LuaExpr::BinaryExpr(joined) = self.tree.origin(expr)
            && operator(joined.syntax())? == OpConcat
        {
            let start = self.tree.string(&joined.get_left_expr()?).unwrap_or_default();
            return (start + SOMETHING).into_lua(self.lua).ok();
        }
        let (fields, words) = (self.tree.table(expr)?.get_fields(), self.lua.create_table().ok()?);
        for (position, field) in (1..).zip(fields) {
            let word = self.literal(&field.get_value_expr()?).or_else(|| SOMETHING.into_lua(self.lua).ok())?;
            match field.is_value_field() {
                true => words.raw_set(position, word).ok()?,
                false => words.raw_set(key(&field)?, word).ok()?,
            }
        }
        Some(Value::Table(words))
    }

    pub fn effect(&self, name: &str, call: &LuaCallExpr, count: usize, certainty: Certainty) -> mlua::Result<()> {
        let (given, stand_ins) = (arguments(call), self.stand_ins(name)?);
        let (is_open, tries) = (given.last().is_some_and(spreads), !self.tree.lacks(call, "try"));
        let mut is_sound = true;
        let mut judge = |node: &LuaSyntaxNode, failure: Option<Failure>| {
            let Some(failure) = failure else { return };
            is_sound = false;
            // `try` does not cover a mistake in the call itself.
            let sure = !tries || failure.kind == Kind::INVALID;
            self.report(node, failure, sure);
        };

        let mut subjects = stand_ins.clone();
        for (position, subject) in subjects.iter_mut().enumerate().take(count) {
            let value = match given.get(position) {
                None => (!is_open).then_some(Value::Nil),
                Some(argument) if name == "gate" && self.tree.string(argument).is_some() => None,
                Some(argument) if name == "exec" => self.literal(argument).or_else(|| self.command(argument)),
                Some(argument) => self.literal(argument),
            };
            *subject = value.unwrap_or_else(|| subject.clone());
        }
        let (options, owner) = (self.least_options(name)?, format!("`swarm.{name}`"));
        judge(given.first().map_or(call.syntax(), LuaAstNode::syntax), read(name, &options, &subjects).err());

        if let Some(argument) = given.get(count) {
            let (whole, fields) = (self.literal(argument), self.tree.record(argument));
            if let (Some(value), None) = (&whole, &fields) {
                judge(argument.syntax(), Options::new(value, &owner, options_of(name)).err());
            }
            for (key, field) in fields.iter().flatten() {
                let (alone, bare) = (self.least_options(name)?, self.lua.create_table_from([(&**key, true)])?);
                let value = field.get_value_expr().and_then(|value| self.tree.literal(self.lua, &value, false));
                // A default is judged by the other options, which must then be known.
                if let Some(value) = value.filter(|_| key != "default" || whole.is_some()) {
                    alone.raw_set(&**key, &value)?;
                    options.raw_set(&**key, value)?;
                }
                let known = Options::new(&Value::Table(bare), &owner, options_of(name));
                judge(field.syntax(), known.and_then(|_| read(name, &alone, &stand_ins)).err());
            }
        }
        if name == "review" && self.tree.lacks(call, "subject") {
            judge(call.syntax(), read(name, &self.lua.create_table()?, &stand_ins).err());
        }
        if name == "gate" {
            self.gate(given.first(), certainty);
        } else if is_sound {
            match read(name, &options, &subjects) {
                Ok(request) => self.denied(call, &request, certainty),
                Err(failure) => self.report(call.syntax(), failure, true),
            };
        }
        Ok(())
    }

    /// With these inputs the script will get there.
    fn is_inevitable(&self, node: &LuaSyntaxNode) -> bool {
        !self.is_module && self.envelope.invented.is_empty() && self.tree.is_reached(node)
    }

    fn denied(&self, call: &LuaCallExpr, request: &Request, certainty: Certainty) -> Option<()> {
        when(certainty.is_known)?;
        let denied = self.admission(request, self.tree.has_option(call, "external") != Has::Perhaps).err()?;
        let sure = self.tree.lacks(call, "try") && (certainty.allow || self.is_inevitable(call.syntax()));
        self.report(call.syntax(), denied, sure)
    }

    /// `has_mode` says that it is known whether a command is `external`.
    fn admission(&self, request: &Request, has_mode: bool) -> Result<(), Failure> {
        let mut allow = self.envelope.allow.clone();
        let may_fit = |path: &RelPath| path.to_string() == SOMETHING && !allow.write.is_empty();
        match request {
            Request::Exec(exec) if !has_mode || exec.argv[0].text() == SOMETHING => {
                allow.exec = None;
                if !allow.external.is_empty() {
                    allow.external.push(SOMETHING.into());
                }
                allow.network |= !has_mode;
            }
            Request::Write { path, .. } | Request::Remove(path) if may_fit(path) => return Ok(()),
            Request::Expand(child) => return check_within(&child.allow, &allow),
            _ => {}
        }
        admit(request, &allow, false)
    }

    fn gate(&self, argument: Option<&LuaExpr>, certainty: Certainty) -> Option<()> {
        let (name, node) = (self.tree.string(argument?)?, argument?.syntax());
        let known: BTreeSet<_> =
            self.envelope.gates.keys().chain(&self.envelope.inherited_gates).chain(&self.facts.added_gates).collect();
        when(certainty.is_known && !known.contains(&name))?;
        let message = format!("`swarm.workflow` declares no gate `{name}`; {}", suggest(&name, known));
        self.report(node, invalid(message), !self.facts.hides_gates && (certainty.gates || self.is_inevitable(node)))
    }
}
