//! Marks the places in a script whose values a rehearsal wants to see, in a copy that keeps its line numbers.

use std::collections::{BTreeMap, HashMap, HashSet};

use emmylua_parser::{LuaSyntaxKind as Syntax, *};
use serde_json::Value;

use super::{tree::*, usage::*};
use crate::model::Site;

/// The module that the copies require. A name under `std.` means the same in a library's files.
pub const WATCH: &str = "std.(watch)";

pub struct Spot {
    pub site: Site,
    pub column: u32,
    /// The expression whose value is seen.
    pub text: String,
    pub role: Role,
}

pub enum Role {
    /// A field of it is read.
    Read(Read),
    /// Its truth is tested, and nothing looks at its `ok`.
    Tested { source: Provenance, is_alone: bool },
    /// It is taken for a list. What `may_be_either` is an argument, or is given items somewhere.
    Counted { may_be_either: bool, may_be_text: bool },
    /// It is made into text, which `matters` unless it is only for the log.
    Shown { matters: bool },
    /// It is given to `tonumber`.
    Converted,
    /// It is compared with a value that is written out.
    Compared(Value, Provenance),
}

pub struct Read {
    /// A number stands for that position, and `?` for a variable.
    pub key: String,
    pub is_probed: bool,
    pub is_tested: bool,
    pub is_parameter: bool,
}

/// Where a compared value comes from.
pub enum Provenance {
    /// The spot of its table.
    Field(usize),
    /// The line of the question.
    Answer(u32),
    Unknown,
}

#[derive(Default)]
pub struct Marked {
    pub spots: Vec<Spot>,
    /// The copies, by the name given to `require`.
    pub texts: BTreeMap<String, String>,
    /// The fields that are assigned, of whatever table.
    pub assigned: HashSet<String>,
    /// The keys of constructors, and the strings that are written anywhere but in a comparison.
    pub words: HashSet<String>,
    /// The strings that are put in a list, or under a computed key.
    pub items: HashSet<String>,
    /// Texts that would turn one of its comparisons or searches the other way.
    pub cues: Vec<String>,
    /// It runs scripts that are out of sight, which may raise failures of any kind.
    pub has_children: bool,
}

impl Marked {
    pub(super) fn add(&mut self, module: &str, file: &str, text: &str, tree: &Tree) {
        self.note_words(tree);
        // Each with the length of what it wraps, so that an outer call opens first and closes last.
        let mut insertions = Vec::new();
        let mut wrap = |node: &LuaSyntaxNode, open: String, close: &str| {
            let (start, end) = (usize::from(node.text_range().start()), usize::from(node.text_range().end()));
            insertions.extend([(start, (end - start) as isize, open), (end, isize::MAX, close.into())]);
        };
        // `before` is the Lua for the arguments between the spot's number and the value.
        let mut mark = |expr: &LuaExpr, role: Role, function: &str, before: &str| {
            let (number, (line, column)) = (self.spots.len(), tree.place(expr.syntax()));
            wrap(expr.syntax(), format!(" __watch.{function}({number}, {before}"), ")");
            let site = Site { file: Some(file.into()), line: Some(line) };
            self.spots.push(Spot { site, column, text: brief(expr), role });
            number
        };
        let mut reads = HashMap::new();
        for index in tree.all::<LuaIndexExpr>() {
            if let Some((owner, read, key)) = read(tree, &index) {
                let function = if read.key == "?" { "look_up" } else { "read" };
                reads.insert(index.get_range(), mark(&owner, Role::Read(read), function, &format!("{key}, ")));
            }
        }
        let judged = tree.all::<LuaIndexExpr>().filter(|index| has_key(index, "ok error code"));
        let judged: HashSet<_> = judged.filter_map(|index| Some(brief(&index.get_prefix_expr()?))).collect();
        let may_vary = |it: &LuaExpr| matches!(it, LuaExpr::NameExpr(_) | LuaExpr::IndexExpr(_) | LuaExpr::CallExpr(_));
        for expr in tree.all().filter(may_vary) {
            let node = expr.syntax();
            let source = || match tree.origin(&expr) {
                LuaExpr::IndexExpr(it) if let Some(spot) = reads.get(&it.get_range()) => Provenance::Field(*spot),
                LuaExpr::CallExpr(call) if tree.is_api(&call, "ask") => Provenance::Answer(tree.place(call.syntax()).0),
                _ => Provenance::Unknown,
            };
            let role = if let Some(literal) = compared_with(node).and_then(|other| tree.scalar(&other)) {
                Some(Role::Compared(literal, source()))
            } else if is_condition(tree, node, true) {
                let is_alone = is_condition(tree, node, false) && has_fallback(tree, node);
                let is_judged = is_guard(tree, &expr) || judged.contains(&brief(&expr));
                (!is_judged).then(|| Role::Tested { source: source(), is_alone })
            } else {
                use_of(tree, &expr, text)
            };
            role.into_iter().for_each(|role| _ = mark(&expr, role, "see", ""));
        }
        for table in tree.all::<LuaTableExpr>() {
            let is_bare = table.syntax().parent().is_some_and(|it| it.text_range() == table.get_range())
                && parent_is(table.syntax(), &[Syntax::CallArgList]);
            let (open, close) = if is_bare { ("(__watch.own(", "))") } else { (" __watch.own(", ")") };
            wrap(table.syntax(), open.into(), close);
        }

        insertions.sort_by_key(|(at, length, _)| (*at, -length));
        let (mut copy, mut copied) = (format!("local __watch = require('{WATCH}'); "), 0);
        for (at, _, insertion) in insertions {
            copy.extend([&text[copied..at], &insertion]);
            copied = at;
        }
        self.texts.insert(module.into(), copy + &text[copied..]);
    }

    fn note_words(&mut self, tree: &Tree) {
        self.words.extend(tree.all::<LuaTableField>().filter_map(|field| key(&field)));
        for expr in tree.all::<LuaExpr>() {
            self.has_children |= matches!(tree.path(&expr).as_deref(), Some("swarm.expand" | "swarm.call"));
            let Some(text) = tree.string(&expr).filter(|_| matches!(expr, LuaExpr::LiteralExpr(_))) else { continue };
            let node = expr.syntax();
            if compared_with(node).is_some() {
                self.cues.push(text);
                continue;
            }
            let call = node.ancestors().nth(2).and_then(LuaCallExpr::cast);
            let name = call.and_then(|call| tree.callee(&call).or_else(|| method(&call))).unwrap_or_default();
            if name.ends_with("find") || name.ends_with("match") {
                self.cues.push(matching(&text));
            } else if name == "table.insert" || parent_is(node, &[Syntax::TableFieldValue, Syntax::AssignStat]) {
                self.items.insert(text.clone());
            }
            self.words.insert(text);
        }
    }
}

/// Whether a test of it may only be asking whether it is there.
fn is_guard(tree: &Tree, expr: &LuaExpr) -> bool {
    let (node, origin) = (expr.syntax(), tree.origin(expr));
    // What is handed over or assigned may be nil on a path that no rehearsal takes.
    let is_held = matches!(origin, LuaExpr::NameExpr(_)) && !is_declared_as(tree, &origin, Syntax::ForRangeStat);
    // As in `result and result.text`.
    let guarded = node.next_sibling().filter(|_| parent_is(node, &[Syntax::BinaryExpr]));
    is_held || guarded.is_some_and(|it| it.descendants().skip(1).any(|part| part.text() == node.text()))
}

/// Text that a simple Lua pattern matches.
fn matching(pattern: &str) -> String {
    let (mut text, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        match next {
            '%' => text.extend(rest.next().map(|class| match class {
                'd' | 'x' => '1',
                's' => ' ',
                'u' => 'A',
                other if other.is_alphabetic() => 'a',
                other => other,
            })),
            '[' => {
                let set: Vec<_> = rest.by_ref().take_while(|it| *it != ']').collect();
                text.extend(set.first().map(|first| if first.is_alphanumeric() { *first } else { 'a' }));
            }
            '^' | '$' | '(' | ')' | '+' | '*' | '?' | '-' => {}
            other => text.push(other),
        }
    }
    text
}

fn brief(expr: &LuaExpr) -> String {
    if expr.get_range().len() > 60.into() { "this".into() } else { format!("`{}`", expr.get_text()) }
}

/// The table, and the key as Lua source.
fn read(tree: &Tree, index: &LuaIndexExpr) -> Option<(LuaExpr, Read, String)> {
    let (owner, node) = (index.get_prefix_expr()?, index.syntax());
    let position = |number: i64| (number.to_string(), number.to_string());
    let is_name = |key: &String| key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
    let (source, key) = match index.get_index_key()? {
        LuaIndexKey::Integer(number) => position(number.get_number_value().as_integer().filter(|it| *it <= 1)?),
        LuaIndexKey::Expr(LuaExpr::NameExpr(name)) => (name.get_name_text()?, "?".into()),
        LuaIndexKey::Expr(other) => position(tree.scalar(&other)?.as_i64()?),
        _ => key(index).filter(is_name).map(|key| (format!("'{key}'"), key))?,
    };
    let names_function =
        node.ancestors().find(|it| !is(it, &[Syntax::IndexExpr])).is_some_and(|it| is(&it, &[Syntax::FuncStat]));
    let is_api = tree.path(&owner).is_some_and(|path| path == "swarm" || path.starts_with("swarm."));
    let is_parameter = is_declared_as(tree, &owner, Syntax::ParamName);
    let read = Read { key, is_probed: is_probed(node), is_tested: is_tested(node), is_parameter };
    (!names_function && !is_api && !is_assigned(node) && !is_called(node)).then_some((owner, read, source))
}

/// Of the variable that it begins with.
fn is_declared_as(tree: &Tree, expr: &LuaExpr, kind: Syntax) -> bool {
    let root = expr.descendants::<LuaNameExpr>().next();
    root.and_then(|root| tree.declaration(&root)).is_some_and(|it| is(&it, &[kind]))
}

fn use_of(tree: &Tree, expr: &LuaExpr, text: &str) -> Option<Role> {
    let node = expr.syntax();
    let counted = |may_be_text| {
        let name = expr.get_text();
        let is_filled = [format!("insert({name}"), format!("{name}[#")].iter().any(|sign| text.contains(sign));
        Some(Role::Counted { may_be_text, may_be_either: is_filled || !is_declared_as(tree, expr, Syntax::LocalName) })
    };
    if node.parent().is_some_and(|parent| is_length(&parent)) {
        return counted(true);
    }
    let call = node.parent().filter(|it| is(it, &[Syntax::CallArgList]))?.parent().and_then(LuaCallExpr::cast)?;
    let is_first = arguments(&call).first()?.syntax() == node;
    match tree.callee(&call).or_else(|| Some(format!("string.{}", method(&call)?)))?.as_str() {
        "ipairs" | "table.concat" | "table.sort" | "table.unpack" if is_first => counted(false),
        "tonumber" if is_first => Some(Role::Converted),
        "print" | "string.format" => Some(Role::Shown { matters: true }),
        "tostring" => Some(Role::Shown {
            matters: parent_is(call.syntax(), &[Syntax::BinaryExpr]) && compared_with(call.syntax()).is_none(),
        }),
        "swarm.log" => Some(Role::Shown { matters: false }),
        _ => None,
    }
}
