//! The state of reading one function or statement into [`Code`]: its scopes, and what a dotted name starts from.

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Expr, StmtFunctionDef};
use smallvec::SmallVec;

use super::locals::{Local, Locals, is_doc};
use super::{Code, Flags, Mention, Root, Sym, Use};

pub(super) struct Scope<'a> {
    pub(super) locals: Locals<'a>,
    pub(super) depth: u8,
    /// Where its imports start in the code's list.
    pub(super) first_import: u32,
}

pub struct Reader<'a, 'm> {
    pub(super) module: &'m Locals<'a>,
    pub(super) scopes: Vec<Scope<'a>>,
    pub(super) code: Code,
    pub(super) depth: u8,
    /// The names bound so far in the class body that holds the code.
    pub(super) in_class: Option<&'m [Sym]>,
    /// It is a function's body, not a statement or a header.
    pub(super) is_body: bool,
    /// Strings here are messages, and name nothing.
    pub(super) in_message: bool,
    /// A docstring read here is only copied, tested or shown as help.
    pub(super) doc_is_idle: bool,
    pub(super) returns_other: bool,
    /// A variable holds a module's globals.
    pub(super) has_namespace: bool,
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
            has_namespace: false,
            amended: Vec::new(),
            read_now: Vec::new(),
        }
    }

    pub fn body(mut self, function: &'a StmtFunctionDef) -> Code {
        self.is_body = true;
        self.doc_is_idle = function.name.as_str() == "__doc__";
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

    pub(super) fn in_function(&self) -> bool {
        self.depth > 0 || self.is_body
    }

    pub(super) fn scoped(&mut self, locals: Locals<'a>, read: impl FnOnce(&mut Self)) {
        let first_import = self.code.imports.len() as u32;
        self.code.imports.extend(locals.imports.iter().map(|(_, import)| import.clone()));
        // After `global lib; import lib`, any other function may use any of its names.
        for (at, _) in (first_import..).zip(&locals.imports).filter(|(_, it)| locals.names[it.0] == Local::Global) {
            let root = Root::Imported(at);
            self.code.mentions.push(Mention { root, path: SmallVec::new(), usage: Use::Read, depth: self.depth });
        }
        self.scopes.push(Scope { locals, depth: self.depth, first_import });
        read(self);
        self.scopes.pop();
    }

    pub(super) fn nested(&mut self, locals: Locals<'a>, read: impl FnOnce(&mut Self)) {
        let outer = self.depth;
        self.depth = outer.saturating_add(1);
        self.scoped(locals, read);
        self.depth = outer;
    }

    /// The scope that binds `name`, and how. `None` for a global.
    pub(super) fn lookup(&self, name: &str) -> Option<(usize, Local)> {
        let mut found =
            self.scopes.iter().enumerate().rev().filter_map(|(at, scope)| Some((at, *scope.locals.names.get(name)?)));
        found.find(|(_, kind)| *kind != Local::Nonlocal).filter(|(_, kind)| *kind != Local::Global)
    }

    /// How a name is bound, in whatever scope.
    pub(super) fn kind_of(&self, name: &str) -> Option<Local> {
        self.lookup(name).map(|(_, kind)| kind).or_else(|| self.module.names.get(name).copied())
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
                self.used(&call.func, None, Use::Test);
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

    pub(super) fn with_idle_doc(&mut self, idle: bool, read: impl FnOnce(&mut Self)) {
        let outer = self.doc_is_idle;
        self.doc_is_idle |= idle;
        read(self);
        self.doc_is_idle = outer;
    }
}
