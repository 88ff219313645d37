//! Lints for Lua that is written as if it were another language, and so cannot do what its author meant.

use std::collections::HashSet;

use emmylua_parser::{
    BinaryOperator::{OpAdd, OpConcat, OpMod, OpMul, OpSub},
    LuaAssignStat, LuaAstNode, LuaAstToken, LuaBinaryExpr, LuaCallExpr, LuaExpr, LuaForRangeStat, LuaForStat,
    LuaIndexExpr, LuaIndexKey, LuaLocalName, LuaLocalStat, LuaNameExpr, LuaSyntaxKind as Syntax, LuaSyntaxNode,
    LuaTableExpr, LuaTableField, LuaUnaryExpr, LuaWhileStat,
};

use super::{
    among,
    analysis::Lints,
    flow::function_of,
    tree::{Tree, arguments, is_assigned, key_name, receiver},
    usage::{compared_with, is, is_length, is_probed, operator, parent_is},
};
use crate::model::Kind;

const COUNTS: &str = "_ i j k n idx index key num number pos position rank round attempt count nth";

fn is_index_name(name: &str) -> bool {
    ["i", "j", "idx", "index"].contains(&name)
}

impl Lints<'_> {
    pub fn habits(&self) {
        self.each(Self::text_in_arithmetic);
        self.each(Self::unset_counter);
        self.each(Self::unset_accumulator);
        self.each(Self::appends_at_length);
        self.each(Self::spread_too_soon);
        self.each(Self::index_as_item);
        self.each(Self::counts_from_zero);
        self.each(Self::counts_down);
        self.each(Self::swapped_parameters);
        self.each(Self::regular_expression);
        self.each(Self::formatted_log);
        self.each(Self::repeated_key);
        self.each(Self::redeclared);
        self.each(Self::endless);
    }

    fn text_in_arithmetic(&self, binary: &LuaBinaryExpr) -> Option<()> {
        let advice = match operator(binary.syntax())? {
            OpAdd => "Lua joins text with `..`",
            OpMod => "use `string.format`",
            _ => return None,
        };
        let (left, right) = binary.get_exprs()?;
        let text = self.tree.string(&left).or_else(|| self.tree.string(&right))?;
        let is_text =
            !text.contains(|c: char| c.is_ascii_digit()) && self.facts.fields.iter().all(|it| !it.starts_with("__"));
        let is_futile = is_text && !self.tree.may_be_handled(binary.syntax(), self.facts);
        is_futile.then(|| self.warn(binary.syntax(), format!("this is arithmetic on text; {advice}"), true))?
    }

    /// As in `counts[key] = counts[key] + 1`, where nothing else fills `counts`.
    fn unset_counter(&self, statement: &LuaAssignStat) -> Option<()> {
        let (targets, values) = statement.get_var_and_expr_list();
        let LuaExpr::BinaryExpr(sum) = values.first()? else { return None };
        let LuaExpr::IndexExpr(old) = sum.get_exprs()?.0 else { return None };
        let LuaExpr::NameExpr(name) = old.get_prefix_expr()? else { return None };
        (operator(sum.syntax())? == OpAdd && targets.first()?.get_text() == old.get_text()).then_some(())?;
        self.tree.initial(&name).filter(|it| it.syntax().text() == "{}")?;
        let mut uses = self.tree.uses(self.tree.local(&name)?);
        let is_elsewhere = |used: LuaSyntaxNode| {
            let is_listed = receiver(&used).is_some_and(|call| self.tree.callee(&call).as_deref() == Some("pairs"));
            !statement.get_range().contains_range(used.text_range())
                && !is_listed
                && !parent_is(&used, &[Syntax::ReturnStat])
        };
        let message = format!("`{0}` is nil the first time; write `({0} or 0)`", old.get_text());
        (!uses.any(is_elsewhere)).then(|| self.warn(old.syntax(), message, true))?
    }

    /// As in `report = report .. line`, where `report` has no other value.
    fn unset_accumulator(&self, statement: &LuaAssignStat) -> Option<()> {
        let sum = statement.get_var_and_expr_list().1.into_iter().next()?;
        let LuaExpr::BinaryExpr(sum) = sum else { return None };
        let LuaExpr::NameExpr(name) = sum.get_exprs()?.0 else { return None };
        matches!(operator(sum.syntax())?, OpAdd | OpConcat).then_some(())?;
        LuaLocalStat::cast(self.tree.declaration(&name)?.parent()?)
            .filter(|it| it.get_value_exprs().next().is_none())?;
        let mut writes = self.tree.uses(self.tree.local(&name)?).filter(is_assigned);
        let is_only = writes.next()?.parent()? == *statement.syntax() && writes.next().is_none();
        let message = format!("`{}` is nil the first time; give its `local` a value", name.get_text());
        is_only.then(|| self.warn(name.syntax(), message, true))?
    }

    fn appends_at_length(&self, index: &LuaIndexExpr) -> Option<()> {
        let LuaIndexKey::Expr(key) = index.get_index_key().filter(|_| is_assigned(index.syntax()))? else {
            return None;
        };
        let LuaExpr::NameExpr(name) = index.get_prefix_expr()? else { return None };
        (key.get_text() == format!("#{}", name.get_text()) && self.tree.initial(&name)?.syntax().text() == "{}")
            .then_some(())?;
        let first = self.tree.uses(self.tree.local(&name)?).min_by_key(|it| it.text_range().start())?;
        let message = format!("this replaces the last item; to add one, write `{0}[#{0} + 1]`", name.get_text());
        (first == *name.syntax() && function_of(&first).is_none()).then(|| self.warn(index.syntax(), message, true))?
    }

    fn spread_too_soon(&self, call: &LuaCallExpr) -> Option<()> {
        (self.tree.callee(call)? == "table.unpack" && arguments(call).len() == 1).then_some(())?;
        call.get_parent::<LuaTableField>()?.syntax().next_sibling().and_then(LuaTableField::cast)?;
        self.warn(
            call.syntax(),
            "only the last item of a list is spread, so this gives one value; put it last".into(),
            true,
        )
    }

    /// As in `for path in ipairs(paths)`, where the position then indexes nothing.
    fn index_as_item(&self, each: &LuaForRangeStat) -> Option<()> {
        let variables: Vec<_> = each.get_var_name_list().collect();
        let (first, name) = (variables.first()?, variables.first()?.get_name_text());
        let LuaExpr::CallExpr(iterator) = each.get_expr_list().next()? else { return None };
        let is_list = match self.tree.origin(arguments(&iterator).first()?) {
            LuaExpr::TableExpr(table) => table.get_fields().next().is_some_and(|it| it.is_value_field()),
            LuaExpr::CallExpr(call) => matches!(self.tree.api(&call).as_deref(), Some("fs.list" | "map")),
            _ => false,
        };
        self.tree.callee(&iterator).filter(|callee| callee == "ipairs" || callee == "pairs" && is_list)?;
        let uses: Vec<_> = self.tree.uses(self.tree.declared_at(first.get_position().into())).collect();
        let is_number = |used: &LuaSyntaxNode| {
            parent_is(used, &[Syntax::IndexExpr, Syntax::TableFieldAssign, Syntax::AssignStat])
                || used.parent().is_some_and(|it| matches!(operator(&it), Some(OpAdd | OpSub | OpMul | OpMod)))
                || compared_with(used).is_some_and(|other| self.tree.string(&other).is_none())
        };
        let is_swapped = variables.get(1).is_some_and(|second| is_index_name(second.get_name_text()));
        if uses.is_empty() || uses.iter().any(is_number) || variables.len() > 1 && !is_swapped {
            return None;
        }
        let message = format!("`{name}` is the item's position; for the item, write `for _, {name} in ipairs(...)`");
        if uses.iter().any(|used| receiver(used).and_then(|it| self.tree.api(&it)).as_deref() == Some("fs.read")) {
            self.report(each.syntax(), Kind::SCRIPT.because(message), true);
            return None;
        }

        (!among(COUNTS, name)).then(|| self.warn(each.syntax(), message, true))?
    }

    fn counts_from_zero(&self, each: &LuaForStat) -> Option<()> {
        let (counter, mut bounds) = (each.get_var_name()?, each.get_iter_expr());
        bounds.next().filter(|first| first.syntax().text() == "0")?;
        let list =
            bounds.next()?.descendants::<LuaUnaryExpr>().find(|it| is_length(it.syntax()))?.get_expr()?.get_text();
        let is_item = |index: &LuaIndexExpr| {
            matches!(index.get_index_key(), Some(LuaIndexKey::Expr(key)) if key.get_text() == counter.get_name_text())
                && index.get_prefix_expr().is_some_and(|it| it.get_text() == list)
                && !is_probed(index.syntax())
        };
        let item = each.descendants::<LuaIndexExpr>().find(is_item)?;
        let message = format!("`{list}` has no item 0; Lua counts from 1 to `#{list}`");
        self.warn(item.syntax(), message, !self.modules.values().any(|text| text.contains("[0]")))
    }

    fn counts_down(&self, each: &LuaForStat) -> Option<()> {
        let [first, last] = &each.get_iter_expr().collect::<Vec<_>>()[..] else { return None };
        (is_length(first.syntax()) && last.syntax().text() == "1").then_some(())?;
        self.warn(last.syntax(), "a loop counts up unless it is given a step; add `, -1`".into(), true)
    }

    fn swapped_parameters(&self, call: &LuaCallExpr) -> Option<()> {
        self.tree.api(call).filter(|api| api == "map")?;
        let LuaExpr::ClosureExpr(function) = arguments(call).into_iter().nth(1)? else { return None };
        let names: Vec<_> = function.get_params_list()?.get_params().map(|it| it.get_text()).collect();
        let [first, second] = &names[..] else { return None };
        let are_numbers = self.tree.origin(arguments(call).first()?).get_text().contains(|c: char| c.is_ascii_digit());
        (is_index_name(first) && !among(COUNTS, second) && !are_numbers).then_some(())?;
        self.warn(
            function.syntax(),
            format!("`swarm.map` gives the item first; write `function({second}, {first})`"),
            true,
        )
    }

    fn regular_expression(&self, call: &LuaCallExpr) -> Option<()> {
        let own = self.tree.callee(call).and_then(|callee| Some((callee.strip_prefix("string.")?.to_owned(), 1)));
        let (name, position) = own.or_else(|| Some((Tree::method(call)?, 0)))?;
        let given = arguments(call);
        let is_plain = name == "find" && given.len() > position + 2;
        (["match", "gmatch", "gsub", "find"].contains(&&*name) && !is_plain).then_some(())?;
        let pattern = self.tree.string(given.get(position)?)?;
        let is_word = |part: &[u8]| part.iter().all(u8::is_ascii_alphabetic);
        let has_choice =
            pattern.as_bytes().windows(5).any(|it| it[2] == b'|' && is_word(&it[..2]) && is_word(&it[3..]));
        let has_digits = pattern.split("\\d").skip(1).any(|after| !after.starts_with(char::is_alphabetic));
        let has_class = has_digits || ["\\s+", "\\s*", "\\w+", "\\S+"].iter().any(|class| pattern.contains(class));
        let message = if has_class {
            "a Lua pattern is no regular expression; write `%d`, `%s` and `%w`"
        } else if has_choice {
            "a Lua pattern has no `|`; try each choice with a call of its own"
        } else {
            return None;
        };
        // A bar may be just what is looked for.
        self.warn(given[position].syntax(), message.into(), has_class)
    }

    fn formatted_log(&self, call: &LuaCallExpr) -> Option<()> {
        let callee = self.tree.callee(call).filter(|callee| callee == "swarm.log" || callee == "print")?;
        let is_slot = |after: &str| after.starts_with(['s', 'd']) && !after[1..].starts_with(char::is_alphabetic);
        let [first, _, ..] = &arguments(call)[..] else { return None };
        self.tree.string(first).filter(|text| text.split('%').skip(1).any(is_slot))?;
        self.warn(first.syntax(), format!("`{callee}` fills in no `%s` or `%d`; use `string.format`"), true)
    }

    fn repeated_key(&self, table: &LuaTableExpr) -> Option<()> {
        let mut seen = HashSet::new();
        let mut keys = table.get_fields().filter_map(|field| Some((key_name(field.get_field_key())?, field)));
        let (key, field) = keys.find(|(key, _)| !seen.insert(key.clone()))?;
        self.warn(
            field.syntax(),
            format!("`{key}` is given twice, and the first is lost; rename one, or drop it"),
            true,
        )
    }

    /// A `local` in a block, which nothing reads, where the one outside it was meant.
    fn redeclared(&self, name: &LuaLocalName) -> Option<()> {
        let (statement, text) = (name.get_parent::<LuaLocalStat>()?, name.get_text());
        (text != "_" && statement.get_local_name_list().count() == 1).then_some(())?;
        (!self.tree.is_used(self.tree.declared(name)) && name.get_attrib().is_none()).then_some(())?;
        let earlier = statement.syntax().ancestors().skip(1).flat_map(|outer| {
            std::iter::successors(outer.prev_sibling(), LuaSyntaxNode::prev_sibling).filter_map(LuaLocalStat::cast)
        });
        let outer = earlier.flat_map(|it| it.get_local_name_list()).find(|it| it.get_text() == text)?;
        let is_awaited =
            self.tree.uses(self.tree.declared(&outer)).any(|it| it.text_range().start() > name.get_position());
        let message = format!("this `local` makes a new `{text}`, which nothing reads; drop it to set the outer one");
        is_awaited.then(|| self.warn(name.syntax(), message, false))?
    }

    fn endless(&self, each: &LuaWhileStat) -> Option<()> {
        let condition = each.get_condition_expr()?;
        let is_fixed = |expr: LuaExpr| match &expr {
            LuaExpr::NameExpr(name) => self.tree.initial(name).is_some(),
            LuaExpr::IndexExpr(index) => {
                self.tree.producer(index).is_some_and(|call| self.tree.api(&call).is_some())
                    && !self.facts.targets.contains(&index.get_text())
                    && key_name(index.get_index_key()).is_some()
            }
            other => !matches!(other, LuaExpr::CallExpr(_)) && !is_length(other.syntax()),
        };
        let leaves = |node: LuaSyntaxNode| {
            is(&node, &[Syntax::BreakStat, Syntax::ReturnStat, Syntax::GotoStat])
                || LuaNameExpr::cast(node).is_some_and(|it| ["error", "assert", "coroutine"].contains(&&*it.get_text()))
        };
        let is_endless = condition.descendants::<LuaNameExpr>().next().is_some()
            && condition.descendants::<LuaExpr>().all(is_fixed)
            && !each.syntax().descendants().any(leaves)
            && function_of(each.syntax()).is_none_or(|function| receiver(&function).is_none());
        let message = "nothing changes this condition, so the loop never ends once it begins; update it in the loop";
        is_endless.then(|| self.warn(condition.syntax(), message.into(), true))?
    }
}
