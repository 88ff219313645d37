//! Lints for the header, and for the calls that take functions.

use mlua::Value;

use super::prelude::*;
use crate::lua::{HEADER_ORDER, Member, read_header};

/// How much of the envelope holds for every run of the script.
#[derive(Clone, Copy)]
pub struct Certainty {
    pub is_known: bool,
    /// These are written out, so no input changes them.
    pub allow: bool,
    pub gates: bool,
}

impl Lints<'_> {
    pub fn calls(&self) -> mlua::Result<()> {
        let calls: Vec<_> =
            self.tree.all::<LuaCallExpr>().filter_map(|call| Some((self.tree.api(&call)?, call))).collect();
        let certainty = self.header(&calls)?;
        for (name, call) in calls.iter().filter(|_| !self.facts.globals.contains("swarm")) {
            let Some(definition) = definitions::find(&format!("swarm.{name}")).filter(|it| it.is_function) else {
                continue;
            };
            self.surplus(name, call, definition);
            if call.is_colon_call() {
                self.refuse(call.syntax(), format!("`swarm.{name}` is not a method; call it with a dot"));
            } else if let Some(subjects) = subjects_of(name) {
                self.effect(name, call, subjects, certainty)?;
            } else {
                self.pattern(name, call, &definition.members);
            }
        }
        Ok(())
    }

    /// Lua drops the arguments that a function does not take.
    fn surplus(&self, name: &str, call: &LuaCallExpr, definition: &Entry) -> Option<()> {
        let most = subjects_of(name).map_or(definition.members.len(), |subjects| subjects + 1);
        let extra = arguments(call).into_iter().nth(most).filter(|it| name != "log" && !spreads(it))?;
        // An effect says for itself that its options are no table.
        let options = subjects_of(name).and_then(|position| self.plain_type(arguments(call).get(position)?));
        when(options.is_none_or(|it| it == "table" || it == "nil"))?;
        self.futile(extra.syntax(), format!("`swarm.{name}` ignores this argument; see `swarm docs {name}`"))
    }

    fn header(&self, calls: &[(String, LuaCallExpr)]) -> mlua::Result<Certainty> {
        let is_plain = |call: &LuaCallExpr| function_of(call.syntax()).is_none() && self.tree.is_reached(call.syntax());
        let stage = |name: &str| match name {
            "inputs" => Some(1),
            "workflow" => Some(2),
            _ => subjects_of(name).map(|_| 3),
        };
        let envelope = self.envelope;
        let is_bare = envelope.is_known && !envelope.has_header && !self.is_module;
        let mut certainty = Certainty { is_known: envelope.is_known, allow: is_bare, gates: is_bare };
        for (name, call) in calls.iter().filter(|(name, _)| matches!(stage(name), Some(1 | 2))) {
            let comes_first = |(other, earlier): &(String, LuaCallExpr)| {
                stage(other) >= stage(name) && earlier.get_range().end() < call.get_range().end() && is_plain(earlier)
            };
            if calls.iter().any(comes_first) {
                self.report_regardless(call.syntax(), invalid(HEADER_ORDER.into()), is_plain(call));
            }
            let Some(header) = arguments(call).into_iter().next().filter(|_| name == "workflow") else { continue };
            let is_fixed = !self.is_module && is_plain(call) && self.tree.record(&header).is_some();
            let part = |key| self.tree.field(&header, key);
            let is_written = |allow| self.literal(&allow).is_some();
            certainty = Certainty {
                is_known: envelope.has_header,
                allow: is_fixed && part("allow").is_none_or(is_written),
                gates: is_fixed && part("gates").is_none_or(|gates| self.tree.record(&gates).is_some()),
            };
            self.header_fields(&header, is_plain(call))?;
        }
        certainty.allow &= !envelope.is_narrowed;
        Ok(certainty)
    }

    /// Reading a header stops at its first mistake, so each part that is written out is read alone.
    fn header_fields(&self, header: &LuaExpr, sure: bool) -> mlua::Result<()> {
        for (key, field) in self.tree.record(header).into_iter().flatten() {
            let Some(value) = field.get_value_expr() else { continue };
            let inner = self.tree.record(&value).filter(|_| ["allow", "limits", "gates"].contains(&&*key));
            let parts = match inner {
                Some(fields) => fields.into_iter().map(|(name, field)| (Some(name), field)).collect(),
                None => vec![(None, field)],
            };
            for (name, field) in parts {
                let Some(mut value) = field.get_value_expr().and_then(|it| self.literal(&it)) else { continue };
                for key in name.iter().chain([&key]) {
                    value = Value::Table(self.lua.create_table_from([(&**key, value)])?);
                }
                if let Err(failure) = read_header(&value, Site::default()) {
                    self.report_regardless(field.syntax(), failure, sure);
                }
            }
        }
        Ok(())
    }

    /// Its value, if all of it is written out.
    pub fn literal(&self, expr: &LuaExpr) -> Option<Value> {
        self.tree.literal(self.lua, expr, true)
    }

    /// Its type in Lua's terms, where that is plain.
    fn plain_type(&self, expr: &LuaExpr) -> Option<&'static str> {
        match self.tree.origin(expr) {
            LuaExpr::ClosureExpr(_) => Some("function"),
            LuaExpr::TableExpr(_) => Some("table"),
            LuaExpr::CallExpr(call) => {
                self.tree.is_api(&call, "exec agent gate review map parallel isolate fs.list").then_some("table")
            }
            other => self.literal(&other).map(|value| if value.is_integer() { "number" } else { value.type_name() }),
        }
    }

    fn expect(&self, expr: &LuaExpr, wanted: &str, what: &str) -> Option<()> {
        let found = self.plain_type(expr).filter(|found| *found != wanted)?;
        let advice = if wanted == "function" { "; wrap it in `function() ... end`" } else { "" };
        let article = if found == "nil" { "" } else { "a " };
        self.refuse(expr.syntax(), format!("{what} must be a {wanted}, not {article}{found}{advice}"))
    }

    /// A call that the prelude implements, against its definition.
    fn pattern(&self, name: &str, call: &LuaCallExpr, parameters: &[Member]) -> Option<()> {
        let given = arguments(call);
        given.iter().zip(parameters).for_each(|(argument, parameter)| _ = self.argument(name, argument, parameter));
        let missing = parameters.get(given.len()).filter(|it| !it.optional && !given.last().is_some_and(spreads))?.name;
        let names = parameters.iter().map(|it| it.name).collect::<Vec<_>>().join(", ");
        self.refuse(call.syntax(), format!("`swarm.{name}` lacks its `{missing}`; write swarm.{name}({names})"))
    }

    fn argument(&self, name: &str, argument: &LuaExpr, parameter: &Member) -> Option<()> {
        let what = format!("`{}` of `swarm.{name}`", parameter.name);
        match parameter.name {
            "fn" => self.expect(argument, "function", &what)?,
            "title" => self.expect(argument, "string", &what)?,
            "places" => self.expect(argument, "number", &what)?,
            "items" if self.tree.record(argument).is_some_and(|fields| !fields.is_empty()) => {
                self.refuse(argument.syntax(), format!("{what} must be a list; for named tasks use `swarm.parallel`"))?
            }
            "items" => self.expect(argument, "table", &what)?,
            "branches" => {
                self.expect(argument, "table", &what);
                for field in self.tree.table(argument)?.get_fields() {
                    let key = field.get_field_key().map(|key| key.get_path_part()).unwrap_or_default();
                    if let Some(branch) = field.get_value_expr().filter(|it| it.get_text() != "nil") {
                        self.expect(&branch, "function", &format!("branch `{key}` of `swarm.{name}`"));
                    }
                }
            }
            "options" => {
                let known = parameter.class().map(|class| class.fields()).unwrap_or_default();
                for (key, field) in self.tree.record(argument)?.iter().filter(|(key, _)| !known.contains(&&**key)) {
                    let advice = suggest(key, &known);
                    self.refuse(field.syntax(), format!("`swarm.{name}` has no option `{key}`; {advice}"));
                }
            }
            _ => {}
        }
        None
    }
}
