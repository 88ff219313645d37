//! Lints for comparisons and conditions that always come out the same way.

use emmylua_parser::{
    BinaryOperator::{OpEq, OpNe, OpOr, OpSub},
    LuaAstNode, LuaBinaryExpr, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaNameExpr, LuaReturnStat, LuaSyntaxKind as Syntax,
    LuaUnaryExpr,
};
use serde_json::{Value, json};

use super::{
    analysis::Lints,
    schemas::refusal_of,
    tree::{arguments, key_name},
    usage::{compared_with, is_condition, is_length, is_negation, operator, parent_is},
};
use crate::lua::definitions::failure_kinds;

impl Lints<'_> {
    pub fn comparisons(&self) {
        self.each(Self::precedence);
        self.each(Self::length_as_truth);
        self.each(Self::function_as_truth);
        self.each(Self::input_as_truth);
        self.each(Self::never_equal);
        self.each(Self::comparator);
        self.each(Self::retried_kinds);
    }

    fn precedence(&self, binary: &LuaBinaryExpr) -> Option<()> {
        let ((left, right), node) = (binary.get_exprs()?, binary.syntax());
        let is_constant =
            || matches!(right, LuaExpr::LiteralExpr(_)) && self.tree.scalar(&right).is_some_and(|it| !it.is_boolean());
        let is_field = matches!(&left, LuaExpr::IndexExpr(it) if key_name(it.get_index_key()).is_some());
        let sets_null = || self.modules.values().any(|text| text.contains(" = swarm.json.null"));
        let message = match operator(node)? {
            OpEq | OpNe
                if matches!(right, LuaExpr::TableExpr(_)) && !self.modules.values().any(|it| it.contains("__eq")) =>
            {
                "a new table equals no other; compare its length or its fields"
            }
            OpEq | OpNe if is_field && self.tree.path(&right).as_deref() == Some("swarm.json.null") && !sets_null() => {
                "a field that is null in JSON is nil in Lua; compare it with `nil`"
            }
            OpEq | OpNe if is_negation(left.syntax()) && is_constant() => "`not` applies before `==`; write `a ~= b`",
            OpOr if operator(left.syntax()) == Some(OpEq) && is_constant() && is_condition(self.tree, node, true) => {
                "this is always true; write the comparison again after `or`"
            }
            _ => return None,
        };
        self.warn(node, message.into(), true)
    }

    fn length_as_truth(&self, length: &LuaUnaryExpr) -> Option<()> {
        let node = length.syntax();
        (is_length(node) && is_condition(self.tree, node, true)).then_some(())?;
        self.warn(node, "a length is always true, as 0 is in Lua; compare it with 0".into(), true)
    }

    fn function_as_truth(&self, name: &LuaNameExpr) -> Option<()> {
        is_condition(self.tree, name.syntax(), false).then_some(())?;
        let is_function = parent_is(&self.tree.declaration(name)?, &[Syntax::LocalFuncStat])
            && !self.facts.targets.contains(&name.get_text());
        let message = format!("a function is always true; call it, as `{}()`", name.get_text());
        is_function.then(|| self.warn(name.syntax(), message, true))?
    }

    fn input_schema(&self, index: &LuaIndexExpr) -> Option<Value> {
        let call = self.tree.producer(index).filter(|call| self.tree.api(call).as_deref() == Some("inputs"))?;
        let name = key_name(index.get_index_key()).filter(|name| !self.facts.fields.contains(name))?;
        self.schema(&self.tree.field(arguments(&call).first()?, &name)?)
    }

    fn input_as_truth(&self, index: &LuaIndexExpr) -> Option<()> {
        is_condition(self.tree, index.syntax(), false).then_some(())?;
        let default = self.input_schema(index)?.get("default").filter(|it| *it == "" || *it == 0)?.to_string();
        self.warn(
            index.syntax(),
            format!("this input is always true, as {default} is in Lua; compare it with {default}"),
            true,
        )
    }

    fn never_equal(&self, expr: &LuaExpr) -> Option<()> {
        let literal = self.tree.scalar(&compared_with(expr.syntax())?)?;
        let has = |case: fn(char) -> bool| literal.as_str().is_some_and(|text| text.contains(case));
        let why = match self.tree.origin(expr) {
            LuaExpr::IndexExpr(index) => refusal_of(&self.input_schema(&index)?, &literal)?,
            LuaExpr::CallExpr(call) => match &*self.callee(&call)? {
                "type" => {
                    let types = ["nil", "boolean", "number", "string", "table", "function", "thread", "userdata"];
                    refusal_of(&json!({ "enum": types }), &literal)?
                }
                name if self.facts.fields.contains(name.strip_prefix("string.")?) => return None,
                "string.lower" if has(|c| c.is_ascii_uppercase()) => {
                    "is in lower case; so must the other side be".into()
                }
                "string.upper" if has(|c| c.is_ascii_lowercase()) => {
                    "is in upper case; so must the other side be".into()
                }
                "string.find" if literal.as_i64().is_none_or(|position| position < 1) => {
                    format!("is a position or nil, and never {literal}; test it alone")
                }
                "string.match" if !literal.is_string() => format!("is text or nil, and never {literal}"),
                _ => return None,
            },
            _ => return None,
        };
        self.warn(expr.syntax(), format!("this {why}"), true)
    }

    fn comparator(&self, call: &LuaCallExpr) -> Option<()> {
        self.tree.callee(call).filter(|callee| callee == "table.sort")?;
        let order =
            self.tree.origin(arguments(call).get(1)?).descendants::<LuaReturnStat>().last()?.get_expr_list().next()?;
        let message = "`table.sort` wants true or false, and any number is true; write `a < b`";
        (operator(order.syntax())? == OpSub).then(|| self.warn(order.syntax(), message.into(), true))?
    }

    fn retried_kinds(&self, call: &LuaCallExpr) -> Option<()> {
        self.callee(call).filter(|callee| callee == "std.retry.run")?;
        let (kinds, known) = (self.tree.field(arguments(call).get(1)?, "on")?, failure_kinds());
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
