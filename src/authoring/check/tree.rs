//! Questions about one file's syntax, with its local names resolved.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
};

use emmylua_code_analysis::{LuaDeclId, SemanticModel};
use emmylua_parser::{LuaSyntaxKind as Syntax, *};
use mlua::{Lua, Value};

use super::among;
use crate::{authoring::tokens::code, lua::subjects_of};

pub struct Tree<'a> {
    pub model: SemanticModel<'a>,
    has_labels: bool,
    /// Each `return` and `goto`.
    pub exits: Vec<LuaSyntaxNode>,
    returns_several: bool,
    /// The calls of the API that the file replaces with its own.
    replaced: HashSet<String>,
    /// Whether a local is only ever handed to the API.
    handed_over: RefCell<HashMap<LuaDeclId, bool>>,
}

/// Inference takes quadratic time over a chain of operators or calls.
pub const DEEPEST: usize = 500;

/// The most operators, fields and calls that follow each other in one expression.
fn longest_chain(text: &str) -> usize {
    use LuaTokenKind::*;
    let (mut outer, mut chain, mut longest, mut is_complete) = (Vec::new(), 0, 0, false);
    for token in code(text).map(|token| token.kind) {
        match token {
            TkLeftParen | TkLeftBracket | TkLeftBrace => outer.push(std::mem::take(&mut chain) + 1),
            TkRightParen | TkRightBracket | TkRightBrace => chain = outer.pop().unwrap_or(0),
            TkComma | TkAssign | TkSemicolon | TkEnd | TkLocal => chain = 0,
            TkName if is_complete => chain = 0,
            _ => chain += usize::from(is_complete),
        }
        is_complete = [TkName, TkInt, TkFloat, TkString, TkLongString, TkRightParen, TkRightBracket, TkRightBrace]
            .contains(&token);
        longest = longest.max(chain);
    }
    longest
}

/// None if it nests deeper than `DEEPEST`.
pub fn parse_if_shallow(text: &str) -> Option<LuaSyntaxNode> {
    // Building the tree of a long chain is quadratic too: its cache hashes each node with all that lies below it.
    if longest_chain(text) > 4 * DEEPEST {
        return None;
    }
    let root = LuaParser::parse(text, ParserConfig::default()).get_red_root();
    let mut level = vec![root.clone()];
    for _ in 0..DEEPEST {
        level = level.iter().flat_map(LuaSyntaxNode::children).collect();
    }
    level.is_empty().then_some(root)
}

/// Whether a call's options have a key.
#[derive(PartialEq)]
pub enum Has {
    Yes,
    No,
    Perhaps,
}

pub fn is(node: &LuaSyntaxNode, kinds: &[Syntax]) -> bool {
    kinds.contains(&node.kind().into())
}

/// The name of the field that `node` reads or, in a constructor, gives, if that is written out.
pub fn key(node: &impl LuaAstNode) -> Option<String> {
    let key = match LuaIndexExpr::cast(node.syntax().clone()) {
        Some(index) => index.get_index_key(),
        None => LuaTableField::cast(node.syntax().clone())?.get_field_key(),
    };
    match key? {
        LuaIndexKey::Name(name) => Some(name.get_name_text().into()),
        LuaIndexKey::String(text) => Some(text.get_value()),
        _ => None,
    }
}

pub fn has_key(node: &impl LuaAstNode, names: &str) -> bool {
    key(node).is_some_and(|key| among(names, &key))
}

/// The name after the colon, for a call that has one.
pub fn method(call: &LuaCallExpr) -> Option<String> {
    key(&call.get_prefix_expr().filter(|_| call.is_colon_call())?)
}

pub fn arguments(call: &LuaCallExpr) -> Vec<LuaExpr> {
    call.get_args_list().into_iter().flat_map(|list| list.get_args()).collect()
}

/// Whether it may stand for any number of values at the end of a list.
pub fn spreads(expr: &LuaExpr) -> bool {
    matches!(expr, LuaExpr::CallExpr(_)) || expr.syntax().text() == "..."
}

/// The call that gets `node` as an argument, alone or inside tables.
pub fn receiver(node: &LuaSyntaxNode) -> Option<LuaCallExpr> {
    let is_wrapper =
        |it: &LuaSyntaxNode| LuaTableExpr::can_cast(it.kind().into()) || LuaTableField::can_cast(it.kind().into());
    LuaCallArgList::cast(node.ancestors().skip(1).find(|it| !is_wrapper(it))?)?.get_parent()
}

pub fn is_assigned(node: &LuaSyntaxNode) -> bool {
    let is_target = |it: LuaAssignStat| it.get_var_and_expr_list().0.iter().any(|target| target.syntax() == node);
    node.parent().is_some_and(|it| is(&it, &[Syntax::FuncStat]) || LuaAssignStat::cast(it).is_some_and(is_target))
}

impl<'a> Tree<'a> {
    pub fn new(model: SemanticModel<'a>) -> Self {
        let root = model.get_root();
        let has_labels = root.descendants::<LuaLabelStat>().next().is_some();
        let exits = root.syntax().descendants().filter(|it| is(it, &[Syntax::ReturnStat, Syntax::GotoStat])).collect();
        let returns_several = root.descendants::<LuaReturnStat>().any(|it| it.get_expr_list().nth(1).is_some());
        let assigned = root.descendants::<LuaIndexExpr>().filter(|it| is_assigned(it.syntax()));
        let replaced = assigned.map(|it| it.get_text()).filter(|it| it.starts_with("swarm.")).collect();
        Self { model, has_labels, exits, returns_several, replaced, handed_over: RefCell::default() }
    }

    pub fn all<N: LuaAstNode>(&self) -> impl Iterator<Item = N> + use<N> {
        self.model.get_root().syntax().descendants().filter_map(N::cast)
    }

    /// None for a global.
    pub fn local(&self, name: &LuaNameExpr) -> Option<LuaDeclId> {
        let db = self.model.get_db();
        let id = db.get_reference_index().get_var_reference_decl(&self.model.get_file_id(), name.get_range())?;
        (!db.get_decl_index().get_decl(&id)?.is_global()).then_some(id)
    }

    /// The local that a name in a `local` statement or a list of parameters makes.
    pub fn declared(&self, name: &impl LuaAstNode) -> LuaDeclId {
        LuaDeclId::new(self.model.get_file_id(), name.get_position())
    }

    /// The name in a `local` statement, a parameter, or a loop.
    pub fn declaration(&self, name: &LuaNameExpr) -> Option<LuaSyntaxNode> {
        let range = self.model.get_db().get_decl_index().get_decl(&self.local(name)?)?.get_range();
        self.model.get_root().syntax().covering_element(range).parent()
    }

    /// Whether anything mentions the local that is declared there.
    pub fn is_used(&self, name: &impl LuaAstNode) -> bool {
        self.uses(self.declared(name)).next().is_some()
    }

    /// Its line and column.
    pub fn place(&self, node: &LuaSyntaxNode) -> (u32, u32) {
        let (line, column) = self.model.get_document().get_line_col(node.text_range().start()).unwrap_or_default();
        (line as u32 + 1, column as u32 + 1)
    }

    pub fn uses(&self, local: LuaDeclId) -> impl Iterator<Item = LuaSyntaxNode> {
        let references = self.model.get_db().get_reference_index().get_decl_references(&local.file_id, &local);
        let root = self.model.get_root().syntax();
        references.into_iter().flat_map(|it| &it.cells).filter_map(|cell| root.covering_element(cell.range).parent())
    }

    /// What a local was given, if nothing can have assigned to it since.
    pub fn initial(&self, name: &LuaNameExpr) -> Option<LuaExpr> {
        let (db, id) = (self.model.get_db(), self.local(name)?);
        let references = db.get_reference_index().get_decl_references(&id.file_id, &id)?;
        if references.mutable {
            use Syntax::{ClosureExpr, ForRangeStat, ForStat, RepeatStat, WhileStat};
            let mut since = name.syntax().ancestors().take_while(|it| it.text_range().start() > id.position);
            let may_recur = |it| is(&it, &[ClosureExpr, WhileStat, RepeatStat, ForStat, ForRangeStat]);
            let mut writes = references.cells.iter().filter(|cell| cell.is_write);
            if since.any(may_recur) || writes.any(|cell| cell.range.start() <= name.get_position()) || self.has_labels {
                return None;
            }
        }
        let node = self.declaration(name)?;
        let statement = LuaLocalStat::cast(node.parent()?)?;
        statement.get_value_exprs().nth(statement.get_local_name_list().position(|it| *it.syntax() == node)?)
    }

    /// Looks through brackets, and through locals that have not changed.
    pub fn origin(&self, expr: &LuaExpr) -> LuaExpr {
        let inner = match expr {
            LuaExpr::ParenExpr(brackets) => brackets.get_expr(),
            LuaExpr::NameExpr(name) => self.initial(name),
            _ => None,
        };
        inner.map_or_else(|| expr.clone(), |inner| self.origin(&inner))
    }

    /// As in `swarm.fs.read`, for what is reached from a global.
    pub fn path(&self, expr: &LuaExpr) -> Option<String> {
        match self.origin(expr) {
            LuaExpr::NameExpr(name) if self.local(&name).is_none() => name.get_name_text(),
            LuaExpr::IndexExpr(index) => Some(format!("{}.{}", self.path(&index.get_prefix_expr()?)?, key(&index)?)),
            _ => None,
        }
    }

    pub fn callee(&self, call: &LuaCallExpr) -> Option<String> {
        self.path(&call.get_prefix_expr()?)
    }

    /// As in `fs.read`, for a call of the API.
    pub fn api(&self, call: &LuaCallExpr) -> Option<String> {
        self.callee(call).filter(|it| !self.replaced.contains(it))?.strip_prefix("swarm.").map(Into::into)
    }

    pub fn is_call(&self, call: &LuaCallExpr, callees: &str) -> bool {
        self.callee(call).is_some_and(|callee| among(callees, &callee))
    }

    pub fn is_api(&self, call: &LuaCallExpr, names: &str) -> bool {
        self.api(call).is_some_and(|api| among(names, &api))
    }

    /// Whether such a call is made anywhere in `code`.
    pub fn has_call(&self, code: &LuaSyntaxNode, callees: &str) -> bool {
        code.descendants().filter_map(LuaCallExpr::cast).any(|call| self.is_call(&call, callees))
    }

    /// The call whose result is being indexed.
    pub fn producer(&self, index: &LuaIndexExpr) -> Option<LuaCallExpr> {
        LuaCallExpr::cast(self.origin(&index.get_prefix_expr()?).syntax().clone())
    }

    pub fn string(&self, expr: &LuaExpr) -> Option<String> {
        let LuaExpr::LiteralExpr(literal) = self.origin(expr) else { return None };
        if let LuaLiteralToken::String(text) = literal.get_literal()? { Some(text.get_value()) } else { None }
    }

    /// A string, number or boolean that is written out.
    pub fn scalar(&self, expr: &LuaExpr) -> Option<serde_json::Value> {
        let origin =
            Some(self.origin(expr)).filter(|it| matches!(it, LuaExpr::LiteralExpr(_) | LuaExpr::UnaryExpr(_)))?;
        self.string(expr).map(Into::into).or_else(|| origin.get_text().parse().ok())
    }

    /// A constructor, or a local that holds one and is only ever handed to the API.
    pub fn table(&self, expr: &LuaExpr) -> Option<LuaTableExpr> {
        match expr {
            LuaExpr::TableExpr(table) => Some(table.clone()),
            LuaExpr::NameExpr(name) => {
                let LuaExpr::TableExpr(table) = self.initial(name)? else { return None };
                let is_handed_over = |node| {
                    let api = receiver(&node).and_then(|call| self.api(&call));
                    api.is_some_and(|api| api != "json.array" && api != "map")
                };
                let local = self.local(name)?;
                let known = self.handed_over.borrow().get(&local).copied();
                let always = known.unwrap_or_else(|| self.uses(local).all(is_handed_over));
                self.handed_over.borrow_mut().insert(local, always);
                always.then_some(table)
            }
            _ => None,
        }
    }

    /// A table's keys and fields, if all of its keys are written out.
    pub fn record(&self, expr: &LuaExpr) -> Option<Vec<(String, LuaTableField)>> {
        self.table(expr)?.get_fields().map(|field| Some((key(&field)?, field))).collect()
    }

    pub fn values(&self, expr: &LuaExpr) -> Option<Vec<LuaExpr>> {
        Some(self.table(expr)?.get_fields().filter_map(|field| field.get_value_expr()).collect())
    }

    pub fn field(&self, expr: &LuaExpr, name: &str) -> Option<LuaExpr> {
        self.record(expr)?.into_iter().rfind(|(key, _)| key == name)?.1.get_value_expr()
    }

    /// The argument that holds a call's options. A function outside the API is taken to have them second.
    fn options(&self, call: &LuaCallExpr) -> Option<LuaExpr> {
        let position = self.callee(call).and_then(|callee| match callee.strip_prefix("swarm.")? {
            "map" => Some(2),
            api => subjects_of(api),
        });
        arguments(call).into_iter().nth(position.unwrap_or(1))
    }

    pub fn option(&self, call: &LuaCallExpr, name: &str) -> Option<LuaExpr> {
        self.field(&self.options(call)?, name)
    }

    pub fn has_option(&self, call: &LuaCallExpr, name: &str) -> Has {
        self.has_among(call, self.options(call), name)
    }

    /// As `has_option`, for a call whose `options` are known to be that argument.
    pub fn has_among(&self, call: &LuaCallExpr, options: Option<LuaExpr>, name: &str) -> Has {
        let Some(options) = options else {
            let may_hold_them = |last: &LuaExpr| {
                let function = LuaCallExpr::cast(last.syntax().clone()).and_then(|it| it.get_prefix_expr());
                let is_own = matches!(function, Some(LuaExpr::NameExpr(name)) if self.local(&name).is_some());
                let is_unpacked = spreads(last) && ["...", "unpack"].iter().any(|sign| last.get_text().contains(sign));
                is_unpacked || is_own && self.returns_several
            };
            return if arguments(call).last().is_some_and(may_hold_them) { Has::Perhaps } else { Has::No };
        };
        match self.field(&options, name).map(|value| value.get_text()).as_deref() {
            None if self.record(&options).is_none() => Has::Perhaps,
            None | Some("false" | "nil") => Has::No,
            Some("true") => Has::Yes,
            Some(_) => Has::Perhaps,
        }
    }

    /// Whether the call is sure to have none of these options.
    pub fn lacks(&self, call: &LuaCallExpr, names: &str) -> bool {
        names.split(' ').all(|name| self.has_option(call, name) == Has::No)
    }

    /// Its value, if that is written out. Unless it must be `whole`, named fields that are computed are left out.
    pub fn literal(&self, lua: &Lua, expr: &LuaExpr, whole: bool) -> Option<Value> {
        if let Some(fields) = self.table(expr) {
            let (table, mut length) = (lua.create_table().ok()?, 0);
            for field in fields.get_fields() {
                let value = self.literal(lua, &field.get_value_expr()?, whole);
                if field.is_value_field() {
                    length += 1;
                    table.raw_set(length, value?).ok()?;
                } else if whole || value.is_some() {
                    table.raw_set(key(&field)?, value?).ok()?;
                }
            }
            return Some(Value::Table(table));
        }
        let origin = self.origin(expr);
        let is_constant = match &origin {
            LuaExpr::UnaryExpr(sign) => matches!(sign.get_expr()?, LuaExpr::LiteralExpr(it) if it.get_text() != "..."),
            other => matches!(other, LuaExpr::LiteralExpr(_)) && !spreads(other),
        };
        is_constant.then(|| lua.load(format!("return {}", origin.get_text())).eval().ok())?
    }
}
