//! The encoding of statements.

use ruff_python_ast::{self as ast, ElifElseClause, ExceptHandler, Expr, Stmt};
use ruff_text_size::Ranged;

use super::{END, Encoder};

/// `pass` and bare strings, docstrings among them, are written as nothing.
fn is_blank(stmt: &Stmt) -> bool {
    stmt.is_pass_stmt() || stmt.as_expr_stmt().is_some_and(|stmt| stmt.value.is_string_literal_expr())
}

impl Encoder<'_> {
    /// A module- or class-level statement. Definitions in it are units of their own, so only their names are written.
    pub fn scope_stmt(&mut self, stmt: &Stmt) -> &mut Self {
        self.shallow = true;
        self.stmt(stmt).shallow = false;
        self
    }

    pub fn stmt(&mut self, stmt: &Stmt) -> &mut Self {
        match stmt {
            Stmt::FunctionDef(ast::StmtFunctionDef { name, .. }) | Stmt::ClassDef(ast::StmtClassDef { name, .. })
                if self.shallow =>
            {
                self.tag(0x1f).text(name)
            }
            Stmt::Import(_) | Stmt::ImportFrom(_) | Stmt::Global(_) if self.holes.contains_key(&stmt.range()) => self,
            Stmt::FunctionDef(function) => self.function(function),
            Stmt::ClassDef(class) => self.class_header(class).block(&class.body),
            Stmt::Return(ast::StmtReturn { value, range: _, node_index: _ }) => {
                self.tag(0x03).maybe_expr(value.as_deref())
            }
            Stmt::Delete(ast::StmtDelete { targets, range: _, node_index: _ }) => {
                self.tag(0x04).deleted(targets).tag(END)
            }
            Stmt::TypeAlias(ast::StmtTypeAlias { name, type_params, value, range: _, node_index: _ }) => {
                self.tag(0x05).expr(name).type_params(type_params.as_deref()).expr(value)
            }
            Stmt::Assign(ast::StmtAssign { targets, value, range: _, node_index: _ }) => {
                self.tag(0x06).exprs(targets).expr(value)
            }
            Stmt::AugAssign(ast::StmtAugAssign { target, op, value, range: _, node_index: _ }) => {
                self.tag(0x07).expr(target).text(op.as_str()).expr(value)
            }
            Stmt::AnnAssign(ast::StmtAnnAssign { target, annotation, value, simple, range: _, node_index: _ }) => {
                self.tag(0x08).expr(target).expr(annotation).maybe_expr(value.as_deref()).flag(*simple)
            }
            Stmt::For(ast::StmtFor { is_async, target, iter, body, orelse, range: _, node_index: _ }) => {
                self.tag(0x09).flag(*is_async).expr(target).expr(iter).block(body).block(orelse)
            }
            Stmt::While(ast::StmtWhile { test, body, orelse, range: _, node_index: _ }) => {
                self.tag(0x0a).expr(test).block(body).block(orelse)
            }
            Stmt::If(branches) => self.tag(0x0b).branches(branches),
            Stmt::With(ast::StmtWith { is_async, items, body, range: _, node_index: _ }) => {
                self.tag(0x0c).flag(*is_async).list(items, Self::with_item).block(body)
            }
            Stmt::Match(ast::StmtMatch { subject, cases, range: _, node_index: _ }) => {
                self.tag(0x0d).expr(subject).list(cases, Self::case)
            }
            Stmt::Raise(ast::StmtRaise { exc, cause, range: _, node_index: _ }) => {
                self.tag(0x0e).maybe_expr(exc.as_deref()).maybe_expr(cause.as_deref())
            }
            Stmt::Try(ast::StmtTry { body, handlers, orelse, finalbody, is_star, range: _, node_index: _ }) => {
                self.tag(0x0f).flag(*is_star).block(body).list(handlers, Self::handler).block(orelse).block(finalbody)
            }
            Stmt::Assert(ast::StmtAssert { test, msg, range: _, node_index: _ }) => {
                self.tag(0x10).expr(test).maybe_expr(msg.as_deref())
            }
            Stmt::Import(ast::StmtImport { names, is_lazy, range: _, node_index: _ }) => {
                self.tag(0x11).flag(*is_lazy).list(names, Self::alias)
            }
            Stmt::ImportFrom(ast::StmtImportFrom { module, names, level, is_lazy, range: _, node_index: _ }) => self
                .tag(0x12)
                .flag(*is_lazy)
                .number((*level).into())
                .maybe_name(module.as_ref())
                .list(names, Self::alias),
            Stmt::Global(ast::StmtGlobal { names, range: _, node_index: _ }) => {
                self.tag(0x13).list(names, |to, name| to.text(name))
            }
            Stmt::Nonlocal(ast::StmtNonlocal { names, range: _, node_index: _ }) => {
                self.tag(0x14).list(names, |to, name| to.text(name))
            }
            Stmt::Expr(ast::StmtExpr { value, range: _, node_index: _ }) if !is_blank(stmt) => {
                self.tag(0x15).expr(value)
            }
            Stmt::Break(_) => self.tag(0x16),
            Stmt::Continue(_) => self.tag(0x17),
            // Notebook escapes do not parse in a module.
            Stmt::Expr(_) | Stmt::Pass(_) | Stmt::IpyEscapeCommand(_) => self,
        }
    }

    fn block(&mut self, body: &[Stmt]) -> &mut Self {
        body.iter().fold(self, Self::stmt).tag(END)
    }

    fn function(&mut self, function: &ast::StmtFunctionDef) -> &mut Self {
        let ast::StmtFunctionDef {
            is_async,
            decorator_list,
            name,
            type_params,
            parameters,
            returns,
            body,
            range: _,
            node_index: _,
        } = function;
        self.tag(0x01).name(name).decorators(decorator_list).flag(*is_async).type_params(type_params.as_deref());
        self.parameters(parameters).maybe_expr(returns.as_deref()).block(body)
    }

    /// Formatters add and remove brackets round the targets of `del`, where they mean nothing.
    fn deleted(&mut self, targets: &[Expr]) -> &mut Self {
        targets.iter().fold(self, |to, target| match target {
            Expr::Tuple(tuple) => to.deleted(&tuple.elts),
            _ => to.expr(target),
        })
    }

    /// Each test with its block, then the `else` block. An `else` that holds only an `if` is an `elif`.
    fn branches(
        &mut self,
        ast::StmtIf { test, body, elif_else_clauses, range: _, node_index: _ }: &ast::StmtIf,
    ) -> &mut Self {
        self.expr(test).block(body);
        let mut otherwise: &[Stmt] = &[];
        for ElifElseClause { test, body, range: _, node_index: _ } in elif_else_clauses {
            match test {
                Some(test) => _ = self.expr(test).block(body),
                None => otherwise = body,
            }
        }
        let mut written = otherwise.iter().filter(|stmt| !is_blank(stmt));
        match (written.next(), written.next()) {
            (Some(Stmt::If(inner)), None) => self.branches(inner),
            _ => self.tag(END).block(otherwise),
        }
    }

    fn with_item(
        &mut self,
        ast::WithItem { context_expr, optional_vars, range: _, node_index: _ }: &ast::WithItem,
    ) -> &mut Self {
        self.expr(context_expr).maybe_expr(optional_vars.as_deref())
    }

    fn case(&mut self, ast::MatchCase { pattern, guard, body, range: _, node_index: _ }: &ast::MatchCase) -> &mut Self {
        self.pattern(pattern).maybe_expr(guard.as_deref()).block(body)
    }

    fn handler(&mut self, ExceptHandler::ExceptHandler(handler): &ExceptHandler) -> &mut Self {
        let ast::ExceptHandlerExceptHandler { type_, name, body, range: _, node_index: _ } = handler;
        self.maybe_expr(type_.as_deref()).maybe_name(name.as_ref()).block(body)
    }

    fn alias(&mut self, ast::Alias { name, asname, range: _, node_index: _ }: &ast::Alias) -> &mut Self {
        self.text(name).maybe_name(asname.as_ref())
    }
}
