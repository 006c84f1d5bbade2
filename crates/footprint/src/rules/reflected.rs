//! Reflected: all the names of a module or class that is listed or read by a computed name, and docstrings read as data.

use unstale_syntax::summary::{Code, Flags, Sym, Use};

use crate::bindings::Target;
use crate::known;
use crate::run::{Marks, Run};
use crate::world::{At, ModuleId};

pub const DOC: Sym = Sym::known("__doc__");
const CLASS: Sym = Sym::known("__class__");
pub const ANNOTATIONS: Sym = Sym::known("__annotations__");
const SIGNATURE: [Sym; 3] = [ANNOTATIONS, Sym::known("__defaults__"), Sym::known("__kwdefaults__")];

impl<'s> Run<'_, 's> {
    pub fn reflect_module(&mut self, module: ModuleId, listed: bool) {
        self.state(module).listed |= listed;
        if std::mem::replace(&mut self.state(module).reflected, true) {
            return;
        }
        for source in self.world.star_sources(module) {
            for &(name, _) in self.world.summary(source).names() {
                self.word(module, name);
            }
        }
        for inner in self.order.clone() {
            self.state(inner).open |= self.world.is_inside(inner, module);
        }
    }

    fn lists_its_caller(&mut self, module: ModuleId, code: &Code) -> bool {
        let is_lister = |name| known::LIST_THEIR_CALLER.iter().any(|(_, function)| *function == name);
        let calls = code.mentions.iter().filter(|it| it.usage == Use::Call && it.last_name().is_some_and(is_lister));
        self.world.any_target(module, calls, |target, _| {
            matches!(*target, Target::Outside { top, last, .. } if known::LIST_THEIR_CALLER.contains(&(top, last)))
        })
    }

    /// What a piece of code does to namespaces that it does not name.
    pub fn reflection_in(&mut self, module: ModuleId, code: &Code) {
        let flags = code.flags;
        self.flags |= flags;
        self.builds_names |= flags.contains(Flags::REFLECTS | Flags::BUILDS_STRINGS);
        self.reflects_any_module |= flags.contains(Flags::ANY_MODULE | Flags::REFLECTS);
        self.result.imports_dynamically |= flags.contains(Flags::ANY_MODULE)
            || code.names(Sym::known("import_module"))
            || code.all_names().any(|name| name == Sym::known("__import__"));

        if flags.contains(Flags::OWN_MODULE) || self.lists_its_caller(module, code) {
            self.reflect_module(module, true);
        }
        if flags.contains(Flags::OWN_MODULE | Flags::EVALUATES) {
            // `eval("lib." + name)`
            for &word in &code.words {
                let binding = self.world.binding(module, word);
                binding.targets.iter().for_each(|&target| self.reach(target, &[], Use::Read, None));
            }
        }
    }

    /// A path that goes on from a definition or a variable.
    pub fn reflection_on(&mut self, target: Target, path: &[Sym], usage: Use) {
        match (target, path) {
            (Target::Definition(at), [DOC, ..]) => self.docs_of_lineage(at),
            (Target::Definition(at), [name, ..]) if SIGNATURE.contains(name) => self.signature(at),
            (Target::Definition(at), []) if usage.reflects() => self.reflect_class(at, usage),
            (Target::Definition(at), [name, rest @ ..]) if rest.iter().any(is_special) || usage.reflects() => {
                let (classes, _) = self.world.lineage(at);
                let members = self.world.members_named(&classes, *name);
                if members.iter().all(|&member| !self.world.item(member).is_definition()) {
                    self.reflection_on(Target::Variable(at.0, None), rest, usage);
                }
                members.into_iter().for_each(|member| self.reflection_on(Target::Definition(member), rest, usage));
            }
            (Target::Variable(..), _) if path.contains(&DOC) => self.flags |= Flags::ANY_DOC,
            (Target::Variable(..), _) if path.contains(&ANNOTATIONS) => self.flags |= Flags::ANY_ANNOTATIONS,
            (Target::Variable(..), _) if usage.reflects() => self.builds_names = true,
            _ => {}
        }
    }

    fn reflect_class(&mut self, class: At, usage: Use) {
        self.mark(class, if usage == Use::List { Marks::REFLECTED | Marks::LISTED } else { Marks::REFLECTED });
    }

    /// A docstring may be inherited, or copied from whatever the definition's header or a later statement names.
    fn docs_of_lineage(&mut self, definition: At) {
        if !self.mark(definition, Marks::DOC) {
            return;
        }
        let item = self.world.item(definition);
        let amending = item.parent.is_none().then(|| self.world.binding(definition.0, item.binds[0]));
        for &at in amending.iter().flat_map(|binding| &binding.items).chain([&definition]) {
            let header = self.world.item(at).header.get();
            for mention in header.mentions.iter().filter(|it| !it.usage.decorates()) {
                for (target, path) in self.world.resolve(at.0, mention) {
                    if matches!(target, Target::Definition(source) if self.is_loaded(source.0)) {
                        self.reflection_on(target, &[path, &[DOC]].concat(), Use::Read);
                    }
                }
            }
        }
    }

    /// A path that starts from `self` or `cls`, which may be of any subclass.
    pub fn own_reflection(&mut self, method: At, path: &[Sym], usage: Use) {
        match (path, self.world.item(method).parent) {
            _ if path.contains(&DOC) => self.flags |= Flags::ANY_DOC,
            ([_, ANNOTATIONS, ..], _) => self.flags |= Flags::ANY_ANNOTATIONS,
            _ if !usage.reflects() => {}
            ([] | [CLASS], Some(class)) => self.reflect_class(At(method.0, class), usage),
            _ => self.flags |= Flags::REFLECTS,
        }
    }

    /// A module that no import statement accounts for was loaded by name, and is read in ways that are not seen.
    pub fn unnamed_modules(&mut self) {
        let any = self.reflects_any_module || self.flags.contains(Flags::RETURNS_MODULE | Flags::REFLECTS);
        for module in self.order.clone() {
            let unexplained = !self.state(module).explained;
            if any || unexplained || self.imports_main && self.world.modules[module].main {
                self.reflect_module(module, unexplained);
            }
        }
    }

    /// Whether a docstring that was put aside is used for more than to answer `__doc__`, whose readers count anyway.
    fn reads_kept_docs(&mut self) -> bool {
        let mut kept: Vec<Sym> = self.followed.iter().flat_map(|(_, code)| &code.kept_docs).copied().collect();
        let mut next = 0;
        while let Some(&attribute) = kept.get(next) {
            next += 1;
            for &(owner, _) in self.followed.iter().filter(|(_, code)| code.attributes.contains(&attribute)) {
                let reader = self.world.item(owner);
                if reader.parent.is_none() || !(reader.name().starts_with('_') && reader.name().contains("doc")) {
                    return true;
                }
                let helper = Sym::of(reader.name());
                if helper != DOC && !kept.contains(&helper) {
                    kept.push(helper);
                }
            }
        }
        false
    }

    /// Docstrings and signatures read from objects that could be any in the footprint. Whether that added code.
    pub fn unnamed_definitions(&mut self) -> bool {
        let mentions =
            |names: &[Sym]| names.iter().any(|name| self.attributes.contains(name) || self.words.contains(name));
        let signatures = self.flags.contains(Flags::ANY_ANNOTATIONS) || mentions(&[Sym::known("model_json_schema")]);
        let docs = self.flags.contains(Flags::ANY_DOC)
            || mentions(&known::DOC_ATTRIBUTES)
            || self.seen.loaded.iter().any(|package| known::reads_docstrings(package))
            || self.reads_kept_docs();
        for module in if docs || signatures { self.order.clone() } else { Vec::new() } {
            let state = self.state(module);
            state.doc |= docs && state.reflected;
            for (at, _) in self.world.summary(module).numbered().filter(|(_, item)| item.is_definition()) {
                let at = At(module, at);
                if self.marks(at).contains(Marks::NAMED) {
                    self.mark(at, if docs { Marks::DOC } else { Marks::empty() });
                    if signatures {
                        self.signature(at);
                    }
                }
            }
        }
        !self.pending.is_empty()
    }
}

fn is_special(name: &Sym) -> bool {
    *name == DOC || SIGNATURE.contains(name)
}
