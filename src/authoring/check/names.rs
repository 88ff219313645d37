//! Lints for globals and fields that do not exist, and for results that are misread.

use emmylua_code_analysis::LuaType;
use emmylua_parser::{LuaAssignStat, LuaAstNode, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaNameExpr, LuaSyntaxNode};
use mlua::{Table, Value};

use super::{
    among,
    analysis::Lints,
    flow::function_of,
    tree::{Has, arguments, is_assigned, key_name},
    usage::{has_fallback, is_called, is_negation, is_probed, is_tested},
};
use crate::{
    lua::{
        definitions::{self, Entry},
        requests::subjects_of,
    },
    model::{Kind, suggest},
};

/// Habits from outside the sandbox, and from other languages.
const INSTEAD: [(&str, &str); 22] = [
    ("io.popen os.execute", "use `swarm.exec`"),
    ("io.write io.stdout io.stderr", "use `print` or `swarm.log`"),
    ("io.read io.stdin", "use `swarm.ask`"),
    ("io", "use `swarm.fs.read`, `swarm.fs.write` or `print`"),
    ("os.time os.date os.clock", "use `swarm.now`"),
    ("os.getenv", "use `swarm.inputs`, or `secrets` for a command"),
    ("os.exit", "use `return` or `error`"),
    ("os.remove os.rename", "use `swarm.fs.remove` and `swarm.fs.write`"),
    ("os", "use `swarm.exec`, `swarm.now` or `swarm.inputs`"),
    ("package dofile loadfile", "use `require`"),
    ("debug warn console", "use `swarm.log`"),
    ("collectgarbage", "memory is managed for you"),
    ("arg", "use `swarm.inputs`"),
    ("json cjson JSON", "use `swarm.json`"),
    ("unpack", "use `table.unpack`"),
    ("loadstring", "use `load`"),
    ("sleep", "use `swarm.sleep`"),
    ("null None undefined", "Lua writes `nil`"),
    ("True False", "Lua writes `true` and `false`"),
    ("len table.getn", "Lua writes `#list`"),
    ("str", "use `tostring`"),
    ("math.pow", "Lua writes `x ^ y`"),
];

fn instead(path: &str) -> Option<&'static str> {
    INSTEAD.iter().find(|(names, _)| among(names, path)).map(|(_, advice)| *advice)
}

fn keys(table: &Table) -> Vec<String> {
    let mut keys: Vec<_> = table.pairs::<String, Value>().flatten().map(|(key, _)| key).collect();
    keys.sort();
    keys
}

impl Lints<'_> {
    pub fn names(&self) {
        for name in self.tree.all::<LuaNameExpr>() {
            self.global(&name);
        }
        self.each(Self::misassigned);
        for index in self.tree.all::<LuaIndexExpr>().filter(|index| !is_assigned(index.syntax())) {
            self.field(&index);
        }
    }

    /// What the sandbox has at a path such as `swarm.fs`.
    fn built_in(&self, path: &str) -> Option<Value> {
        let step = |owner: Value, key| owner.as_table()?.raw_get(key).ok().filter(|value: &Value| !value.is_nil());
        path.split('.').try_fold(Value::Table(self.lua.globals()), step)
    }

    fn global(&self, expr: &LuaNameExpr) -> Option<()> {
        let (name, node) = (expr.get_name_text()?, expr.syntax());
        let is_implicit = name == "_ENV" || (name == "self" && function_of(node).is_some());
        if is_implicit
            || self.tree.local(expr).is_some()
            || self.facts.globals.contains(&name)
            || self.built_in(&name).is_some()
        {
            return None;
        }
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
        let is_spare = first.and_then(|first| self.built_in(&self.tree.path(&first)?)).is_some();
        (!is_spare).then(|| self.report(node, Kind::SCRIPT.because(message), !self.facts.hides_names))
    }

    /// As in `totl = total + 1`, or `swarm.workflow = { ... }`.
    fn misassigned(&self, statement: &LuaAssignStat) -> Option<()> {
        let (targets, values) = statement.get_var_and_expr_list();
        let name = targets.first()?.get_text();
        if among("swarm.workflow swarm.inputs", &name) && matches!(values.first()?, LuaExpr::TableExpr(_)) {
            return self.warn(statement.syntax(), format!("`{name}` is a function; call it, with no `=`"), true);
        }
        (self.facts.globals.contains(&name) && !self.facts.hides_names && !self.facts.locals.contains(&name))
            .then_some(())?;
        let near = self.facts.locals.iter().find(|it| name.len() > 3 && strsim::damerau_levenshtein(it, &name) == 1)?;
        let words = self.modules.values().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let message = format!("this sets a global `{name}`, which nothing reads; did you mean `{near}`?");
        (words.filter(|word| *word == name).count() == 1).then(|| self.warn(statement.syntax(), message, true))?
    }

    fn field(&self, index: &LuaIndexExpr) -> Option<()> {
        let (prefix, name, node) = (index.get_prefix_expr()?, key_name(index.get_index_key())?, index.syntax());
        if self.facts.targets.contains(&index.get_text()) {
            return None;
        }
        let may_exist = self.facts.fields.contains(&name) || self.facts.hides_names;
        if let Some(path) = self.tree.path(&prefix) {
            let is_own = self.facts.globals.contains(path.split('.').next()?);
            if let Some(Value::Table(owner)) = self.built_in(&path).filter(|_| !is_own && path != "_G") {
                let (known, is_api) = (keys(&owner), path.starts_with("swarm"));
                if known.contains(&name) || (!is_api && (may_exist || is_probed(node))) {
                    return None;
                }
                let path = format!("{path}.{name}");
                let advice = instead(&path).map_or_else(|| suggest(&name, known), Into::into);
                let kind = if is_api { Kind::INVALID } else { Kind::SCRIPT };
                self.report(
                    node,
                    kind.because(format!("there is no `{path}`; {advice}")),
                    !may_exist && (is_api || is_called(node)),
                );
                return None;
            }
        }
        let is_extended = || self.facts.extends_arguments || self.facts.extended.contains(&prefix.get_text());
        if let Some(call) = self.tree.producer(index)
            && self.field_of_result(index, &name, &call, may_exist || is_extended()).is_some()
        {
            return None;
        }
        match self.tree.model.infer_expr(prefix).ok().filter(|_| !may_exist)? {
            LuaType::Ref(class) => self.field_of_class(node, &name, definitions::find(class.get_name())?, false),
            LuaType::String | LuaType::StringConst(_) if is_called(node) => {
                let known = keys(self.built_in("string")?.as_table()?);
                let message = format!("a string has no method `{name}`; {}", suggest(&name, &known));
                // Inference can be wrong, but then some table would have to have such a key.
                let is_key = |it: emmylua_parser::LuaTableField| key_name(it.get_field_key()).as_ref() == Some(&name);
                if !known.contains(&name) {
                    let is_unheard_of = self.modules.len() == 1 && !self.tree.all().any(is_key);
                    self.report(
                        node,
                        Kind::SCRIPT.because(message),
                        is_unheard_of && !["await", "cancel", "run"].contains(&&*name),
                    );
                }
            }
            _ => {}
        }
        None
    }

    fn field_of_class(&self, node: &LuaSyntaxNode, name: &str, class: &Entry, sure: bool) {
        let known = class.fields();
        // A script's own failures have whatever fields it gave them.
        if known.contains(&name) || known.contains(&"[string]") || class.name == "swarm.Failure" {
            return;
        }
        let is_text = is_called(node) && self.built_in(&format!("string.{name}")).is_some();
        let advice = match known.iter().find(|field| ["text", "stdout", "output"].contains(field)) {
            Some(field) if is_text => format!("it is not a string, so use its `{field}`"),
            _ => suggest(name, known),
        };
        self.report(node, Kind::SCRIPT.because(format!("a `{}` has no field `{name}`; {advice}", class.name)), sure);
    }

    /// None if nothing is known about what `call` gives.
    fn field_of_result(&self, index: &LuaIndexExpr, name: &str, call: &LuaCallExpr, may_exist: bool) -> Option<()> {
        let node = index.syntax();
        let sure = !may_exist && !is_probed(node);
        let say = |message: String, sure: bool| match !sure && !may_exist && message.contains("; did you mean") {
            true => self.warn(node, message, true).unwrap_or_default(),
            false => self.report(node, Kind::SCRIPT.because(message), sure),
        };
        if let Some(module) = self.required(call) {
            let mut words = self.modules.get(&*module)?.split(|c: char| !c.is_alphanumeric() && c != '_');
            if is_called(node) && !may_exist && !words.any(|word| word == name) {
                let members =
                    self.tree.model.get_member_infos(&self.tree.model.infer_expr(index.get_prefix_expr()?).ok()?)?;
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
        let options = subjects_of(&api).or((api == "isolate").then_some(1));
        let tries = options.map_or(Has::No, |position| self.tree.has_option(call, position, "try"));
        let gives_table = ["exec", "agent", "gate", "review", "apply", "isolate"].contains(&&*api);
        match tries {
            Has::Yes if !gives_table => self.field_of_class(node, name, definitions::find("swarm.Tried")?, sure),
            Has::Perhaps if !gives_table => {}
            Has::No if name == "ok" && ["exec", "agent", "apply", "isolate"].contains(&&*api) => {
                if is_tested(node) {
                    let message = format!(
                        "`ok` is always true here, since a failed `swarm.{api}` raises; pass `try = true` to test it"
                    );
                    match api == "exec" {
                        true => say(message, sure),
                        false => self.warn(
                            node,
                            message,
                            has_fallback(self.tree, node) || api == "agent" && is_negation(&node.parent()?),
                        )?,
                    }
                }
            }
            Has::No
                if name == "ok"
                    && ["fs.read", "fs.list", "fs.write", "fs.remove", "cas.get", "cas.put"].contains(&&*api) =>
            {
                say(format!("`swarm.{api}` gives no `ok`, and raises if it fails; pass `try = true` to test it"), sure)
            }
            _ if api == "agent" && name == "value" && self.tree.has_option(call, 1, "schema") == Has::No => {
                let is_indexed = LuaIndexExpr::can_cast(node.parent()?.kind().into());
                say("`value` is nil without a `schema`; pass one, or use `text`".into(), sure && is_indexed)
            }
            _ => self.field_of_class(node, name, class?, sure),
        }
        Some(())
    }
}
