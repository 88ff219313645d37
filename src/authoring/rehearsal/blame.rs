//! Tells a script's own mistakes from its trips over made-up text.

use std::ops::Range;

use emmylua_parser::{
    LuaAstNode, LuaBinaryExpr, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaIndexKey, LuaSyntaxKind, LuaSyntaxNode,
};

use super::doubt::{Doubt, expressions, names};
use crate::{
    authoring::check::{arguments, parse_if_shallow, usage::is},
    model::{Failure, Kind, Site},
    store::Program,
};

const TEXTS: [&str; 5] = ["stdout", "stderr", "text", "output", "summary"];
const LARGEST: usize = 64 << 10;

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
    doubt: Doubt,
    was_loose: bool,
    has_made_up_inputs: bool,
}

impl Blame {
    /// `text` is that of `file`, which is the script, a module or a child. `was_loose` puts answers' values in doubt too.
    pub fn new(program: &Program, file: &str, text: &str, was_loose: bool) -> Self {
        // A script that is too long to study gets the benefit of the doubt.
        let root = (text.len() <= LARGEST).then(|| parse_if_shallow(text)).flatten();
        let name = if root.is_some() { file } else { "" };
        let root = root.or_else(|| parse_if_shallow("")).expect("an empty script is shallow");
        let is_called = file != program.script.name;
        let (doubt, has_made_up_inputs) =
            (Doubt::follow(root.clone(), program, is_called, was_loose), is_called || !program.values.is_empty());
        Self { name: name.into(), text: text.into(), root, doubt, was_loose, has_made_up_inputs }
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
            || turns.flat_map(|it| expressions(&it)).any(|condition| is_timely || self.doubt.is_doubtful(&condition))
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
            self.calls_at(site).any(|call| call.get_prefix_expr().is_some_and(|callee| callee.get_text() == name))
        };
        let is_hosts = [Kind::INVALID, Kind::DENIED, Kind::LIMIT].contains(kind);
        if calls("error") || calls("assert") {
            return message.starts_with("attempt to ")
                || has_any(message, "bad argument #|invalid value (|` is not defined|` is not available")
                || is_hosts && !calls("error") && message.contains("`swarm.");
        }
        is_hosts || *kind == Kind::SCRIPT && has_any(message, ACCIDENTS)
    }

    fn calls_at(&self, site: &Site) -> impl Iterator<Item = LuaCallExpr> {
        let (line, calls) =
            (self.line(site).unwrap_or_default(), self.root.descendants().filter_map(LuaCallExpr::cast));
        calls.filter(move |call| line.contains(&call.get_position().into()))
    }

    /// No value that was made up could have caused it.
    pub fn is_plain(&self, Failure { message, site, .. }: &Failure) -> bool {
        let line = self.line(site).unwrap_or_default();
        let last_arguments = || self.calls_at(site).filter_map(|call| arguments(&call).pop());
        let has_fixed_patterns = || {
            let searches = self.calls_at(site).filter(|call| {
                let callee = call.get_prefix_expr().and_then(|it| names(it.syntax()).last());
                callee.is_some_and(|name| has_any(&name, "match|find|gsub"))
            });
            let patterns =
                searches.flat_map(|call| arguments(&call).into_iter().skip(usize::from(!call.is_colon_call())));
            let mut patterns = patterns.peekable();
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
                let judged = if is_write && *kind == Kind::DENIED { 1 } else { usize::MAX };
                arguments(&call).iter().take(judged).any(|it| self.doubt.is_doubtful(it.syntax()))
            }) || *kind == Kind::LIMIT && parts.iter().any(|part| self.doubt.is_doubtful(part));
        }
        // Lua names the culprit, as in "(field 'name')".
        match message.rsplit_once(" (").and_then(|(_, culprit)| culprit.strip_suffix("')")?.split_once(" '")) {
            Some(("local" | "upvalue" | "global", name)) => self.doubt.doubtful.contains(name),
            Some(("field" | "method", name)) => {
                inside().filter_map(LuaIndexExpr::cast).any(|index| match index.get_index_key() {
                    Some(LuaIndexKey::Integer(_) | LuaIndexKey::Expr(_)) => {
                        ["?", "integer index"].contains(&name) && self.doubt.is_doubtful(index.syntax())
                    }
                    key => {
                        // Made-up text is never nil, but an input that was made up may have the wrong shape.
                        let owner = index
                            .get_prefix_expr()
                            .filter(|_| !self.doubt.sources.contains(name) || TEXTS.contains(&name));
                        key.is_some_and(|key| key.get_path_part() == name)
                            && self.doubt.is_doubtful(owner.as_ref().map_or(index.syntax(), LuaAstNode::syntax))
                    }
                })
            }
            // Arithmetic on a string fails for its wording, so only the operands count.
            _ if message.contains("a 'string'") => {
                inside().filter_map(LuaBinaryExpr::cast).any(|sum| self.doubt.is_doubtful(sum.syntax()))
            }
            _ => inside().any(|node| self.doubt.is_doubtful(&node)),
        }
    }
}
