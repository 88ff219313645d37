//! Lints for results that are tested or compared as if they were something else.

use super::prelude::*;

impl Lints<'_> {
    pub fn verdicts(&self) {
        self.each(&[Self::result_as_value, Self::never_nil]);
        self.each(&[Self::field_as_truth, Self::failure_test]);
        self.each(&[Self::second_result, Self::nothing_to_catch]);
    }

    /// The effect whose result it is.
    fn source(&self, expr: &LuaExpr) -> Option<(String, LuaCallExpr)> {
        let LuaExpr::CallExpr(call) = self.tree.origin(expr) else { return None };
        let api = self.tree.api(&call).filter(|api| subjects_of(api).is_some())?;
        (!matches!(expr, LuaExpr::ParenExpr(_))).then_some((api, call))
    }

    /// A result is a table, so it is always true and equals no text.
    fn result_as_value(&self, expr: &LuaExpr) -> Option<()> {
        let (node, is_call) = (expr.syntax(), matches!(expr, LuaExpr::CallExpr(_)));
        let other = compared_with(node);
        when(other.is_some() || is_condition(self.tree, node, is_call))?;
        let (api, call) = self.source(expr)?;
        let tries = self.tree.has_option(&call, "try") == Has::Yes;
        let (text, may_say_no) = match &*api {
            "agent" => ("text", tries),
            "exec" => ("stdout", tries),
            "gate" => ("output", true),
            "review" => ("summary", true),
            _ => return None,
        };
        let (problem, sure) = match other {
            // A test for emptiness is a needless guard, and does no harm.
            Some(other) => (format!("equals no string; compare its `{text}`"), !self.tree.string(&other)?.is_empty()),
            // A test of a local may be one too.
            None if !may_say_no && has_fallback(self.tree, node) => return None,
            None => ("is always true; test its `ok`".into(), may_say_no && is_call),
        };
        self.report(node, Kind::SCRIPT.because(format!("`swarm.{api}` gives a table, which {problem}")), sure)
    }

    /// As in `swarm.fs.read(path) or ""`.
    fn never_nil(&self, expr: &LuaExpr) -> Option<()> {
        let (node, is_call) = (expr.syntax(), matches!(expr, LuaExpr::CallExpr(_)));
        let is_defaulted = is_call && node.prev_sibling().is_none() && operator(&node.parent()?) == Some(OpOr);
        let is_decisive = is_condition(self.tree, node, false);
        when(is_defaulted || is_decisive || compared_with(node).is_some())?;
        let (api, call) = self.source(expr).filter(|(_, call)| self.tree.lacks(call, "try"))?;
        // A default may well be `false`.
        let omits = |option| self.tree.lacks(&call, option) && self.tree.option(&call, option).is_none();
        let is_relied_on = has_fallback(self.tree, node);
        let message = match &*api {
            "ask" if is_decisive && omits("schema") && omits("default") => {
                "an answer is text, which is always true; compare it with one of the `choices`".into()
            }
            "ask" if is_decisive && omits("schema") && !omits("choices") => {
                "each of the `choices` is text, which is always true; compare the answer with one".into()
            }
            "fs.write" | "fs.remove" if is_decisive || is_defaulted => {
                format!("`swarm.{api}` gives nothing, and raises if it fails; pass `try = true`, and test its `ok`")
            }
            "fs.list" if is_relied_on => "a list is true even when it is empty; test `#list == 0`".into(),
            "fs.read" | "exec" | "agent" if is_relied_on || is_defaulted => {
                format!("`swarm.{api}` never gives nil, and raises if it fails; pass `try = true`, and test its `ok`")
            }
            _ => return None,
        };
        self.futile(node, message)
    }

    /// As in `if result.code then`.
    fn field_as_truth(&self, index: &LuaIndexExpr) -> Option<()> {
        let node = index.syntax();
        let is_relied_on = || has_fallback(self.tree, node);
        when(is_condition(self.tree, node, false) || compared_with(node).is_some() && is_relied_on())?;
        let (name, call) = (key(index)?, self.tree.producer(index)?);
        let class = definitions::find(&format!("swarm.{}", self.tree.api(&call)?))?.result()?;
        let field = class.members.iter().find(|it| it.name == name && !it.optional)?;
        // A guard against nil goes on to use the value, or else gives up. Text is more often guarded than tested.
        let is_tested = among("changed concerns files", &name) || name == "stdout" && self.tree.lacks(&call, "try");
        let is_more_than_a_guard = || match index.get_parent::<LuaIfStat>() {
            Some(test) => test.get_block().is_some_and(|block| !block.get_text().contains(&index.get_text())),
            None => is_tested && is_relied_on(),
        };
        match field.rest.split(' ').next()? {
            "integer" if !is_negation(&node.parent()?) || is_relied_on() => {
                self.futile(node, format!("`{name}` is always true, as 0 is in Lua; compare it with 0"))
            }
            "string[]" | "string" if is_more_than_a_guard() => {
                self.futile(node, format!("`{name}` is true even when it is empty; compare its length with 0"))
            }
            _ => None,
        }
    }

    /// As in `local result, err = swarm.exec(...)`.
    fn second_result(&self, call: &LuaCallExpr) -> Option<()> {
        let statement = call.get_parent::<LuaLocalStat>().filter(|it| it.get_value_exprs().count() == 1)?;
        let (second, callee) = (statement.get_local_name_list().nth(1)?, self.callee(call)?);
        let others = "swarm.map swarm.parallel swarm.isolate swarm.json.decode std.retry.run std.repair.run";
        when(callee.strip_prefix("swarm.").and_then(subjects_of).is_some() || among(others, &callee))?;
        let name =
            Some(second.get_text()).filter(|it| self.tree.is_used(&second) && !self.facts.targets.contains(it))?;
        let advice = "a failure is raised, or under `try` is the result's `error`";
        self.futile(second.syntax(), format!("`{callee}` gives one value, so `{name}` is always nil; {advice}"))
    }

    /// As in `pcall(swarm.gate, "tests")`, which is true whatever the gate says.
    fn nothing_to_catch(&self, call: &LuaCallExpr) -> Option<()> {
        let retries = self.callee(call)? == "std.retry.run";
        when(retries || self.tree.is_call(call, "pcall"))?;
        let function = self.tree.origin(arguments(call).first()?);
        if let Some((api, _)) = self.source(&function).filter(|_| !retries) {
            let advice = format!("write `pcall(swarm.{api}, ...)`, or pass `try = true`");
            return self.futile(function.syntax(), format!("`swarm.{api}` runs before `pcall` does; {advice}"));
        }
        let never_raises = |it: &LuaCallExpr| {
            self.tree.is_call(it, "swarm.gate swarm.review")
                || self.tree.is_call(it, "swarm.exec swarm.agent") && self.tree.has_option(it, "try") == Has::Yes
        };
        let only_answers = match &function {
            LuaExpr::ClosureExpr(body) => {
                let calls = Vec::from_iter(body.descendants());
                let assigns = body.descendants::<LuaAssignStat>().next().is_some();
                !calls.is_empty() && calls.iter().all(never_raises) && !assigns
            }
            other => among("swarm.gate swarm.review", &self.tree.path(other)?),
        };
        let drops_answer = |it: LuaLocalStat| it.get_local_name_list().nth(1).is_none_or(|it| !self.tree.is_used(&it));
        let is_misread = call.get_parent().is_some_and(drops_answer) || is_condition(self.tree, call.syntax(), true);
        when(only_answers && (retries || is_misread))?;
        let message = match retries {
            true => "only what is raised is tried again, and a no is not raised here; test `ok`, and call `error`",
            false => "a no is not raised here, so `pcall` gives true all the same; test the result's `ok`",
        };
        self.futile(call.syntax(), message)
    }

    /// As in `if result.code ~= 0 then`, where a failure would have been raised.
    fn failure_test(&self, index: &LuaIndexExpr) -> Option<()> {
        let (node, parent) = (index.syntax(), index.syntax().parent()?);
        let test = match &*key(index)? {
            "error" => parent,
            "code" if (self.tree.scalar(&compared_with(node)?)? == 0) != (operator(&parent)? == OpEq) => {
                parent.parent()?
            }
            _ => return None,
        };
        let (branch, call) = (LuaIfStat::cast(test)?.get_block()?, self.tree.producer(index)?);
        let api = self.tree.api(&call).filter(|api| among("exec agent", api) && self.tree.lacks(&call, "try"))?;
        let message = format!("this is never so, since a failed `swarm.{api}` raises; pass `try = true` to test it");
        self.warn(node, message, !self.tree.has_call(branch.syntax(), "error"))
    }
}
