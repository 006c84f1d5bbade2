//! Whether running a statement can do more than bind its names. When in doubt, it can.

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
const CALL: Sym = Sym::known("__call__");
const REPLACE: Sym = Sym::known("replace");
const READING_HOOKS: [Sym; 6] = [
    Sym::known("__iter__"),
    Sym::known("__next__"),
    Sym::known("__len__"),
    Sym::known("__getitem__"),
    Sym::known("__copy__"),
    Sym::known("__deepcopy__"),
];
const FIELD_HOOKS: [Sym; 4] =
    [Sym::known("setter"), Sym::known("validator"), Sym::known("field_validator"), Sym::known("model_validator")];
/// How far `replace(replace(...))` is followed back to a class.
const MOST_COPIES: u8 = 4;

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

    /// Iterating over an object of the project's, measuring it or copying it calls its methods.
    fn runs_hooks(&mut self, module: ModuleId, read: &Mention, reader: &Code, copies: u8) -> bool {
        self.resolve(module, read).into_iter().any(|(target, path)| {
            let (Target::Variable(home, Some(at)), []) = (target, path) else { return false };
            let made = self.item(At(home, at)).header.get();
            let mut parts = made.mentions.iter().filter(|it| it.depth == 0 && made.flags.contains(Flags::BINDS_RESULT));
            parts.any(|part| match part.usage {
                Use::Read => {
                    copies < MOST_COPIES && made.names(REPLACE) && self.runs_hooks(home, part, reader, copies + 1)
                }
                Use::Call => self.resolve(home, part).into_iter().any(|(maker, path)| match (maker, path) {
                    (Target::Definition(class), []) if self.item(class).function().is_none() => {
                        !self.are_quiet_hooks(class, &READING_HOOKS, false)
                            || reader.names(REPLACE) && !self.is_quiet_definition(class, Use::Call)
                    }
                    _ => false,
                }),
                _ => false,
            })
        })
    }

    /// Defining an enum makes each of its members.
    fn makes_members_with_effect(&mut self, at: At) -> bool {
        let is_enum = |base: &Target| matches!(*base, Target::Outside { top, .. } if top == Sym::known("enum"));
        matches!(self.item(at).kind, Kind::Class(_))
            && self.lineage(at).1.iter().any(is_enum)
            && !self.are_quiet_hooks(at, &[NEW, INIT, Sym::known("_generate_next_value_")], true)
    }

    fn are_quiet_hooks(&mut self, class: At, names: &[Sym], owns_first: bool) -> bool {
        let (classes, _) = self.lineage(class);
        let hooks = Vec::from_iter(names.iter().flat_map(|&name| self.members_named(&classes, name)));
        self.are_quiet(&hooks, class, owns_first)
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
        let (classes, others) = self.lineage(at);
        let called: &[Sym] = match usage {
            Use::Base => &[Sym::known("__init_subclass__"), Sym::known("__class_getitem__")],
            Use::Metaclass => &[NEW, INIT, Sym::known("__prepare__")],
            Use::Factory => &[NEW, INIT, CALL],
            _ => &[
                NEW,
                INIT,
                Sym::known("__post_init__"),
                Sym::known("model_post_init"),
                Sym::known("__set_name__"),
                Sym::known("__setattr__"),
            ],
        };
        let known = |other: &Target| matches!(*other, Target::Outside { top, last, standard } if standard || known::is_effect_free(top, last));
        let bases_are_quiet =
            others.iter().all(|it| if usage == Use::Base { known(it) } else { it.is_standard() || is_model(it) });
        bases_are_quiet
            && self.are_quiet_hooks(at, called, true)
            && (usage == Use::Base || classes.iter().all(|&class| self.are_quiet_fields(class, at)))
            && classes.iter().all(|&class| self.is_quiet_metaclass(class, usage))
    }

    /// Making an instance of `made` calls the default factories, validators, setters and descriptors of its fields.
    fn are_quiet_fields(&mut self, At(module, class): At, made: At) -> bool {
        let validates = self.lineage(made).1.iter().any(is_model);
        self.summary(module).members(class).all(|(at, member)| {
            let (at, header) = (At(module, at), member.header.get());
            if member.is_definition() {
                return !FIELD_HOOKS.iter().any(|&name| header.names(name)) || self.are_quiet(&[at], made, true);
            }
            let calls = header.mentions.iter().filter(|it| it.depth == 0 && it.usage == Use::Call);
            let makers = Vec::from_iter(calls.flat_map(|call| self.resolve(module, call)));
            self.is_quiet(at, header, 1, None)
                && (!validates
                    || header
                        .mentions
                        .iter()
                        .filter(|it| it.depth == 1 && it.usage == Use::Read)
                        .all(|it| self.is_quiet_type(module, it)))
                && makers.into_iter().all(|(maker, _)| match maker {
                    Target::Definition(descriptor) => self.are_quiet_hooks(descriptor, &[Sym::known("__set__")], false),
                    _ => true,
                })
        })
    }

    /// pydantic makes, or checks, whatever a field's annotation names.
    fn is_quiet_type(&mut self, module: ModuleId, named: &Mention) -> bool {
        self.resolve(module, named).into_iter().all(|(target, _)| match target {
            Target::Definition(class) if self.item(class).function().is_none() => {
                let callee = Callee { function: class, class: None, owns_first: true, factory: false };
                if !self.calls.contains_key(&callee) {
                    self.calls.insert(callee, false);
                    let quiet = self.is_quiet_definition(class, Use::Call);
                    self.calls.insert(callee, quiet);
                }
                self.calls[&callee]
            }
            _ => matches!(target, Target::Outside { .. }),
        })
    }

    /// The metaclass of `class` runs when it is derived from, and its `__call__` when it is called.
    fn is_quiet_metaclass(&mut self, class: At, usage: Use) -> bool {
        let mut named = self.item(class).header.get().mentions.iter().filter(|mention| mention.usage == Use::Metaclass);
        named.all(|mention| match usage {
            Use::Base => self.is_quiet_call(class, mention, None),
            _ => self.resolve(class.0, mention).into_iter().all(|(target, _)| match target {
                Target::Definition(metaclass) => {
                    let (classes, _) = self.lineage(metaclass);
                    self.members_named(&classes, CALL).is_empty()
                }
                other => is_all_standard(&[other]),
            }),
        })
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

fn is_model(base: &Target) -> bool {
    matches!(*base, Target::Outside { top, last, .. } if (top, last) == (Sym::known("pydantic"), Sym::known("BaseModel")))
}
