//! Lints for effects: what is written out in a call goes through the code that reads and admits it in a run.

use std::collections::BTreeMap;

use emmylua_parser::{LuaAstNode, LuaCallExpr, LuaExpr, LuaSyntaxNode};
use mlua::{IntoLua, Table, Value};

use super::{
    analysis::Lints,
    calls::Certainty,
    tree::{Has, arguments, key_name, spreads},
};
use crate::{
    admission::{admit, check_within},
    lua::{
        options::{Options, invalid},
        requests::{options_of, read_call},
    },
    model::{Failure, Gate, Hash, Kind, Request, suggest},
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
            && joined.get_op_token()?.get_op() == emmylua_parser::BinaryOperator::OpConcat
        {
            let start = self.tree.string(&joined.get_left_expr()?).unwrap_or_default();
            return (start + SOMETHING).into_lua(self.lua).ok();
        }
        let (fields, words) = (self.tree.table(expr)?.get_fields(), self.lua.create_table().ok()?);
        for (position, field) in (1..).zip(fields) {
            let word = self.tree.literal(self.lua, &field.get_value_expr()?, true);
            let word = word.or_else(|| SOMETHING.into_lua(self.lua).ok())?;
            match field.is_value_field() {
                true => words.raw_set(position, word).ok()?,
                false => words.raw_set(key_name(field.get_field_key())?, word).ok()?,
            }
        }
        Some(Value::Table(words))
    }

    pub fn effect(&self, name: &str, call: &LuaCallExpr, count: usize, certainty: Certainty) -> mlua::Result<()> {
        let (given, stand_ins) = (arguments(call), self.stand_ins(name)?);
        let is_open = given.last().is_some_and(spreads);
        let tries = self.tree.has_option(call, count, "try") != Has::No;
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
                Some(argument) if name == "exec" => {
                    self.tree.literal(self.lua, argument, true).or_else(|| self.command(argument))
                }
                Some(argument) => self.tree.literal(self.lua, argument, true),
            };
            *subject = value.unwrap_or_else(|| subject.clone());
        }
        let first = given.first().map_or(call.syntax(), LuaAstNode::syntax);
        judge(first, read(name, &self.least_options(name)?, &subjects).err());

        let (options, owner) = (self.least_options(name)?, format!("`swarm.{name}`"));
        let written = given.get(count).map(|options| (options, self.tree.record(options)));
        match &written {
            Some((argument, None)) => {
                let value = self.tree.literal(self.lua, argument, true).unwrap_or(Value::Nil);
                judge(argument.syntax(), Options::new(&value, &owner, options_of(name)).err());
            }
            Some((argument, Some(fields))) => {
                let is_whole = self.tree.literal(self.lua, argument, true).is_some();
                for (key, field) in fields {
                    let (alone, bare) = (self.least_options(name)?, self.lua.create_table_from([(&**key, true)])?);
                    let value = field.get_value_expr().and_then(|value| self.tree.literal(self.lua, &value, false));
                    // A default is judged by the other options, which must then be known.
                    if let Some(value) = value.filter(|_| key != "default" || is_whole) {
                        alone.raw_set(&**key, &value)?;
                        options.raw_set(&**key, value)?;
                    }
                    let known = Options::new(&Value::Table(bare), &owner, options_of(name));
                    judge(field.syntax(), known.and_then(|_| read(name, &alone, &stand_ins)).err());
                }
            }
            None => {}
        }
        if name == "review" && self.tree.has_option(call, count, "subject") == Has::No {
            judge(call.syntax(), read(name, &self.lua.create_table()?, &stand_ins).err());
        }
        if name == "gate" {
            given.first().into_iter().for_each(|gate| self.gate(gate, certainty));
        } else if is_sound {
            match read(name, &options, &subjects) {
                Ok(request) if certainty.is_known => {
                    let has_mode = self.tree.has_option(call, count, "external") != Has::Perhaps;
                    if let Err(denied) = self.admission(&request, has_mode) {
                        self.report(
                            call.syntax(),
                            denied,
                            !tries && (certainty.allow || self.is_inevitable(call.syntax())),
                        );
                    }
                }
                Ok(_) => {}
                Err(failure) => self.report(call.syntax(), failure, true),
            }
        }
        Ok(())
    }

    /// With these inputs the script will get there.
    fn is_inevitable(&self, node: &LuaSyntaxNode) -> bool {
        !self.is_module && self.envelope.invented.is_empty() && self.tree.is_reached(node)
    }

    /// `has_mode` says that it is known whether a command is `external`.
    fn admission(&self, request: &Request, has_mode: bool) -> Result<(), Failure> {
        let mut allow = self.envelope.allow.clone();
        match request {
            Request::Exec(exec) if !has_mode || exec.argv[0].text() == SOMETHING => {
                allow.exec = None;
                if !allow.external.is_empty() {
                    allow.external.push(SOMETHING.into());
                }
                allow.network |= !has_mode;
            }
            Request::Write { path, .. } | Request::Remove(path)
                if path.to_string() == SOMETHING && !allow.write.is_empty() =>
            {
                return Ok(());
            }
            Request::Expand(child) => return check_within(&child.allow, &allow),
            _ => {}
        }
        admit(request, &allow, false)
    }

    fn gate(&self, argument: &LuaExpr, certainty: Certainty) {
        let Some(name) = self.tree.string(argument).filter(|_| certainty.is_known) else { return };
        let mut known: Vec<_> =
            self.envelope.gates.keys().chain(&self.envelope.inherited_gates).chain(&self.facts.added_gates).collect();
        known.sort();
        if !known.contains(&&name) {
            let message = format!("`swarm.workflow` declares no gate `{name}`; {}", suggest(&name, known));
            let sure = !self.facts.hides_gates && (certainty.gates || self.is_inevitable(argument.syntax()));
            self.report(argument.syntax(), invalid(message), sure);
        }
    }
}
