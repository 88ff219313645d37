//! Lints for work whose outcome is lost.

use emmylua_parser::{
    LuaAstNode, LuaCallExpr, LuaClosureExpr, LuaExpr, LuaIndexExpr, LuaLocalStat, LuaParamName, LuaReturnStat, LuaStat,
    LuaSyntaxKind as Syntax, LuaSyntaxNode, LuaTableField,
};

use super::{
    among,
    analysis::Lints,
    flow::function_of,
    tree::{Has, arguments, key_name},
    usage::{is, is_ignored, is_tested, parent_is},
};

/// These change nothing, and only give a value.
const PURE: &str = "string.format string.gsub string.lower string.upper string.sub table.concat swarm.json.encode";

impl Lints<'_> {
    pub fn waste(&self) {
        self.each(Self::ignored);
        self.each(Self::unawaited);
        self.each(Self::gives_nothing);
        self.never_called();
    }

    fn calls_any(&self, node: &LuaSyntaxNode, names: &[&str]) -> bool {
        let mut calls = node.descendants().filter_map(LuaCallExpr::cast);
        calls.any(|call| self.tree.callee(&call).is_some_and(|callee| names.contains(&&*callee)))
    }

    fn ignored(&self, call: &LuaCallExpr) -> Option<()> {
        (is_ignored(self.tree, call) || self.is_only_counted(call).is_some()).then_some(())?;
        let callee = self.callee(call)?;
        let (node, given) = (call.syntax(), arguments(call));
        let later = std::iter::successors(node.parent()?.next_sibling(), LuaSyntaxNode::next_sibling);
        let mut later = later.flat_map(|it| it.descendants()).filter_map(LuaCallExpr::cast);
        let is_outward = |it: LuaCallExpr| self.tree.has_option(&it, 1, "external") == Has::Yes;
        let has_write =
            || call.descendants::<LuaTableField>().any(|it| key_name(it.get_field_key()).as_deref() == Some("write"));
        let message = match &*callee {
            "swarm.review" => "a review that says no raises nothing, and nothing reads this one; test its `ok`",
            "swarm.gate" if later.any(is_outward) => {
                "a gate that says no raises nothing, so the `external` below runs all the same; test its `ok`"
            }
            "swarm.ask" if self.tree.field(given.get(1)?, "choices")?.syntax().children().count() > 1 => {
                "nothing reads the answer, so the script goes on whatever it is; compare it with one of the `choices`"
            }
            "std.repair.attempt" => "`attempt` lands nothing, and its change is dropped; use `run`, or `swarm.apply`",
            "swarm.isolate" if has_write() || self.calls_any(node, &["swarm.fs.write", "swarm.fs.remove"]) => {
                // An experiment tells what it found in some other way.
                let tells = self.calls_any(node, &["print", "swarm.log", "swarm.gate", "assert", "error"])
                    || node.descendants().any(|it| is(&it, &[Syntax::AssignStat]));
                let message = "what an isolate writes lands only through `swarm.apply`, and this change is dropped";
                return self.warn(node, message.into(), !tells);
            }
            _ if among(PURE, &callee) && parent_is(node, &[Syntax::CallExprStat]) => {
                let name = callee.rsplit('.').next()?;
                let is_own = self.facts.fields.contains(name) || self.modules.len() > 1 && name == "format";
                let visits = name == "gsub" && self.tree.string(given.last()?).is_none();
                (!is_own && !visits).then_some(())?;
                return self.warn(node, format!("`{name}` changes nothing in place; use what it gives"), true);
            }
            _ => return None,
        };
        self.warn(node, message.into(), true)
    }

    /// It is an isolate whose change is looked at, and neither applied nor shown.
    fn is_only_counted(&self, call: &LuaCallExpr) -> Option<()> {
        self.tree.api(call).filter(|api| api == "isolate")?;
        let change = call.get_parent::<LuaLocalStat>()?.get_local_name_list().next()?;
        let is_glance = |used: LuaSyntaxNode| {
            let field = used.parent().and_then(LuaIndexExpr::cast).and_then(|it| key_name(it.get_index_key()));
            let is_shown = |it: LuaSyntaxNode| {
                is(&it, &[Syntax::ReturnStat, Syntax::ForRangeStat, Syntax::LocalStat])
                    || self.calls_any(&it, &["print"])
            };
            let statement = used.ancestors().find(|it| LuaStat::can_cast(it.kind().into()));
            field.is_some_and(|it| among("files ok error", &it)) && !statement.is_some_and(is_shown)
                || used.ancestors().filter_map(LuaCallExpr::cast).any(|it| {
                    self.tree.api(&it).as_deref() == Some("review")
                        && is_tested(&it.syntax().parent().unwrap_or(used.clone()))
                })
        };
        self.tree.uses(self.tree.declared(&change)).all(is_glance).then_some(())
    }

    fn unawaited(&self, call: &LuaCallExpr) -> Option<()> {
        self.tree.api(call).filter(|api| api == "spawn")?;
        let body = self.tree.origin(arguments(call).get(1)?);
        let is_ever_awaited =
            self.is_module || ["await", "cancel"].iter().any(|it| self.facts.used_fields.contains(*it));
        (!is_ever_awaited || is_ignored(self.tree, call)).then_some(())?;
        // A watcher is meant to end with the script, and a task may report through a variable.
        let goes_on =
            body.syntax().descendants().any(|it| is(&it, &[Syntax::WhileStat, Syntax::RepeatStat, Syntax::AssignStat]))
                || self.calls_any(body.syntax(), &["swarm.sleep", "swarm.ask"]);
        let works = self.calls_any(body.syntax(), &["swarm.agent", "swarm.exec", "swarm.review", "swarm.fs.write"]);
        let message = "nothing awaits this task, so it is cancelled when the script ends; call its `:await()`";
        (works && !goes_on).then(|| self.warn(call.syntax(), message.into(), true))?
    }

    fn gives_nothing(&self, call: &LuaCallExpr) -> Option<()> {
        let (callee, given, node) = (self.callee(call)?, arguments(call), call.syntax());
        let is_kept = parent_is(node, &[Syntax::LocalStat, Syntax::AssignStat, Syntax::CallArgList]);
        if among("table.sort table.insert", &callee)
            && (callee == "table.sort" || is_kept)
            && (is_kept || parent_is(node, &[Syntax::ReturnStat]))
            && !is_ignored(self.tree, call)
        {
            return self.warn(node, format!("`{callee}` works in place, and gives nothing; use the list itself"), true);
        }
        let (functions, options) = match &*callee {
            "swarm.map" | "std.vote.hold" => (vec![given.get(1)?.clone()], 2),
            "swarm.parallel" => {
                (self.tree.table(given.first()?)?.get_fields().filter_map(|it| it.get_value_expr()).collect(), 1)
            }
            "std.pipeline.run" => {
                let stages: Vec<_> =
                    self.tree.table(given.get(1)?)?.get_fields().filter_map(|it| it.get_value_expr()).collect();
                let takes_value = |it: &LuaExpr| {
                    let first = it.descendants::<LuaParamName>().next();
                    first.is_some_and(|name| self.tree.is_used(self.tree.declared_at(name.get_position().into())))
                };
                let is_silent = |it: &LuaExpr| {
                    matches!(it, LuaExpr::ClosureExpr(_)) && it.descendants::<LuaReturnStat>().next().is_none()
                };
                let pair = stages.windows(2).find(|pair| is_silent(&pair[0]) && takes_value(&pair[1]))?;
                return self.warn(
                    pair[0].syntax(),
                    "the next stage gets what this one returns; add `return`".into(),
                    true,
                );
            }
            _ => return None,
        };
        let functions: Vec<_> = functions
            .iter()
            .map(|it| LuaClosureExpr::cast(self.tree.origin(it).syntax().clone()))
            .collect::<Option<_>>()?;
        let returns = |function: &LuaClosureExpr| {
            function
                .descendants::<LuaReturnStat>()
                .any(|it| function_of(it.syntax()).as_ref() == Some(function.syntax()))
        };
        let drops_answer = |it: LuaCallExpr| {
            self.tree.api(&it).as_deref() == Some("agent")
                && is_ignored(self.tree, &it)
                && self.tree.has_option(&it, 1, "write") == Has::No
        };
        let is_wanted = callee == "std.vote.hold"
            || is_kept && !is_ignored(self.tree, call)
            || parent_is(node, &[Syntax::ReturnStat]) && call.descendants::<LuaCallExpr>().any(drops_answer);
        let is_empty = !functions.is_empty() && !functions.iter().any(returns);
        (is_wanted && is_empty && self.tree.has_option(call, options, "try") == Has::No).then_some(())?;
        self.warn(
            node,
            format!("`{callee}` gives what its functions return, and here that is nothing; add `return`"),
            true,
        )
    }

    fn never_called(&self) -> Option<()> {
        let last = self.tree.model.get_root().get_block()?.get_stats().last().filter(|_| !self.is_module)?;
        let name = match &last {
            LuaStat::LocalFuncStat(function) => function.get_local_name()?.get_text(),
            LuaStat::FuncStat(function) => function.get_func_name()?.get_text(),
            _ => return None,
        };
        last.descendants::<LuaExpr>().find(|it| self.tree.path(it).as_deref() == Some("swarm"))?;
        let is_whole_script = self.tree.all::<LuaCallExpr>().all(|call| {
            function_of(call.syntax()).is_some() || !matches!(self.tree.api(&call).as_deref(), Some("agent" | "exec"))
        });
        self.warn(last.syntax(), format!("nothing calls `{name}`; a script runs from top to bottom"), is_whole_script)
    }
}
