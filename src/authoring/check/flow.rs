//! Whether a piece of code is sure to run, and whether its failure could be caught.

use std::collections::{BTreeSet, HashSet};

use emmylua_parser::{BinaryOperator::*, LuaSyntaxKind as Syntax, *};

use super::{among, tree::*, usage::*};

/// What holds for a script and its modules together.
#[derive(Default)]
pub struct Facts {
    /// The globals that are assigned somewhere.
    pub globals: HashSet<String>,
    /// The fields that are, of whatever table.
    pub fields: HashSet<String>,
    /// The same, as they are written, such as `result.note`.
    pub targets: HashSet<String>,
    /// The tables that get fields under computed names, or a metatable, as they are written.
    pub extended: HashSet<String>,
    /// A function of the script's does that to whatever it is given.
    pub extends_arguments: bool,
    /// The keys in the script's own constructors, other than the header's.
    pub options: HashSet<String>,
    pub writes_files: bool,
    /// The fields that are read or called, of whatever table.
    pub used_fields: HashSet<String>,
    /// The names of locals and parameters.
    pub locals: BTreeSet<String>,
    /// Names may be defined in ways that the text does not show.
    pub hides_names: bool,
    /// Something catches the failures of a function that is defined elsewhere, or that it calls.
    pub catches: bool,
    pub added_gates: HashSet<String>,
    /// A gate may be added under a computed name, or by a child.
    pub hides_gates: bool,
}

impl Facts {
    pub fn gather<'a>(trees: impl Iterator<Item = (&'a &'a str, &'a Tree<'a>)>, some_unread: bool) -> Self {
        let mut facts =
            Self { hides_names: some_unread, hides_gates: some_unread, catches: some_unread, ..Self::default() };
        trees.for_each(|(module, tree)| facts.add(tree, !module.starts_with("std.")));
        facts
    }

    /// A file of the standard library is not the script's `own`.
    fn add(&mut self, tree: &Tree, is_own: bool) {
        if is_own {
            let is_header = |it: &LuaTableField| receiver(it.syntax()).is_some_and(|it| tree.is_api(&it, "workflow"));
            self.options.extend(tree.all().filter(|it| !is_header(it)).filter_map(|it| key(&it)));
            self.used_fields.extend(tree.all::<LuaIndexExpr>().filter_map(|it| key(&it)));
        }
        let assigned = tree.all::<LuaAssignStat>().flat_map(|statement| statement.get_var_and_expr_list().0);
        for target in assigned.chain(tree.all::<LuaFuncStat>().filter_map(|function| function.get_func_name())) {
            self.targets.insert(target.get_text());
            match target {
                LuaVarExpr::NameExpr(name) if tree.local(&name).is_none() => self.globals.extend(name.get_name_text()),
                LuaVarExpr::NameExpr(_) => {}
                LuaVarExpr::IndexExpr(it) => self.note_field(tree, is_own, it.get_prefix_expr().as_ref(), key(&it)),
            }
        }
        let declarations =
            tree.model.get_root().syntax().descendants().filter(|it| is(it, &[Syntax::LocalName, Syntax::ParamName]));
        self.locals.extend(declarations.filter_map(|it| Some(it.first_token()?.text().to_owned())));
        let mut names = tree.all::<LuaNameExpr>().filter_map(|name| name.get_name_text());
        self.hides_names |= names.any(|name| among("_G _ENV load", &name)) || self.locals.contains("_ENV");
        for call in tree.all::<LuaCallExpr>() {
            let given = arguments(&call);
            let text = |position| tree.string(given.get(position)?);
            self.catches |= tree.catches(&call);
            match (&*tree.callee(&call).unwrap_or_default(), text(0)) {
                ("swarm.add_gate", Some(name)) => drop(self.added_gates.insert(name)),
                ("swarm.add_gate" | "swarm.expand" | "swarm.call", _) => self.hides_gates = true,
                ("swarm.fs.write" | "swarm.fs.remove", _) => self.writes_files = true,
                ("rawset", _) => self.note_field(tree, is_own, given.first(), text(1)),
                ("setmetatable", _) => self.note_field(tree, is_own, given.first(), None),
                ("require", None) => (self.hides_names, self.hides_gates, self.catches) = (true, true, true),
                _ => {}
            }
        }
    }

    /// `field` is None if it is computed.
    fn note_field(&mut self, tree: &Tree, is_own: bool, owner: Option<&LuaExpr>, field: Option<String>) {
        if let Some(owner) = owner.filter(|_| field.is_none()) {
            self.hides_names |= tree.path(owner).is_some_and(|path| among("swarm string table math", &path));
            if let (LuaExpr::NameExpr(name), true) = (owner, is_own) {
                self.extended.insert(owner.get_text());
                self.extends_arguments |= tree.declaration(name).is_some_and(|it| is(&it, &[Syntax::ParamName]));
            }
        }
        self.fields.extend(field);
    }
}

pub fn function_of(node: &LuaSyntaxNode) -> Option<LuaSyntaxNode> {
    node.ancestors().skip(1).find(|it| is(it, &[Syntax::ClosureExpr]))
}

impl Tree<'_> {
    /// Whether the call survives the failure of a function that it is given.
    fn catches(&self, call: &LuaCallExpr) -> bool {
        match self.callee(call).as_deref() {
            Some("pcall" | "xpcall" | "coroutine.create" | "swarm.race") => true,
            Some("swarm.map" | "swarm.parallel" | "swarm.isolate") => !self.lacks(call, "try"),
            _ => false,
        }
    }

    /// Whether the function that `node` is in may run under something that catches.
    pub fn is_protected(&self, node: &LuaSyntaxNode, seen: &mut HashSet<LuaSyntaxNode>) -> bool {
        function_of(node).is_some_and(|it| seen.insert(it.clone()) && self.may_run_protected(&it, seen))
    }

    /// `function` is a definition or a use of one.
    fn may_run_protected(&self, function: &LuaSyntaxNode, seen: &mut HashSet<LuaSyntaxNode>) -> bool {
        if let Some(call) = receiver(function) {
            let passes_failure_on = self.is_call(&call, "swarm.map swarm.parallel swarm.isolate table.sort");
            return self.catches(&call) || !passes_failure_on || self.is_protected(call.syntax(), seen);
        }
        let Some(parent) = function.parent() else { return true };
        if is_called(function) {
            return self.is_protected(&parent, seen);
        }
        let names: Vec<_> = parent.children().filter_map(LuaLocalName::cast).collect();
        let [name] = &names[..] else { return true };
        self.uses(self.declared(name)).any(|used| seen.insert(used.clone()) && self.may_run_protected(&used, seen))
    }

    /// No condition stands between the start of the file and `node`.
    pub fn is_reached(&self, node: &LuaSyntaxNode) -> bool {
        let is_optional = |it: LuaSyntaxNode| match it.kind().into() {
            Syntax::ClosureExpr => receiver(&it).and_then(|call| self.api(&call)).is_none_or(|api| api == "map"),
            Syntax::IfStat | Syntax::WhileStat | Syntax::ForStat | Syntax::ForRangeStat => true,
            _ => matches!(operator(&it), Some(OpAnd | OpOr)),
        };
        let leaves_first = |exit: &LuaSyntaxNode| {
            exit.text_range().end() <= node.text_range().start()
                && function_of(exit).is_none_or(|function| function.text_range().contains_range(node.text_range()))
        };
        !node.ancestors().any(is_optional) && !self.exits.iter().any(leaves_first)
    }
}
