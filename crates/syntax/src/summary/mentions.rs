//! Walks statements and expressions, and notes how each name in them is used.

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{
    BytesLiteral, Comprehension, Decorator, DictItem, Expr, ExprCall, ExprContext, InterpolatedStringElement,
    Parameters, PatternKeyword, Stmt, StmtClassDef, StmtFunctionDef, StringLiteral,
};

use super::changes::AMENDING;
use super::locals::{Local, Locals, is_doc, last_name, literal, root_name};
use super::reader::{Reader, Scope};
use super::{Acts, Flags, Sym, Use, is_reading_method, words};

/// The argument that a builtin calls in its turn.
fn callback(call: &ExprCall) -> Option<&Expr> {
    match last_name(&call.func)? {
        "map" | "filter" | "reduce" if !call.func.is_attribute_expr() => call.arguments.args.first(),
        "sorted" | "sort" | "min" | "max" => call.arguments.find_keyword("key").map(|key| &key.value),
        "sub" | "subn" => call.arguments.args.get(usize::from(root_name(&call.func) == Some("re"))),
        _ => None,
    }
}

/// `"_" + name`, `f"_{name}"`, `"_%s"` or `"_{}"`.
fn builds_private_name(expr: &Expr) -> bool {
    match expr {
        Expr::BinOp(it) => literal(&it.left) == Some("_"),
        Expr::FString(it) => {
            it.value.elements().next().and_then(|first| first.as_literal()).is_some_and(|first| &*first.value == "_")
        }
        _ => literal(expr).is_some_and(|text| text.starts_with("_%") || text.starts_with("_{")),
    }
}

impl<'a> Reader<'a, '_> {
    pub fn decorators(&mut self, decorators: &'a [Decorator]) {
        decorators.iter().for_each(|decorator| self.visit_decorator(decorator));
    }

    pub fn defaults(&mut self, parameters: &'a Parameters) {
        parameters.iter().filter_map(|parameter| parameter.default()).for_each(|default| self.visit_expr(default));
    }

    pub fn annotations(&mut self, function: &'a StmtFunctionDef) {
        let annotations = function.parameters.iter().filter_map(|parameter| parameter.annotation());
        annotations.chain(function.returns.as_deref()).for_each(|annotation| self.visit_expr(annotation));
    }

    pub fn class_header(&mut self, class: &'a StmtClassDef) {
        self.decorators(&class.decorator_list);
        for mut base in class.bases() {
            while let Expr::Subscript(generic) = base {
                self.visit_expr(&generic.slice);
                base = &generic.value;
            }
            self.used_or_effect(base, Use::Base);
        }
        for keyword in class.keywords() {
            match keyword.arg.as_deref() {
                Some("metaclass") => self.used_or_effect(&keyword.value, Use::Metaclass),
                _ => self.visit_expr(&keyword.value),
            }
        }
    }

    fn comprehension(&mut self, generators: &'a [Comprehension], parts: [Option<&'a Expr>; 2]) {
        // The first iterable is evaluated outside the comprehension's scope.
        generators.iter().take(1).for_each(|first| self.visit_expr(&first.iter));
        let locals = Locals::of_targets(generators.iter().map(|generator| &generator.target));
        self.scopes.push(Scope { locals, depth: self.depth, first_import: 0 });
        let later = generators.iter().skip(1).map(|generator| &generator.iter);
        let tests = generators.iter().flat_map(|generator| &generator.ifs);
        later.chain(tests).chain(parts.into_iter().flatten()).for_each(|expr| self.visit_expr(expr));
        self.scopes.pop();
    }

    fn call(&mut self, call: &'a ExprCall, usage: Use) {
        if self.reflective_call(call) {
            return;
        }
        if let Expr::Attribute(method) = &*call.func
            && !is_reading_method(Sym::of(&method.attr))
            && (AMENDING.contains(&method.attr.as_str()) || !self.is_imported(&method.value))
        {
            self.may_keep_state(&method.value);
        }
        match &*call.func {
            Expr::Call(factory) if usage == Use::Call => self.call(factory, Use::Factory),
            Expr::Attribute(it) if AMENDING.contains(&it.attr.as_str()) && self.amend(&it.value, &[Local::Fresh]) => {}
            callee => self.used_or_effect(callee, usage),
        }
        self.changed_arguments(call);
        if matches!(last_name(&call.func), Some("format" | "join")) {
            self.code.flags |= Flags::BUILDS_STRINGS;
        }
        let tests = self.is_builtin(&call.func, &["isinstance", "issubclass", "callable", "id"]);
        let shows_help = super::reflection::shows_help(call);
        self.with_idle_doc(shows_help, |reader| {
            let values = call.arguments.keywords.iter().map(|keyword| &keyword.value);
            for argument in call.arguments.args.iter().chain(values) {
                match callback(call) {
                    Some(callback) if std::ptr::eq(callback, argument) => reader.called_back(argument),
                    _ if call
                        .arguments
                        .find_keyword("default_factory")
                        .is_some_and(|it| std::ptr::eq(&it.value, argument)) =>
                    {
                        reader.nested(Locals::default(), |reader| reader.called_back(argument));
                    }
                    _ if tests => reader.tested(argument),
                    _ => reader.visit_expr(argument),
                }
            }
        });
    }

    fn called_back(&mut self, callback: &'a Expr) {
        match callback {
            // Such as the text that `re.sub` is given in place of a function.
            Expr::Name(name) if self.kind_of(&name.id) == Some(Local::Fresh) => self.visit_expr(callback),
            Expr::Name(_) | Expr::Attribute(_) => self.used_or_effect(callback, Use::Call),
            Expr::Call(factory) => self.call(factory, Use::Factory),
            Expr::Lambda(it) => {
                it.parameters.iter().for_each(|parameters| self.defaults(parameters));
                self.scoped(Locals::of(it.parameters.as_deref(), &[]), |reader| reader.visit_expr(&it.body));
            }
            _ => self.visit_expr(callback),
        }
    }

    fn tested(&mut self, expr: &'a Expr) {
        match expr {
            Expr::Name(_) | Expr::Attribute(_) => {
                self.with_idle_doc(true, |reader| _ = reader.used(expr, None, Use::Test))
            }
            Expr::UnaryOp(it) => self.tested(&it.operand),
            Expr::BoolOp(it) => it.values.iter().for_each(|value| self.tested(value)),
            _ => self.visit_expr(expr),
        }
    }

    fn message(&mut self, expr: Option<&'a Expr>) {
        let outer = std::mem::replace(&mut self.in_message, true);
        expr.into_iter().for_each(|expr| self.visit_expr(expr));
        self.in_message = outer;
        if !self.in_function() {
            self.act(Acts::EFFECT);
        }
    }

    fn assign(&mut self, targets: &'a [Expr], value: Option<&'a Expr>) {
        if let ([Expr::Attribute(target)], Some(doc)) = (targets, value)
            && target.attr.starts_with('_')
            && !target.attr.ends_with('_')
            && doc
                .as_attribute_expr()
                .is_some_and(|it| it.attr.as_str() == "__doc__" && self.local(&it.value).is_some())
        {
            self.code.kept_docs.push(Sym::of(&target.attr));
            return self.store_into(&target.value, None);
        }
        // `names = f.__globals__`, then only `names["__all__"]`: the keys are words, which is mention enough.
        if let ([Expr::Name(target)], Some(owner)) = (targets, value.and_then(super::reflection::namespace_owner))
            && self
                .scopes
                .last()
                .is_some_and(|it| !it.locals.has_inner_scope && it.locals.unkeyed_reads.get(&*target.id) == Some(&0))
        {
            self.has_namespace = true;
            return self.visit_expr(owner);
        }
        value.into_iter().for_each(|value| self.bound_value(value));
        let becomes_doc = |target: &Expr| {
            let scope = self.scopes.last().map_or(self.module, |scope| &scope.locals);
            is_doc(target) || target.as_name_expr().is_some_and(|name| scope.become_docs.contains(&*name.id))
        };
        self.with_idle_doc(targets.iter().all(becomes_doc), |reader| {
            value.into_iter().for_each(|value| reader.visit_expr(value))
        });
        targets.iter().for_each(|target| self.visit_expr(target));
    }

    fn text(&mut self, text: &str) {
        // A decorator that exports a function has an effect, so what it adds to `__all__` counts anyway.
        let exports = self.has_namespace && text == "__all__";
        if !self.in_message && !exports {
            self.code.words.extend(words(text).map(Sym::of));
        }
    }
}

impl<'a> Visitor<'a> for Reader<'a, '_> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            // Outside functions, these are items of their own.
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) | Stmt::Import(_) | Stmt::ImportFrom(_) if !self.is_body => {}
            Stmt::FunctionDef(function) => {
                self.decorators(&function.decorator_list);
                self.defaults(&function.parameters);
                if !function.decorator_list.is_empty() {
                    self.annotations(function);
                }
                self.nested(Locals::of(Some(&function.parameters), &function.body), |reader| {
                    reader
                        .with_idle_doc(function.name.as_str() == "__doc__", |reader| reader.visit_body(&function.body));
                });
            }
            Stmt::ClassDef(class) => {
                self.class_header(class);
                // Its bases list it among their subclasses.
                if !class.bases().is_empty() {
                    self.act(Acts::EFFECT);
                }
                // Its names hide nothing from its methods, so all count as those of the scopes around it.
                self.scoped(Locals::imported_by(&class.body), |reader| {
                    reader.visit_body(&class.body);
                    class
                        .body
                        .iter()
                        .filter_map(Stmt::as_ann_assign_stmt)
                        .for_each(|field| reader.visit_expr(&field.annotation));
                });
            }
            Stmt::Import(_) | Stmt::ImportFrom(_) => self.act(Acts::EFFECT),
            Stmt::Expr(it) if it.value.is_string_literal_expr() => {}
            Stmt::Expr(it) if !self.in_function() => self.bare_expression(&it.value),
            Stmt::Raise(it) => [&it.exc, &it.cause].into_iter().for_each(|part| self.message(part.as_deref())),
            Stmt::Assert(it) => {
                self.visit_expr(&it.test);
                self.message(it.msg.as_deref());
            }
            Stmt::Assign(it) => self.assign(&it.targets, Some(&it.value)),
            Stmt::AnnAssign(it) => {
                self.assign(std::slice::from_ref(&it.target), it.value.as_deref());
                if self.in_class.is_some() && !self.is_body {
                    // Deferred, as far as order goes: it may well be a string.
                    self.nested(Locals::default(), |reader| reader.visit_expr(&it.annotation));
                }
            }
            Stmt::AugAssign(it) => {
                self.augmented(it);
                self.assign(std::slice::from_ref(&it.target), Some(&it.value));
            }
            Stmt::If(it) => {
                self.tested(&it.test);
                self.visit_body(&it.body);
                it.elif_else_clauses.iter().for_each(|clause| self.visit_elif_else_clause(clause));
            }
            Stmt::With(_) => {
                self.act(Acts::EFFECT);
                walk_stmt(self, stmt);
            }
            Stmt::Return(it) => {
                let nested = it
                    .value
                    .as_deref()
                    .is_some_and(|value| value.is_lambda_expr() || self.local(value) == Some(Local::Defined));
                self.returns_other |= self.depth == 0 && !nested;
                walk_stmt(self, stmt);
                let plain = it
                    .value
                    .as_deref()
                    .is_some_and(|value| matches!(value, Expr::Name(_) | Expr::Subscript(_) | Expr::Call(_)));
                if plain && self.code.flags.contains(Flags::ANY_MODULE) {
                    self.code.flags |= Flags::RETURNS_MODULE;
                }
            }
            _ => walk_stmt(self, stmt),
        }
    }

    fn visit_decorator(&mut self, decorator: &'a Decorator) {
        match &decorator.expression {
            Expr::Call(call) => self.call(call, Use::Factory),
            expr => self.used_or_effect(expr, Use::Decorate),
        }
    }

    fn visit_expr(&mut self, expr: &'a Expr) {
        if self.literal_lookup(expr) {
            return;
        }
        match expr {
            Expr::Name(name) if name.ctx != ExprContext::Load => {
                let declared = self.scopes.last().and_then(|scope| scope.locals.names.get(&*name.id));
                if matches!(declared, Some(Local::Global | Local::Nonlocal)) {
                    self.code.flags |= Flags::KEEPS_STATE;
                    self.act(Acts::EFFECT);
                    self.used(expr, None, Use::Set);
                }
            }
            Expr::Attribute(it) if it.ctx != ExprContext::Load => self.store_into(&it.value, Some(&it.attr)),
            Expr::Subscript(it) if it.ctx != ExprContext::Load => {
                self.store_into(&it.value, None);
                self.visit_expr(&it.slice);
            }
            Expr::Name(_) | Expr::Attribute(_) => _ = self.used(expr, None, Use::Read),
            Expr::Call(call) => self.call(call, Use::Call),
            Expr::Compare(it) if it.comparators.iter().all(Expr::is_none_literal_expr) => self.tested(&it.left),
            Expr::Lambda(it) => {
                it.parameters.iter().for_each(|parameters| self.defaults(parameters));
                self.nested(Locals::of(it.parameters.as_deref(), &[]), |reader| reader.visit_expr(&it.body));
            }
            Expr::Dict(it) => {
                for DictItem { key, value } in &it.items {
                    key.iter().for_each(|key| self.visit_expr(key));
                    self.with_idle_doc(key.as_ref().and_then(literal) == Some("__doc__"), |reader| {
                        reader.visit_expr(value)
                    });
                }
            }
            Expr::ListComp(it) => self.comprehension(&it.generators, [Some(&it.elt), None]),
            Expr::SetComp(it) => self.comprehension(&it.generators, [Some(&it.elt), None]),
            Expr::Generator(it) => self.comprehension(&it.generators, [Some(&it.elt), None]),
            Expr::DictComp(it) => self.comprehension(&it.generators, [it.key.as_deref(), Some(&it.value)]),
            _ => {
                match expr {
                    Expr::Yield(_) | Expr::YieldFrom(_) if self.depth == 0 => self.code.flags |= Flags::YIELDS,
                    Expr::FString(_) => self.code.flags |= Flags::BUILDS_STRINGS,
                    Expr::BinOp(it) if it.left.is_string_literal_expr() || it.right.is_string_literal_expr() => {
                        self.code.flags |= Flags::BUILDS_STRINGS;
                    }
                    _ => {}
                }
                if builds_private_name(expr) {
                    self.code.flags |= Flags::BUILDS_PRIVATE;
                }
                walk_expr(self, expr);
            }
        }
    }

    fn visit_pattern_keyword(&mut self, keyword: &'a PatternKeyword) {
        self.code.attributes.push(Sym::of(&keyword.attr));
        self.visit_pattern(&keyword.pattern);
    }

    fn visit_string_literal(&mut self, string: &'a StringLiteral) {
        self.text(&string.value);
    }

    fn visit_bytes_literal(&mut self, bytes: &'a BytesLiteral) {
        self.text(&String::from_utf8_lossy(&bytes.value));
    }

    fn visit_interpolated_string_element(&mut self, element: &'a InterpolatedStringElement) {
        match element {
            InterpolatedStringElement::Literal(literal) => self.text(&literal.value),
            _ => ruff_python_ast::visitor::walk_interpolated_string_element(self, element),
        }
    }
}
