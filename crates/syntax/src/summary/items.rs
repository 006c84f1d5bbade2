//! Flattens a module into items.

use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{CmpOp, ExceptHandler, Expr, Stmt, StmtClassDef, StmtFunctionDef, StmtIf, StmtTry, WithItem};
use ruff_python_stdlib::builtins::{is_python_builtin, python_magic_globals};
use ruff_text_size::{Ranged, TextRange, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::locals::{Local, Locals, imports, last_name, literal};
use super::reader::Reader;
use super::{Class, Flags, Function, Item, Kind, Summary, Sym};
use crate::{Encoder, Hash, Lines, units};

const NEWEST_PYTHON: u8 = 15;

/// Where a statement stands.
#[derive(Clone, Copy, Default)]
struct Place {
    parent: Option<u32>,
    guard: Option<u32>,
    /// Of the branches that lead here.
    branch: Option<Hash>,
    main_only: bool,
    caught: bool,
}

struct Builder<'a, 'm> {
    source: &'a str,
    lines: Lines,
    module: &'m Locals<'a>,
    units: FxHashMap<String, Hash>,
    summary: Summary,
    bound: FxHashSet<Sym>,
    /// The names bound so far in the class being read.
    class_names: Vec<Sym>,
}

pub fn summarise(source: &str, body: &[Stmt]) -> Summary {
    let mut module = Locals::of(None, body);
    module.sealed = super::sealed::names(body);
    let mut builder = Builder {
        source,
        lines: Lines::new(source),
        module: &module,
        units: units(source, body).into_iter().map(|unit| (unit.name, unit.hash)).collect(),
        summary: Summary { doc: doc(body), ..Summary::default() },
        bound: FxHashSet::default(),
        class_names: Vec::new(),
    };
    builder.block(body, Place::default());
    builder.summary.names.sort_unstable();
    builder.summary.names.dedup();
    builder.summary
}

fn doc(body: &[Stmt]) -> Hash {
    let text = body.first().and_then(Stmt::as_expr_stmt).and_then(|first| literal(&first.value));
    text.map_or_else(Hash::default, |text| Hash::of(text.as_bytes()))
}

impl<'a> Builder<'a, '_> {
    fn encoder(&self) -> Encoder<'a> {
        Encoder::new(self.source)
    }

    fn reader(&self, place: Place) -> Reader<'a, '_> {
        Reader::new(self.module, place.parent.map(|_| &self.class_names[..]))
    }

    fn block(&mut self, body: &'a [Stmt], place: Place) {
        for stmt in body {
            match stmt {
                Stmt::FunctionDef(function) => self.function(function, place),
                Stmt::ClassDef(class) => self.class(class, place),
                Stmt::Import(_) | Stmt::ImportFrom(_) => self.import(stmt, place),
                Stmt::If(it) => self.branches(it, place),
                Stmt::Try(it) => self.attempt(it, place),
                Stmt::Pass(_) => {}
                Stmt::Expr(it) if it.value.is_literal_expr() => {}
                _ => self.statement(stmt, place),
            }
        }
    }

    /// An item that binds nothing yet, with the header that `read` reads.
    fn draft(
        &self,
        place: Place,
        at: TextSize,
        encoded: Encoder,
        read: impl FnOnce(&mut Reader<'a, '_>),
    ) -> (Item, Vec<&'a str>) {
        let mut reader = self.reader(place);
        read(&mut reader);
        let unbound = self.unbound(&reader, place).map(Sym::of).collect();
        let amended = std::mem::take(&mut reader.amended);
        let own = encoded.finish();
        let item = Item {
            label: String::new(),
            kind: Kind::Guard { catches: false },
            binds: Default::default(),
            parent: place.parent,
            guard: place.guard,
            main_only: place.main_only,
            caught: place.caught,
            hash: place.branch.map_or(own, |branch| Hash::chain([branch, own])),
            line: self.lines.line(at),
            header: reader.finish().into(),
            unbound,
        };
        (item, amended)
    }

    fn unbound(&self, reader: &Reader<'a, '_>, place: Place) -> impl Iterator<Item = &'a str> {
        let provided = move |name: &str| {
            place.parent.is_some() && self.class_names.contains(&Sym::of(name))
                || self.bound.contains(&Sym::of(name))
                || is_python_builtin(name, NEWEST_PYTHON, true)
                || python_magic_globals(NEWEST_PYTHON).any(|magic| magic == name)
        };
        reader.read_now.iter().copied().filter(move |name| !provided(name))
    }

    fn push(&mut self, mut item: Item, names: impl IntoIterator<Item = &'a str>) -> u32 {
        let at = self.summary.items.len() as u32;
        item.binds.extend(names.into_iter().map(Sym::of));
        if item.parent.is_some() {
            self.class_names.extend(&item.binds);
        } else {
            self.bound.extend(&item.binds);
            self.summary.names.extend(item.binds.iter().map(|&name| (name, at)));
        }
        self.summary.items.push(item);
        at
    }

    fn qualified(&self, name: &str, place: Place) -> String {
        place.parent.map_or_else(|| name.to_owned(), |class| format!("{}.{name}", self.summary.item(class).label))
    }

    fn function(&mut self, function: &'a StmtFunctionDef, place: Place) {
        let label = self.qualified(&function.name, place);
        let body = self.reader(place).body(function);
        let (mut defaults, mut annotations) = (self.reader(place), self.reader(place));
        defaults.defaults(&function.parameters);
        annotations.annotations(function);
        let mut unbound: Vec<&str> = self.unbound(&defaults, place).collect();
        if !self.summary.lazy_annotations && function.type_params.is_none() {
            // From Python 3.14 an annotation may name what comes later.
            unbound.extend(self.unbound(&annotations, place).filter(|name| !self.module.names.contains_key(name)));
        }
        let mut names = std::mem::take(&mut defaults.amended);
        let (mut header, mut signature) = (self.encoder(), self.encoder());
        signature.parameters(&function.parameters);
        function.returns.iter().for_each(|returns| _ = signature.expr(returns));
        let yields = body.flags.contains(Flags::YIELDS);
        header
            .text(&function.name)
            .decorators(&function.decorator_list)
            .tag(function.is_async.into())
            .tag(yields.into());
        let kind = Kind::Function(Function {
            unit: self.units[&label],
            signature: signature.finish(),
            doc: doc(&function.body),
            text: self.text_hash(function.range()),
            in_place: super::in_place::hash(self.source, function, place.parent.is_some()),
            body: body.into(),
            defaults: defaults.finish().into(),
            annotations: annotations.finish().into(),
            last_line: self.lines.line(function.end()),
            deferred: yields || function.is_async,
            cached: function.decorator_list.iter().any(|decorator| speaks_of_caching(&decorator.expression)),
        });
        let (mut item, amended) =
            self.draft(place, function.start(), header, |reader| reader.decorators(&function.decorator_list));
        item.unbound.extend(unbound.into_iter().map(Sym::of));
        names.extend(amended);
        self.push(Item { label, kind, ..item }, [function.name.as_str()].into_iter().chain(names));
    }

    /// It takes in a comment that ends the last line.
    fn text_hash(&self, range: TextRange) -> Hash {
        let rest = &self.source[range.end().to_usize()..];
        let end = range.end().to_usize() + rest.find('\n').unwrap_or(rest.len());
        Hash(xxhash_rust::xxh3::xxh3_64(&self.source.as_bytes()[range.start().to_usize()..end]))
    }

    fn class(&mut self, class: &'a StmtClassDef, place: Place) {
        let label = self.qualified(&class.name, place);
        let mut header = self.encoder();
        header.class_header(class);
        self.bound.extend(class.type_params.iter().flat_map(|all| all.iter()).map(|it| Sym::of(it.name())));
        let (item, _) = self.draft(place, class.start(), header, |reader| reader.class_header(class));
        let kind = Kind::Class(Class { unit: self.units[&label], doc: doc(&class.body), end: 0 });
        let at = self.push(Item { label, kind, ..item }, [class.name.as_str()]);
        let outer = std::mem::take(&mut self.class_names);
        self.block(&class.body, Place { parent: Some(at), guard: None, branch: None, ..place });
        self.class_names = outer;
        let end = self.summary.items.len() as u32;
        if let Kind::Class(class) = &mut self.summary.items[at as usize].kind {
            class.end = end;
        }
    }

    fn import(&mut self, stmt: &'a Stmt, place: Place) {
        for (name, import) in imports(stmt) {
            if import.module == "__future__" {
                self.summary.lazy_annotations |= name == "annotations";
                continue;
            }
            // What it resolves to is hashed later, so that a new route to the same object is no change.
            let (item, _) = self.draft(place, stmt.start(), self.encoder(), |_| {});
            let label = if name == "*" { format!("from {} import *", import.module) } else { name.to_owned() };
            let at =
                self.push(Item { label, kind: Kind::Import(Box::new(import)), ..item }, (name != "*").then_some(name));
            if name == "*" {
                self.summary.stars.push(at);
            }
        }
    }

    fn statement(&mut self, stmt: &'a Stmt, place: Place) {
        let locals = Locals::of(None, std::slice::from_ref(stmt));
        let imported = |name: &str| locals.imports.iter().any(|(bound, _)| *bound == name);
        let mut names: Vec<&str> = locals
            .names
            .iter()
            .filter(|(name, kind)| **kind != Local::Defined && !imported(name))
            .map(|(name, _)| *name)
            .collect();
        let mut encoded = self.encoder();
        encoded.scope_stmt(stmt);
        let (mut item, amended) = self.draft(place, stmt.start(), encoded, |reader| reader.visit_stmt(stmt));
        item.unbound.retain(|name| !names.iter().any(|own| Sym::of(own) == *name) || stmt.is_assign_stmt());
        // An alias is evaluated when it is first used.
        item.unbound.retain(|_| !stmt.is_type_alias_stmt());
        let amends = names.is_empty() || stmt.is_aug_assign_stmt();
        names.extend(amended);
        names.sort_unstable();
        names.dedup();
        if place.parent.is_none() && names.contains(&"__all__") {
            self.exports(stmt, place);
        }
        let label = if names.is_empty() { describe(stmt) } else { names.join(", ") };
        let kind = Kind::Statement { amends, annotated: stmt.is_ann_assign_stmt() };
        let at = self.push(Item { label, kind, ..item }, names);
        let mut inside = Definitions(Vec::new());
        walk_stmt(&mut inside, stmt);
        let suppresses =
            |it: &WithItem| it.context_expr.as_call_expr().and_then(|it| last_name(&it.func)) == Some("suppress");
        let caught = place.caught || stmt.as_with_stmt().is_some_and(|it| it.items.iter().any(suppresses));
        let place = Place { caught, ..self.under(at, 0, place) };
        inside.0.into_iter().for_each(|stmt| self.block(std::slice::from_ref(stmt), place));
    }

    fn exports(&mut self, stmt: &Stmt, place: Place) {
        let exports = &mut self.summary.exports;
        let (value, adds) = match stmt {
            Stmt::Assign(it) if it.targets.iter().all(Expr::is_name_expr) => (Some(&*it.value), !exports.declared),
            Stmt::AnnAssign(it) => (it.value.as_deref(), !exports.declared),
            Stmt::AugAssign(it) => (Some(&*it.value), it.op.is_add()),
            Stmt::Expr(it) => match it.value.as_call_expr() {
                Some(call) => (call.arguments.args.first(), matches!(last_name(&call.func), Some("append" | "extend"))),
                None => (None, false),
            },
            _ => (None, false),
        };
        let elements = match value {
            Some(Expr::List(it)) => &it.elts[..],
            Some(Expr::Tuple(it)) => &it.elts[..],
            _ => value.map_or(&[][..], std::slice::from_ref),
        };
        exports.declared = true;
        if adds && place.guard.is_none() {
            exports.listed.extend(elements.iter().filter_map(literal).map(Sym::of));
            exports.computed |= elements.iter().any(|element| literal(element).is_none());
        } else {
            exports.listed.clear();
            exports.computed = true;
        }
    }

    /// The place of branch `number` of the item `guard`.
    fn under(&self, guard: u32, number: u64, place: Place) -> Place {
        Place { guard: Some(guard), branch: Some(Hash::chain([self.summary.item(guard).hash, Hash(number)])), ..place }
    }

    fn branches(&mut self, it: &'a StmtIf, mut place: Place) {
        let later = it.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body));
        for (test, body) in [(Some(&*it.test), &it.body)].into_iter().chain(later) {
            match test {
                None => self.block(body, place),
                Some(test) if self.is_never_true(test) => {}
                Some(test) if is_main_test(test) && it.elif_else_clauses.is_empty() => {
                    let branch = Some(Hash::chain(place.branch.into_iter().chain([Hash(1)])));
                    self.block(body, Place { main_only: true, branch, ..place });
                }
                Some(test) => {
                    let mut encoded = self.encoder();
                    encoded.expr(test);
                    let (item, amended) = self.draft(place, test.start(), encoded, |reader| reader.visit_expr(test));
                    let assigned = Locals::of_targets([test].into_iter()).names.into_keys();
                    let guard = self.push(Item { label: "if ...".into(), ..item }, assigned.chain(amended));
                    self.block(body, self.under(guard, 0, place));
                    place = self.under(guard, 1, place);
                }
            }
        }
    }

    fn is_never_true(&self, test: &Expr) -> bool {
        let assigned = self
            .summary
            .items
            .iter()
            .any(|item| item.label == "TYPE_CHECKING" && matches!(item.kind, Kind::Statement { .. }));
        last_name(test) == Some("TYPE_CHECKING") && (!assigned || self.source.contains("TYPE_CHECKING = False"))
            || test.as_boolean_literal_expr().is_some_and(|it| !it.value)
    }

    /// Any statement of the body can raise, so all that follows rests on all of them.
    fn attempt(&mut self, it: &'a StmtTry, place: Place) {
        let handlers = || it.handlers.iter().map(|ExceptHandler::ExceptHandler(handler)| handler);
        let mut encoded = self.encoder();
        it.body.iter().fold(&mut encoded, Encoder::scope_stmt);
        handlers().filter_map(|handler| handler.type_.as_deref()).fold(&mut encoded, Encoder::expr);
        let (item, _) = self.draft(place, it.start(), encoded, |reader| {
            handlers().filter_map(|handler| handler.type_.as_deref()).for_each(|caught| reader.visit_expr(caught));
        });
        let guard = self.push(Item { label: "try ...".into(), kind: Kind::Guard { catches: true }, ..item }, []);
        self.bound.extend(handlers().filter_map(|handler| handler.name.as_deref().map(Sym::of)));
        let bodies =
            [&it.body].into_iter().chain(handlers().map(|handler| &handler.body)).chain([&it.orelse, &it.finalbody]);
        for (number, body) in (0..).zip(bodies) {
            let caught = place.caught || number == 0;
            self.block(body, Place { caught, ..self.under(guard, number, place) });
        }
    }
}

fn speaks_of_caching(decorator: &Expr) -> bool {
    let callee = decorator.as_call_expr().map_or(decorator, |call| &call.func);
    let name = last_name(callee).unwrap_or_default().to_lowercase();
    // A cached property is kept in its instance, where a fingerprint finds it.
    (name.contains("cach") || name.contains("memo")) && name != "cached_property"
}

fn is_main_test(test: &Expr) -> bool {
    let Expr::Compare(it) = test else { return false };
    let matches = |name: &Expr, text: &Expr| {
        name.as_name_expr().is_some_and(|name| name.id == "__name__") && literal(text) == Some("__main__")
    };
    matches!(*it.ops, [CmpOp::Eq]) && (matches(&it.left, &it.comparators[0]) || matches(&it.comparators[0], &it.left))
}

/// A name for a statement that binds none. It quotes no literal, since it goes into the record.
fn describe(stmt: &Stmt) -> String {
    fn dotted(expr: &Expr) -> String {
        match expr {
            Expr::Name(name) => name.id.to_string(),
            Expr::Attribute(it) => format!("{}.{}", dotted(&it.value), it.attr),
            Expr::Call(it) => format!("{}(...)", dotted(&it.func)),
            Expr::Subscript(it) => format!("{}[...]", dotted(&it.value)),
            _ => "...".into(),
        }
    }
    match stmt {
        Stmt::Expr(it) => dotted(&it.value),
        Stmt::Assign(it) => dotted(&it.targets[0]),
        Stmt::AugAssign(it) => dotted(&it.target),
        Stmt::AnnAssign(it) => dotted(&it.target),
        Stmt::With(it) => format!("with {}", dotted(&it.items[0].context_expr)),
        Stmt::Assert(_) => "assert ...".into(),
        Stmt::Raise(_) => "raise ...".into(),
        _ => "a statement".into(),
    }
}

/// The definitions and imports inside a loop, `with` or `match`.
struct Definitions<'a>(Vec<&'a Stmt>);

impl<'a> StatementVisitor<'a> for Definitions<'a> {
    fn visit_stmt(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::FunctionDef(_) | Stmt::ClassDef(_) | Stmt::Import(_) | Stmt::ImportFrom(_) => self.0.push(stmt),
            _ => walk_stmt(self, stmt),
        }
    }
}
