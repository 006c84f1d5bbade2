//! The names that one scope binds.

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Expr, Parameters, Pattern, Stmt};
use ruff_text_size::TextRange;
use rustc_hash::FxHashMap;

use super::{Path, Root, Step};

pub(super) enum Binding<'a> {
    Parameter,
    /// Bound by one import and nothing else.
    Import(Path),
    /// Bound by one assignment and nothing else.
    Value(&'a Expr),
    /// Bound by one loop over this, and nothing else.
    Item(&'a Expr),
    /// Bound by one `def` and nothing else; where that writes the name.
    Function(TextRange),
    Other,
    Global,
    Nonlocal,
}

#[derive(Default)]
pub(super) struct Scope<'a> {
    pub names: FxHashMap<&'a str, Binding<'a>>,
    /// A class body reads through to outer scopes, even names that it binds.
    pub is_class: bool,
}

impl<'a> Scope<'a> {
    pub fn new(parameters: Option<&'a Parameters>, body: &'a [Stmt]) -> Self {
        let mut scope = Self::default();
        for parameter in parameters.into_iter().flatten() {
            scope.bind(parameter.name(), Binding::Parameter);
        }
        scope.visit_body(body);
        scope
    }

    pub fn bind_loop(&mut self, target: &'a Expr, over: &'a Expr) {
        let method = over.as_call_expr().and_then(|call| call.func.as_attribute_expr());
        match (target, method.map(|it| (it.attr.as_str(), &*it.value))) {
            (Expr::Name(name), Some(("values", table))) => self.bind(&name.id, Binding::Item(table)),
            (Expr::Name(name), _) => self.bind(&name.id, Binding::Item(over)),
            (Expr::Tuple(pair), Some(("items", table))) if let [key, Expr::Name(name)] = &pair.elts[..] => {
                self.visit_expr(key);
                self.bind(&name.id, Binding::Item(table));
            }
            (Expr::Tuple(names), _) if let Some(call) = over.as_call_expr() => {
                let sources: Vec<Option<&Expr>> = match call.func.as_name_expr().map(|it| it.id.as_str()) {
                    Some("enumerate") => vec![None, call.arguments.args.first()],
                    Some("zip") => call.arguments.args.iter().map(Some).collect(),
                    _ => Vec::new(),
                };
                for (at, name) in names.iter().enumerate() {
                    match sources.get(at) {
                        Some(Some(source)) => self.bind_loop(name, source),
                        _ => self.visit_expr(name),
                    }
                }
            }
            _ => self.visit_expr(target),
        }
    }

    fn bind(&mut self, name: &'a str, binding: Binding<'a>) {
        let binding = match self.names.get(name) {
            None => binding,
            Some(Binding::Parameter | Binding::Global | Binding::Nonlocal) => return,
            Some(_) => Binding::Other,
        };
        self.names.insert(name, binding);
    }
}

/// Each name that an import statement binds, and to what.
pub(super) fn imported(stmt: &Stmt) -> Vec<(&str, Path)> {
    let path = |module: &str, level, steps| Path { root: Root::Import { module: module.to_owned(), level }, steps };
    match stmt {
        Stmt::Import(import) => Vec::from_iter(import.names.iter().map(|alias| {
            let mut parts = alias.name.split('.');
            let top = parts.next().unwrap_or_default();
            match &alias.asname {
                Some(name) => (name.as_str(), path(top, 0, parts.map(|part| Step::Attribute(part.into())).collect())),
                None => (top, path(top, 0, Vec::new())),
            }
        })),
        Stmt::ImportFrom(import) => Vec::from_iter(import.names.iter().map(|alias| {
            let steps = vec![Step::Attribute(alias.name.to_string())];
            let module = import.module.as_deref().unwrap_or_default();
            (alias.asname.as_ref().unwrap_or(&alias.name).as_str(), path(module, import.level, steps))
        })),
        _ => Vec::new(),
    }
}

impl<'a> Visitor<'a> for Scope<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::FunctionDef(function) => self.bind(&function.name, Binding::Function(function.name.range)),
            Stmt::ClassDef(class) => self.bind(&class.name, Binding::Other),
            Stmt::Global(global) => global.names.iter().for_each(|name| self.bind(name, Binding::Global)),
            Stmt::Nonlocal(nonlocal) => nonlocal.names.iter().for_each(|name| self.bind(name, Binding::Nonlocal)),
            Stmt::Import(_) | Stmt::ImportFrom(_) => {
                imported(stmt).into_iter().for_each(|(name, path)| self.bind(name, Binding::Import(path)));
            }
            Stmt::For(it) => {
                self.bind_loop(&it.target, &it.iter);
                self.visit_expr(&it.iter);
                self.visit_body(&it.body);
                self.visit_body(&it.orelse);
            }
            Stmt::Assign(assign) if let [Expr::Name(name)] = &assign.targets[..] => {
                self.bind(&name.id, Binding::Value(&assign.value));
                self.visit_expr(&assign.value);
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, value: Some(value), .. })
                if let Expr::Name(name) = &**target =>
            {
                self.bind(&name.id, Binding::Value(value));
                self.visit_expr(value);
            }
            _ => visitor::walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(name) if !name.ctx.is_load() => self.bind(&name.id, Binding::Other),
            Expr::Lambda(_) => {}
            _ => visitor::walk_expr(self, expr),
        }
    }

    fn visit_comprehension(&mut self, clause: &'a ast::Comprehension) {
        clause.ifs.iter().for_each(|test| self.visit_expr(test));
    }

    fn visit_except_handler(&mut self, handler: &'a ast::ExceptHandler) {
        let ast::ExceptHandler::ExceptHandler(clause) = handler;
        clause.name.iter().for_each(|name| self.bind(name, Binding::Other));
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        if let Pattern::MatchAs(ast::PatternMatchAs { name: Some(name), .. })
        | Pattern::MatchStar(ast::PatternMatchStar { name: Some(name), .. })
        | Pattern::MatchMapping(ast::PatternMatchMapping { rest: Some(name), .. }) = pattern
        {
            self.bind(name, Binding::Other);
        }
        visitor::walk_pattern(self, pattern);
    }
}
