//! The methods of a class that run with no call in sight: when it is made, derived from, iterated over or copied.

use unstale_syntax::summary::{Code, Flags, Kind, Mention, Sym, Use};

use super::{INIT, NEW, is_all_standard};
use crate::bindings::Target;
use crate::known;
use crate::world::{At, ModuleId, World};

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
    /// A class whose fields lead back to it meets the answer "no".
    pub(super) fn is_quiet_class(&mut self, at: At, usage: Use) -> bool {
        if let Some(&known) = self.classes.get(&(at, usage)) {
            return known;
        }
        self.classes.insert((at, usage), false);
        let quiet = self.runs_only_quiet_hooks(at, usage);
        self.classes.insert((at, usage), quiet);
        quiet
    }

    fn runs_only_quiet_hooks(&mut self, at: At, usage: Use) -> bool {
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

    /// Iterating over an object of the project's, measuring it or copying it calls its methods.
    pub(super) fn runs_hooks(&mut self, module: ModuleId, read: &Mention, reader: &Code, copies: u8) -> bool {
        self.resolve(module, read).into_iter().any(|(target, path)| {
            // A deep copy of a class is the class itself.
            let is_uncopied =
                matches!(target, Target::Definition(_)) && path.is_empty() && reader.names(Sym::known("deepcopy"));
            let (Target::Variable(home, Some(at)), []) = (target, path) else { return is_uncopied };
            let made = self.item(At(home, at)).header.get();
            let mut parts = made.mentions.iter().filter(|it| it.depth == 0 && made.flags.contains(Flags::BINDS_RESULT));
            parts.any(|part| match part.usage {
                Use::Read => {
                    copies < MOST_COPIES && made.names(REPLACE) && self.runs_hooks(home, part, reader, copies + 1)
                }
                Use::Call => self.resolve(home, part).into_iter().any(|(maker, path)| match (maker, path) {
                    (Target::Definition(class), []) if self.item(class).function().is_none() => {
                        !self.are_quiet_hooks(class, &READING_HOOKS, false)
                            || reader.names(REPLACE) && !self.is_quiet_class(class, Use::Call)
                    }
                    _ => false,
                }),
                _ => false,
            })
        })
    }

    /// Defining an enum makes each of its members.
    pub(super) fn makes_members_with_effect(&mut self, at: At) -> bool {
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

    /// pydantic makes, or checks, whatever a field's annotation names.
    fn is_quiet_type(&mut self, module: ModuleId, named: &Mention) -> bool {
        self.resolve(module, named).into_iter().all(|(target, _)| match target {
            Target::Definition(class) if self.item(class).function().is_none() => self.is_quiet_class(class, Use::Call),
            _ => matches!(target, Target::Outside { .. }),
        })
    }
}

fn is_model(base: &Target) -> bool {
    matches!(*base, Target::Outside { top, last, .. } if (top, last) == (Sym::known("pydantic"), Sym::known("BaseModel")))
}
