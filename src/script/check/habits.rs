//! Lints for code that Lua accepts, and that cannot do what its author meant.

use emmylua_code_analysis::LuaDeclId;
use emmylua_parser::{
    BinaryOperator, LuaAstNode, LuaAstToken, LuaBinaryExpr, LuaCallExpr, LuaExpr, LuaForRangeStat, LuaIndexExpr,
    LuaNameExpr, LuaSyntaxKind, LuaSyntaxNode, LuaTableField,
};

use super::{
    analysis::Lints,
    flow::operator,
    tree::{Has, arguments, key_name, receiver},
};
use crate::model::Kind;

const SHELL_SIGNS: [&str; 7] = ["|", "||", "&&", ">", ">>", "<", "2>&1"];

impl Lints<'_> {
    pub fn habits(&self) {
        let calls = || self.tree.all::<LuaCallExpr>();
        for expr in calls().map(LuaExpr::CallExpr).chain(self.tree.all::<LuaNameExpr>().map(LuaExpr::NameExpr)) {
            self.result_as_value(&expr);
        }
        for call in calls() {
            let given = arguments(&call);
            match self.tree.api(&call).as_deref() {
                Some("exec") if !given.is_empty() => {
                    self.shell_line(&given[0], self.tree.has_option(&call, 1, "try") == Has::No);
                }
                Some("workflow" | "add_gate") => {
                    let fields = call.syntax().descendants().filter_map(LuaTableField::cast);
                    let checks = fields.filter(|field| key_name(field.get_field_key()).as_deref() == Some("check"));
                    for check in checks.filter_map(|field| field.get_value_expr()) {
                        self.shell_line(&check, true);
                    }
                }
                _ => {}
            }
        }
        for each in self.tree.all::<LuaForRangeStat>() {
            self.index_as_item(&each);
        }
    }

    /// Whether nothing but its truth is looked at. With `in_part`, it may be one of several that decide.
    fn is_condition(&self, node: &LuaSyntaxNode, in_part: bool) -> bool {
        use LuaSyntaxKind::*;
        let Some(parent) = node.parent() else { return false };
        match parent.kind().into() {
            IfStat | ElseIfClauseStat | WhileStat | RepeatStat => true,
            ParenExpr | UnaryExpr => self.is_condition(&parent, in_part),
            BinaryExpr => {
                in_part
                    && matches!(operator(&parent), Some(BinaryOperator::OpAnd | BinaryOperator::OpOr))
                    && self.is_condition(&parent, in_part)
            }
            CallArgList => {
                node.prev_sibling().is_none()
                    && receiver(node).is_some_and(|call| {
                        self.tree.callee(&call).as_deref() == Some("assert")
                            && call.syntax().parent().is_some_and(|it| it.kind() == CallExprStat.into())
                    })
            }
            _ => false,
        }
    }

    /// A result is a table, so it is always true and equals no text.
    fn result_as_value(&self, expr: &LuaExpr) -> Option<()> {
        let (node, is_call) = (expr.syntax(), matches!(expr, LuaExpr::CallExpr(_)));
        let comparison = node.parent().and_then(LuaBinaryExpr::cast);
        let comparison =
            comparison.filter(|it| matches!(operator(it.syntax()), Some(BinaryOperator::OpEq | BinaryOperator::OpNe)));
        if comparison.is_none() && !self.is_condition(node, is_call) {
            return None;
        }
        let LuaExpr::CallExpr(call) = self.tree.origin(expr) else { return None };
        let api = self.tree.api(&call)?;
        let (text, may_say_no) = match &*api {
            "agent" | "exec" => {
                (if api == "agent" { "text" } else { "stdout" }, self.tree.has_option(&call, 1, "try") == Has::Yes)
            }
            "gate" => ("output", true),
            "review" => ("summary", true),
            _ => return None,
        };
        let (message, sure) = match comparison {
            Some(comparison) => {
                let (left, right) = comparison.get_exprs()?;
                let other = self.tree.string(if left.syntax() == node { &right } else { &left })?;
                // A test for emptiness is a needless guard, and does no harm.
                (
                    format!("`swarm.{api}` gives a table, which equals no string; compare its `{text}`"),
                    !other.is_empty(),
                )
            }
            // A test of a local may be one too.
            None => {
                (format!("`swarm.{api}` gives a table, which is always true; test its `ok`"), may_say_no && is_call)
            }
        };
        self.report(node, Kind::SCRIPT.because(message), sure);
        Some(())
    }

    /// `must_pass` says that the script does not expect the command to fail.
    fn shell_line(&self, argv: &LuaExpr, must_pass: bool) -> Option<()> {
        let fields = self.tree.table(argv)?.get_fields().filter(LuaTableField::is_value_field);
        let words: Vec<_> = fields.map(|field| self.tree.string(&field.get_value_expr()?)).collect();
        let program = words.first()?.as_ref()?;
        let (message, sure) = if program.contains(' ') && !program.rsplit(' ').next()?.contains('/') {
            let advice = "give each word as an item of its own";
            (format!("`{program}` would be taken for the name of one program; {advice}"), !program.contains('/'))
        } else {
            // A sign that comes last, or after an option, is likely to be a pattern or a delimiter.
            let sign = words.windows(3).find_map(|three| {
                let follows_option = three[0].as_ref().is_some_and(|word| ["-d", "-F", "-e", "-t"].contains(&&**word));
                three[1].as_ref().filter(|word| SHELL_SIGNS.contains(&&***word) && !follows_option)
            })?;
            let advice = r#"for a shell line, write { "sh", "-c", line }"#;
            (format!("no shell reads the words, so `{program}` gets `{sign}` as an argument; {advice}"), false)
        };
        self.report(argv.syntax(), Kind::INVALID.because(message), sure && must_pass);
        Some(())
    }

    /// As in `for path in ipairs(paths)`, where the position is then given to the API and indexes nothing.
    fn index_as_item(&self, each: &LuaForRangeStat) -> Option<()> {
        let [variable] = &each.get_var_name_list().collect::<Vec<_>>()[..] else { return None };
        let LuaExpr::CallExpr(iterator) = each.get_expr_list().next()? else { return None };
        self.tree.callee(&iterator).filter(|callee| callee == "ipairs")?;
        let uses: Vec<_> =
            self.tree.uses(LuaDeclId::new(self.tree.model.get_file_id(), variable.get_position())).collect();
        if uses.iter().any(|used| used.parent().is_some_and(|it| LuaIndexExpr::can_cast(it.kind().into()))) {
            return None;
        }
        let apis: Vec<_> = uses.iter().filter_map(|used| self.tree.api(&receiver(used)?)).collect();
        apis.iter().find(|api| api.starts_with("fs.") || ["agent", "exec"].contains(&&***api))?;
        let name = variable.get_name_text();
        let message = format!("`{name}` is the item's position; for the item, write `for _, {name} in ipairs(...)`");
        self.report(each.syntax(), Kind::SCRIPT.because(message), apis.iter().any(|api| api == "fs.read"));
        Some(())
    }
}
