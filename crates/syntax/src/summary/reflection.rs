//! The ways in which code reaches a name without writing it: `getattr`, `vars`, `globals`, `sys.modules`, `__doc__`.

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{CmpOp, Expr, ExprCall, ExprContext};

use super::locals::{Local, last_name, literal, root_name};
use super::reader::Reader;
use super::{Acts, Flags, Import, Mention, Root, Use};
use crate::among;

/// Whether a call shows a docstring to people, or stores it as one.
pub fn shows_help(call: &ExprCall) -> bool {
    const NAMES: &str = "ArgumentParser OptionParser Typer add_argument add_parser command group print property";
    let file = call.arguments.find_keyword("file").map(|keyword| last_name(&keyword.value));
    last_name(&call.func).is_some_and(|name| among(NAMES, name))
        && matches!(file, None | Some(Some("stderr" | "stdout")))
}

/// `f"x > @{name}"`, in which pandas looks up a variable whose name is computed.
fn builds_variable_name(query: &Expr) -> bool {
    let parts: Vec<_> = query.as_f_string_expr().into_iter().flat_map(|it| it.value.elements()).collect();
    let mut before_fields = parts.iter().rev().skip(1).filter_map(|part| part.as_literal());
    before_fields.any(|text| text.value.trim_end_matches(|c: char| c == '_' || c.is_alphanumeric()).ends_with('@'))
}

fn is_spelled_as_class(name: &str) -> bool {
    ["cls", "klass", "kls", "class", "type", "base"].iter().any(|hint| name.contains(hint))
}

fn is_sys_modules(expr: &Expr) -> bool {
    expr.as_attribute_expr().is_some_and(|it| {
        it.attr.as_str() == "modules" && last_name(&it.value).is_some_and(|name| name.ends_with("sys"))
    })
}

fn owner_of_globals(expr: &Expr) -> Option<&Expr> {
    expr.as_attribute_expr().filter(|it| it.attr.as_str() == "__globals__").map(|it| &*it.value)
}

/// `FunctionType(code, f.__globals__)` or `f.__globals__.update(...)`.
fn hands_on_globals(call: &ExprCall) -> bool {
    match call.func.as_attribute_expr().filter(|method| method.attr.as_str() == "update") {
        Some(method) => owner_of_globals(&method.value).is_some(),
        None => last_name(&call.func) == Some("FunctionType"),
    }
}

/// The object whose module's globals this is, for `f.__globals__` and `sys.modules[...].__dict__`.
pub fn namespace_owner(expr: &Expr) -> Option<&Expr> {
    let dictionary = expr.as_attribute_expr().filter(|it| it.attr.as_str() == "__dict__");
    let module = dictionary.and_then(|it| it.value.as_subscript_expr()).filter(|it| is_sys_modules(&it.value));
    owner_of_globals(expr).or(module.map(|it| &*it.slice))
}

/// The table of `table["key"]`, `table.get("key")` or `"key" in table`.
pub fn keyed_table(expr: &Expr) -> Option<&Expr> {
    let (table, key) = match expr {
        Expr::Subscript(it) => (&*it.value, &*it.slice),
        Expr::Compare(it) if matches!(*it.ops, [CmpOp::In | CmpOp::NotIn]) => (&it.comparators[0], &*it.left),
        Expr::Call(call) => {
            let method = call.func.as_attribute_expr().filter(|it| matches!(it.attr.as_str(), "get" | "setdefault"))?;
            (&*method.value, call.arguments.args.first()?)
        }
        _ => return None,
    };
    literal(key).map(|_| table)
}

impl<'a> Reader<'a, '_> {
    /// Reads `table[key]`, `table.get(key)` or `key in table` where the table is a namespace.
    pub(super) fn literal_lookup(&mut self, expr: &'a Expr) -> bool {
        let (table, key, rest) = match expr {
            Expr::Subscript(it) if it.ctx == ExprContext::Load => (&*it.value, &*it.slice, &[][..]),
            Expr::Compare(it) if matches!(*it.ops, [CmpOp::In | CmpOp::NotIn]) => {
                if is_sys_modules(&it.comparators[0]) {
                    self.visit_expr(&it.left);
                    return true;
                }
                (&it.comparators[0], &*it.left, &[][..])
            }
            Expr::Call(call) => match (&*call.func, &*call.arguments.args) {
                (Expr::Attribute(it), [key, rest @ ..]) if it.attr.as_str() == "get" => (&*it.value, key, rest),
                _ => return false,
            },
            _ => return false,
        };
        match table {
            _ if is_sys_modules(table) => self.module_named(key),
            _ if literal(key).is_none() => return false,
            Expr::Attribute(it) if it.attr.as_str() == "__dict__" => _ = self.used(&it.value, literal(key), Use::Read),
            // The key is a word, which is mention enough.
            Expr::Attribute(it) if matches!(it.attr.as_str(), "f_globals" | "__globals__") => {
                self.visit_expr(&it.value)
            }
            Expr::Call(call) if self.is_builtin(&call.func, &["globals", "locals"]) => {}
            _ => return false,
        }
        std::iter::once(key).chain(rest).for_each(|expr| self.visit_expr(expr));
        true
    }

    fn module_named(&mut self, name: &Expr) {
        match literal(name) {
            Some("__main__") => self.code.flags |= Flags::ANY_MODULE,
            Some(module) => {
                for binds_top in [true, false] {
                    let root = Root::Imported(self.code.imports.len() as u32);
                    self.code.imports.push(Import { module: module.into(), binds_top, ..Import::default() });
                    self.code.mentions.push(Mention {
                        root,
                        path: Default::default(),
                        usage: Use::Read,
                        depth: self.depth,
                    });
                }
            }
            None if self.is_builtin(name, &["__name__"]) => self.code.flags |= Flags::OWN_MODULE,
            None => self.code.flags |= Flags::ANY_MODULE,
        }
    }

    /// Whether the call was read in full here.
    pub(super) fn reflective_call(&mut self, call: &'a ExprCall) -> bool {
        let builtin = |names: &[&str]| self.is_builtin(&call.func, names);
        let rest = match (last_name(&call.func), &*call.arguments.args) {
            (_, [owner, name, ..]) if builtin(&["getattr", "hasattr"]) => {
                match literal(name) {
                    Some(name) => _ = self.used(owner, Some(name), Use::Read),
                    None => self.reflect(owner, Use::Lookup, Flags::empty()),
                }
                1
            }
            (_, [owner, name, rest @ ..]) if builtin(&["setattr", "delattr"]) => {
                self.store_into(owner, literal(name));
                if literal(name).is_none() && root_name(owner).is_some() {
                    self.used(owner, None, Use::Set);
                }
                self.visit_expr(name);
                self.with_idle_doc(literal(name) == Some("__doc__"), |reader| {
                    rest.iter().for_each(|it| reader.visit_expr(it))
                });
                usize::MAX
            }
            (_, [owner]) if builtin(&["vars"]) => {
                if !self.is_instance(owner) {
                    self.reflect(owner, Use::List, self.may_be_class(owner));
                }
                1
            }
            (Some("dir" | "getmembers" | "getmembers_static"), [owner, ..]) => {
                self.reflect(owner, Use::List, Flags::LISTS_CLASS);
                1
            }
            (Some("getdoc" | "render_doc"), [owner, ..]) => {
                self.used(owner, Some("__doc__"), Use::Read);
                1
            }
            (Some("get_type_hints" | "get_annotations"), [owner, ..]) => {
                self.used(owner, Some("__annotations__"), Use::Read);
                1
            }
            // The code that will look in these globals names what it wants.
            (Some("FunctionType" | "update"), arguments) if hands_on_globals(call) => {
                for argument in arguments {
                    self.visit_expr(owner_of_globals(argument).unwrap_or(argument));
                }
                call.arguments.keywords.iter().for_each(|keyword| self.visit_expr(&keyword.value));
                self.act(Acts::EFFECT);
                return true;
            }
            (name, arguments) => {
                self.namespace_call(call, name, arguments);
                return false;
            }
        };
        self.used(&call.func, None, Use::Test);
        call.arguments.args.iter().skip(rest).for_each(|argument| self.visit_expr(argument));
        call.arguments.keywords.iter().for_each(|keyword| self.visit_expr(&keyword.value));
        true
    }

    fn namespace_call(&mut self, call: &ExprCall, name: Option<&str>, arguments: &[Expr]) {
        let builtin = |names: &[&str]| self.is_builtin(&call.func, names);
        match (name, arguments) {
            (_, []) if builtin(&["globals"]) || !self.in_function() && builtin(&["locals", "vars", "dir"]) => {
                self.code.flags |= Flags::OWN_MODULE;
                self.act(Acts::EFFECT);
            }
            (_, [_] | [_, Expr::NoneLiteral(_), ..]) if builtin(&["eval", "exec"]) => {
                self.code.flags |= Flags::OWN_MODULE | Flags::EVALUATES
            }
            _ if builtin(&["eval", "exec"]) => self.code.flags |= Flags::EVALUATES | Flags::REFLECTS,
            (Some("query" | "eval"), [query, ..]) if builds_variable_name(query) => {
                self.code.flags |= Flags::OWN_MODULE
            }
            // What it fetches by a computed name is observed.
            (Some("__import__"), [module, ..]) if literal(module).is_some() => self.module_named(module),
            (Some("getmodule"), _) => self.code.flags |= Flags::ANY_MODULE,
            (Some("attrgetter" | "methodcaller" | "__getattribute__"), [name, ..]) if literal(name).is_none() => {
                self.code.flags |= Flags::REFLECTS;
            }
            (Some("attrgetter"), names) if names.iter().filter_map(literal).any(|it| it.ends_with("__doc__")) => {
                self.code.flags |= Flags::ANY_DOC;
            }
            _ => {}
        }
    }

    fn reflect(&mut self, owner: &'a Expr, usage: Use, if_unnamed: Flags) {
        if !self.used(owner, None, usage) {
            self.code.flags |= Flags::REFLECTS | if_unnamed;
        }
    }

    fn is_instance(&self, expr: &Expr) -> bool {
        expr.as_name_expr().is_some_and(|name| name.id == "self")
    }

    /// `vars(args)` lists no methods, and `vars(cls)` does. Only the spelling tells them apart.
    fn may_be_class(&self, expr: &Expr) -> Flags {
        let likely = match last_name(expr) {
            Some("args" | "opts" | "options" | "cfg" | "config" | "other") => false,
            Some(name) => name.len() <= 2 || is_spelled_as_class(name) || self.local(expr) == Some(Local::First),
            None => expr.as_call_expr().is_some_and(|call| last_name(&call.func) == Some("type")),
        };
        if likely { Flags::LISTS_CLASS } else { Flags::empty() }
    }

    /// For `base.names...`: how many of the names to keep in the mention, and its use.
    pub(super) fn special_attributes(&mut self, base: &Expr, names: &[&str], named: bool, usage: Use) -> (usize, Use) {
        for (at, name) in names.iter().enumerate() {
            match *name {
                "__doc__" | "__annotations__" if self.doc_is_idle => return (at, Use::Test),
                "__annotations__" if !named && !last_name(base).is_some_and(is_spelled_as_class) => {
                    self.code.flags |= Flags::ANY_ANNOTATIONS;
                }
                "__doc__" if !named => self.code.flags |= Flags::ANY_DOC,
                "__dict__" if at == 0 && self.is_instance(base) => {}
                "__dict__" if named => {
                    if usage == Use::Call
                        && !names.last().is_some_and(|last| super::is_reading_method(super::Sym::of(last)))
                    {
                        self.act(Acts::EFFECT);
                    }
                    return (at, Use::List);
                }
                "__dict__" if at > 0 && names[at - 1] == "__class__" => {
                    self.code.flags |= Flags::REFLECTS | Flags::LISTS_CLASS
                }
                "__dict__" => self.code.flags |= Flags::REFLECTS | self.may_be_class(base),
                "__dir__" => self.code.flags |= Flags::REFLECTS | Flags::LISTS_CLASS,
                "__globals__" | "f_globals" => self.code.flags |= Flags::ANY_MODULE | Flags::REFLECTS,
                "modules"
                    if !matches!(usage, Use::Test | Use::Set)
                        && last_name(base).is_some_and(|name| name.ends_with("sys")) =>
                {
                    self.code.flags |= Flags::ANY_MODULE;
                }
                _ => {}
            }
        }
        (names.len(), usage)
    }
}
