//! Lints for Lua that is written as if it were another language, and so cannot do what its author meant.

use std::collections::HashSet;

use emmylua_code_analysis::LuaDeclId;

use super::prelude::*;

impl Lints<'_> {
    pub fn habits(&self) {
        self.each(&[Self::text_in_arithmetic, Self::unset_counter, Self::unset_accumulator]);
        self.each(&[Self::spread_too_soon, Self::swapped_parameters, Self::regular_expression, Self::formatted_log]);
        self.each(&[Self::counts_from_zero, Self::counts_down]);
        self.each(&[Self::appends_at_length]);
        self.each(&[Self::index_as_item]);
        self.each(&[Self::repeated_key]);
        self.each(&[Self::redeclared]);
        self.each(&[Self::endless]);
    }

    fn text_in_arithmetic(&self, binary: &LuaBinaryExpr) -> Option<()> {
        let advice = match operator(binary.syntax())? {
            OpAdd => "Lua joins text with `..`",
            OpMod => "use `string.format`",
            _ => return None,
        };
        let (left, right) = binary.get_exprs()?;
        let text = self.tree.string(&left).or_else(|| self.tree.string(&right))?;
        when(!text.contains(|c: char| c.is_ascii_digit()) && self.facts.fields.iter().all(|it| !it.starts_with("__")))?;
        when(!self.may_be_handled(binary.syntax()))?;
        self.futile(binary.syntax(), format!("this is arithmetic on text; {advice}"))
    }

    /// The uses of a local that begins as `{}`, and whose field `index` is.
    fn uses_of_empty(&self, index: &LuaIndexExpr) -> Option<impl Iterator<Item = LuaSyntaxNode>> {
        let LuaExpr::NameExpr(name) = index.get_prefix_expr()? else { return None };
        when(self.tree.initial(&name)?.syntax().text() == "{}")?;
        Some(self.tree.uses(self.tree.local(&name)?))
    }

    /// As in `counts[key] = counts[key] + 1`, where nothing else fills `counts`.
    fn unset_counter(&self, sum: &LuaBinaryExpr) -> Option<()> {
        let (statement, target) = assignment_of(sum).filter(|_| operator(sum.syntax()) == Some(OpAdd))?;
        let LuaExpr::IndexExpr(old) = sum.get_exprs()?.0 else { return None };
        let is_harmless = |used: LuaSyntaxNode| {
            statement.get_range().contains_range(used.text_range())
                || receiver(&used).is_some_and(|call| self.tree.is_call(&call, "pairs"))
                || parent_is(&used, &[Syntax::ReturnStat])
        };
        when(target == old.get_text() && self.uses_of_empty(&old)?.all(is_harmless))?;
        self.futile(old.syntax(), format!("`{target}` is nil the first time; write `({target} or 0)`"))
    }

    /// As in `report = report .. line`, where `report` has no other value.
    fn unset_accumulator(&self, sum: &LuaBinaryExpr) -> Option<()> {
        let (statement, _) = assignment_of(sum).filter(|_| matches!(operator(sum.syntax()), Some(OpAdd | OpConcat)))?;
        let LuaExpr::NameExpr(name) = sum.get_exprs()?.0 else { return None };
        when(LuaLocalStat::cast(self.tree.declaration(&name)?.parent()?)?.get_value_exprs().next().is_none())?;
        let mut writes = self.tree.uses(self.tree.local(&name)?).filter(is_assigned);
        when(writes.next()?.parent()? == *statement.syntax() && writes.next().is_none())?;
        self.futile(name.syntax(), format!("`{}` is nil the first time; give its `local` a value", name.get_text()))
    }

    fn appends_at_length(&self, index: &LuaIndexExpr) -> Option<()> {
        let (LuaIndexKey::Expr(key), list) = (index.get_index_key()?, index.get_prefix_expr()?) else { return None };
        when(is_assigned(index.syntax()) && key.get_text() == format!("#{}", list.get_text()))?;
        let first = self.uses_of_empty(index)?.min_by_key(|it| it.text_range().start())?;
        when(first == *list.syntax() && function_of(&first).is_none())?;
        self.futile(index.syntax(), format!("this replaces the last item; to add one, write `{first}[#{first} + 1]`"))
    }

    fn spread_too_soon(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.tree.is_call(call, "table.unpack") && arguments(call).len() == 1)?;
        call.get_parent::<LuaTableField>()?.syntax().next_sibling().and_then(LuaTableField::cast)?;
        self.futile(call.syntax(), "only the last item of a list is spread, so this gives one value; put it last")
    }

    /// As in `for path in ipairs(paths)`, where the position then indexes nothing.
    fn index_as_item(&self, each: &LuaForRangeStat) -> Option<()> {
        let variables: Vec<_> = each.get_var_name_list().collect();
        let (first, name) = (variables.first()?, variables.first()?.get_name_text());
        let LuaExpr::CallExpr(iterator) = each.get_expr_list().next()? else { return None };
        let is_list = match self.tree.origin(arguments(&iterator).first()?) {
            LuaExpr::TableExpr(table) => table.get_fields().next().is_some_and(|it| it.is_value_field()),
            LuaExpr::CallExpr(call) => self.tree.is_api(&call, "fs.list map"),
            _ => false,
        };
        self.tree.callee(&iterator).filter(|callee| callee == "ipairs" || callee == "pairs" && is_list)?;
        let uses = Vec::from_iter(self.tree.uses(LuaDeclId::new(self.tree.model.get_file_id(), first.get_position())));
        let is_number = |used: &LuaSyntaxNode| {
            parent_is(used, &[Syntax::IndexExpr, Syntax::TableFieldAssign, Syntax::AssignStat])
                || used.parent().is_some_and(|it| matches!(operator(&it), Some(OpAdd | OpSub | OpMul | OpMod)))
                || compared_with(used).is_some_and(|other| self.tree.string(&other).is_none())
        };
        let is_alone_or_swapped = variables.get(1).is_none_or(|second| WORDS.indexes.contains(second.get_name_text()));
        when(is_alone_or_swapped && !uses.is_empty() && !uses.iter().any(is_number))?;
        let message = format!("`{name}` is the item's position; for the item, write `for _, {name} in ipairs(...)`");
        if uses.iter().filter_map(receiver).any(|call| self.tree.is_api(&call, "fs.read")) {
            return self.report(each.syntax(), Kind::SCRIPT.because(message), true);
        }
        when(!WORDS.counts.contains(name))?;
        self.futile(each.syntax(), message)
    }

    fn counts_from_zero(&self, each: &LuaForStat) -> Option<()> {
        let (counter, mut bounds) = (each.get_var_name()?, each.get_iter_expr());
        when(bounds.next()?.syntax().text() == "0")?;
        let list =
            bounds.next()?.descendants::<LuaUnaryExpr>().find(|it| is_length(it.syntax()))?.get_expr()?.get_text();
        let is_item = |index: &LuaIndexExpr| {
            matches!(index.get_index_key(), Some(LuaIndexKey::Expr(key)) if key.get_text() == counter.get_name_text())
                && index.get_prefix_expr().is_some_and(|it| it.get_text() == list)
                && !is_probed(index.syntax())
        };
        let item = each.descendants::<LuaIndexExpr>().find(is_item)?;
        let message = format!("`{list}` has no item 0; Lua counts from 1 to `#{list}`");
        self.warn(item.syntax(), message, !self.mentions("[0]"))
    }

    fn counts_down(&self, each: &LuaForStat) -> Option<()> {
        let [first, last] = &each.get_iter_expr().collect::<Vec<_>>()[..] else { return None };
        when(is_length(first.syntax()) && last.syntax().text() == "1")?;
        self.futile(last.syntax(), "a loop counts up unless it is given a step; add `, -1`")
    }

    fn swapped_parameters(&self, call: &LuaCallExpr) -> Option<()> {
        when(self.tree.is_api(call, "map"))?;
        let [items, LuaExpr::ClosureExpr(function), ..] = &arguments(call)[..] else { return None };
        let names: Vec<_> = function.get_params_list()?.get_params().map(|it| it.get_text()).collect();
        let [first, second] = &names[..] else { return None };
        let are_numbers = self.tree.origin(items).get_text().contains(|c: char| c.is_ascii_digit());
        when(WORDS.indexes.contains(first) && !WORDS.counts.contains(second) && !are_numbers)?;
        self.futile(function.syntax(), format!("`swarm.map` gives the item first; write `function({second}, {first})`"))
    }

    fn regular_expression(&self, call: &LuaCallExpr) -> Option<()> {
        let own = self.tree.callee(call).and_then(|callee| Some((callee.strip_prefix("string.")?.to_owned(), 1)));
        let ((name, position), given) = (own.or_else(|| Some((method(call)?, 0)))?, arguments(call));
        let is_plain = name == "find" && given.len() > position + 2;
        when(among("match gmatch gsub find", &name) && !is_plain)?;
        let (pattern, node) = (self.tree.string(given.get(position)?)?, given[position].syntax());
        let has_digits = pattern.split("\\d").skip(1).any(|after| !after.starts_with(char::is_alphabetic));
        if has_digits || ["\\s+", "\\s*", "\\w+", "\\S+"].iter().any(|class| pattern.contains(class)) {
            return self.futile(node, "a Lua pattern is no regular expression; write `%d`, `%s` and `%w`");
        }
        let is_word = |part: &[u8]| part.iter().all(u8::is_ascii_alphabetic);
        when(pattern.as_bytes().windows(5).any(|it| it[2] == b'|' && is_word(&it[..2]) && is_word(&it[3..])))?;
        // A bar may be just what is looked for.
        self.warn(node, "a Lua pattern has no `|`; try each choice with a call of its own", false)
    }

    fn formatted_log(&self, call: &LuaCallExpr) -> Option<()> {
        let callee = self.tree.callee(call).filter(|callee| callee == "swarm.log" || callee == "print")?;
        let is_slot = |after: &str| after.starts_with(['s', 'd']) && !after[1..].starts_with(char::is_alphabetic);
        let [first, _, ..] = &arguments(call)[..] else { return None };
        when(self.tree.string(first)?.split('%').skip(1).any(is_slot))?;
        self.futile(first.syntax(), format!("`{callee}` fills in no `%s` or `%d`; use `string.format`"))
    }

    fn repeated_key(&self, table: &LuaTableExpr) -> Option<()> {
        let mut seen = HashSet::new();
        let mut keys = table.get_fields().filter_map(|field| Some((key(&field)?, field)));
        let (key, field) = keys.find(|(key, _)| !seen.insert(key.clone()))?;
        self.futile(field.syntax(), format!("`{key}` is given twice, and the first is lost; rename one, or drop it"))
    }

    /// A `local` in a block, which nothing reads, where the one outside it was meant.
    fn redeclared(&self, name: &LuaLocalName) -> Option<()> {
        let (statement, text) = (name.get_parent::<LuaLocalStat>()?, name.get_text());
        when(text != "_" && statement.get_local_name_list().count() == 1)?;
        when(!self.tree.is_used(name) && name.get_attrib().is_none())?;
        let preceding = |outer: LuaSyntaxNode| std::iter::successors(outer.prev_sibling(), LuaSyntaxNode::prev_sibling);
        let earlier = statement.syntax().ancestors().skip(1).flat_map(preceding).filter_map(LuaLocalStat::cast);
        let outer = earlier.flat_map(|it| it.get_local_name_list()).find(|it| it.get_text() == text)?;
        when(self.tree.uses(self.tree.declared(&outer)).any(|it| it.text_range().start() > name.get_position()))?;
        let message = format!("this `local` makes a new `{text}`, which nothing reads; drop it to set the outer one");
        self.warn(name.syntax(), message, false)
    }

    fn endless(&self, each: &LuaWhileStat) -> Option<()> {
        let condition = each.get_condition_expr()?;
        let is_fixed = |expr: LuaExpr| match &expr {
            LuaExpr::NameExpr(name) => self.tree.initial(name).is_some(),
            LuaExpr::IndexExpr(index) => {
                let is_result = self.tree.producer(index).is_some_and(|call| self.tree.api(&call).is_some());
                is_result && key(index).is_some() && !self.facts.targets.contains(&index.get_text())
            }
            other => !matches!(other, LuaExpr::CallExpr(_)) && !is_length(other.syntax()),
        };
        let leaves = |node: LuaSyntaxNode| {
            is(&node, &[Syntax::BreakStat, Syntax::ReturnStat, Syntax::GotoStat])
                || LuaNameExpr::cast(node).is_some_and(|it| among("error assert coroutine", &it.get_text()))
        };
        when(condition.descendants::<LuaNameExpr>().next().is_some() && condition.descendants().all(is_fixed))?;
        when(!each.syntax().descendants().any(leaves))?;
        when(function_of(each.syntax()).is_none_or(|function| receiver(&function).is_none()))?;
        let message = "nothing changes this condition, so the loop never ends once it begins; update it in the loop";
        self.futile(condition.syntax(), message)
    }
}

/// The statement that gives `value` to its first target, and that target as it is written.
fn assignment_of(value: &LuaBinaryExpr) -> Option<(LuaAssignStat, String)> {
    let statement = value.get_parent::<LuaAssignStat>()?;
    let (targets, values) = statement.get_var_and_expr_list();
    (values.first()?.syntax() == value.syntax()).then_some((statement, targets.first()?.get_text()))
}
