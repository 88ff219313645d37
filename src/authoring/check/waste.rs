//! Lints for work whose outcome is lost.

use super::prelude::*;

/// These change nothing, and only give a value.
const PURE: &str = "string.format string.gsub string.lower string.upper string.sub table.concat swarm.json.encode";

impl Lints<'_> {
    pub fn waste(&self) {
        self.each(&[Self::ignored, Self::unawaited, Self::in_place, Self::silent_stage, Self::gives_nothing]);
        self.never_called();
    }

    fn ignored(&self, call: &LuaCallExpr) -> Option<()> {
        when(is_ignored(self.tree, call) || self.is_only_counted(call).is_some())?;
        let (callee, node) = (self.callee(call)?, call.syntax());
        let mut later = following(&node.parent()?).flat_map(|it| it.descendants()).filter_map(LuaCallExpr::cast);
        let has_write = || call.descendants::<LuaTableField>().any(|it| has_key(&it, "write"));
        let message = match &*callee {
            "swarm.review" => "a review that says no raises nothing, and nothing reads this one; test its `ok`",
            "swarm.gate" if later.any(|it| self.tree.has_option(&it, "external") == Has::Yes) => {
                "a gate that says no raises nothing, so the `external` below runs all the same; test its `ok`"
            }
            "swarm.ask" if self.tree.option(call, "choices")?.syntax().children().count() > 1 => {
                "nothing reads the answer, so the script goes on whatever it is; compare it with one of the `choices`"
            }
            "std.repair.attempt" => "`attempt` lands nothing, and its change is dropped; use `run`, or `swarm.apply`",
            "swarm.isolate" if has_write() || self.tree.has_call(node, "swarm.fs.write swarm.fs.remove") => {
                // An experiment tells what it found in some other way.
                let tells = self.tree.has_call(node, "print swarm.log swarm.gate assert error")
                    || node.descendants().any(|it| is(&it, &[Syntax::AssignStat]));
                let message = "what an isolate writes lands only through `swarm.apply`, and this change is dropped";
                return self.warn(node, message, !tells);
            }
            _ if among(PURE, &callee) && parent_is(node, &[Syntax::CallExprStat]) => {
                let name = callee.rsplit('.').next()?;
                let is_own = self.facts.fields.contains(name) || self.modules.len() > 1 && name == "format";
                let visits = name == "gsub" && self.tree.string(arguments(call).last()?).is_none();
                when(!is_own && !visits)?;
                &format!("`{name}` changes nothing in place; use what it gives")
            }
            _ => return None,
        };
        self.futile(node, message)
    }

    /// It is an isolate whose change is looked at, and neither applied nor shown.
    fn is_only_counted(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.tree.is_api(call, "isolate"))?;
        let change = call.get_parent::<LuaLocalStat>()?.get_local_name_list().next()?;
        let is_shown = |it: LuaSyntaxNode| {
            is(&it, &[Syntax::ReturnStat, Syntax::ForRangeStat, Syntax::LocalStat]) || self.tree.has_call(&it, "print")
        };
        let is_verdict =
            |it: LuaCallExpr| self.tree.is_api(&it, "review") && it.syntax().parent().is_some_and(|it| is_tested(&it));
        let is_glance = |used: LuaSyntaxNode| {
            let is_read = used.parent().and_then(LuaIndexExpr::cast).is_some_and(|it| has_key(&it, "files ok error"));
            let statement = used.ancestors().find(|it| LuaStat::can_cast(it.kind().into()));
            is_read && !statement.is_some_and(is_shown)
                || used.ancestors().filter_map(LuaCallExpr::cast).any(is_verdict)
        };
        when(self.tree.uses(self.tree.declared(&change)).all(is_glance))
    }

    fn unawaited(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.tree.is_api(call, "spawn"))?;
        let body = self.tree.origin(arguments(call).get(1)?).syntax().clone();
        let may_await = self.is_module || ["await", "cancel"].iter().any(|it| self.facts.used_fields.contains(*it));
        when(!may_await || is_ignored(self.tree, call))?;
        // A watcher is meant to end with the script, and a task may report through a variable.
        let goes_on =
            body.descendants().any(|it| is(&it, &[Syntax::WhileStat, Syntax::RepeatStat, Syntax::AssignStat]))
                || self.tree.has_call(&body, "swarm.sleep swarm.ask");
        when(!goes_on && self.tree.has_call(&body, "swarm.agent swarm.exec swarm.review swarm.fs.write"))?;
        let message = "nothing awaits this task, so it is cancelled when the script ends; call its `:await()`";
        self.futile(call.syntax(), message)
    }

    fn is_kept(&self, call: &LuaCallExpr) -> bool {
        parent_is(call.syntax(), &[Syntax::LocalStat, Syntax::AssignStat, Syntax::CallArgList])
            && !is_ignored(self.tree, call)
    }

    fn in_place(&self, call: &LuaCallExpr) -> Option<()> {
        let callee = self.tree.callee(call).filter(|callee| among("table.sort table.insert", callee))?;
        when(self.is_kept(call) || callee == "table.sort" && parent_is(call.syntax(), &[Syntax::ReturnStat]))?;
        self.futile(call.syntax(), format!("`{callee}` works in place, and gives nothing; use the list itself"))
    }

    fn silent_stage(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.callee(call)? == "std.pipeline.run")?;
        let stages = self.tree.values(arguments(call).get(1)?)?;
        let takes_value =
            |it: &LuaExpr| it.descendants::<LuaParamName>().next().is_some_and(|it| self.tree.is_used(&it));
        let is_silent =
            |it: &LuaExpr| matches!(it, LuaExpr::ClosureExpr(_)) && it.descendants::<LuaReturnStat>().next().is_none();
        let pair = stages.windows(2).find(|pair| is_silent(&pair[0]) && takes_value(&pair[1]))?;
        self.futile(pair[0].syntax(), "the next stage gets what this one returns; add `return`")
    }

    fn gives_nothing(&self, call: &LuaCallExpr) -> Option<()> {
        let (callee, given, node) = (self.callee(call)?, arguments(call), call.syntax());
        let (functions, options) = match &*callee {
            "swarm.map" | "std.vote.hold" => (vec![given.get(1)?.clone()], given.get(2)),
            "swarm.parallel" => (self.tree.values(given.first()?)?, given.get(1)),
            _ => return None,
        };
        let is_silent = |function: &LuaExpr| {
            let LuaExpr::ClosureExpr(body) = self.tree.origin(function) else { return false };
            !body.descendants::<LuaReturnStat>().any(|it| function_of(it.syntax()).as_ref() == Some(body.syntax()))
        };
        when(!functions.is_empty() && functions.iter().all(is_silent))?;
        let drops_answer = |it: LuaCallExpr| {
            self.tree.is_api(&it, "agent") && is_ignored(self.tree, &it) && self.tree.lacks(&it, "write")
        };
        let is_wanted = callee == "std.vote.hold"
            || self.is_kept(call)
            || parent_is(node, &[Syntax::ReturnStat]) && call.descendants().any(drops_answer);
        when(is_wanted && self.tree.has_among(call, options.cloned(), "try") == Has::No)?;
        self.futile(node, format!("`{callee}` gives what its functions return, and here that is nothing; add `return`"))
    }

    fn never_called(&self) -> Option<()> {
        let last = self.tree.model.get_root().get_block()?.get_stats().last().filter(|_| !self.is_module)?;
        let name = match &last {
            LuaStat::LocalFuncStat(function) => function.get_local_name()?.get_text(),
            LuaStat::FuncStat(function) => function.get_func_name()?.get_text(),
            _ => return None,
        };
        last.descendants::<LuaExpr>().find(|it| self.tree.path(it).as_deref() == Some("swarm"))?;
        let mut work = self.tree.all().filter(|call| self.tree.is_api(call, "agent exec"));
        let is_whole_script = work.all(|call| function_of(call.syntax()).is_some());
        self.warn(last.syntax(), format!("nothing calls `{name}`; a script runs from top to bottom"), is_whole_script)
    }
}
