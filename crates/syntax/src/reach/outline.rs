//! Builds the outline of a file.

use std::cell::LazyCell;
use std::sync::{Arc, LazyLock};

use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, Decorator, Expr, Parameters, Stmt};
use ruff_text_size::{Ranged, TextSize};

use super::calls::literal;
use super::scan::Scan;
use super::scope::{Binding, Scope};
use super::{Class, Code, Function, Outline, Statement, StatementKind};
use crate::{Encoder, Lines, SyntaxError, with_tree};

static NOTHING: LazyLock<Arc<Code>> = LazyLock::new(Arc::default);

impl Outline {
    pub fn of(bytes: &[u8]) -> Result<Self, SyntaxError> {
        with_tree(bytes, |source, body| {
            let (lines, outline) = (Lines::new(source), Outline::default());
            let mut builder = Builder { source, lines, outline, around: Around::default() };
            builder.visit_body(body);
            let statements = body.iter().filter(|stmt| !is_main_guard(stmt)).map(|stmt| builder.statement(stmt));
            Outline {
                statements: statements.collect(),
                imports: body.iter().flat_map(imports).collect(),
                ..builder.outline
            }
        })
    }

    /// The function that a code object was compiled from, given its qualified name, first line and, since lambdas
    /// can share a line, the positions of its instructions.
    pub fn find(&self, qualified_name: &str, line: u32, positions: impl FnOnce() -> Vec<(u32, u32)>) -> Option<usize> {
        let name = qualified_name.rsplit('.').next()?;
        let lambdas = |at: usize| {
            let around = std::iter::successors(Some(at), |&at| self.functions[at].parent);
            around.filter(|&at| self.functions[at].name == "<lambda>").count()
        };
        let found = self.functions.iter().enumerate().filter(|(_, found)| found.line == line && found.name == name);
        let found: Vec<_> =
            found.filter(|&(at, _)| lambdas(at) == qualified_name.matches("<lambda>").count()).collect();
        if found.len() < 2 {
            return found.first().map(|&(at, _)| at);
        }
        let positions = positions();
        let score = |[start, end]: [(u32, u32); 2]| positions.iter().filter(|&at| (start..end).contains(at)).count();
        let scored = found.iter().map(|(at, function)| (score(function.span), *at));
        scored.max().filter(|&(score, _)| score > 0).map(|(_, at)| at)
    }
}

fn is_main_guard(stmt: &Stmt) -> bool {
    let guard = stmt.as_if_stmt().filter(|guard| guard.elif_else_clauses.is_empty());
    let test = guard.and_then(|guard| guard.test.as_compare_expr());
    test.is_some_and(|test| test.ops[0] == ast::CmpOp::Eq && literal(&test.comparators[0]) == Some("__main__"))
}

/// What a statement surely tries to import.
fn imports(stmt: &Stmt) -> Vec<(String, u32)> {
    match stmt {
        Stmt::Import(it) => it.names.iter().map(|alias| (alias.name.to_string(), 0)).collect(),
        Stmt::ImportFrom(it) => {
            let from = it.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
            it.names.iter().map(|alias| (format!("{from}{}", alias.name), it.level)).collect()
        }
        Stmt::Try(it) => it.body.iter().flat_map(imports).collect(),
        _ => Vec::new(),
    }
}

fn is_definition(stmt: &Stmt) -> bool {
    matches!(stmt, Stmt::FunctionDef(_) | Stmt::ClassDef(_))
}

/// The definitions that enclose the place being visited.
#[derive(Clone, Default)]
struct Around<'a> {
    qualified_name: String,
    function: Option<usize>,
    definitions: Vec<&'a ast::StmtFunctionDef>,
    class: Option<&'a str>,
    in_class_body: bool,
}

struct Builder<'a> {
    source: &'a str,
    lines: Lines,
    outline: Outline,
    around: Around<'a>,
}

impl<'a> Builder<'a> {
    fn statement(&self, stmt: &'a Stmt) -> Statement {
        let binds = Scope::new(None, std::slice::from_ref(stmt)).names.into_keys().map(str::to_owned).collect();
        if let Stmt::FunctionDef(ast::StmtFunctionDef { decorator_list, .. })
        | Stmt::ClassDef(ast::StmtClassDef { decorator_list, .. }) = stmt
        {
            let code = self.expressions(decorator_list.iter().map(|decorator| Some(&decorator.expression)));
            return Statement { binds, kind: StatementKind::Definition, code };
        }
        let mut scan = Scan::new(None, None);
        scan.visit_stmt(stmt);
        let kind = match stmt {
            Stmt::Import(_) | Stmt::ImportFrom(_) => StatementKind::Import,
            Stmt::Expr(_) => StatementKind::Effect,
            _ => StatementKind::Other,
        };
        Statement { binds, kind, code: scan.finish(self.source, |to| _ = to.stmt(stmt)) }
    }

    fn expressions(&self, exprs: impl Iterator<Item = Option<&'a Expr>> + Clone) -> Arc<Code> {
        if exprs.clone().flatten().next().is_none() {
            return NOTHING.clone();
        }
        let mut scan = Scan::new(self.around.class, None);
        exprs.clone().flatten().for_each(|expr| scan.visit_expr(expr));
        scan.finish(self.source, |to| {
            exprs.fold(to, |to, expr| expr.into_iter().fold(to.tag(1), Encoder::expr));
        })
    }

    fn decorators(&self, decorators: &'a [Decorator]) -> Vec<Arc<Code>> {
        decorators.iter().map(|decorator| self.expressions([Some(&decorator.expression)].into_iter())).collect()
    }

    /// Line and column.
    fn position(&self, offset: TextSize) -> (u32, u32) {
        let before = &self.source[..offset.into()];
        (self.lines.line(offset), (before.len() - before.rfind('\n').map_or(0, |at| at + 1)) as u32)
    }

    /// A lambda's description; a `def` adds to it.
    fn callable(&self, start: TextSize, parameters: Option<&'a Parameters>, code: Arc<Code>) -> Function {
        let all: Vec<_> = parameters.into_iter().flatten().collect();
        let class = self.around.qualified_name.strip_suffix('.').filter(|_| self.around.in_class_body);
        Function {
            name: "<lambda>".into(),
            line: self.lines.line(start),
            span: Default::default(),
            parent: self.around.function,
            class: class.map(str::to_owned),
            parameters: all.iter().map(|parameter| parameter.name().to_string()).collect(),
            fixed_locals: Vec::new(),
            code,
            defaults: self.expressions(all.iter().map(|parameter| parameter.default())),
            annotations: NOTHING.clone(),
            decorators: Vec::new(),
        }
    }

    fn lambda(&self, lambda: &'a ast::ExprLambda) -> Function {
        let parameters = lambda.parameters.as_deref();
        let mut scope = Scope::new(parameters, &[]);
        scope.visit_expr(&lambda.body);
        let mut scan = Scan::new(self.around.class, Some(scope));
        scan.visit_expr(&lambda.body);
        let code = scan.finish(self.source, |to| _ = signature(to.tag(2), parameters).expr(&lambda.body));
        let span = [lambda.body.start(), lambda.body.end()].map(|offset| self.position(offset));
        Function { span, ..self.callable(lambda.start(), parameters, code) }
    }

    fn function(&self, function: &'a ast::StmtFunctionDef) -> Function {
        let (parameters, body) = (Some(&*function.parameters), &function.body[..]);
        let mut scan = Scan::new(self.around.class, Some(Scope::new(parameters, body)));
        scan.visit_body(body);
        scan.unused_imports(body);

        let outer = self.around.definitions.iter().map(|it| Scope::new(Some(&it.parameters), &it.body));
        let outer = LazyCell::new(|| Scan::within_all(outer.collect()));
        let is_fixed =
            |it: &Binding| matches!(it, Binding::Value(value) if !scan.uses_locals(value) && !outer.uses_locals(value));
        let fixed = scan.scopes[0].names.iter().filter(|(_, binding)| is_fixed(binding));
        let fixed_locals = fixed.map(|(name, _)| (*name).to_owned()).collect();
        let code = scan.finish(self.source, |to| {
            body.iter().fold(signature(to.tag(function.is_async.into()), parameters), Encoder::stmt);
        });
        let mut annotations: Vec<_> = function.parameters.iter().map(|parameter| parameter.annotation()).collect();
        annotations.push(function.returns.as_deref());
        Function {
            name: function.name.to_string(),
            fixed_locals,
            annotations: self.expressions(annotations.into_iter()),
            decorators: self.decorators(&function.decorator_list),
            ..self.callable(
                function.decorator_list.first().map_or(function.start(), |first| first.expression.start()),
                parameters,
                code,
            )
        }
    }

    fn class(&self, class: &'a ast::StmtClassDef) -> Class {
        let own = class.body.iter().filter(|stmt| !is_definition(stmt));
        let mut scan = Scan::new(Some(&class.name), Some(Scope { is_class: true, ..Scope::default() }));
        own.clone().for_each(|stmt| scan.visit_stmt(stmt));
        Class {
            qualified_name: [&self.around.qualified_name, class.name.as_str()].concat(),
            members: Scope::new(None, &class.body).names.into_keys().map(|name| scan.mangled(name)).collect(),
            code: scan.finish(self.source, |to| _ = own.fold(to, Encoder::stmt)),
            decorators: self.decorators(&class.decorator_list),
        }
    }

    /// Adds a function, and gives what is around its body.
    fn enter(&mut self, function: Function) -> Around<'a> {
        let qualified_name = format!("{}{}.<locals>.", self.around.qualified_name, function.name);
        self.outline.functions.push(function);
        let function = Some(self.outline.functions.len() - 1);
        Around { qualified_name, function, in_class_body: false, ..self.around.clone() }
    }

    fn within(&mut self, around: Around<'a>, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.around, around);
        visit(self);
        self.around = outer;
    }
}

/// The names and kinds of parameters. Defaults are hashed by value, and annotations only where they are read.
fn signature<'e, 's>(to: &'e mut Encoder<'s>, parameters: Option<&Parameters>) -> &'e mut Encoder<'s> {
    let Some(all) = parameters else { return to.tag(0) };
    let sizes = [all.posonlyargs.len(), all.args.len(), all.vararg.iter().len(), all.kwonlyargs.len(), all.len()];
    sizes.into_iter().fold(to.tag(1), |to, size| to.number(size as u64));
    all.iter().fold(to, |to, parameter| to.text(parameter.name()))
}

impl<'a> Visitor<'a> for Builder<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::FunctionDef(function) => {
                function.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                self.visit_parameters(&function.parameters);
                let mut around = self.enter(self.function(function));
                around.definitions.push(function);
                self.within(around, |builder| builder.visit_body(&function.body));
            }
            Stmt::ClassDef(class) => {
                class.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
                class.arguments.iter().for_each(|arguments| self.visit_arguments(arguments));
                let found = self.class(class);
                let qualified_name = format!("{}.", found.qualified_name);
                self.outline.classes.push(found);
                let around =
                    Around { qualified_name, class: Some(&class.name), in_class_body: true, ..self.around.clone() };
                self.within(around, |builder| builder.visit_body(&class.body));
            }
            _ => visitor::walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        let Expr::Lambda(lambda) = expr else { return visitor::walk_expr(self, expr) };
        lambda.parameters.iter().for_each(|parameters| self.visit_parameters(parameters));
        let around = self.enter(self.lambda(lambda));
        self.within(around, |builder| builder.visit_expr(&lambda.body));
    }
}
