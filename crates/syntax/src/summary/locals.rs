//! The names that one scope binds, and what is known of each.

use ruff_python_ast::visitor::{Visitor, walk_except_handler, walk_expr, walk_pattern, walk_stmt};
use ruff_python_ast::{Alias, ExceptHandler, Expr, ExprContext, Parameters, Pattern, Stmt};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Import;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Local {
    /// The first parameter.
    First,
    /// Only ever an object made on the spot, so changing it changes nothing else.
    Fresh,
    /// Only ever a function or class defined here.
    Defined,
    Global,
    Nonlocal,
    Other,
}

#[derive(Default)]
pub struct Locals<'a> {
    pub names: FxHashMap<&'a str, Local>,
    pub imports: Vec<(&'a str, Import)>,
    /// Names of a function whose values end up in some `.__doc__`, and nowhere else.
    pub become_docs: FxHashSet<&'a str>,
    /// For each name, how many more times it is read than it is indexed by a literal key.
    pub unkeyed_reads: FxHashMap<&'a str, i32>,
    /// It holds a function or a comprehension, whose reads are not counted.
    pub has_inner_scope: bool,
    /// Of a module: see [`super::sealed`].
    pub sealed: FxHashSet<&'a str>,
    sets_doc: bool,
}

impl<'a> Locals<'a> {
    pub fn of(parameters: Option<&'a Parameters>, body: &'a [Stmt]) -> Self {
        let mut locals = Self::default();
        for (at, parameter) in parameters.into_iter().flat_map(Parameters::iter).enumerate() {
            let kind = match at {
                _ if parameter.is_variadic() => Local::Fresh,
                0 => Local::First,
                _ => Local::Other,
            };
            locals.bind(parameter.name(), kind);
        }
        locals.visit_body(body);
        if locals.sets_doc && parameters.is_some() {
            let is_local = |name: &str| !matches!(locals.names.get(name), None | Some(Local::Global | Local::Nonlocal));
            locals.become_docs = super::docs::only_become_docs(body, is_local);
        }
        locals
    }

    /// Only the names that `body` imports.
    pub fn imported_by(body: &'a [Stmt]) -> Self {
        let imports = Self::of(None, body).imports;
        Self { names: imports.iter().map(|(name, _)| (*name, Local::Other)).collect(), imports, ..Self::default() }
    }

    pub fn of_targets(targets: impl Iterator<Item = &'a Expr>) -> Self {
        let mut locals = Self::default();
        targets.for_each(|target| locals.visit_expr(target));
        locals
    }

    fn bind(&mut self, name: &'a str, kind: Local) {
        let known = self.names.entry(name).or_insert(kind);
        if *known != kind && !matches!(known, Local::Global | Local::Nonlocal) {
            *known = if matches!(kind, Local::Global | Local::Nonlocal) { kind } else { Local::Other };
        }
    }

    fn assign(&mut self, target: &'a Expr, value: &'a Expr) {
        match target {
            Expr::Name(name) if is_fresh(value) => self.bind(&name.id, Local::Fresh),
            _ => self.visit_expr(target),
        }
        self.visit_expr(value);
    }
}

/// Whether it is where a docstring or annotations are kept, so that assigning to it only copies them.
pub fn is_doc(target: &Expr) -> bool {
    match target {
        Expr::Attribute(attribute) => matches!(attribute.attr.as_str(), "__doc__" | "__annotations__"),
        Expr::Subscript(subscript) => literal(&subscript.slice) == Some("__doc__"),
        Expr::Name(name) => name.id == "__doc__",
        _ => false,
    }
}

pub fn literal(expr: &Expr) -> Option<&str> {
    expr.as_string_literal_expr().map(|string| string.value.to_str())
}

/// The last name of `f` or `a.f`.
pub fn last_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Name(name) => Some(&name.id),
        Expr::Attribute(attribute) => Some(&attribute.attr),
        _ => None,
    }
}

/// The `a` of `a.b[c].d`.
pub fn root_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Name(name) => Some(&name.id),
        Expr::Attribute(attribute) => root_name(&attribute.value),
        Expr::Subscript(subscript) => root_name(&subscript.value),
        _ => None,
    }
}

/// Whether it is an object made on the spot.
pub fn is_fresh(value: &Expr) -> bool {
    const MAKERS: [&str; 9] =
        ["deepcopy", "dict", "list", "set", "sorted", "OrderedDict", "deque", "Counter", "__new__"];
    match value {
        Expr::Call(call) => match &*call.func {
            Expr::Call(inner) => last_name(&inner.func) == Some("wraps"),
            Expr::Attribute(method) if method.attr.as_str() == "copy" => call.arguments.is_empty(),
            callee => last_name(callee).is_some_and(|name| MAKERS.contains(&name)),
        },
        Expr::List(_) | Expr::Dict(_) | Expr::Set(_) | Expr::Tuple(_) | Expr::FString(_) | Expr::BinOp(_) => true,
        _ => value.is_literal_expr() || matches!(value, Expr::ListComp(_) | Expr::DictComp(_) | Expr::SetComp(_)),
    }
}

/// Each name that an import statement binds.
pub fn imports(stmt: &Stmt) -> Vec<(&str, Import)> {
    fn bound(alias: &Alias) -> &str {
        alias.asname.as_deref().unwrap_or_else(|| alias.name.split('.').next().unwrap_or_default())
    }
    match stmt {
        Stmt::Import(it) => {
            let import = |alias: &Alias| Import {
                module: alias.name.to_string(),
                binds_top: alias.asname.is_none(),
                ..Import::default()
            };
            it.names.iter().map(|alias| (bound(alias), import(alias))).collect()
        }
        Stmt::ImportFrom(it) => {
            let module = it.module.as_deref().unwrap_or_default();
            let import = |alias: &Alias| Import {
                level: it.level,
                module: module.into(),
                member: Some(alias.name.to_string()),
                binds_top: false,
            };
            it.names.iter().map(|alias| (bound(alias), import(alias))).collect()
        }
        _ => Vec::new(),
    }
}

impl<'a> Visitor<'a> for Locals<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        self.has_inner_scope |= stmt.is_function_def_stmt() || stmt.is_class_def_stmt();
        match stmt {
            Stmt::FunctionDef(it) => self.bind(&it.name, Local::Defined),
            Stmt::ClassDef(it) => self.bind(&it.name, Local::Defined),
            Stmt::Global(it) => it.names.iter().for_each(|name| self.bind(name, Local::Global)),
            Stmt::Nonlocal(it) => it.names.iter().for_each(|name| self.bind(name, Local::Nonlocal)),
            Stmt::Import(_) | Stmt::ImportFrom(_) => {
                for (name, import) in imports(stmt) {
                    self.bind(name, Local::Other);
                    self.imports.push((name, import));
                }
            }
            Stmt::Assign(it) if it.targets.len() == 1 => self.assign(&it.targets[0], &it.value),
            Stmt::AnnAssign(it) => it.value.iter().for_each(|value| self.assign(&it.target, value)),
            // `x += y` keeps a fresh `x` fresh.
            Stmt::AugAssign(it) if it.target.as_name_expr().is_some_and(|name| self.names.contains_key(&*name.id)) => {
                self.visit_expr(&it.value);
            }
            _ => walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        let keyed = super::reflection::keyed_table(expr).map(|table| (table, -1));
        if let (Expr::Name(name), step) = keyed.unwrap_or((expr, 1))
            && name.ctx == ExprContext::Load
        {
            *self.unkeyed_reads.entry(&name.id).or_default() += step;
        }
        self.has_inner_scope |= matches!(
            expr,
            Expr::Lambda(_) | Expr::Generator(_) | Expr::ListComp(_) | Expr::SetComp(_) | Expr::DictComp(_)
        );
        match expr {
            Expr::Name(name) if name.ctx != ExprContext::Load => self.bind(&name.id, Local::Other),
            Expr::Attribute(it) if it.ctx == ExprContext::Store && is_doc(expr) => self.sets_doc = true,
            Expr::Lambda(_) => {}
            _ => walk_expr(self, expr),
        }
    }

    fn visit_comprehension(&mut self, comprehension: &'a ruff_python_ast::Comprehension) {
        comprehension.ifs.iter().for_each(|test| self.visit_expr(test));
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        let ExceptHandler::ExceptHandler(it) = handler;
        it.name.iter().for_each(|name| self.bind(name, Local::Other));
        walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        let name = match pattern {
            Pattern::MatchAs(it) => &it.name,
            Pattern::MatchStar(it) => &it.name,
            Pattern::MatchMapping(it) => &it.rest,
            _ => &None,
        };
        name.iter().for_each(|name| self.bind(name, Local::Other));
        walk_pattern(self, pattern);
    }
}
