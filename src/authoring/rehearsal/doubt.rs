//! Follows made-up text through a script, to tell which expressions depend on its wording.
//!
//! Names are followed without regard to scope, which errs towards doubt.

use std::collections::HashSet;

use emmylua_parser::{LuaSyntaxKind as Syntax, *};

use crate::{
    authoring::check::{arguments, is},
    store::Program,
};

/// Fields that hold made-up text, and calls that take text apart or give what only a real run can know.
const SOURCES: &str = "stdout stderr text output summary diff changed files concerns match gmatch find tonumber \
    decode load read expand call check ask pools";
/// What these give does not depend on the text that they are given.
const SHAPED: [&str; 4] = ["swarm.exec", "swarm.agent", "swarm.gate", "swarm.review"];

pub struct Doubt {
    root: LuaSyntaxNode,
    /// Fields and methods that give something made up.
    pub sources: HashSet<String>,
    /// Variables whose value may depend on the wording of made-up text.
    pub doubtful: HashSet<String>,
    counters: HashSet<String>,
    /// Fields and locals that hold one of a closed set of answers, which are real ones.
    choices: HashSet<String>,
}

pub fn names(node: &LuaSyntaxNode) -> impl Iterator<Item = String> + use<> {
    let tokens = node.descendants_with_tokens().filter_map(|it| it.into_token());
    tokens.filter(|token| token.kind() == LuaTokenKind::TkName.into()).map(|token| token.text().to_owned())
}

/// As it is written.
pub fn callee(call: &LuaCallExpr) -> String {
    call.get_prefix_expr().map(|callee| callee.get_text()).unwrap_or_default()
}

pub fn expressions(node: &LuaSyntaxNode) -> impl Iterator<Item = LuaSyntaxNode> + use<> {
    node.children().filter(|child| LuaExpr::can_cast(child.kind().into()))
}

impl Doubt {
    /// A file that `is_called` may be given anything. `was_loose` puts answers' values in doubt too.
    pub fn follow(root: LuaSyntaxNode, program: &Program, is_called: bool, was_loose: bool) -> Self {
        let made_up = SOURCES.split_whitespace().chain(was_loose.then_some("value")).map(String::from);
        let sources = made_up.chain(program.values.keys().cloned()).chain(is_called.then(|| "inputs".into())).collect();
        let parameters = root.descendants().filter(|node| is_called && is(node, &[Syntax::ParamName]));
        let doubtful = parameters.flat_map(|node| names(&node)).collect();
        let counters =
            root.descendants().filter(|it| is(it, &[Syntax::ForStat])).filter_map(|it| names(&it).next()).collect();
        let is_choice = |node: &LuaSyntaxNode| match node.kind().into() {
            Syntax::TableFieldAssign => names(node).skip(1).take(3).any(|name| name == "enum"),
            Syntax::LocalStat => {
                names(node).nth(2).is_some_and(|it| it == "ask") && names(node).any(|it| it == "choices")
            }
            _ => false,
        };
        let choices = root.descendants().filter(is_choice).filter_map(|node| names(&node).next()).collect();
        let mut doubt = Self { root, sources, doubtful, counters, choices };
        loop {
            let more: Vec<_> = doubt.root.descendants().flat_map(|node| doubt.infected_by(&node)).collect();
            let before = doubt.doubtful.len();
            doubt.doubtful.extend(more);
            if doubt.doubtful.len() == before {
                return doubt;
            }
        }
    }

    pub fn is_doubtful(&self, node: &LuaSyntaxNode) -> bool {
        let itself = match LuaExpr::cast(node.clone()) {
            Some(LuaExpr::NameExpr(_)) => {
                names(node).any(|name| self.doubtful.contains(&name) || name == "tonumber" || name == "load")
            }
            Some(LuaExpr::CallExpr(call)) if SHAPED.contains(&&*callee(&call)) => return false,
            Some(LuaExpr::IndexExpr(index)) => match index.get_index_key() {
                Some(LuaIndexKey::Name(name)) => self.sources.contains(name.get_name_text()),
                // Made-up lists are short, and a made-up key finds nothing.
                Some(LuaIndexKey::Integer(number)) => number.get_number_value().as_integer() > Some(1),
                Some(LuaIndexKey::Expr(key)) => {
                    let is_closed = |name: String| self.choices.contains(&name);
                    !key.get_text().starts_with('#')
                        && !names(key.syntax()).last().is_some_and(is_closed)
                        && names(key.syntax()).any(|name| !self.counters.contains(&name))
                }
                _ => false,
            },
            _ => false,
        };
        itself || node.children().any(|child| self.is_doubtful(&child))
    }

    /// Whether it runs only if something doubtful says so.
    fn is_steered(&self, node: &LuaSyntaxNode) -> bool {
        use Syntax::*;
        let is_branch = |it: &_| is(it, &[IfStat, ElseIfClauseStat, WhileStat, RepeatStat, ForStat, ForRangeStat]);
        node.ancestors().filter(is_branch).flat_map(|it| expressions(&it)).any(|it| self.is_doubtful(&it))
    }

    /// The variables that `node` puts something doubtful in.
    fn infected_by(&self, node: &LuaSyntaxNode) -> Vec<String> {
        let has_doubt = || expressions(node).any(|it| self.is_doubtful(&it));
        let first = |it: LuaSyntaxNode| names(&it).next();
        match node.kind().into() {
            Syntax::LocalStat | Syntax::LocalFuncStat if has_doubt() => {
                node.children().filter(|it| is(it, &[Syntax::LocalName])).filter_map(first).collect()
            }
            Syntax::FuncStat if has_doubt() => expressions(node).take(1).filter_map(first).collect(),
            Syntax::AssignStat if has_doubt() || self.is_steered(node) => {
                let targets = LuaAssignStat::cast(node.clone()).map(|it| it.get_var_and_expr_list().0);
                targets.into_iter().flatten().filter_map(|target| first(target.syntax().clone())).collect()
            }
            Syntax::ForRangeStat if has_doubt() => {
                let variables = node.children_with_tokens().filter_map(|it| it.into_token());
                variables.filter(|it| it.kind() == LuaTokenKind::TkName.into()).map(|it| it.text().into()).collect()
            }
            _ => LuaCallExpr::cast(node.clone()).and_then(|call| self.infected_by_call(&call)).unwrap_or_default(),
        }
    }

    fn infected_by_call(&self, call: &LuaCallExpr) -> Option<Vec<String>> {
        let (callee, arguments) = (call.get_prefix_expr()?, arguments(call));
        let is_data = |argument: &&LuaExpr| !matches!(argument, LuaExpr::ClosureExpr(_));
        let has_doubt = arguments.iter().filter(is_data).any(|argument| self.is_doubtful(argument.syntax()));
        if callee.get_text() == "table.insert" && (has_doubt || self.is_steered(call.syntax())) {
            return Some(names(arguments.first()?.syntax()).take(1).collect());
        }
        if !has_doubt && !self.is_doubtful(callee.syntax()) {
            return None;
        }
        // The functions that it is given, and those that it names.
        let named: Vec<_> = arguments.iter().chain([&callee]).filter_map(|it| names(it.syntax()).last()).collect();
        let is_reached = |function: &LuaClosureExpr| {
            let name = || names(&function.syntax().prev_sibling()?).last();
            arguments.iter().any(|argument| argument.syntax() == function.syntax())
                || has_doubt && name().is_some_and(|name| named.contains(&name))
        };
        let functions = self.root.descendants().filter_map(LuaClosureExpr::cast).filter(is_reached);
        Some(functions.filter_map(|it| it.get_params_list()).flat_map(|list| names(list.syntax())).collect())
    }
}
