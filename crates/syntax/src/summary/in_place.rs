//! The statements with which a function changes, in place, what it was given or what is global.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, ExprCall, ExprContext, Stmt, StmtFunctionDef};
use rustc_hash::FxHashSet;

use super::changes::AMENDING;
use super::locals::{last_name, root_name};
use crate::{Encoder, Hash, among};

/// Their hash, with the tests and loops that lead to them; zero if there are none.
pub fn hash<'a>(source: &'a str, function: &'a StmtFunctionDef, is_method: bool) -> Hash {
    let mut finder = Finder {
        this: function.parameters.iter().next().filter(|_| is_method).map(|it| it.name().as_str()),
        assigned: FxHashSet::default(),
        around: Vec::new(),
        changed: Vec::new(),
    };
    finder.visit_body(&function.body);
    let shared = finder.changed.iter().filter(|(name, _)| !finder.assigned.contains(name));
    let mut encoder = None;
    for (_, parts) in shared {
        let encoder = encoder.get_or_insert_with(|| Encoder::new(source));
        for stmt in parts {
            match stmt {
                Stmt::If(it) => encoder.expr(&it.test),
                Stmt::While(it) => encoder.expr(&it.test),
                Stmt::For(it) => encoder.expr(&it.iter),
                Stmt::Expr(_) | Stmt::Assign(_) | Stmt::AugAssign(_) | Stmt::Delete(_) => encoder.scope_stmt(stmt),
                _ => encoder,
            };
        }
    }
    encoder.map_or_else(Hash::default, Encoder::finish)
}

struct Finder<'a> {
    /// A method's `self`.
    this: Option<&'a str>,
    /// A name that the function assigns, as with `X = X.copy()`, is taken for its own.
    assigned: FxHashSet<&'a str>,
    around: Vec<&'a Stmt>,
    /// Each name, with the statement that changes it and those that hold that one.
    changed: Vec<(&'a str, Vec<&'a Stmt>)>,
}

impl<'a> Finder<'a> {
    fn change(&mut self, object: Option<&'a Expr>) {
        let name = object.and_then(root_name).filter(|name| self.this != Some(name));
        self.changed.extend(name.map(|name| (name, self.around.clone())));
    }

    fn call(&mut self, call: &'a ExprCall) {
        let name = last_name(&call.func).unwrap_or_default();
        let is_statement = matches!(self.around.last(), Some(Stmt::Expr(it)) if it.value.as_call_expr().is_some_and(|it| std::ptr::eq(it, call)));
        // `np.sort(x)` is used for its value, and `x.sort()` is not.
        let changes = is_statement && (AMENDING.contains(&name) || among("clear fill resize reverse", name))
            || name == "pop"
            || name.ends_with('_') && !name.starts_with('_')
            || call.arguments.find_keyword("inplace").is_some();
        self.change(call.func.as_attribute_expr().filter(|_| changes).map(|method| &*method.value));
        self.change(call.arguments.args.first().filter(|_| is_statement && name == "shuffle"));
        self.change(call.arguments.find_keyword("out").map(|keyword| &keyword.value));
    }
}

impl<'a> Visitor<'a> for Finder<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        self.around.push(stmt);
        match stmt {
            Stmt::AugAssign(it) if it.target.is_name_expr() => {
                self.change(Some(&it.target));
                self.visit_expr(&it.value);
            }
            _ => walk_stmt(self, stmt),
        }
        self.around.pop();
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Attribute(it) if it.ctx != ExprContext::Load => self.change(Some(expr)),
            Expr::Subscript(it) if it.ctx != ExprContext::Load => self.change(Some(expr)),
            Expr::Name(it) if it.ctx == ExprContext::Store => _ = self.assigned.insert(&it.id),
            Expr::Call(call) => self.call(call),
            _ => {}
        }
        walk_expr(self, expr);
    }
}
