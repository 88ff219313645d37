//! Tells a script's own mistakes from its trips over made-up text.
//!
//! Names are followed without regard to scope, which errs towards doubt.

use std::{collections::HashSet, ops::Range};

use emmylua_parser::{
    LuaAstNode, LuaBinaryExpr, LuaCallExpr, LuaClosureExpr, LuaExpr, LuaIndexExpr, LuaIndexKey, LuaSyntaxKind,
    LuaSyntaxNode, LuaTokenKind,
};

use crate::{
    model::{Failure, Kind, Site},
    script::check::{parse_if_shallow, usage::is},
    store::Program,
};

/// Fields that hold made-up text, and calls that take text apart or give what only a real run can know.
const SOURCES: &str = "stdout stderr text output summary diff changed files concerns match gmatch find tonumber \
    decode load read expand call check ask pools";
const TEXTS: [&str; 5] = ["stdout", "stderr", "text", "output", "summary"];
const LARGEST: usize = 64 << 10;
/// What these give does not depend on the text that they are given.
const SHAPED: [&str; 4] = ["swarm.exec", "swarm.agent", "swarm.gate", "swarm.review"];

/// In what Lua and the sandbox say when they stop a script.
const ACCIDENTS: &str = "attempt to |bad argument|is not defined|not available|stack overflow|invalid |'for' |malformed |\
    unfinished |has no integer|index is |wrong number of|has no order|is waiting for another|cannot be written as JSON|\
    syntax error|has no field|has no method|is always true";
/// In the messages of mistakes that no text could have caused.
const PLAIN_MISTAKES: &str = "is not defined|not available|has no option|a table value|a function value|got table|\
    got function|, not a table|, not a function|invalid value (table)|call a nil value (method|with table|compare table|\
    compare two table|to 'error'|to 'insert' (number expected, got string|never one string|may write nothing|\
    `network` needs|cannot run inside|`session` must|`independent` must|must come from|a check must return|\
    an attempt must return|a vote is|template must write|declares no input|required input is missing";
/// In those of mistakes that only a value of another type could put right, which a schema may leave open.
const WRONG_TYPES: &str = "compare number with string|compare string with number|call a string value|\
    call a number value|index a number value|length of a number|table expected, got string|, not a string|\
    , not a number|change of `swarm.apply` is not a ref";

fn has_any(message: &str, signs: &str) -> bool {
    signs.split('|').any(|sign| message.contains(sign))
}

pub struct Blame {
    name: String,
    text: String,
    root: LuaSyntaxNode,
    /// Fields and methods that give something made up.
    sources: HashSet<String>,
    /// Variables whose value may depend on the wording of made-up text.
    doubtful: HashSet<String>,
    counters: HashSet<String>,
    /// Fields and locals that hold one of a closed set of answers, which are real ones.
    choices: HashSet<String>,
    was_loose: bool,
    has_made_up_inputs: bool,
}

fn names(node: &LuaSyntaxNode) -> impl Iterator<Item = String> + use<> {
    let tokens = node.descendants_with_tokens().filter_map(|it| it.into_token());
    tokens.filter(|token| token.kind() == LuaTokenKind::TkName.into()).map(|token| token.text().to_owned())
}

fn expressions(node: &LuaSyntaxNode) -> impl Iterator<Item = LuaSyntaxNode> + use<> {
    node.children().filter(|child| LuaExpr::can_cast(child.kind().into()))
}

impl Blame {
    /// `text` is that of `file`, which is the script, a module or a child. `was_loose` puts answers' values in doubt too.
    pub fn new(program: &Program, file: &str, text: &str, was_loose: bool) -> Self {
        // A script that is too long to study gets the benefit of the doubt.
        let root = (text.len() <= LARGEST).then(|| parse_if_shallow(text)).flatten();
        let name = if root.is_some() { file } else { "" };
        let root = root.or_else(|| parse_if_shallow("")).expect("an empty script is shallow");
        let made_up = SOURCES.split_whitespace().chain(was_loose.then_some("value")).map(String::from);
        let is_called = file != program.script.name;
        let sources = made_up.chain(program.values.keys().cloned()).chain(is_called.then(|| "inputs".into())).collect();
        let parameters = root.descendants().filter(|node| is_called && is(node, &[LuaSyntaxKind::ParamName]));
        let doubtful = parameters.flat_map(|node| names(&node)).collect();
        let loops = root.descendants().filter(|node| is(node, &[LuaSyntaxKind::ForStat]));
        let counters = loops.filter_map(|node| names(&node).next()).collect();
        let is_choice = |node: &LuaSyntaxNode| match node.kind().into() {
            LuaSyntaxKind::TableFieldAssign => names(node).skip(1).take(3).any(|name| name == "enum"),
            LuaSyntaxKind::LocalStat => {
                names(node).nth(2).is_some_and(|it| it == "ask") && names(node).any(|it| it == "choices")
            }
            _ => false,
        };
        let choices = root.descendants().filter(is_choice).filter_map(|node| names(&node).next()).collect();
        let mut blame = Self {
            name: name.into(),
            text: text.into(),
            root,
            sources,
            doubtful,
            counters,
            choices,
            was_loose,
            has_made_up_inputs: is_called || !program.values.is_empty(),
        };
        loop {
            let more: Vec<_> = blame.root.descendants().flat_map(|node| blame.infected_by(&node)).collect();
            let before = blame.doubtful.len();
            blame.doubtful.extend(more);
            if blame.doubtful.len() == before {
                return blame;
            }
        }
    }

    fn is_doubtful(&self, node: &LuaSyntaxNode) -> bool {
        let itself = match LuaExpr::cast(node.clone()) {
            Some(LuaExpr::NameExpr(_)) => {
                names(node).any(|name| self.doubtful.contains(&name) || name == "tonumber" || name == "load")
            }
            Some(LuaExpr::CallExpr(call))
                if call.get_prefix_expr().is_some_and(|it| SHAPED.contains(&&*it.get_text())) =>
            {
                return false;
            }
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
        use LuaSyntaxKind::*;
        let mut conditions = node
            .ancestors()
            .filter(|it| is(it, &[IfStat, ElseIfClauseStat, WhileStat, RepeatStat, ForStat, ForRangeStat]));
        conditions.any(|it| expressions(&it).any(|condition| self.is_doubtful(&condition)))
    }

    /// Whether a real run could take turns that no rehearsal does.
    pub fn steers_by_made_up(&self) -> bool {
        use LuaSyntaxKind::*;
        let steers = |node: LuaSyntaxNode| {
            let is_output =
                |it: &LuaSyntaxNode| names(it).take(2).any(|name| ["print", "log", "insert"].contains(&&*name));
            is(&node, &[BreakStat, ReturnStat, GotoStat]) || is(&node, &[CallExpr]) && !is_output(&node)
        };
        let turns = self.root.descendants().filter(|it| match it.kind().into() {
            IfStat | ElseIfClauseStat => it
                .children()
                .filter(|it| !LuaExpr::can_cast(it.kind().into()))
                .flat_map(|it| it.descendants())
                .any(steers),
            kind => [WhileStat, RepeatStat].contains(&kind),
        });
        let is_timely = names(&self.root).any(|name| ["now", "steering", "usage", "budget"].contains(&&*name));
        self.name.is_empty()
            || self.has_made_up_inputs && self.text.contains("limits")
            || turns.flat_map(|it| expressions(&it)).any(|condition| is_timely || self.is_doubtful(&condition))
    }

    /// The variables that `node` puts something doubtful in.
    fn infected_by(&self, node: &LuaSyntaxNode) -> Vec<String> {
        use LuaSyntaxKind::*;
        let has_doubt = || expressions(node).any(|it| self.is_doubtful(&it));
        let first = |it: LuaSyntaxNode| names(&it).next();
        match node.kind().into() {
            LocalStat | LocalFuncStat if has_doubt() => {
                node.children().filter(|it| is(it, &[LocalName])).filter_map(first).collect()
            }
            FuncStat if has_doubt() => expressions(node).take(1).filter_map(first).collect(),
            AssignStat if has_doubt() || self.is_steered(node) => {
                let targets = emmylua_parser::LuaAssignStat::cast(node.clone()).map(|it| it.get_var_and_expr_list().0);
                targets.into_iter().flatten().filter_map(|target| first(target.syntax().clone())).collect()
            }
            ForRangeStat if has_doubt() => {
                let variables = node.children_with_tokens().filter_map(|it| it.into_token());
                variables.filter(|it| it.kind() == LuaTokenKind::TkName.into()).map(|it| it.text().into()).collect()
            }
            _ => LuaCallExpr::cast(node.clone()).and_then(|call| self.infected_by_call(&call)).unwrap_or_default(),
        }
    }

    fn infected_by_call(&self, call: &LuaCallExpr) -> Option<Vec<String>> {
        let (callee, arguments) = (call.get_prefix_expr()?, call.get_args_list()?.get_args().collect::<Vec<_>>());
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
        let functions = self.root.descendants().filter_map(LuaClosureExpr::cast).filter(|function| {
            arguments.iter().any(|argument| argument.syntax() == function.syntax())
                || has_doubt
                    && function
                        .syntax()
                        .prev_sibling()
                        .and_then(|name| names(&name).last())
                        .is_some_and(|name| named.contains(&name))
        });
        Some(
            functions.filter_map(|function| function.get_params_list()).flat_map(|list| names(list.syntax())).collect(),
        )
    }

    /// Its bytes in the script, if that is where the site is.
    fn line(&self, site: &Site) -> Option<Range<usize>> {
        let number = site.line.filter(|_| site.file.as_ref() == Some(&self.name))? as usize;
        let start: usize = self.text.split_inclusive('\n').take(number.checked_sub(1)?).map(str::len).sum();
        Some(start..self.text[start..].find('\n').map_or(self.text.len(), |length| start + length))
    }

    /// Whether Lua or the host objected, rather than the script itself.
    pub fn is_accident(&self, Failure { kind, message, site }: &Failure) -> bool {
        let calls = |name: &str| {
            let (line, mut calls) =
                (self.line(site).unwrap_or_default(), self.root.descendants().filter_map(LuaCallExpr::cast));
            calls.any(|call| {
                line.contains(&call.get_position().into())
                    && call.get_prefix_expr().is_some_and(|callee| callee.get_text() == name)
            })
        };
        let is_hosts = [Kind::INVALID, Kind::DENIED, Kind::LIMIT].contains(kind);
        if calls("error") || calls("assert") {
            return message.starts_with("attempt to ")
                || has_any(message, "bad argument #|invalid value (|` is not defined|` is not available")
                || is_hosts && !calls("error") && message.contains("`swarm.");
        }
        is_hosts || *kind == Kind::SCRIPT && has_any(message, ACCIDENTS)
    }

    /// No value that was made up could have caused it.
    pub fn is_plain(&self, Failure { message, site, .. }: &Failure) -> bool {
        let line = self.line(site).unwrap_or_default();
        let calls = || {
            self.root.descendants().filter_map(LuaCallExpr::cast).filter(|it| line.contains(&it.get_position().into()))
        };
        let last_arguments = || calls().filter_map(|call| call.get_args_list()?.get_args().last());
        let has_fixed_patterns = || {
            let searches = calls().filter(|call| {
                call.get_prefix_expr()
                    .and_then(|it| names(it.syntax()).last())
                    .is_some_and(|name| has_any(&name, "match|find|gsub"))
            });
            let mut patterns = searches
                .flat_map(|call| {
                    call.get_args_list()
                        .into_iter()
                        .flat_map(|it| it.get_args())
                        .skip(usize::from(!call.is_colon_call()))
                })
                .peekable();
            patterns.peek().is_some() && patterns.all(|it| matches!(it, LuaExpr::LiteralExpr(_)))
        };
        let is_left_out = |name: &str| {
            let tables: Vec<_> = last_arguments().filter(|it| matches!(it, LuaExpr::TableExpr(_))).collect();
            let mut keys = tables.iter().flat_map(|it| it.syntax().children()).filter_map(|field| names(&field).next());
            !tables.is_empty() && self.text[line.clone()].contains("fill") && keys.all(|key| key != name)
        };
        has_any(message, PLAIN_MISTAKES)
            || has_any(message, "malformed pattern|unfinished capture|invalid use of '%'") && has_fixed_patterns()
            || message.strip_prefix("the template needs `").and_then(|it| it.split('`').next()).is_some_and(is_left_out)
    }

    pub fn may_be_made_up(&self, failure @ Failure { kind, message, site }: &Failure) -> bool {
        let are_types_known = !self.was_loose && !self.has_made_up_inputs;
        // What the script never names, it cannot have left out by chance.
        let missing = message.split('`').rev().nth(1).filter(|_| *kind == Kind::INVALID && message.ends_with("nil"));
        let is_named = |name: &str| {
            self.root
                .descendants_with_tokens()
                .filter_map(|it| it.into_token())
                .any(|it| it.text().trim_matches(['"', '\'']) == name)
        };
        let is_left_out = missing.is_some_and(|name| !name.contains('.') && !self.name.is_empty() && !is_named(name));
        let is_barred = message.contains("is not in `allow.") && !message.contains("made") && !self.has_made_up_inputs;
        // A search that finds nothing gives fewer values.
        let is_short = message.contains("no value)")
            && self.line(site).is_some_and(|line| !has_any(&self.text[line], "match|find|unpack|byte|..."));
        if self.is_plain(failure)
            || is_barred
            || is_short
            || are_types_known && has_any(message, WRONG_TYPES)
            || is_left_out
        {
            return false;
        }
        let Some(line) = self.line(site).filter(|_| !message.contains("made-up")) else { return true };
        // The innermost statements that the line is part of.
        let touches = |node: &LuaSyntaxNode| {
            usize::from(node.text_range().start()) <= line.end && usize::from(node.text_range().end()) > line.start
        };
        let is_statement =
            |node: &LuaSyntaxNode| emmylua_parser::LuaStat::can_cast(node.kind().into()) && touches(node);
        let statements = self.root.descendants().filter(is_statement).filter(|it| {
            usize::from(it.text_range().start()) >= line.start
                || !it.descendants().skip(1).any(|inner| is_statement(&inner))
        });
        let parts: Vec<_> = statements.flat_map(|statement| expressions(&statement)).collect();
        let inside = || parts.iter().flat_map(|part| part.descendants());
        if *kind != Kind::SCRIPT {
            // The host objects to arguments, and never to the data that a file is given.
            return inside().filter_map(LuaCallExpr::cast).any(|call| {
                let is_write = call.get_prefix_expr().is_some_and(|callee| callee.get_text() == "swarm.fs.write");
                let arguments = call.get_args_list().into_iter().flat_map(|list| list.get_args());
                arguments
                    .take(if is_write && *kind == Kind::DENIED { 1 } else { usize::MAX })
                    .any(|it| self.is_doubtful(it.syntax()))
            }) || *kind == Kind::LIMIT && parts.iter().any(|part| self.is_doubtful(part));
        }
        // Lua names the culprit, as in "(field 'name')".
        match message.rsplit_once(" (").and_then(|(_, culprit)| culprit.strip_suffix("')")?.split_once(" '")) {
            Some(("local" | "upvalue" | "global", name)) => self.doubtful.contains(name),
            Some(("field" | "method", name)) => {
                inside().filter_map(LuaIndexExpr::cast).any(|index| match index.get_index_key() {
                    Some(LuaIndexKey::Integer(_) | LuaIndexKey::Expr(_)) => {
                        ["?", "integer index"].contains(&name) && self.is_doubtful(index.syntax())
                    }
                    key => {
                        // Made-up text is never nil, but an input that was made up may have the wrong shape.
                        let owner =
                            index.get_prefix_expr().filter(|_| !self.sources.contains(name) || TEXTS.contains(&name));
                        key.is_some_and(|key| key.get_path_part() == name)
                            && self.is_doubtful(owner.as_ref().map_or(index.syntax(), LuaAstNode::syntax))
                    }
                })
            }
            // Arithmetic on a string fails for its wording, so only the operands count.
            _ if message.contains("a 'string'") => {
                inside().filter_map(LuaBinaryExpr::cast).any(|sum| self.is_doubtful(sum.syntax()))
            }
            _ => inside().any(|node| self.is_doubtful(&node)),
        }
    }
}
