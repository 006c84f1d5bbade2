//! A module's tables that share no part with anything else, so that storing deep inside one changes nothing but it.

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::{Expr, Stmt};
use rustc_hash::{FxHashMap, FxHashSet};

use super::locals::{last_name, root_name};

/// The names that are only ever given a deep copy or a literal, at any depth. Whatever else fills one mentions it.
pub fn names(body: &[Stmt]) -> FxHashSet<&str> {
    let mut finder = Finder::default();
    finder.visit_body(body);
    finder.0.into_iter().filter(|(_, is_sealed)| *is_sealed).map(|(name, _)| name).collect()
}

fn is_unshared(value: &Expr) -> bool {
    match value {
        Expr::Call(call) => last_name(&call.func) == Some("deepcopy"),
        Expr::Dict(it) => it.iter().all(|item| item.key.is_some() && is_unshared(&item.value)),
        Expr::List(it) => it.iter().all(is_unshared),
        Expr::Tuple(it) => it.iter().all(is_unshared),
        Expr::UnaryOp(it) => it.operand.is_literal_expr(),
        _ => value.is_literal_expr(),
    }
}

#[derive(Default)]
struct Finder<'a>(FxHashMap<&'a str, bool>);

impl<'a> Finder<'a> {
    fn store(&mut self, target: &'a Expr, is_unshared: bool) {
        match target {
            Expr::Tuple(it) => it.iter().for_each(|part| self.store(part, false)),
            Expr::List(it) => it.iter().for_each(|part| self.store(part, false)),
            _ => root_name(target).into_iter().for_each(|name| *self.0.entry(name).or_insert(true) &= is_unshared),
        }
    }
}

impl<'a> StatementVisitor<'a> for Finder<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) => {}
            Stmt::Assign(it) => {
                it.targets.iter().for_each(|target| self.store(target, it.targets.len() == 1 && is_unshared(&it.value)))
            }
            Stmt::AnnAssign(it) => self.store(&it.target, it.value.as_deref().is_none_or(is_unshared)),
            Stmt::AugAssign(it) => self.store(&it.target, is_unshared(&it.value)),
            Stmt::Expr(it) => it.value.as_call_expr().into_iter().for_each(|call| self.store(&call.func, false)),
            _ => walk_stmt(self, stmt),
        }
    }
}
