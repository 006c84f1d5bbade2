//! The local variables of a function whose values go into a docstring and nowhere else.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{Expr, ExprContext, Stmt};
use rustc_hash::FxHashSet;

use super::locals::is_doc;

#[derive(Clone, Copy, PartialEq)]
enum Sink<'a> {
    Doc,
    Test,
    Variable(&'a str),
    Elsewhere,
}

struct Flows<'a> {
    found: Vec<(&'a str, Sink<'a>)>,
    sink: Sink<'a>,
}

/// `is_local` tells the names that nothing outside the function can read.
pub fn only_become_docs(body: &[Stmt], is_local: impl Fn(&str) -> bool) -> FxHashSet<&str> {
    let mut flows = Flows { found: Vec::new(), sink: Sink::Elsewhere };
    flows.visit_body(body);
    let (reaching, escaping) = (
        flows.reaching(|sink| sink == Sink::Doc),
        flows.reaching(|sink| match sink {
            Sink::Variable(name) => !is_local(name),
            _ => sink == Sink::Elsewhere,
        }),
    );
    reaching.difference(&escaping).copied().filter(|name| is_local(name)).collect()
}

impl<'a> Flows<'a> {
    /// The names whose values get to such a sink, by way of any others.
    fn reaching(&self, is_end: impl Fn(Sink) -> bool) -> FxHashSet<&'a str> {
        let mut names = FxHashSet::default();
        loop {
            let before = names.len();
            for &(name, sink) in &self.found {
                if is_end(sink) || matches!(sink, Sink::Variable(next) if names.contains(next)) {
                    names.insert(name);
                }
            }
            if names.len() == before {
                return names;
            }
        }
    }

    fn pour(&mut self, value: &'a Expr, sink: Sink<'a>) {
        self.sink = sink;
        self.visit_expr(value);
        self.sink = Sink::Elsewhere;
    }

    fn assign(&mut self, target: &'a Expr, value: &'a Expr) {
        let sink = match target {
            _ if is_doc(target) => Sink::Doc,
            Expr::Name(name) => Sink::Variable(&name.id),
            _ => Sink::Elsewhere,
        };
        self.pour(value, sink);
        self.visit_expr(target);
    }
}

impl<'a> Visitor<'a> for Flows<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::Assign(it) if it.targets.len() == 1 => self.assign(&it.targets[0], &it.value),
            Stmt::AugAssign(it) => self.assign(&it.target, &it.value),
            Stmt::If(it) => {
                self.pour(&it.test, Sink::Test);
                self.visit_body(&it.body);
                it.elif_else_clauses.iter().for_each(|clause| self.visit_elif_else_clause(clause));
            }
            _ => walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(name) if name.ctx == ExprContext::Load => self.found.push((&name.id, self.sink)),
            _ => walk_expr(self, expr),
        }
    }
}
