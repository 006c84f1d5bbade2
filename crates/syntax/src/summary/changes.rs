//! What code changes: nothing, a container of its own file, or something that outlives it.

use ruff_python_ast::visitor::Visitor;
use ruff_python_ast::{Expr, ExprCall, StmtAugAssign};

use super::locals::{Local, is_fresh, last_name, root_name};
use super::reader::Reader;
use super::{Acts, Flags, Sym, Use, is_reading_method};
use crate::among;

/// Methods that change only the list, dict or set that they are called on.
pub const AMENDING: [&str; 10] =
    ["add", "append", "discard", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"];

/// Decorators that change the definition that they are given, and NumPy's functions whose second argument is `out`.
const DECORATING: &str = "dataclass define frozen total_ordering update_wrapper wraps";
const UFUNCS: &str = "abs cos exp log log10 log2 sin sqrt";
const ITERATORS: &str = "DictReader accumulate batched chain combinations compress count cycle defaultdict dropwhile \
    enumerate filter finditer from_iterable glob groupby iglob islice iter iterdir iterrows itertuples map open \
    pairwise permutations product reader repeat reversed rglob scandir starmap takewhile tee walk zip zip_longest";

impl<'a> Reader<'a, '_> {
    pub(super) fn act(&mut self, acts: Acts) {
        if let Some(known) = self.code.acts.get_mut(usize::from(self.depth)) {
            *known |= acts;
        }
    }

    pub(super) fn used_or_effect(&mut self, expr: &'a Expr, usage: Use) {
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

    /// At module level, changing a container or definition of this file is one more binding of its name.
    pub(super) fn amend(&mut self, owner: &'a Expr, kinds: &[Local]) -> bool {
        let Expr::Name(name) = owner else { return false };
        let at_top = self.depth == 0 && !self.is_body && self.in_class.is_none() && self.lookup(&name.id).is_none();
        let own = at_top && self.module.names.get(&*name.id).is_some_and(|kind| kinds.contains(kind));
        if own {
            self.amended.push(&name.id);
            self.used(owner, None, Use::Read);
        }
        own
    }

    /// A call that otherwise only makes a value may be told to change one of its arguments.
    pub(super) fn changed_arguments(&mut self, call: &'a ExprCall) {
        let callee = call.func.as_call_expr().map_or(&*call.func, |factory| &*factory.func);
        let arguments = &*call.arguments.args;
        let changed = match (last_name(callee).unwrap_or_default(), arguments) {
            ("wraps", _) if !call.func.is_call_expr() => None,
            (name, [first @ Expr::Name(_), ..]) if among(DECORATING, name) && !self.in_function() => Some(first),
            (name, [_, out]) if among(UFUNCS, name) && root_name(callee) != Some("math") => Some(out),
            // A queue's, a thread's and a path's methods share these names with a dict's and a string's.
            ("get" | "join", []) | ("replace", [_]) | ("type", [_, _, _]) if call.arguments.keywords.is_empty() => {
                self.act(Acts::EFFECT);
                None
            }
            _ => None,
        };
        let out = call.arguments.find_keyword("out").map(|keyword| &keyword.value);
        changed.into_iter().chain(out).filter(|it| !it.is_literal_expr()).for_each(|it| self.store_into(it, None));
    }

    /// `x += y` changes in place whatever `x` stands for, such as a view of another array.
    pub(super) fn augmented(&mut self, StmtAugAssign { target, value, .. }: &'a StmtAugAssign) {
        let is_text = value.is_string_literal_expr() || value.is_f_string_expr();
        let harmless = match &**target {
            Expr::Name(_) if self.amend(target, &[Local::Fresh]) => true,
            Expr::Name(_) => {
                self.used(target, None, Use::Read);
                self.local(target) == Some(Local::Fresh)
            }
            _ => self.in_function() && value.is_literal_expr(),
        };
        if !harmless && !is_text {
            self.act(Acts::EFFECT);
        }
    }

    /// Notes whether a statement outside any function binds something that reading uses up.
    pub(super) fn bound_value(&mut self, value: &Expr) {
        let maker = value.as_call_expr().map(|call| last_name(&call.func).unwrap_or_default());
        // Unlike a path's `glob`.
        let is_list = maker == Some("glob") && value.as_call_expr().and_then(|it| root_name(&it.func)) == Some("glob");
        if self.in_function() || is_fresh(value) {
            return;
        }
        if value.is_generator_expr()
            || maker.is_some_and(|name| name.starts_with("iter_") || among(ITERATORS, name) && !is_list)
        {
            self.code.flags |= Flags::BINDS_ITERATOR;
        } else if maker.is_some_and(|name| !among("frozenset len max min sum tuple", name)) {
            self.code.flags |= Flags::BINDS_RESULT;
        }
    }

    /// An expression alone, outside any function, can only be there for what it does.
    pub(super) fn bare_expression(&mut self, expr: &'a Expr) {
        let before = self.amended.len();
        self.visit_expr(expr);
        if self.amended.len() == before && !expr.is_name_expr() {
            self.act(Acts::EFFECT);
        }
    }

    pub(super) fn is_imported(&self, expr: &Expr) -> bool {
        root_name(expr).is_some_and(|root| self.module.imports.iter().any(|(name, _)| *name == root))
    }

    /// `owner` may be changed. That lasts if it is a global, a class or a variable of an enclosing function.
    pub(super) fn may_keep_state(&mut self, owner: &Expr) {
        if root_name(owner).is_some_and(|root| {
            root == "cls" || self.lookup(root).is_none_or(|(at, _)| self.scopes[at].depth < self.depth)
        }) {
            self.code.flags |= Flags::KEEPS_STATE;
        }
    }

    /// An attribute or item of `owner` is set or deleted.
    pub(super) fn store_into(&mut self, owner: &'a Expr, attribute: Option<&str>) {
        let is_own_doc = attribute == Some("__doc__") && !self.is_imported(owner);
        if self.amend(owner, &[Local::Fresh, Local::Defined]) || is_own_doc && self.amend(owner, &[Local::Other]) {
            return;
        }
        let mut table = owner;
        while let Some(item) = table.as_subscript_expr().filter(|it| it.slice.is_literal_expr()) {
            table = &item.value;
        }
        if root_name(table).is_some_and(|name| self.module.sealed.contains(name)) && self.amend(table, &[Local::Fresh])
        {
            return;
        }
        self.may_keep_state(owner);
        match self.local(owner) {
            Some(Local::Fresh | Local::Defined) => {}
            Some(Local::First) => self.act(Acts::SETS_FIRST),
            _ => self.act(Acts::EFFECT),
        }
        if attribute == Some("__dict__") {
            self.act(Acts::EFFECT);
        }
        let usage = if attribute.is_some() { Use::Set } else { Use::Test };
        self.with_idle_doc(true, |reader| _ = reader.used(owner, attribute, usage));
    }
}
