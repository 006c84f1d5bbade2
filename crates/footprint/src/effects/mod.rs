//! Whether running a statement can do more than bind its names. When in doubt, it can.

mod hooks;

use unstale_syntax::summary::{Acts, Code, Flags, Kind, Mention, Root, Sym, Use, is_reading_method};

use crate::bindings::{BUILTINS, Target};
use crate::known;
use crate::world::{At, ModuleId, World};

/// A first-party function, as it is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Callee {
    function: At,
    /// For a method: the class of its object, where that is known.
    class: Option<At>,
    /// Its first argument is the thing being made or decorated, so setting attributes on that is no effect.
    owns_first: bool,
    /// What it returns is called too.
    factory: bool,
}

const NEW: Sym = Sym::known("__new__");
const INIT: Sym = Sym::known("__init__");

impl World<'_> {
    pub(crate) fn has_effect(&mut self, at: At) -> bool {
        let item = self.item(at);
        if item.evaluated().next().is_none() {
            return false;
        }
        if let Some(&known) = self.effects.get(&at) {
            return known;
        }
        let effect =
            !item.evaluated().all(|code| self.is_quiet(at, code, 0, None)) || self.makes_members_with_effect(at);
        self.effects.insert(at, effect);
        effect
    }

    /// Whether a function's definition could do something else were its parameters to change.
    pub(crate) fn acts_on_signature(&mut self, at: At) -> bool {
        let item = self.item(at);
        // What the project's own decorators read of a signature is observed.
        let unobserved = |target: &Target, path: &[Sym]| match target {
            Target::Definition(_) => !path.is_empty(),
            _ => true,
        };
        item.header.get().acts[0].contains(Acts::EFFECT)
            || self.any_target(at.0, item.decorators(), unobserved)
            || item.function().is_some_and(|function| !self.is_quiet(at, function.defaults.get(), 0, None))
    }

    /// `within` is the call whose body it is.
    fn is_quiet(&mut self, owner: At, code: &Code, depth: u8, within: Option<Callee>) -> bool {
        let (acts, owns_first) = (code.acts[usize::from(depth)], within.is_some_and(|it| it.owns_first));
        let harmless = !acts.contains(Acts::EFFECT) && (owns_first || !acts.contains(Acts::SETS_FIRST));
        let mut calls = code.mentions.iter().filter(|it| it.depth == depth && it.usage.calls());
        harmless
            && calls.all(|call| self.is_quiet_call(owner, call, within))
            && !code.mentions.iter().any(|it| {
                it.depth == depth
                    && it.usage == Use::Read
                    && (self.uses_up(owner.0, it) || self.runs_hooks(owner.0, it, code, 0))
            })
    }

    /// Reading a global iterator changes what is left in it.
    fn uses_up(&mut self, module: ModuleId, read: &Mention) -> bool {
        self.resolve(module, read).into_iter().any(|(target, path)| {
            let (Target::Variable(home, Some(at)), []) = (target, path) else { return false };
            let made = self.item(At(home, at)).header.get();
            let mut calls = made.mentions.iter().filter(|it| it.depth == 0 && it.usage == Use::Call);
            made.flags.contains(Flags::BINDS_ITERATOR)
                || made.flags.contains(Flags::BINDS_RESULT) && calls.any(|it| self.is_generator(home, it))
        })
    }

    fn is_generator(&mut self, module: ModuleId, callee: &Mention) -> bool {
        self.resolve(module, callee).into_iter().any(
            |(target, _)| matches!(target, Target::Definition(at) if self.item(at).function().is_some_and(|it| it.deferred)),
        )
    }

    fn is_quiet_call(&mut self, owner: At, call: &Mention, within: Option<Callee>) -> bool {
        if matches!(call.root, Root::Own | Root::Super) {
            return self.is_quiet_method(owner, call, within);
        }
        let targets = self.resolve(owner.0, call);
        !targets.is_empty()
            && targets.into_iter().all(|(target, path)| match (target, path) {
                (Target::Outside { standard: true, .. }, _) if call.usage == Use::Base => true,
                // `@size.setter`, where `size` is in the class, or `str.lower`.
                (Target::Outside { top: BUILTINS, last, .. }, _) if is_reading_method(last) => true,
                (Target::Outside { top, last, .. }, _) => known::is_effect_free(top, last),
                (Target::Definition(at), []) => self.is_quiet_definition(at, call.usage),
                (Target::Variable(home, at), [.., method]) => {
                    call.usage != Use::Base
                        && at.map_or(is_reading_method(*method), |at| self.only_reads(At(home, at), *method))
                }
                (Target::Definition(_), [_, .., method]) => is_reading_method(*method),
                _ => false,
            })
    }

    /// Of a method of what a statement made. A first-party `get` or `copy` may do anything, and a library's `split` may
    /// draw random numbers.
    fn only_reads(&mut self, statement: At, method: Sym) -> bool {
        const OF_RECORDS: [Sym; 4] =
            [Sym::known("_asdict"), Sym::known("_replace"), Sym::known("model_copy"), Sym::known("model_dump")];
        let calls = self.item(statement).header.get().mentions.iter().filter(|it| it.depth == 0 && it.usage.calls());
        let may_act = |target: &Target, _: &[Sym]| {
            matches!(target, Target::Definition(_)) || method == Sym::known("split") && target.is_foreign()
        };
        OF_RECORDS.contains(&method) || is_reading_method(method) && !self.any_target(statement.0, calls, may_act)
    }

    fn is_quiet_method(&mut self, owner: At, call: &Mention, within: Option<Callee>) -> bool {
        let Some(home) = self.item(owner).parent.map(|class| At(owner.0, class)) else { return false };
        let (class, owns_first) = within.map_or((home, false), |it| (it.class.unwrap_or(home), it.owns_first));
        let (classes, others) = self.lineage(if call.root == Root::Super { home } else { class });
        match call.path[..] {
            [name] => {
                let methods = self.members_named(&classes[usize::from(call.root == Root::Super)..], name);
                let inherited_is_quiet =
                    [NEW, INIT, Sym::known("__init_subclass__")].contains(&name) && is_all_standard(&others);
                (!methods.is_empty() || inherited_is_quiet) && self.are_quiet(&methods, class, owns_first)
            }
            [.., method] => is_reading_method(method),
            [] => false,
        }
    }

    fn is_quiet_definition(&mut self, at: At, usage: Use) -> bool {
        let item = self.item(at);
        if item.function().is_some() {
            let (owns_first, factory) = (usage.decorates(), usage == Use::Factory);
            return usage != Use::Base
                && self.is_quiet_function(Callee { function: at, class: None, owns_first, factory });
        }
        self.is_quiet_class(at, usage)
    }

    fn are_quiet(&mut self, methods: &[At], class: At, owns_first: bool) -> bool {
        methods.iter().all(|&function| {
            self.is_quiet_function(Callee { function, class: Some(class), owns_first, factory: false })
        })
    }

    fn is_quiet_function(&mut self, callee: Callee) -> bool {
        if let Some(&known) = self.calls.get(&callee) {
            return known;
        }
        let Callee { function: at, owns_first, factory, .. } = callee;
        let item = self.item(at);
        let Kind::Function(function) = &item.kind else { return false };
        // A function that recurses meets this answer, whichever of its cycle is asked about first.
        self.calls.insert(callee, false);
        let body = function.body.get();
        let calls_nested = body.acts[0].contains(Acts::CALLS_NESTED);
        // The first argument of `__new__` is the class, and that of a factory is whatever it was given.
        let quiet = !function.cached
            && self.is_undisguised(at)
            && self.is_quiet(
                at,
                body,
                0,
                Some(Callee { owns_first: owns_first && !factory && item.binds[0] != NEW, ..callee }),
            )
            && (!factory || body.flags.contains(Flags::RETURNS_NESTED))
            && (!(factory || calls_nested) || self.is_quiet(at, body, 1, Some(callee)));
        self.calls.insert(callee, quiet);
        quiet
    }

    /// Whether calling its name calls the function itself, and not a wrapper that may do anything.
    fn is_undisguised(&mut self, function: At) -> bool {
        let decorators = self.item(function).decorators();
        !self.any_target(function.0, decorators, |target, _| !target.is_standard())
    }
}

fn is_all_standard(targets: &[Target]) -> bool {
    targets.iter().all(Target::is_standard)
}
