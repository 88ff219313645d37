//! Marks the places in a script whose values a rehearsal wants to see, in a copy that keeps its line numbers.

use std::collections::{BTreeMap, HashMap, HashSet};

use emmylua_parser::{
    LuaAstNode, LuaCallExpr, LuaExpr, LuaIndexExpr, LuaIndexKey, LuaLiteralExpr, LuaNameExpr, LuaSyntaxKind as Syntax,
    LuaSyntaxNode, LuaTableExpr, LuaTableField,
};
use serde_json::Value;

use super::{
    tree::{Tree, arguments, is_assigned, key_name},
    usage::{compared_with, has_fallback, is, is_called, is_condition, is_length, is_probed, is_tested, parent_is},
};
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
    /// A field of it is read. A number stands for that position, and `?` for a variable.
    Read {
        key: String,
        is_probed: bool,
        is_tested: bool,
        is_parameter: bool,
    },
    /// Its truth is tested, and nothing looks at its `ok`.
    Tested {
        source: Source,
        is_alone: bool,
    },
    /// It is taken for a list. What `may_be_either` is an argument, or is given items somewhere.
    Counted {
        may_be_either: bool,
        may_be_text: bool,
    },
    /// It is made into text, which `matters` unless it is only for the log.
    Shown {
        matters: bool,
    },
    Converted,
    Compared {
        literal: Value,
        source: Source,
    },
}

/// Where a compared value comes from.
pub enum Source {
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
        self.words.extend(tree.all::<LuaTableField>().filter_map(|field| key_name(field.get_field_key())));
        let strings = tree.all::<LuaLiteralExpr>().filter(|it| compared_with(it.syntax()).is_none());
        self.words.extend(strings.filter_map(|it| tree.string(&LuaExpr::LiteralExpr(it))));
        for expr in tree.all::<LuaExpr>() {
            self.has_children |= matches!(tree.path(&expr).as_deref(), Some("swarm.expand" | "swarm.call"));
            let Some(text) = tree.string(&expr).filter(|_| matches!(expr, LuaExpr::LiteralExpr(_))) else { continue };
            let call = expr.syntax().parent().and_then(|it| it.parent()).and_then(LuaCallExpr::cast);
            let name = call.and_then(|call| tree.callee(&call).or_else(|| Tree::method(&call))).unwrap_or_default();
            if compared_with(expr.syntax()).is_some() {
                self.cues.push(text);
            } else if name.ends_with("find") || name.ends_with("match") {
                self.cues.push(matching(&text));
            } else if name == "table.insert" || parent_is(expr.syntax(), &[Syntax::TableFieldValue, Syntax::AssignStat])
            {
                self.items.insert(text);
            }
        }

        // Each with the length of what it wraps, so that an outer call opens first and closes last.
        let mut insertions = Vec::new();
        let mut wrap = |node: &LuaSyntaxNode, open: String, close: &str| {
            let (start, end) = (usize::from(node.text_range().start()), usize::from(node.text_range().end()));
            insertions.push((start, (end - start) as isize, open));
            insertions.push((end, isize::MAX, close.into()));
        };
        let mut reads = HashMap::new();
        let mut mark = |spots: &mut Vec<Spot>, expr: &LuaExpr, role: Role, key: Option<String>| {
            let open = match key {
                Some(name) if matches!(&role, Role::Read { key, .. } if key == "?") => {
                    format!(" __watch.look_up({}, {name}, ", spots.len())
                }
                Some(key) => format!(" __watch.read({}, {key}, ", spots.len()),
                None => format!(" __watch.see({}, ", spots.len()),
            };
            wrap(expr.syntax(), open, ")");
            let (line, column) = tree.place(expr.syntax());
            spots.push(Spot {
                site: Site { file: Some(file.into()), line: Some(line) },
                column,
                text: brief(expr),
                role,
            });
        };
        for index in tree.all::<LuaIndexExpr>() {
            if let Some((owner, role, key)) = read(tree, &index) {
                reads.insert(index.get_range(), self.spots.len());
                mark(&mut self.spots, &owner, role, Some(key));
            }
        }
        let judged = tree
            .all::<LuaIndexExpr>()
            .filter(|index| matches!(key_name(index.get_index_key()).as_deref(), Some("ok" | "error" | "code")));
        let judged: HashSet<_> = judged.filter_map(|index| Some(brief(&index.get_prefix_expr()?))).collect();
        for expr in tree.all::<LuaExpr>() {
            if !matches!(expr, LuaExpr::NameExpr(_) | LuaExpr::IndexExpr(_) | LuaExpr::CallExpr(_)) {
                continue;
            }
            let source = || match tree.origin(&expr) {
                LuaExpr::IndexExpr(index) => {
                    reads.get(&index.get_range()).map_or(Source::Unknown, |it| Source::Field(*it))
                }
                LuaExpr::CallExpr(call) if tree.api(&call).as_deref() == Some("ask") => {
                    Source::Answer(tree.place(call.syntax()).0)
                }
                _ => Source::Unknown,
            };
            let role = if let Some(literal) = compared_with(expr.syntax()).and_then(|other| tree.scalar(&other)) {
                Some(Role::Compared { literal, source: source() })
            } else if is_condition(tree, expr.syntax(), true) {
                let is_alone = is_condition(tree, expr.syntax(), false) && has_fallback(tree, expr.syntax());
                // What is handed over or assigned may be nil on a path that no rehearsal takes.
                let is_held = matches!(tree.origin(&expr), LuaExpr::NameExpr(it) if !is_declared_as(tree, &LuaExpr::NameExpr(it.clone()), Syntax::ForRangeStat));
                // As in `result and result.text`.
                let guarded = expr.syntax().next_sibling().filter(|_| parent_is(expr.syntax(), &[Syntax::BinaryExpr]));
                let is_guard = guarded
                    .is_some_and(|it| it.descendants().any(|part| part != it && part.text() == expr.syntax().text()));
                (!is_held && !is_guard && !judged.contains(&brief(&expr)))
                    .then(|| Role::Tested { source: source(), is_alone })
            } else {
                use_of(tree, &expr, text)
            };
            role.into_iter().for_each(|role| mark(&mut self.spots, &expr, role, None));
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
            '[' => text.extend(
                rest.by_ref()
                    .take_while(|it| *it != ']')
                    .collect::<String>()
                    .chars()
                    .next()
                    .map(|it| if it.is_alphanumeric() { it } else { 'a' }),
            ),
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
fn read(tree: &Tree, index: &LuaIndexExpr) -> Option<(LuaExpr, Role, String)> {
    let (owner, node) = (index.get_prefix_expr()?, index.syntax());
    let (key, source) = match index.get_index_key()? {
        LuaIndexKey::Integer(number) => {
            (number.get_number_value().as_integer().filter(|it| *it <= 1)?.to_string(), None)
        }
        LuaIndexKey::Expr(LuaExpr::NameExpr(name)) => ("?".into(), name.get_name_text()),
        LuaIndexKey::Expr(other) => (tree.scalar(&other)?.as_i64()?.to_string(), None),
        key => {
            let is_name = |key: &String| key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
            key_name(Some(key)).filter(is_name).map(|key| (key.clone(), Some(format!("'{key}'"))))?
        }
    };
    let source = source.unwrap_or_else(|| key.clone());
    let names_function =
        node.ancestors().find(|it| !is(it, &[Syntax::IndexExpr])).is_some_and(|it| is(&it, &[Syntax::FuncStat]));
    let is_api = tree.path(&owner).is_some_and(|path| path == "swarm" || path.starts_with("swarm."));
    let is_parameter = is_declared_as(tree, &owner, Syntax::ParamName);
    let role = Role::Read { key, is_probed: is_probed(node), is_tested: is_tested(node), is_parameter };
    (!names_function && !is_api && !is_assigned(node) && !is_called(node)).then_some((owner, role, source))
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
    match tree.callee(&call).or_else(|| Some(format!("string.{}", Tree::method(&call)?)))?.as_str() {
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
