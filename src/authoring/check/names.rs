//! Lints for globals and fields that do not exist, and for results that are misread.

use emmylua_code_analysis::LuaType;
use mlua::{Table, Value};

use super::prelude::*;

fn instead(path: &str) -> Option<String> {
    WORDS.instead.iter().find(|(names, _)| among(names, path)).map(|(_, advice)| advice.clone())
}

fn keys(table: &Table) -> Vec<String> {
    let mut keys: Vec<_> = table.pairs::<String, Value>().flatten().map(|(key, _)| key).collect();
    keys.sort();
    keys
}

fn count_word(text: &str, word: &str) -> usize {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| *it == word).count()
}

impl Lints<'_> {
    pub fn names(&self) {
        self.each(&[Self::global]);
        self.each(&[Self::misassigned]);
        self.each(&[Self::field]);
    }

    /// What the sandbox has at a path such as `swarm.fs`.
    fn built_in(&self, path: &str) -> Option<Value> {
        let step = |owner: Value, key| owner.as_table()?.raw_get(key).ok().filter(|value: &Value| !value.is_nil());
        path.split('.').try_fold(Value::Table(self.lua.globals()), step)
    }

    fn global(&self, expr: &LuaNameExpr) -> Option<()> {
        let (name, node) = (expr.get_name_text()?, expr.syntax());
        let is_implicit = name == "_ENV" || (name == "self" && function_of(node).is_some());
        when(!is_implicit && self.tree.local(expr).is_none())?;
        when(!self.facts.globals.contains(&name) && self.built_in(&name).is_none())?;
        let parent = LuaExpr::cast(node.parent()?);
        let message = match parent.as_ref().and_then(|it| instead(&self.tree.path(it)?)).or_else(|| instead(&name)) {
            Some(advice) => format!("`{name}` is not available in the sandbox; {advice}"),
            None if self.built_in(&format!("swarm.{name}")).is_some() && is_called(node) => {
                format!("`{name}` is not defined; did you mean `swarm.{name}`?")
            }
            None => {
                let locals = &self.facts.locals;
                let candidates = locals.iter().filter(|_| !self.has_found_many());
                let advice = match suggest(&name, keys(&self.lua.globals()).iter().chain(candidates)) {
                    _ if locals.contains(&name) => "its `local` is out of reach here, so move that up or out".into(),
                    nearest if nearest.starts_with("did you") => nearest,
                    _ => "declare it with `local`, or check its spelling".into(),
                };
                format!("`{name}` is not defined; {advice}")
            }
        };
        // As in `table.unpack or unpack`, which never looks at the second.
        let first = node.prev_sibling().and_then(LuaExpr::cast).filter(|_| is_probed(node));
        when(first.and_then(|first| self.built_in(&self.tree.path(&first)?)).is_none())?;
        self.report(node, Kind::SCRIPT.because(message), !self.facts.hides_names)
    }

    /// As in `totl = total + 1`, or `swarm.workflow = { ... }`.
    fn misassigned(&self, statement: &LuaAssignStat) -> Option<()> {
        let (targets, values) = statement.get_var_and_expr_list();
        let name = targets.first()?.get_text();
        if among("swarm.workflow swarm.inputs", &name) && matches!(values.first()?, LuaExpr::TableExpr(_)) {
            return self.futile(statement.syntax(), format!("`{name}` is a function; call it, with no `=`"));
        }
        when(self.facts.globals.contains(&name) && !self.facts.hides_names && !self.facts.locals.contains(&name))?;
        let near = self.facts.locals.iter().find(|it| name.len() > 3 && strsim::damerau_levenshtein(it, &name) == 1)?;
        when(self.modules.values().map(|text| count_word(text, &name)).sum::<usize>() == 1)?;
        let message = format!("this sets a global `{name}`, which nothing reads; did you mean `{near}`?");
        self.futile(statement.syntax(), message)
    }

    fn field(&self, index: &LuaIndexExpr) -> Option<()> {
        let (prefix, name, node) = (index.get_prefix_expr()?, key(index)?, index.syntax());
        when(!is_assigned(node) && !self.facts.targets.contains(&index.get_text()))?;
        let may_exist = self.facts.fields.contains(&name) || self.facts.hides_names;
        if let Some(path) = self.tree.path(&prefix).filter(|path| path != "_G")
            && !self.facts.globals.contains(path.split('.').next()?)
            && let Some(Value::Table(owner)) = self.built_in(&path)
        {
            let (known, is_api, path) = (keys(&owner), path.starts_with("swarm"), format!("{path}.{name}"));
            when(!known.contains(&name) && (is_api || !may_exist && !is_probed(node)))?;
            let advice = instead(&path).unwrap_or_else(|| suggest(&name, known));
            let kind = if is_api { Kind::INVALID } else { Kind::SCRIPT };
            let sure = !may_exist && (is_api || is_called(node));
            return self.report(node, kind.because(format!("there is no `{path}`; {advice}")), sure);
        }
        let is_extended = || self.facts.extends_arguments || self.facts.extended.contains(&prefix.get_text());
        let call = self.tree.producer(index);
        when(call.and_then(|call| self.field_of_result(index, &name, &call, may_exist || is_extended())).is_none())?;
        match self.tree.model.infer_expr(prefix).ok().filter(|_| !may_exist)? {
            LuaType::Ref(class) => self.field_of_class(index, &name, definitions::find(class.get_name())?, false),
            LuaType::String | LuaType::StringConst(_) if is_called(node) => {
                let known = Some(keys(self.built_in("string")?.as_table()?)).filter(|known| !known.contains(&name))?;
                let message = format!("a string has no method `{name}`; {}", suggest(&name, &known));
                // Inference can be wrong, but then some table would have to have such a key.
                let is_key = || self.tree.all::<LuaTableField>().any(|it| has_key(&it, &name));
                let sure = self.modules.len() == 1 && !is_key() && !among("await cancel run", &name);
                self.report(node, Kind::SCRIPT.because(message), sure)
            }
            _ => None,
        }
    }

    fn field_of_class(&self, index: &LuaIndexExpr, name: &str, class: &Entry, sure: bool) -> Option<()> {
        let (known, node) = (class.fields(), index.syntax());
        // A script's own failures have whatever fields it gave them.
        when(!known.contains(&name) && !known.contains(&"[string]") && class.name != "swarm.Failure")?;
        let is_text = is_called(node) && self.built_in(&format!("string.{name}")).is_some();
        let advice = match known.iter().find(|field| ["text", "stdout", "output"].contains(field)) {
            Some(field) if is_text => format!("it is not a string, so use its `{field}`"),
            _ => suggest(name, known),
        };
        self.report(node, Kind::SCRIPT.because(format!("a `{}` has no field `{name}`; {advice}", class.name)), sure)
    }

    /// None if nothing is known about what `call` gives.
    fn field_of_result(&self, index: &LuaIndexExpr, name: &str, call: &LuaCallExpr, may_exist: bool) -> Option<()> {
        let (node, model) = (index.syntax(), &self.tree.model);
        let sure = !may_exist && !is_probed(node);
        let say = |message: String, sure: bool| match !sure && !may_exist && message.contains("; did you mean") {
            true => self.futile(node, message),
            false => self.report(node, Kind::SCRIPT.because(message), sure),
        };
        if let Some(module) = self.required(call) {
            let text = self.modules.get(&*module)?;
            if is_called(node) && !may_exist && count_word(text, name) == 0 {
                let members = model.get_member_infos(&model.infer_expr(index.get_prefix_expr()?).ok()?)?;
                let mut known: Vec<_> = members.iter().filter_map(|member| member.key.get_name()).collect();
                known.sort_unstable();
                say(format!("module `{module}` has no `{name}`; {}", suggest(name, known)), module.starts_with("std."));
            }
            return Some(());
        }
        let api = self.tree.api(call)?;
        if api == "inputs" {
            let known: Vec<_> = self.tree.record(arguments(call).first()?)?.into_iter().map(|(key, _)| key).collect();
            if !known.iter().any(|key| key == name) && !self.facts.fields.contains(name) {
                say(format!("the script declares no input `{name}`; {}", suggest(name, known)), sure);
            }
            return Some(());
        }
        let class = definitions::find(&format!("swarm.{api}"))?.result();
        let takes_try = subjects_of(&api).is_some() || api == "isolate";
        let gives_table = among("exec agent gate review apply isolate", &api);
        let advice = "pass `try = true` to test it";
        match if takes_try { self.tree.has_option(call, "try") } else { Has::No } {
            Has::Yes if !gives_table => self.field_of_class(index, name, definitions::find("swarm.Tried")?, sure),
            Has::Perhaps if !gives_table => None,
            Has::No if name == "ok" && among("exec agent apply isolate", &api) => {
                let message = format!("`ok` is always true here, since a failed `swarm.{api}` raises; {advice}");
                let is_negated = api == "agent" && is_negation(&node.parent()?);
                when(is_tested(node)).and_then(|()| match api == "exec" {
                    true => say(message, sure),
                    false => self.warn(node, message, has_fallback(self.tree, node) || is_negated),
                })
            }
            Has::No if name == "ok" && among("fs.read fs.list fs.write fs.remove cas.get cas.put", &api) => {
                say(format!("`swarm.{api}` gives no `ok`, and raises if it fails; {advice}"), sure)
            }
            _ if api == "agent" && name == "value" && self.tree.lacks(call, "schema") => {
                let is_indexed = LuaIndexExpr::can_cast(node.parent()?.kind().into());
                say("`value` is nil without a `schema`; pass one, or use `text`".into(), sure && is_indexed)
            }
            _ => self.field_of_class(index, name, class?, sure),
        };
        Some(())
    }
}
