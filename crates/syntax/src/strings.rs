//! The string literals of a file, any of which may name a file that it read.

use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Expr, Operator};
use ruff_text_size::Ranged;

use crate::{Lines, with_tree};

/// Those in the statements that start above `line`. `root / "a" / "b"` and `join(root, "a", "b")` also give `a/b`.
pub fn strings_before(text: &[u8], line: u32) -> Vec<String> {
    let found = with_tree(text, |source, body| {
        let (lines, mut strings) = (Lines::new(source), Strings(Vec::new()));
        body.iter().take_while(|stmt| lines.line(stmt.start()) < line).for_each(|stmt| strings.visit_stmt(stmt));
        strings.0
    });
    found
        .unwrap_or_default()
        .into_iter()
        .filter(|it| it.len() < 256 && it.contains(['.', '/']) && !it.contains('\n'))
        .collect()
}

struct Strings(Vec<String>);

fn parts(expr: &Expr) -> Vec<&str> {
    match expr {
        Expr::StringLiteral(it) => vec![it.value.to_str()],
        Expr::BinOp(it) if it.op == Operator::Div => [parts(&it.left), parts(&it.right)].concat(),
        Expr::Call(it) => it.arguments.args.iter().filter(|it| it.is_string_literal_expr()).flat_map(parts).collect(),
        _ => Vec::new(),
    }
}

impl Visitor<'_> for Strings {
    fn visit_expr(&mut self, expr: &Expr) {
        self.0.extend(Some(parts(expr).join("/")).filter(|path| !path.is_empty()));
        walk_expr(self, expr);
    }
}
