//! What a function changes, in place, of the things that it was given or that are global.

use std::collections::BTreeSet;

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, ExprCall, ExprContext, ParameterWithDefault, Stmt, StmtFunctionDef};
use rustc_hash::FxHashSet;

use super::changes::AMENDING;
use super::locals::{last_name, root_name};
use crate::{Encoder, Hash, among};

/// Calls that may give back what they were given, or a view of it.
const VIEWS: &str = "asanyarray asarray ascontiguousarray from_numpy ravel reshape squeeze to_numpy transpose view";

/// A hash of their names, and of the changes that may have done nothing so far, with the tests that lead to those.
/// Zero if there are none.
pub fn hash<'a>(source: &'a str, function: &'a StmtFunctionDef, is_method: bool) -> Hash {
    let (mut finder, parameters) = (Finder::default(), &function.parameters);
    finder.visit_body(&function.body);
    let numbers = parameters.iter_non_variadic_params().filter(is_number).map(|it| it.name().as_str());
    let collected = parameters.iter().enumerate().filter(|(at, it)| it.is_variadic() || is_method && *at == 0);
    finder.own.extend(numbers.chain(collected.map(|(_, it)| it.name().as_str())));
    let changed = Vec::from_iter(finder.changed.iter().filter(|(name, _)| finder.is_shared(name, 0)));
    if changed.is_empty() {
        return Hash::default();
    }
    let mut encoder = Encoder::new(source);
    for name in BTreeSet::from_iter(changed.iter().map(|(name, _)| *name)) {
        encoder.text(name);
    }
    for stmt in changed.iter().flat_map(|(_, conditions)| conditions) {
        match stmt {
            Stmt::If(it) => encoder.expr(&it.test),
            _ => encoder.scope_stmt(stmt),
        };
    }
    encoder.finish()
}

fn is_number(parameter: &&ParameterWithDefault) -> bool {
    parameter.default().is_some_and(Expr::is_number_literal_expr)
        || parameter.annotation().and_then(last_name).is_some_and(|name| among("float int str", name))
}

#[derive(Default)]
struct Finder<'a> {
    /// Names that stand for an object of the function's own, as after `X = X.copy()`.
    own: FxHashSet<&'a str>,
    /// Names that stand for another name's object, or for a part of it.
    aliases: Vec<(&'a str, &'a str)>,
    around: Vec<&'a Stmt>,
    /// Each name that is changed, with the statements that decide whether that does anything.
    changed: Vec<(&'a str, Vec<&'a Stmt>)>,
}

fn viewed(value: &Expr) -> Option<&str> {
    let Expr::Call(call) = value else { return root_name(value) };
    last_name(&call.func).filter(|name| among(VIEWS, name))?;
    let is_function = last_name(&call.func).is_some_and(|name| name.starts_with("as") || name == "from_numpy");
    viewed(if is_function { call.arguments.args.first()? } else { &call.func.as_attribute_expr()?.value })
}

impl<'a> Finder<'a> {
    fn is_shared(&self, name: &str, depth: usize) -> bool {
        let mut sources = self.aliases.iter().filter(|(alias, source)| *alias == name && *source != name).peekable();
        match sources.peek() {
            Some(_) => depth < 4 && sources.any(|(_, source)| self.is_shared(source, depth + 1)),
            None => !self.own.contains(name),
        }
    }

    fn change(&mut self, object: Option<&'a Expr>) {
        let Some(name) = object.and_then(root_name) else { return };
        let is_masked = object.and_then(Expr::as_subscript_expr).is_some_and(|it| match &*it.slice {
            Expr::Tuple(parts) => parts.iter().any(Expr::is_compare_expr),
            index => index.is_compare_expr(),
        });
        let mut conditions = Vec::from_iter(self.around.iter().copied().filter(|stmt| stmt.is_if_stmt()));
        conditions.extend(self.around.last().filter(|_| is_masked));
        self.changed.push((name, conditions));
    }

    fn call(&mut self, call: &'a ExprCall) {
        let name = last_name(&call.func).unwrap_or_default();
        let statement = self.around.last().and_then(|stmt| stmt.as_expr_stmt()?.value.as_call_expr());
        // `np.sort(x)` is used for its value, and `x.sort()` is not.
        let is_statement = statement.is_some_and(|it| std::ptr::eq(it, call));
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
            Stmt::Assign(it) if let ([Expr::Name(alias)], Some(source)) = (&it.targets[..], viewed(&it.value)) => {
                self.aliases.push((&alias.id, source));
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
            Expr::Name(it) if it.ctx == ExprContext::Store => _ = self.own.insert(&it.id),
            Expr::Call(call) => self.call(call),
            _ => {}
        }
        walk_expr(self, expr);
    }
}
