//! Lints for results that are tested or compared as if they were something else.

use emmylua_parser::{
    BinaryOperator, LuaAssignStat, LuaAstNode, LuaCallExpr, LuaExpr, LuaIfStat, LuaIndexExpr, LuaLocalStat,
};

use super::{
    among,
    analysis::Lints,
    tree::{Has, arguments, key_name},
    usage::{compared_with, has_fallback, is_condition, is_negation, operator, raises},
};
use crate::{
    lua::{definitions, requests::subjects_of},
    model::Kind,
};

impl Lints<'_> {
    pub fn verdicts(&self) {
        self.each(Self::result_as_value);
        self.each(Self::never_nil);
        self.each(Self::field_as_truth);
        self.each(Self::second_result);
        self.each(Self::failure_test);
        self.each(Self::nothing_to_catch);
    }

    fn source(&self, expr: &LuaExpr) -> Option<(String, LuaCallExpr)> {
        let LuaExpr::CallExpr(call) = self.tree.origin(expr) else { return None };
        Some((self.tree.api(&call)?, call)).filter(|_| !matches!(expr, LuaExpr::ParenExpr(_)))
    }

    /// A result is a table, so it is always true and equals no text.
    fn result_as_value(&self, expr: &LuaExpr) -> Option<()> {
        let (node, is_call) = (expr.syntax(), matches!(expr, LuaExpr::CallExpr(_)));
        let other = compared_with(node);
        if other.is_none() && !is_condition(self.tree, node, is_call) {
            return None;
        }
        let (api, call) = self.source(expr)?;
        let tries = self.tree.has_option(&call, 1, "try") == Has::Yes;
        let (text, may_say_no) = match &*api {
            "agent" => ("text", tries),
            "exec" => ("stdout", tries),
            "gate" => ("output", true),
            "review" => ("summary", true),
            _ => return None,
        };
        let (message, sure) = match other {
            // A test for emptiness is a needless guard, and does no harm.
            Some(other) => (
                format!("`swarm.{api}` gives a table, which equals no string; compare its `{text}`"),
                !self.tree.string(&other)?.is_empty(),
            ),
            // A test of a local may be one too.
            None if !may_say_no && has_fallback(self.tree, node) => return None,
            None => {
                (format!("`swarm.{api}` gives a table, which is always true; test its `ok`"), may_say_no && is_call)
            }
        };
        self.report(node, Kind::SCRIPT.because(message), sure);
        Some(())
    }

    /// As in `swarm.fs.read(path) or ""`.
    fn never_nil(&self, expr: &LuaExpr) -> Option<()> {
        let node = expr.syntax();
        let is_defaulted = matches!(expr, LuaExpr::CallExpr(_))
            && node.prev_sibling().is_none()
            && operator(&node.parent()?) == Some(BinaryOperator::OpOr);
        let is_decisive = is_condition(self.tree, node, false);
        (is_defaulted || is_decisive || compared_with(node).is_some()).then_some(())?;
        let (api, call) = self.source(expr)?;
        let position = subjects_of(&api)?;
        let is_false = |option| self.tree.field(arguments(&call).get(position)?, option);
        let lacks = |option| {
            self.tree.has_option(&call, position, option) == Has::No && (option == "try" || is_false(option).is_none())
        };
        let is_relied_on = has_fallback(self.tree, node);
        let message = match &*api {
            "ask" if is_decisive && lacks("schema") && lacks("default") && lacks("try") => {
                "an answer is text, which is always true; compare it with one of the `choices`".into()
            }
            "ask" if is_decisive && !lacks("choices") && lacks("schema") && lacks("try") => {
                "each of the `choices` is text, which is always true; compare the answer with one".into()
            }
            "fs.write" | "fs.remove" if (is_decisive || is_defaulted) && lacks("try") => {
                format!("`swarm.{api}` gives nothing, and raises if it fails; pass `try = true`, and test its `ok`")
            }
            "fs.list" if is_relied_on && lacks("try") => {
                "a list is true even when it is empty; test `#list == 0`".into()
            }
            "fs.read" | "exec" | "agent" if (is_relied_on || is_defaulted) && lacks("try") => {
                format!("`swarm.{api}` never gives nil, and raises if it fails; pass `try = true`, and test its `ok`")
            }
            _ => return None,
        };
        self.warn(node, message, true)
    }

    /// As in `if result.code then`.
    fn field_as_truth(&self, index: &LuaIndexExpr) -> Option<()> {
        let node = index.syntax();
        (is_condition(self.tree, node, false) || compared_with(node).is_some() && has_fallback(self.tree, node))
            .then_some(())?;
        let (name, api) = (key_name(index.get_index_key())?, self.tree.api(&self.tree.producer(index)?)?);
        let class = definitions::find(&format!("swarm.{api}"))?.result()?;
        let field = class.members.iter().find(|it| it.name == name && !it.optional)?;
        let message = match field.rest.split(' ').next()? {
            "integer" if !is_negation(&node.parent()?) || has_fallback(self.tree, node) => {
                format!("`{name}` is always true, as 0 is in Lua; compare it with 0")
            }
            "string[]" | "string" if self.is_more_than_a_guard(index)? => {
                format!("`{name}` is true even when it is empty; compare its length with 0")
            }
            _ => return None,
        };
        self.warn(node, message, true)
    }

    /// A guard against nil goes on to use the value, or else gives up. Text is more often guarded than tested.
    fn is_more_than_a_guard(&self, index: &LuaIndexExpr) -> Option<bool> {
        let Some(test) = index.get_parent::<LuaIfStat>() else {
            let name = key_name(index.get_index_key())?;
            let is_tried = self.tree.has_option(&self.tree.producer(index)?, 1, "try") != Has::No;
            let is_tested = among("changed concerns files", &name) || name == "stdout" && !is_tried;
            return Some(is_tested && has_fallback(self.tree, index.syntax()));
        };
        Some(!test.get_block()?.get_text().contains(&index.get_text()))
    }

    /// As in `local result, err = swarm.exec(...)`.
    fn second_result(&self, statement: &LuaLocalStat) -> Option<()> {
        let [LuaExpr::CallExpr(call)] = &statement.get_value_exprs().collect::<Vec<_>>()[..] else { return None };
        let callee = self.callee(call)?;
        let others = "swarm.map swarm.parallel swarm.isolate swarm.json.decode std.retry.run std.repair.run";
        (callee.strip_prefix("swarm.").and_then(subjects_of).is_some() || among(others, &callee)).then_some(())?;
        let second = statement.get_local_name_list().nth(1)?;
        let is_read =
            self.tree.is_used(self.tree.declared(&second)) && !self.facts.targets.contains(&second.get_text());
        let message = format!(
            "`{callee}` gives one value, so `{}` is always nil; a failure is raised, or under `try` is the result's `error`",
            second.get_text()
        );
        is_read.then(|| self.warn(second.syntax(), message, true))?
    }

    /// As in `pcall(swarm.gate, "tests")`, which is true whatever the gate says.
    fn nothing_to_catch(&self, call: &LuaCallExpr) -> Option<()> {
        let retries = self.callee(call)? == "std.retry.run";
        (retries || self.tree.callee(call)? == "pcall").then_some(())?;
        let function = self.tree.origin(arguments(call).first()?);
        if let Some((api, _)) = self.source(&function).filter(|(api, _)| !retries && subjects_of(api).is_some()) {
            let message = format!(
                "`swarm.{api}` runs before `pcall` does; write `pcall(swarm.{api}, ...)`, or pass `try = true`"
            );
            return self.warn(function.syntax(), message, true);
        }
        let is_verdict = |path: &str| path == "swarm.gate" || path == "swarm.review";
        let never_raises = |it: &LuaCallExpr| {
            self.tree.callee(it).is_some_and(|path| {
                is_verdict(&path)
                    || among("swarm.exec swarm.agent", &path) && self.tree.has_option(it, 1, "try") == Has::Yes
            })
        };
        let only_answers = match &function {
            LuaExpr::ClosureExpr(body) => {
                let calls: Vec<_> = body.descendants::<LuaCallExpr>().collect();
                !calls.is_empty()
                    && calls.iter().all(never_raises)
                    && body.descendants::<LuaAssignStat>().next().is_none()
            }
            other => is_verdict(&self.tree.path(other)?),
        };
        let drops_answer = call.get_parent::<LuaLocalStat>().is_some_and(|it| {
            it.get_local_name_list().nth(1).is_none_or(|second| !self.tree.is_used(self.tree.declared(&second)))
        });
        let message = match retries {
            true => "only what is raised is tried again, and a no is not raised here; test `ok`, and call `error`",
            false => "a no is not raised here, so `pcall` gives true all the same; test the result's `ok`",
        };
        let is_misread = retries || drops_answer || is_condition(self.tree, call.syntax(), true);
        (only_answers && is_misread).then(|| self.warn(call.syntax(), message.into(), true))?
    }

    /// As in `if result.code ~= 0 then`, where a failure would have been raised.
    fn failure_test(&self, index: &LuaIndexExpr) -> Option<()> {
        let (node, name) = (index.syntax(), key_name(index.get_index_key())?);
        let test = match &*name {
            "error" => node.clone(),
            "code" => {
                let (is_zero, comparison) = (self.tree.scalar(&compared_with(node)?)? == 0, node.parent()?);
                if is_zero == (operator(&comparison)? == BinaryOperator::OpEq) {
                    return None;
                }
                comparison
            }
            _ => return None,
        };
        let (branch, call) = (LuaIfStat::cast(test.parent()?)?.get_block()?, self.tree.producer(index)?);
        let api = self.tree.api(&call).filter(|api| among("exec agent", api))?;
        (self.tree.has_option(&call, 1, "try") == Has::No).then_some(())?;
        let message = format!("this is never so, since a failed `swarm.{api}` raises; pass `try = true` to test it");
        self.warn(node, message, !raises(self.tree, branch.syntax()))
    }
}
