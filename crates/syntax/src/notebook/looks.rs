//! Statements that only show a value. People add and delete them all day.

use ruff_python_ast::{Expr, InterpolatedElement, Stmt};

const FUNCTIONS: [&str; 8] = ["print", "display", "help", "len", "repr", "round", "str", "type"];
/// Of data frames.
const METHODS: [&str; 6] = ["describe", "head", "info", "nunique", "tail", "value_counts"];

pub fn only_shows(stmt: &Stmt) -> bool {
    stmt.as_expr_stmt().is_some_and(|it| is_look(&it.value))
}

fn is_look(expr: &Expr) -> bool {
    match expr {
        Expr::Name(_) => true,
        Expr::Attribute(it) => is_look(&it.value),
        Expr::Tuple(it) => it.iter().all(is_look),
        Expr::FString(it) => it.value.elements().filter_map(|it| it.as_interpolation()).all(is_plain_field),
        Expr::Call(call) => {
            let mut keywords = call.arguments.keywords.iter();
            is_viewer(&call.func)
                && call.arguments.args.iter().all(is_look)
                && keywords.all(|it| it.arg.is_some() && it.value.is_literal_expr())
        }
        _ => expr.is_literal_expr(),
    }
}

fn is_plain_field(field: &InterpolatedElement) -> bool {
    is_look(&field.expression) && field.format_spec.iter().all(|spec| spec.elements.interpolations().next().is_none())
}

fn is_viewer(callee: &Expr) -> bool {
    match callee {
        Expr::Name(name) => FUNCTIONS.contains(&name.id.as_str()),
        Expr::Attribute(method) => {
            // A bare subscript is no look, since it can fill a `defaultdict`.
            let column = method.value.as_subscript_expr().filter(|it| it.slice.is_literal_expr());
            METHODS.contains(&method.attr.as_str()) && is_look(column.map_or(&method.value, |it| &it.value))
        }
        _ => false,
    }
}
