//! What the code around an expression does with its value.

use emmylua_parser::{BinaryOperator::*, LuaSyntaxKind::*, *};

use super::tree::{Tree, is, receiver};

/// The statements, or other nodes, that come after it in its parent.
pub fn following(node: &LuaSyntaxNode) -> impl Iterator<Item = LuaSyntaxNode> + use<> {
    std::iter::successors(node.next_sibling(), LuaSyntaxNode::next_sibling)
}

pub fn parent_is(node: &LuaSyntaxNode, kinds: &[LuaSyntaxKind]) -> bool {
    node.parent().is_some_and(|parent| is(&parent, kinds))
}

pub fn operator(node: &LuaSyntaxNode) -> Option<BinaryOperator> {
    Some(LuaBinaryExpr::cast(node.clone())?.get_op_token()?.get_op())
}

fn sign(node: &LuaSyntaxNode) -> Option<UnaryOperator> {
    Some(LuaUnaryExpr::cast(node.clone())?.get_op_token()?.get_op())
}

pub fn is_length(node: &LuaSyntaxNode) -> bool {
    sign(node) == Some(UnaryOperator::OpLen)
}

pub fn is_negation(node: &LuaSyntaxNode) -> bool {
    sign(node) == Some(UnaryOperator::OpNot)
}

pub fn is_called(node: &LuaSyntaxNode) -> bool {
    node.parent().is_some_and(|parent| LuaCallExpr::can_cast(parent.kind().into()))
}

/// The other side of the `==` or `~=` that it is one side of.
pub fn compared_with(node: &LuaSyntaxNode) -> Option<LuaExpr> {
    let parent = node.parent().filter(|parent| matches!(operator(parent), Some(OpEq | OpNe)))?;
    parent.children().filter(|side| side != node).find_map(LuaExpr::cast)
}

fn is_compared_with_nil(node: &LuaSyntaxNode) -> bool {
    compared_with(node).is_some_and(|other| other.syntax().text() == "nil")
}

/// The script is ready for it to be nil.
pub fn is_probed(node: &LuaSyntaxNode) -> bool {
    let is_in = |op| node.parent().is_some_and(|parent| operator(&parent) == Some(op));
    let is_typed = |call: LuaCallExpr| call.get_prefix_expr().is_some_and(|callee| callee.syntax().text() == "type");
    let has_default = || node.parent().and_then(|it| it.parent()).is_some_and(|it| operator(&it) == Some(OpOr));
    is_in(OpOr) && node.prev_sibling().is_none_or(|first| operator(&first) != Some(OpAnd))
        || is_in(OpAnd) && node.prev_sibling().is_some() && has_default()
        || is_compared_with_nil(node)
        || receiver(node).is_some_and(is_typed)
}

/// It has a part in deciding an `if` or a loop.
pub fn is_tested(node: &LuaSyntaxNode) -> bool {
    let user = node.ancestors().skip(1).find(|it| !is(it, &[UnaryExpr, BinaryExpr, ParenExpr]));
    user.is_some_and(|it| is(&it, &[IfStat, ElseIfClauseStat, WhileStat, RepeatStat]))
}

/// Whether nothing but its truth is looked at. With `in_part`, it may be one of several that decide.
pub fn is_condition(tree: &Tree, node: &LuaSyntaxNode, in_part: bool) -> bool {
    let Some(parent) = node.parent() else { return false };
    match parent.kind().into() {
        IfStat | ElseIfClauseStat | WhileStat | RepeatStat => true,
        ParenExpr => is_condition(tree, &parent, in_part),
        UnaryExpr => is_negation(&parent),
        BinaryExpr => {
            let decides = operator(&parent) == Some(OpAnd) && node.prev_sibling().is_none();
            in_part && (decides || matches!(operator(&parent), Some(OpAnd | OpOr)) && is_condition(tree, &parent, true))
        }
        CallArgList if node.prev_sibling().is_none() => receiver(node)
            .is_some_and(|call| tree.is_call(&call, "assert") && parent_is(call.syntax(), &[CallExprStat])),
        _ => false,
    }
}

/// Whether it alone decides an `if` that has something to do, other than raise an error, when it is false or nil.
pub fn has_fallback(tree: &Tree, node: &LuaSyntaxNode) -> bool {
    fallback(node).is_some_and(|code| !tree.has_call(&code, "error"))
}

fn fallback(node: &LuaSyntaxNode) -> Option<LuaSyntaxNode> {
    let parent = node.parent()?;
    if is_negation(&parent) || operator(&parent) == Some(OpEq) && is_compared_with_nil(node) {
        return Some(LuaIfStat::cast(parent.parent()?)?.get_block()?.syntax().clone());
    }
    let test = LuaIfStat::cast(parent)?;
    let leaves = test.get_block()?.get_stats().last().is_some_and(|it| is(it.syntax(), &[ReturnStat, BreakStat]));
    let rest = || following(test.syntax()).find(|it| leaves && !is(it, &[Comment]));
    test.get_else_clause().map(|it| it.syntax().clone()).or_else(rest)
}

/// Its result is dropped, or goes to a local that nothing uses.
pub fn is_ignored(tree: &Tree, call: &LuaCallExpr) -> bool {
    let is_unused = |it: LuaLocalStat| it.get_local_name_list().all(|it| it.get_text() != "_" && !tree.is_used(&it));
    parent_is(call.syntax(), &[CallExprStat]) || call.get_parent().is_some_and(is_unused)
}
