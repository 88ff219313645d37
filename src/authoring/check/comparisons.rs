//! Lints for comparisons and conditions that always come out the same way.

use serde_json::{Value, json};

use super::{prelude::*, refusal_of};

impl Lints<'_> {
    pub fn comparisons(&self) {
        self.each(&[Self::precedence]);
        self.each(&[Self::constant_as_truth, Self::never_equal]);
        self.each(&[Self::comparator, Self::retried_kinds]);
    }

    fn precedence(&self, binary: &LuaBinaryExpr) -> Option<()> {
        let ((left, right), node) = (binary.get_exprs()?, binary.syntax());
        let is_constant =
            || matches!(right, LuaExpr::LiteralExpr(_)) && self.tree.scalar(&right).is_some_and(|it| !it.is_boolean());
        let is_null = || self.tree.path(&right).as_deref() == Some("swarm.json.null");
        let message = match operator(node)? {
            OpEq | OpNe if matches!(right, LuaExpr::TableExpr(_)) && !self.mentions("__eq") => {
                "a new table equals no other; compare its length or its fields"
            }
            OpEq | OpNe if key(&left).is_some() && is_null() && !self.mentions(" = swarm.json.null") => {
                "a field that is null in JSON is nil in Lua; compare it with `nil`"
            }
            OpEq | OpNe if is_negation(left.syntax()) && is_constant() => "`not` applies before `==`; write `a ~= b`",
            OpOr if operator(left.syntax()) == Some(OpEq) && is_constant() && is_condition(self.tree, node, true) => {
                "this is always true; write the comparison again after `or`"
            }
            _ => return None,
        };
        self.futile(node, message)
    }

    fn input_schema(&self, index: &LuaIndexExpr) -> Option<Value> {
        let call = self.tree.producer(index).filter(|call| self.tree.is_api(call, "inputs"))?;
        let name = key(index).filter(|name| !self.facts.fields.contains(name))?;
        self.schema(&self.tree.field(arguments(&call).first()?, &name)?)
    }

    fn constant_as_truth(&self, expr: &LuaExpr) -> Option<()> {
        let node = expr.syntax();
        when(is_condition(self.tree, node, is_length(node)))?;
        let message = match expr {
            _ if is_length(node) => "a length is always true, as 0 is in Lua; compare it with 0".into(),
            LuaExpr::NameExpr(name) if parent_is(&self.tree.declaration(name)?, &[Syntax::LocalFuncStat]) => {
                let name = Some(name.get_text()).filter(|name| !self.facts.targets.contains(name))?;
                format!("a function is always true; call it, as `{name}()`")
            }
            LuaExpr::IndexExpr(index) => {
                let default = self.input_schema(index)?.get("default").filter(|it| *it == "" || *it == 0)?.to_string();
                format!("this input is always true, as {default} is in Lua; compare it with {default}")
            }
            _ => return None,
        };
        self.futile(node, message)
    }

    fn never_equal(&self, expr: &LuaExpr) -> Option<()> {
        let literal = self.tree.scalar(&compared_with(expr.syntax())?)?;
        let has = |case: fn(&u8) -> bool| literal.as_str().is_some_and(|text| text.as_bytes().iter().any(case));
        let why = match self.tree.origin(expr) {
            LuaExpr::IndexExpr(index) => refusal_of(&self.input_schema(&index)?, &literal)?,
            LuaExpr::CallExpr(call) => match &*self.callee(&call)? {
                "type" => {
                    let types = ["nil", "boolean", "number", "string", "table", "function", "thread", "userdata"];
                    refusal_of(&json!({ "enum": types }), &literal)?
                }
                name if self.facts.fields.contains(name.strip_prefix("string.")?) => return None,
                "string.lower" if has(u8::is_ascii_uppercase) => "is in lower case; so must the other side be".into(),
                "string.upper" if has(u8::is_ascii_lowercase) => "is in upper case; so must the other side be".into(),
                "string.find" if literal.as_i64().is_none_or(|position| position < 1) => {
                    format!("is a position or nil, and never {literal}; test it alone")
                }
                "string.match" if !literal.is_string() => format!("is text or nil, and never {literal}"),
                _ => return None,
            },
            _ => return None,
        };
        self.futile(expr.syntax(), format!("this {why}"))
    }

    fn comparator(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.tree.is_call(call, "table.sort"))?;
        let last = self.tree.origin(arguments(call).get(1)?).descendants::<LuaReturnStat>().last()?;
        let order = last.get_expr_list().next().filter(|order| operator(order.syntax()) == Some(OpSub))?;
        self.futile(order.syntax(), "`table.sort` wants true or false, and any number is true; write `a < b`")
    }

    fn retried_kinds(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.callee(call)? == "std.retry.run")?;
        let (kinds, known) = (self.tree.option(call, "on")?, definitions::failure_kinds());
        for kind in kinds.descendants::<LuaExpr>() {
            let Some(name) = self.tree.string(&kind) else { continue };
            let mentions: usize = self.modules.values().map(|text| text.matches(&kind.get_text()).count()).sum();
            if let Some(why) = refusal_of(&known, &name.into()).filter(|_| mentions == 1) {
                self.warn(kind.syntax(), format!("a failure's kind {why}"), why.contains("; did you mean"));
            }
        }
        Some(())
    }
}
