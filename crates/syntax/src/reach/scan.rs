//! Finds what one piece of code refers to and writes.

use std::sync::Arc;

use ruff_python_ast::helpers::any_over_expr;
use ruff_python_ast::visitor::{self, Visitor};
use ruff_python_ast::{self as ast, CmpOp, Expr, Parameters, Stmt};
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::{FxHashMap, FxHashSet};

use super::calls::{is_computed_file_name, is_file_name, joined_path, literal, prefix};
use super::scope::{Binding, Scope, imported};
use super::{Code, MethodCall, Path, Reference, Root, Step, Usage, Write, WriteKind, is_private};
use crate::Encoder;

/// How many local aliases are followed to find what a write changes.
const MAX_ALIASES: u8 = 3;

#[derive(Default)]
pub(super) struct Scan<'a> {
    pub code: Code,
    pub scopes: Vec<Scope<'a>>,
    /// The innermost class round the code, which mangles `__private` names.
    class: Option<&'a str>,
    holes: FxHashMap<TextRange, u32>,
    numbers: FxHashMap<Reference, u32>,
    /// Each use of a nested function's name, and where that function is defined.
    inner_names: Vec<(TextRange, TextRange)>,
    /// Paths that a condition looks at.
    pub tested: FxHashSet<Path>,
    testing: bool,
    comparing: bool,
    /// Inside a message for people, where a function's name decides nothing.
    pub reporting: bool,
    /// The kind of a write in the present statement.
    storing: Option<WriteKind>,
    returns_parameter: bool,
}

impl<'a> Scan<'a> {
    pub fn new(class: Option<&'a str>, scope: Option<Scope<'a>>) -> Self {
        Self { class, scopes: scope.into_iter().collect(), ..Self::default() }
    }

    pub fn within_all(scopes: Vec<Scope<'a>>) -> Self {
        Self { scopes, ..Self::default() }
    }

    pub fn finish(mut self, source: &str, encode: impl FnOnce(&mut Encoder)) -> Arc<Code> {
        for write in &mut self.code.writes {
            match write.kind {
                WriteKind::Computed if self.returns_parameter => write.kind = WriteKind::Setter,
                WriteKind::Computed | WriteKind::Reset if self.tested.contains(&write.path) => {
                    write.kind = WriteKind::Memo
                }
                _ => {}
            }
        }
        for names in [&mut self.code.mentions, &mut self.code.file_names] {
            names.sort_unstable();
            names.dedup();
        }
        if !self.code.mentions("__name__") && !self.code.mentions("locals") {
            self.hide_inner_names();
        }
        self.code.dispatches &= !self.returns_parameter;
        let mut encoder = Encoder::with_holes(source, self.holes);
        encode(&mut encoder);
        Arc::new(Code { hash: encoder.finish(), ..self.code })
    }

    /// Nested functions are numbered after the references.
    fn hide_inner_names(&mut self) {
        let mut next = self.code.references.len() as u32;
        for &(used, defined) in &self.inner_names {
            let number = *self.holes.entry(defined).or_insert(next);
            next = next.max(number + 1);
            self.holes.insert(used, number);
        }
    }

    fn private_name(&mut self, name: &ast::Identifier) {
        let (text, names) = (self.mangled(name), &mut self.code.private_names);
        let at = names.iter().position(|known| *known == text).unwrap_or(names.len());
        names.extend((at == names.len()).then_some(text));
        self.holes.insert(name.range, at as u32);
    }

    pub fn mangled(&self, name: &str) -> String {
        match self.class {
            Some(class) if name.starts_with("__") && !name.ends_with("__") => {
                format!("_{}{name}", class.trim_start_matches('_'))
            }
            _ => name.to_owned(),
        }
    }

    /// How the code binds a name, and in which scope; `None` if it comes from outside.
    pub fn binding(&self, name: &str) -> Option<(usize, &Binding<'a>)> {
        let scopes = self.scopes.iter().enumerate().rev().filter(|(_, scope)| !scope.is_class);
        let mut found = scopes.filter_map(|(depth, scope)| Some((depth, scope.names.get(name)?)));
        found.find(|(_, binding)| !matches!(binding, Binding::Nonlocal)).filter(|(_, b)| !matches!(b, Binding::Global))
    }

    fn is_parameter(&self, expr: &Expr) -> bool {
        expr.as_name_expr().is_some_and(|name| matches!(self.binding(&name.id), Some((_, Binding::Parameter))))
    }

    /// The kind of a write that stores `value`.
    pub fn write_kind(&self, value: Option<&Expr>) -> WriteKind {
        match value {
            Some(value) if self.is_parameter(value) => WriteKind::Setter,
            Some(value) if self.uses_locals(value) => WriteKind::Computed,
            _ => WriteKind::Reset,
        }
    }

    pub fn uses_locals(&self, value: &Expr) -> bool {
        any_over_expr(value, |expr: &Expr| expr.as_name_expr().is_some_and(|name| self.binding(&name.id).is_some()))
    }

    /// `expr` as a path from outside the code.
    pub fn path(&self, expr: &Expr) -> Option<Path> {
        let (path, inside) = self.place(expr, None)?;
        (!inside).then_some(path)
    }

    /// The path that `expr` starts with, also from a parameter or through a local alias; and whether it goes on inside.
    pub fn target(&self, expr: &Expr) -> Option<(Path, bool)> {
        self.place(expr, Some(MAX_ALIASES))
    }

    fn place(&self, expr: &Expr, aliases: Option<u8>) -> Option<(Path, bool)> {
        let rooted = |root| Some((Path { root, steps: Vec::new() }, false));
        let then = |base, step: Option<Step>| {
            let (mut path, inside) = self.place(base, aliases)?;
            let inside = inside || step.is_none();
            path.steps.extend(step.filter(|_| !inside));
            Some((path, inside))
        };
        match expr {
            Expr::Name(name) => match (self.binding(&name.id), aliases) {
                (None, _) => rooted(Root::Outer(self.mangled(&name.id))),
                (Some((_, Binding::Import(path))), _) => Some((path.clone(), false)),
                (Some((0, Binding::Parameter)), Some(_)) => rooted(Root::Parameter(name.id.to_string())),
                (Some((_, Binding::Value(value))), Some(left @ 1..)) => self.place(value, Some(left - 1)),
                (Some((_, Binding::Item(over))), Some(left @ 1..)) => {
                    let (mut path, inside) = self.place(over, Some(left - 1))?;
                    path.steps.extend((!inside).then_some(Step::Each));
                    Some((path, inside))
                }
                _ => None,
            },
            Expr::Attribute(attribute) => then(&attribute.value, Some(Step::Attribute(self.mangled(&attribute.attr)))),
            Expr::Subscript(item) => then(&item.value, literal(&item.slice).map(|key| Step::Key(key.to_owned()))),
            Expr::Call(call) if aliases.is_some() => match &*call.func {
                Expr::Attribute(method) if method.attr.as_str() == "setdefault" => then(&method.value, None),
                Expr::Name(name) if name.id == "type" => {
                    then(call.arguments.args.first()?, Some(Step::Attribute("__class__".into())))
                }
                _ => None,
            },
            _ => None,
        }
    }

    pub fn add(&mut self, path: Path, usage: Usage) -> u32 {
        *self.numbers.entry(Reference { path, usage }).or_insert_with_key(|reference| {
            self.code.references.push(reference.clone());
            self.code.references.len() as u32 - 1
        })
    }

    /// Visits `expr`, which is put to this use.
    pub fn refer(&mut self, expr: &'a Expr, usage: Usage) {
        let Some(path) = self.path(expr) else { return self.visit_parts(expr) };
        if path.steps.first().is_some_and(|step| step.name() == "modules") {
            self.loaded_module(&path);
        }
        path.steps.iter().for_each(|step| self.mention(step.name()));
        let number = self.add(path, usage);
        self.holes.insert(expr.range(), number);
    }

    /// `sys.modules["name"]`, or else `sys.modules[__name__]`.
    fn loaded_module(&mut self, path: &Path) {
        let root = match path.steps.get(1) {
            _ if path.outer_name() != Some("sys") => return,
            Some(Step::Key(module)) => Root::Import { module: module.clone(), level: 0 },
            _ => Root::OwnModule,
        };
        self.add(Path { root, steps: Vec::new() }, Usage::Whole);
    }

    pub fn mention(&mut self, name: &str) {
        if !(self.reporting && name.starts_with("__")) {
            self.code.mentions.push(self.mangled(name));
        }
    }

    pub fn method_call(&mut self, receiver: &Expr, name: &str) {
        let call =
            self.target(receiver).map(|(receiver, inside)| MethodCall { receiver, inside, name: self.mangled(name) });
        self.code.method_calls.extend(call);
    }

    /// Notes that the object that `expr` gives is changed.
    pub fn change(&mut self, expr: &Expr, kind: WriteKind) {
        self.note_getter(expr);
        self.code.writes.extend(self.target(expr).map(|(path, _)| Write { path, inside: true, kind }));
    }

    fn note_getter(&mut self, changed: &Expr) {
        match changed {
            Expr::Attribute(it) => self.note_getter(&it.value),
            Expr::Subscript(it) => self.note_getter(&it.value),
            Expr::Call(call) => self.code.getters.extend(self.path(&call.func)),
            _ => {}
        }
    }

    fn store(&mut self, target: &'a Expr) {
        self.note_getter(target);
        if let Expr::Name(name) = target
            && (self.binding(&name.id).is_some() || self.scopes.last().is_some_and(|scope| scope.is_class))
        {
            return;
        }
        if let Expr::Subscript(item) = target {
            self.method_call(&item.value, "__setitem__");
        }
        let kind = self.storing.unwrap_or(WriteKind::Reset);
        self.code.writes.extend(self.target(target).map(|(path, inside)| Write { path, inside, kind }));
        match target {
            Expr::Subscript(item) if self.path(target).is_none() => {
                self.refer(&item.value, Usage::Fill);
                self.visit_expr(&item.slice);
            }
            _ => self.refer(target, Usage::Rebind),
        }
    }

    /// Visits an expression that is no path.
    fn visit_parts(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(name) if let Some((_, &Binding::Function(defined))) = self.binding(&name.id) => {
                self.inner_names.push((name.range, defined));
            }
            Expr::Attribute(attribute) => {
                if is_private(&attribute.attr) {
                    self.private_name(&attribute.attr);
                }
                self.mention(&attribute.attr);
                self.visit_expr(&attribute.value);
            }
            Expr::Subscript(item) => {
                self.look_in(&item.value, &item.slice);
                self.visit_expr(&item.slice);
            }
            Expr::Compare(ast::ExprCompare { left, ops, comparators, .. })
                if let [CmpOp::In | CmpOp::NotIn] = **ops =>
            {
                self.visit_expr(left);
                self.look_in(&comparators[0], left);
            }
            Expr::Compare(it) => {
                for side in [&*it.left].into_iter().chain(&it.comparators) {
                    self.with_flag(|scan| &mut scan.comparing, side.is_literal_expr(), |scan| scan.visit_expr(side));
                }
            }
            Expr::Call(call) => self.call(call, false),
            Expr::StringLiteral(text) => self.string(text.value.to_str()),
            Expr::BinOp(_) | Expr::FString(_) => {
                self.code.file_names.extend(joined_path(expr));
                self.code
                    .strings
                    .extend(Some(prefix(expr)).filter(|it| it.ends_with('_') && !self.reporting).map(|it| it + "*"));
                self.code.finds_files |= is_computed_file_name(expr) && !self.reporting;
                visitor::walk_expr(self, expr);
            }
            Expr::Lambda(lambda) => {
                let mut scope = Scope::new(lambda.parameters.as_deref(), &[]);
                scope.visit_expr(&lambda.body);
                lambda.parameters.iter().for_each(|parameters| self.visit_parameters(parameters));
                self.within(scope, |scan| scan.visit_expr(&lambda.body));
            }
            Expr::ListComp(ast::ExprListComp { generators, .. })
            | Expr::SetComp(ast::ExprSetComp { generators, .. })
            | Expr::DictComp(ast::ExprDictComp { generators, .. })
            | Expr::Generator(ast::ExprGenerator { generators, .. }) => self.comprehension(expr, generators),
            _ => visitor::walk_expr(self, expr),
        }
    }

    /// Visits `table`, in which `key` is looked up.
    pub fn look_in(&mut self, table: &'a Expr, key: &Expr) {
        if self.testing {
            self.tested.extend(self.target(table).map(|(path, _)| path));
        }
        match (table, literal(key)) {
            (Expr::Call(call), _) if call.func.as_name_expr().is_some_and(|name| name.id == "globals") => {
                self.add(Path { root: Root::OwnModule, steps: Vec::new() }, Usage::Prefix(prefix(key)));
            }
            (_, Some(key)) => self.refer(table, Usage::Key(key.to_owned())),
            (_, None) => self.refer(table, Usage::Lookup),
        }
    }

    fn string(&mut self, text: &str) {
        self.code.strings.extend((text.len() < 256 && !self.reporting && !self.comparing).then(|| text.to_owned()));
        if is_file_name(text) {
            self.code.finds_files |= text.contains(['%', '{']) && !self.reporting;
            self.code.file_names.push(text.to_owned());
        } else if text.len() < 64 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            self.mention(text);
        }
    }

    fn within(&mut self, scope: Scope<'a>, visit: impl FnOnce(&mut Self)) {
        self.scopes.push(scope);
        visit(self);
        self.scopes.pop();
    }

    /// The first iterable is evaluated outside the comprehension's scope.
    fn comprehension(&mut self, expr: &'a Expr, clauses: &'a [ast::Comprehension]) {
        let mut scope = Scope::default();
        clauses.iter().for_each(|clause| scope.bind_loop(&clause.target, &clause.iter));
        clauses.iter().take(1).for_each(|clause| self.visit_expr(&clause.iter));
        self.within(scope, |scan| {
            clauses.iter().skip(1).for_each(|clause| scan.visit_expr(&clause.iter));
            visitor::walk_expr(scan, expr);
        });
    }

    fn nested_function(&mut self, function: &'a ast::StmtFunctionDef) {
        function.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
        self.visit_parameters(&function.parameters);
        function.returns.iter().for_each(|returns| self.visit_expr(returns));
        let parameters: &Parameters = &function.parameters;
        self.within(Scope::new(Some(parameters), &function.body), |scan| scan.visit_body(&function.body));
    }

    fn nested_class(&mut self, class: &'a ast::StmtClassDef) {
        class.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
        class.arguments.iter().for_each(|arguments| self.visit_arguments(arguments));
        self.within(Scope { is_class: true, ..Scope::default() }, |scan| scan.visit_body(&class.body));
    }

    /// An import is left out of the hash when each use of what it binds is a reference.
    fn import(&mut self, stmt: &'a Stmt) {
        let mut understood = true;
        for (name, path) in imported(stmt) {
            match self.binding(name) {
                Some((_, Binding::Import(_))) => continue,
                Some(_) => {}
                None => {
                    let path = Path { root: Root::Outer(name.to_owned()), steps: Vec::new() };
                    self.code.writes.push(Write { path, inside: false, kind: WriteKind::Memo });
                }
            }
            understood = false;
            self.add(path, Usage::Whole);
        }
        if understood {
            self.holes.insert(stmt.range(), 0);
        }
    }

    /// Refers to what the code imports and never uses: it is imported for its effect.
    pub fn unused_imports(&mut self, body: &'a [Stmt]) {
        for (_, path) in body.iter().flat_map(imported) {
            let used = |other: &Reference| other.path.root == path.root && other.path.steps.starts_with(&path.steps);
            if !self.code.references.iter().any(used) {
                self.add(path, Usage::Whole);
            }
        }
    }

    fn with_flag(&mut self, flag: fn(&mut Self) -> &mut bool, on: bool, visit: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(flag(self), on);
        visit(self);
        *flag(self) = before;
    }
}

impl<'a> Visitor<'a> for Scan<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        self.storing = match stmt {
            Stmt::Assign(assign) => Some(self.write_kind(Some(&assign.value))),
            Stmt::AugAssign(assign) if assign.value.is_number_literal_expr() => Some(WriteKind::Memo),
            Stmt::AugAssign(assign) => Some(self.write_kind(Some(&assign.value))),
            Stmt::AnnAssign(assign) => Some(self.write_kind(assign.value.as_deref())),
            _ => None,
        };
        match stmt {
            Stmt::FunctionDef(function) => self.nested_function(function),
            Stmt::ClassDef(class) => self.nested_class(class),
            Stmt::Import(_) | Stmt::ImportFrom(_) => self.import(stmt),
            Stmt::Global(_) => _ = self.holes.insert(stmt.range(), 0),
            Stmt::Expr(statement) if let Expr::Call(call) = &*statement.value => self.call(call, true),
            Stmt::Expr(statement) if statement.value.is_string_literal_expr() => {}
            Stmt::Raise(_) => self.with_flag(|scan| &mut scan.reporting, true, |scan| visitor::walk_stmt(scan, stmt)),
            Stmt::If(branches) => {
                let is_check = matches!(branches.body[..], [Stmt::Raise(_)]);
                self.with_flag(|scan| &mut scan.testing, !is_check, |scan| scan.visit_expr(&branches.test));
                self.visit_body(&branches.body);
                branches.elif_else_clauses.iter().for_each(|clause| self.visit_elif_else_clause(clause));
            }
            Stmt::Try(_) => self.with_flag(|scan| &mut scan.testing, true, |scan| visitor::walk_stmt(scan, stmt)),
            Stmt::Return(ast::StmtReturn { value: Some(value), .. }) => {
                self.returns_parameter |= self.is_parameter(value);
                self.visit_expr(value);
            }
            _ => visitor::walk_stmt(self, stmt),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(ast::ExprName { ctx, .. })
            | Expr::Attribute(ast::ExprAttribute { ctx, .. })
            | Expr::Subscript(ast::ExprSubscript { ctx, .. }) => {
                if !ctx.is_load() {
                    return self.store(expr);
                }
                if self.testing {
                    self.tested.extend(self.target(expr).map(|(path, _)| path));
                }
                self.refer(expr, Usage::Whole);
            }
            _ => self.visit_parts(expr),
        }
    }

    fn visit_comprehension(&mut self, clause: &'a ast::Comprehension) {
        clause.ifs.iter().for_each(|test| self.visit_expr(test));
    }
}
