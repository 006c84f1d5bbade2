//! Reads one function or statement into [`Code`].

use ruff_python_ast::visitor::{Visitor, walk_expr, walk_stmt};
use ruff_python_ast::{
    BytesLiteral, Comprehension, Decorator, Expr, ExprCall, ExprContext, InterpolatedStringElement, Parameters, Stmt,
    StmtClassDef, StmtFunctionDef, StringLiteral,
};
use smallvec::SmallVec;

use super::locals::{Local, Locals, is_doc, last_name, root_name};
use super::{Acts, Code, Flags, Mention, Root, Sym, Use, is_reading_method, words};

/// Methods that change only the list, dict or set that they are called on.
const AMENDING: [&str; 10] =
    ["add", "append", "discard", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"];

struct Scope<'a> {
    locals: Locals<'a>,
    depth: u8,
    /// Where its imports start in the code's list.
    first_import: u32,
}

pub struct Reader<'a, 'm> {
    module: &'m Locals<'a>,
    scopes: Vec<Scope<'a>>,
    pub(super) code: Code,
    pub(super) depth: u8,
    /// The names bound so far in the class body that holds the code.
    in_class: Option<&'m [Sym]>,
    /// It is a function's body, not a statement or a header.
    is_body: bool,
    /// Strings here are messages, and name nothing.
    in_message: bool,
    /// A docstring read here is only copied, tested or shown as help.
    pub(super) doc_is_idle: bool,
    returns_other: bool,
    /// For a statement: the module's containers and definitions that it changes in place.
    pub amended: Vec<&'a str>,
    /// For a statement: the global names that it reads at once.
    pub read_now: Vec<&'a str>,
}

impl<'a, 'm> Reader<'a, 'm> {
    pub fn new(module: &'m Locals<'a>, in_class: Option<&'m [Sym]>) -> Self {
        Self {
            module,
            scopes: Vec::new(),
            code: Code::default(),
            depth: 0,
            in_class,
            is_body: false,
            in_message: false,
            doc_is_idle: false,
            returns_other: false,
            amended: Vec::new(),
            read_now: Vec::new(),
        }
    }

    pub fn body(mut self, function: &'a StmtFunctionDef) -> Code {
        self.is_body = true;
        self.scoped(Locals::of(Some(&function.parameters), &function.body), |reader| reader.visit_body(&function.body));
        self.code.flags.set(Flags::RETURNS_NESTED, !self.returns_other);
        self.finish()
    }

    pub fn finish(mut self) -> Code {
        for names in [&mut self.code.attributes, &mut self.code.words] {
            names.sort_unstable();
            names.dedup();
        }
        self.code.mentions.sort_unstable();
        self.code.mentions.dedup();
        self.code
    }

    pub fn function_header(&mut self, function: &'a StmtFunctionDef) {
        function.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
        self.defaults(&function.parameters);
    }

    pub fn annotations(&mut self, function: &'a StmtFunctionDef) {
        let annotations = function.parameters.iter().filter_map(|parameter| parameter.annotation());
        annotations.chain(function.returns.as_deref()).for_each(|annotation| self.visit_expr(annotation));
    }

    pub fn class_header(&mut self, class: &'a StmtClassDef) {
        class.decorator_list.iter().for_each(|decorator| self.visit_decorator(decorator));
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

    pub(super) fn act(&mut self, acts: Acts) {
        if let Some(known) = self.code.acts.get_mut(usize::from(self.depth)) {
            *known |= acts;
        }
    }

    pub(super) fn in_function(&self) -> bool {
        self.depth > 0 || self.is_body
    }

    fn defaults(&mut self, parameters: &'a Parameters) {
        parameters.iter().filter_map(|parameter| parameter.default()).for_each(|default| self.visit_expr(default));
    }

    fn scoped(&mut self, locals: Locals<'a>, read: impl FnOnce(&mut Self)) {
        let first_import = self.code.imports.len() as u32;
        self.code.imports.extend(locals.imports.iter().map(|(_, import)| import.clone()));
        self.scopes.push(Scope { locals, depth: self.depth, first_import });
        read(self);
        self.scopes.pop();
    }

    fn nested(&mut self, locals: Locals<'a>, read: impl FnOnce(&mut Self)) {
        let outer = self.depth;
        self.depth = outer.saturating_add(1);
        self.scoped(locals, read);
        self.depth = outer;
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

    /// The scope that binds `name`, and how. `None` for a global.
    fn lookup(&self, name: &str) -> Option<(usize, Local)> {
        let mut found =
            self.scopes.iter().enumerate().rev().filter_map(|(at, scope)| Some((at, *scope.locals.names.get(name)?)));
        found.find(|(_, kind)| *kind != Local::Nonlocal).filter(|(_, kind)| *kind != Local::Global)
    }

    /// How the function being read binds `expr`, if it is a name of its own.
    pub(super) fn local(&self, expr: &Expr) -> Option<Local> {
        let (at, kind) = self.lookup(&expr.as_name_expr()?.id)?;
        (self.scopes[at].depth == self.depth).then_some(kind)
    }

    pub(super) fn is_builtin(&self, expr: &Expr, names: &[&str]) -> bool {
        expr.as_name_expr().is_some_and(|name| names.contains(&&*name.id) && self.lookup(&name.id).is_none())
    }

    fn roots(&mut self, expr: &'a Expr) -> SmallVec<[Root; 2]> {
        let own = |reader: &Self, expr: &Expr| {
            let first = expr.as_name_expr().and_then(|name| reader.lookup(&name.id)) == Some((0, Local::First));
            first && reader.in_class.is_some() && reader.is_body
        };
        match expr {
            _ if own(self, expr) => [Root::Own].into_iter().collect(),
            Expr::Name(name) => match self.lookup(&name.id) {
                Some((at, _)) => {
                    let scope = &self.scopes[at];
                    let imports = (0..).zip(&scope.locals.imports).filter(|(_, (bound, _))| *bound == name.id);
                    imports.map(|(at, _)| Root::Imported(scope.first_import + at)).collect()
                }
                None => {
                    if self.depth == 0 && !self.is_body {
                        self.read_now.push(&name.id);
                    }
                    [Root::Global(Sym::of(&name.id))].into_iter().collect()
                }
            },
            Expr::Call(call) if self.is_builtin(&call.func, &["super"]) && self.in_class.is_some() => {
                [Root::Super].into_iter().collect()
            }
            Expr::Call(call)
                if self.is_builtin(&call.func, &["type"])
                    && matches!(&*call.arguments.args, [only] if own(self, only)) =>
            {
                [Root::Own].into_iter().collect()
            }
            _ => {
                self.visit_expr(expr);
                SmallVec::new()
            }
        }
    }

    /// Notes `expr`, followed by `attribute`. Whether it is a dotted name that can be resolved.
    pub(super) fn used(&mut self, expr: &'a Expr, attribute: Option<&str>, usage: Use) -> bool {
        let mut names: SmallVec<[&str; 4]> = attribute.into_iter().collect();
        let mut base = expr;
        while let Expr::Attribute(inner) = base {
            names.push(&inner.attr);
            base = &inner.value;
        }
        names.reverse();
        self.code.attributes.extend(names.iter().map(|name| Sym::of(name)));
        if self.doc_is_idle && is_doc(base) && base.is_name_expr() {
            return true;
        }
        let roots = self.roots(base);
        let (kept, usage) = self.special_attributes(base, &names, !roots.is_empty(), usage);
        let path: SmallVec<[Sym; 4]> = names[..kept].iter().map(|name| Sym::of(name)).collect();
        self.code.mentions.extend(roots.iter().map(|&root| Mention {
            root,
            path: path.clone(),
            usage,
            depth: self.depth,
        }));
        !roots.is_empty()
    }

    fn used_or_effect(&mut self, expr: &'a Expr, usage: Use) {
        let shadowed = |names: &[Sym]| expr.as_name_expr().is_some_and(|name| names.contains(&Sym::of(&name.id)));
        if !self.used(expr, None, usage) || !self.is_body && self.in_class.is_some_and(shadowed) {
            self.unnamed_call(expr);
        }
    }

    fn unnamed_call(&mut self, callee: &'a Expr) {
        match callee {
            Expr::Attribute(it) if is_reading_method(Sym::of(&it.attr)) => {}
            Expr::Attribute(it)
                if self.local(&it.value) == Some(Local::Fresh) && AMENDING.contains(&it.attr.as_str()) => {}
            _ if self.local(callee) == Some(Local::Defined) && self.depth == 0 => self.act(Acts::CALLS_NESTED),
            _ => self.act(Acts::EFFECT),
        }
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
        if matches!(last_name(&call.func), Some("format" | "join")) {
            self.code.flags |= Flags::BUILDS_STRINGS;
        }
        let tests = self.is_builtin(&call.func, &["isinstance", "issubclass", "callable", "id"]);
        let shows_help = last_name(&call.func).is_some_and(super::reflection::shows_help);
        self.with_idle_doc(shows_help, |reader| {
            for argument in &call.arguments.args {
                if tests { reader.tested(argument) } else { reader.visit_expr(argument) }
            }
            call.arguments.keywords.iter().for_each(|keyword| reader.visit_expr(&keyword.value));
        });
    }

    pub(super) fn with_idle_doc(&mut self, idle: bool, read: impl FnOnce(&mut Self)) {
        let outer = self.doc_is_idle;
        self.doc_is_idle |= idle;
        read(self);
        self.doc_is_idle = outer;
    }

    /// At module level, changing a container or definition of this file is one more binding of its name.
    fn amend(&mut self, owner: &'a Expr, kinds: &[Local]) -> bool {
        let Expr::Name(name) = owner else { return false };
        let at_top = self.depth == 0 && !self.is_body && self.in_class.is_none() && self.lookup(&name.id).is_none();
        let own = at_top && self.module.names.get(&*name.id).is_some_and(|kind| kinds.contains(kind));
        if own {
            self.amended.push(&name.id);
            self.used(owner, None, Use::Read);
        }
        own
    }

    fn is_imported(&self, expr: &Expr) -> bool {
        root_name(expr).is_some_and(|root| self.module.imports.iter().any(|(name, _)| *name == root))
    }

    /// `owner` may be changed. That lasts if it is a global, a class or a variable of an enclosing function.
    fn may_keep_state(&mut self, owner: &Expr) {
        if root_name(owner).is_some_and(|root| {
            root == "cls" || self.lookup(root).is_none_or(|(at, _)| self.scopes[at].depth < self.depth)
        }) {
            self.code.flags |= Flags::KEEPS_STATE;
        }
    }

    /// An attribute or item of `owner` is set or deleted.
    pub(super) fn store_into(&mut self, owner: &'a Expr, attribute: Option<&str>) {
        if self.amend(owner, &[Local::Fresh, Local::Defined]) {
            return;
        }
        self.may_keep_state(owner);
        match self.local(owner) {
            Some(Local::Fresh | Local::Defined) => {}
            Some(Local::First) => self.act(Acts::SETS_FIRST),
            _ => self.act(Acts::EFFECT),
        }
        self.with_idle_doc(true, |reader| _ = reader.used(owner, attribute, Use::Test));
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
        if !self.in_message {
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
                self.function_header(function);
                if !function.decorator_list.is_empty() {
                    self.annotations(function);
                }
                self.nested(Locals::of(Some(&function.parameters), &function.body), |reader| {
                    reader.visit_body(&function.body)
                });
            }
            Stmt::ClassDef(class) => {
                self.class_header(class);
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
                if it.target.is_name_expr() && !self.amend(&it.target, &[Local::Fresh]) {
                    // `x += y` changes in place whatever `x` stands for.
                    let harmless = self.local(&it.target) == Some(Local::Fresh) || it.value.is_literal_expr();
                    self.act(if harmless { Acts::empty() } else { Acts::EFFECT });
                    self.used(&it.target, None, Use::Read);
                }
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
                walk_expr(self, expr);
            }
        }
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
