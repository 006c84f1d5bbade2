//! Reads that only take back what was just stored, as in `scores[name] = f()` and then `record(scores[name])`.

use ruff_python_ast::comparable::ComparableExpr;
use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::{Expr, Stmt, UnaryOp};
use ruff_text_size::{Ranged, TextRange};

pub fn starts_empty(stmt: &Stmt) -> bool {
    let value = stmt.as_assign_stmt().map(|it| &*it.value).or_else(|| stmt.as_ann_assign_stmt()?.value.as_deref());
    matches!(value, Some(Expr::Dict(it)) if it.is_empty()) || matches!(value, Some(Expr::List(it)) if it.is_empty())
}

/// The table that a statement stores into, and the key; `None` for the end of a list.
fn stored(stmt: &Stmt) -> Option<(&str, Option<&Expr>)> {
    let (table, key) = match stmt {
        Stmt::Assign(it) if let [Expr::Subscript(item)] = &it.targets[..] => (&item.value, Some(&*item.slice)),
        Stmt::Expr(it) => {
            (&it.value.as_call_expr()?.func.as_attribute_expr().filter(|it| &it.attr == "append")?.value, None)
        }
        _ => return None,
    };
    Some((table.as_name_expr()?.id.as_str(), key))
        .filter(|_| key.is_none_or(|it| it.is_name_expr() || it.is_literal_expr()))
}

fn is_last(index: &Expr) -> bool {
    let negated = index.as_unary_op_expr().filter(|it| it.op == UnaryOp::USub);
    negated.and_then(|it| it.operand.as_number_literal_expr()?.value.as_int()?.as_u8()) == Some(1)
}

/// Where such stores and reads stand. Only calls may come between the two, so the key cannot have been assigned.
pub fn find(body: &[Stmt], is_collector: impl Fn(&str) -> bool) -> Vec<TextRange> {
    let mut found = Vec::new();
    for (at, stmt) in body.iter().enumerate() {
        let Some((table, key)) = stored(stmt).filter(|it| is_collector(it.0)) else { continue };
        let is_same = |index: &Expr| key.map_or(is_last(index), |key| ComparableExpr::from(key) == index.into());
        let before = found.len();
        for later in body[at + 1..].iter().map_while(|it| it.as_expr_stmt().filter(|_| stored(it).is_none())) {
            let rebinds = any_over_expr(&later.value, |expr: &Expr| {
                let item =
                    expr.as_subscript_expr().filter(|it| it.value.as_name_expr().is_some_and(|it| it.id == table));
                found.extend(item.filter(|it| is_same(&it.slice)).map(Ranged::range));
                // What is inside these may give the key's name another meaning.
                matches!(
                    expr,
                    Expr::Named(_)
                        | Expr::Lambda(_)
                        | Expr::ListComp(_)
                        | Expr::SetComp(_)
                        | Expr::DictComp(_)
                        | Expr::Generator(_)
                )
            });
            if rebinds {
                break;
            }
        }
        found.extend((found.len() > before).then(|| stmt.range()));
    }
    found
}
