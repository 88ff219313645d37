//! Tells a script's own mistakes from its trips over made-up text.

use std::ops::Range;

use emmylua_parser::*;

use super::doubt::{Doubt, callee, expressions, names};
use crate::{
    authoring::check::{WORDS, arguments, has_any, is, parse_if_shallow},
    model::{Failure, Kind, Site},
    store::Program,
};

const TEXTS: [&str; 5] = ["stdout", "stderr", "text", "output", "summary"];
const LARGEST: usize = 64 << 10;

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
        let doubt = Doubt::follow(root.clone(), program, is_called, was_loose);
        let has_made_up_inputs = is_called || !program.values.is_empty();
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
        let branches = |it: &LuaSyntaxNode| it.children().filter(|it| !LuaExpr::can_cast(it.kind().into()));
        let turns = self.root.descendants().filter(|it| match it.kind().into() {
            IfStat | ElseIfClauseStat => branches(it).flat_map(|it| it.descendants()).any(steers),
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
        let calls = |name| self.calls_at(site).any(|call| callee(&call) == name);
        let is_hosts = [Kind::INVALID, Kind::DENIED, Kind::LIMIT].contains(kind);
        if calls("error") || calls("assert") {
            return message.starts_with("attempt to ")
                || has_any(message, ["bad argument #", "invalid value (", "` is not defined", "` is not available"])
                || is_hosts && !calls("error") && message.contains("`swarm.");
        }
        is_hosts || *kind == Kind::SCRIPT && has_any(message, &WORDS.errors.accidents)
    }

    fn calls_at(&self, site: &Site) -> impl Iterator<Item = LuaCallExpr> {
        let line = self.line(site).unwrap_or_default();
        self.root.descendants().filter_map(LuaCallExpr::cast).filter(move |it| line.contains(&it.get_position().into()))
    }

    /// No value that was made up could have caused it.
    pub fn is_plain(&self, Failure { message, site, .. }: &Failure) -> bool {
        let has_fixed_patterns = || {
            let last_name = |call: &LuaCallExpr| names(call.get_prefix_expr()?.syntax()).last();
            let is_search = |call: &_| last_name(call).is_some_and(|it| has_any(&it, ["match", "find", "gsub"]));
            let patterns = |call: LuaCallExpr| arguments(&call).into_iter().skip(usize::from(!call.is_colon_call()));
            let patterns: Vec<_> = self.calls_at(site).filter(is_search).flat_map(patterns).collect();
            !patterns.is_empty() && patterns.iter().all(|it| matches!(it, LuaExpr::LiteralExpr(_)))
        };
        let is_left_out = |name: &str| {
            let last_arguments = self.calls_at(site).filter_map(|call| arguments(&call).pop());
            let tables: Vec<_> = last_arguments.filter(|it| matches!(it, LuaExpr::TableExpr(_))).collect();
            let mut keys = tables.iter().flat_map(|it| it.syntax().children()).filter_map(|field| names(&field).next());
            let line = &self.text[self.line(site).unwrap_or_default()];
            !tables.is_empty() && line.contains("fill") && keys.all(|key| key != name)
        };
        let is_in_pattern = has_any(message, ["malformed pattern", "unfinished capture", "invalid use of '%'"]);
        has_any(message, &WORDS.errors.plain)
            || is_in_pattern && has_fixed_patterns()
            || message.strip_prefix("the template needs `").and_then(|it| it.split('`').next()).is_some_and(is_left_out)
    }

    /// As `is_plain`, on a path whose values go together as real ones would.
    fn is_sure(&self, failure @ Failure { kind, message, site }: &Failure) -> bool {
        // What the script never names, it cannot have left out by chance.
        let missing = message.split('`').rev().nth(1).filter(|_| *kind == Kind::INVALID && message.ends_with("nil"));
        let mut tokens = self.root.descendants_with_tokens().filter_map(|it| it.into_token());
        let mut is_named = |name| tokens.any(|token| token.text().trim_matches(['"', '\'']) == name);
        // A search that finds nothing gives fewer values.
        let may_be_short = |line: Range<usize>| has_any(&self.text[line], ["match", "find", "unpack", "byte", "..."]);
        self.is_plain(failure)
            || missing.is_some_and(|name| !name.contains('.') && !self.name.is_empty() && !is_named(name))
            || message.contains("no value)") && !self.line(site).is_none_or(may_be_short)
            || !self.has_made_up_inputs && message.contains("is not in `allow.") && !message.contains("made")
            || !self.has_made_up_inputs && !self.was_loose && has_any(message, &WORDS.errors.wrong_types)
    }

    /// The expressions of the innermost statements that a line is part of.
    fn parts(&self, line: Range<usize>) -> Vec<LuaSyntaxNode> {
        let span = |node: &LuaSyntaxNode| Range::<usize>::from(node.text_range());
        let touches = |it: &LuaSyntaxNode| {
            LuaStat::can_cast(it.kind().into()) && span(it).start <= line.end && span(it).end > line.start
        };
        let is_innermost = |it: &_| span(it).start >= line.start || !it.descendants().skip(1).any(|it| touches(&it));
        self.root.descendants().filter(touches).filter(is_innermost).flat_map(|it| expressions(&it)).collect()
    }

    pub fn may_be_made_up(&self, failure @ Failure { kind, message, site }: &Failure) -> bool {
        if self.is_sure(failure) {
            return false;
        }
        let Some(line) = self.line(site).filter(|_| !message.contains("made-up")) else { return true };
        let (parts, doubt) = (self.parts(line), &self.doubt);
        let inside = || parts.iter().flat_map(|part| part.descendants());
        if *kind != Kind::SCRIPT {
            // The host objects to arguments, and never to the data that a file is given.
            return inside().filter_map(LuaCallExpr::cast).any(|call| {
                let judged = if callee(&call) == "swarm.fs.write" && *kind == Kind::DENIED { 1 } else { usize::MAX };
                arguments(&call).iter().take(judged).any(|it| doubt.is_doubtful(it.syntax()))
            }) || *kind == Kind::LIMIT && parts.iter().any(|part| doubt.is_doubtful(part));
        }
        // Lua names the culprit, as in "(field 'name')".
        match message.rsplit_once(" (").and_then(|(_, culprit)| culprit.strip_suffix("')")?.split_once(" '")) {
            Some(("local" | "upvalue" | "global", name)) => doubt.doubtful.contains(name),
            Some(("field" | "method", name)) => inside().filter_map(LuaIndexExpr::cast).any(|it| self.lacks(&it, name)),
            // Arithmetic on a string fails for its wording, so only the operands count.
            _ if message.contains("a 'string'") => {
                inside().filter_map(LuaBinaryExpr::cast).any(|sum| doubt.is_doubtful(sum.syntax()))
            }
            _ => inside().any(|node| doubt.is_doubtful(&node)),
        }
    }

    /// Whether `index` is the field that Lua calls `name`, and made-up text may be why it is wrong.
    fn lacks(&self, index: &LuaIndexExpr, name: &str) -> bool {
        // Made-up text is never nil, but an input that was made up may have the wrong shape.
        let owner = index.get_prefix_expr().filter(|_| !self.doubt.sources.contains(name) || TEXTS.contains(&name));
        let (is_culprit, judged) = match index.get_index_key() {
            Some(LuaIndexKey::Integer(_) | LuaIndexKey::Expr(_)) => (["?", "integer index"].contains(&name), None),
            key => (key.is_some_and(|key| key.get_path_part() == name), owner),
        };
        is_culprit && self.doubt.is_doubtful(judged.as_ref().map_or(index.syntax(), LuaAstNode::syntax))
    }
}
