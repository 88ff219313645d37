//! Whether a piece of code is sure to run, and whether its failure could be caught.

use std::collections::{BTreeSet, HashSet};

use emmylua_parser::{
    BinaryOperator, LuaAssignStat, LuaAstNode, LuaCallExpr, LuaClosureExpr, LuaExpr, LuaFuncStat, LuaIndexExpr,
    LuaLocalName, LuaNameExpr, LuaSyntaxKind, LuaSyntaxNode, LuaTableField, LuaVarExpr,
};

use super::{
    tree::{Has, Tree, arguments, key_name, receiver},
    usage::{is, operator},
};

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
        for (module, tree) in trees {
            if !module.starts_with("std.") {
                let is_header = |call: LuaCallExpr| tree.api(&call).as_deref() == Some("workflow");
                let fields = tree.all::<LuaTableField>().filter(|it| !receiver(it.syntax()).is_some_and(is_header));
                facts.options.extend(fields.filter_map(|it| key_name(it.get_field_key())));
                facts.used_fields.extend(tree.all::<LuaIndexExpr>().filter_map(|it| key_name(it.get_index_key())));
            }
            let assigned = tree.all::<LuaAssignStat>().flat_map(|statement| statement.get_var_and_expr_list().0);
            for target in assigned.chain(tree.all::<LuaFuncStat>().filter_map(|function| function.get_func_name())) {
                facts.targets.insert(target.get_text());
                match target {
                    LuaVarExpr::NameExpr(name) if tree.local(&name).is_none() => {
                        facts.globals.extend(name.get_name_text())
                    }
                    LuaVarExpr::NameExpr(_) => {}
                    LuaVarExpr::IndexExpr(index) => {
                        facts.note_field(module, tree, index.get_prefix_expr(), key_name(index.get_index_key()))
                    }
                }
            }
            let declarations = tree
                .model
                .get_root()
                .syntax()
                .descendants()
                .filter(|it| matches!(it.kind().into(), LuaSyntaxKind::LocalName | LuaSyntaxKind::ParamName));
            facts.locals.extend(declarations.filter_map(|it| Some(it.first_token()?.text().to_owned())));
            let opens_globals = |name: Option<String>| matches!(name.as_deref(), Some("_G" | "_ENV" | "load"));
            facts.hides_names |= tree.all::<LuaNameExpr>().any(|name| opens_globals(name.get_name_text()))
                || facts.locals.contains("_ENV");
            for call in tree.all::<LuaCallExpr>() {
                let name = || tree.string(arguments(&call).first()?);
                facts.catches |= tree.catches(&call);
                match (tree.callee(&call).as_deref(), name()) {
                    (Some("swarm.add_gate"), Some(name)) => drop(facts.added_gates.insert(name)),
                    (Some("swarm.add_gate" | "swarm.expand" | "swarm.call"), _) => facts.hides_gates = true,
                    (Some("swarm.fs.write" | "swarm.fs.remove"), _) => facts.writes_files = true,
                    (Some("rawset"), _) => {
                        let given = arguments(&call);
                        facts.note_field(
                            module,
                            tree,
                            given.first().cloned(),
                            given.get(1).and_then(|key| tree.string(key)),
                        );
                    }
                    (Some("setmetatable"), _) => {
                        facts.note_field(module, tree, arguments(&call).first().cloned(), None)
                    }
                    (Some("require"), None) => {
                        (facts.hides_names, facts.hides_gates, facts.catches) = (true, true, true)
                    }
                    _ => {}
                }
            }
        }
        facts
    }

    /// `field` is None if it is computed.
    fn note_field(&mut self, module: &str, tree: &Tree, owner: Option<LuaExpr>, field: Option<String>) {
        let is_library = |path: String| ["swarm", "string", "table", "math"].contains(&&*path);
        if let Some(owner) = owner.filter(|_| field.is_none()) {
            self.hides_names |= tree.path(&owner).is_some_and(is_library);
            if let (LuaExpr::NameExpr(name), false) = (&owner, module.starts_with("std.")) {
                self.extended.insert(owner.get_text());
                self.extends_arguments |= tree.declaration(name).is_some_and(|it| is(&it, &[LuaSyntaxKind::ParamName]));
            }
        }
        self.fields.extend(field);
    }
}

pub fn function_of(node: &LuaSyntaxNode) -> Option<LuaSyntaxNode> {
    node.ancestors().skip(1).find(|it| LuaClosureExpr::can_cast(it.kind().into()))
}

impl Tree<'_> {
    /// Whether the call survives the failure of a function that it is given.
    fn catches(&self, call: &LuaCallExpr) -> bool {
        match self.callee(call).as_deref() {
            Some("pcall" | "xpcall" | "coroutine.create" | "swarm.race") => true,
            Some("swarm.map") => self.has_option(call, 2, "try") != Has::No,
            Some("swarm.parallel" | "swarm.isolate") => self.has_option(call, 1, "try") != Has::No,
            _ => false,
        }
    }

    pub fn may_be_handled(&self, node: &LuaSyntaxNode, facts: &Facts) -> bool {
        facts.catches && self.is_protected(node, &mut HashSet::new())
    }

    fn is_protected(&self, node: &LuaSyntaxNode, seen: &mut HashSet<LuaSyntaxNode>) -> bool {
        function_of(node)
            .is_some_and(|function| seen.insert(function.clone()) && self.may_run_protected(&function, seen))
    }

    /// `function` is a definition or a use of one.
    fn may_run_protected(&self, function: &LuaSyntaxNode, seen: &mut HashSet<LuaSyntaxNode>) -> bool {
        if let Some(call) = receiver(function) {
            let passes_failure_on = ["swarm.map", "swarm.parallel", "swarm.isolate", "table.sort"];
            return self.catches(&call)
                || !self.callee(&call).is_some_and(|callee| passes_failure_on.contains(&&*callee))
                || self.is_protected(call.syntax(), seen);
        }
        let Some(parent) = function.parent() else { return true };
        if LuaCallExpr::can_cast(parent.kind().into()) {
            return self.is_protected(&parent, seen);
        }
        let names: Vec<_> = parent.children().filter_map(LuaLocalName::cast).collect();
        let [name] = &names[..] else { return true };
        self.uses(self.declared(name)).any(|used| seen.insert(used.clone()) && self.may_run_protected(&used, seen))
    }

    /// No condition stands between the start of the file and `node`.
    pub fn is_reached(&self, node: &LuaSyntaxNode) -> bool {
        let is_optional = |it: LuaSyntaxNode| match LuaExpr::cast(it.clone()) {
            Some(LuaExpr::ClosureExpr(_)) => {
                receiver(&it).and_then(|call| self.api(&call)).is_none_or(|api| api == "map")
            }
            Some(_) => matches!(operator(&it), Some(BinaryOperator::OpAnd | BinaryOperator::OpOr)),
            None => {
                use LuaSyntaxKind::*;
                matches!(it.kind().into(), IfStat | WhileStat | ForStat | ForRangeStat)
            }
        };
        let leaves_first = |exit: &LuaSyntaxNode| {
            exit.text_range().end() <= node.text_range().start()
                && function_of(exit).is_none_or(|function| function.text_range().contains_range(node.text_range()))
        };
        !node.ancestors().any(is_optional) && !self.exits.iter().any(leaves_first)
    }
}
