//! Reflected: all the names of a module or class that is listed or read by a computed name, and docstrings read as data.

use unstale_syntax::summary::{Code, Flags, Kind, Sym, Use};

use crate::bindings::Target;
use crate::known;
use crate::run::{Marks, Run};
use crate::world::{At, End, ModuleId};

const DOC: Sym = Sym::known("__doc__");

impl<'s> Run<'_, 's> {
    pub fn reflect_module(&mut self, module: ModuleId) {
        if std::mem::replace(&mut self.state(module).reflected, true) {
            return;
        }
        let mut exporters = vec![module];
        let mut next = 0;
        while let Some(&from) = exporters.get(next) {
            next += 1;
            let summary = self.world.summary(from);
            for &(name, _) in summary.names() {
                for &target in &self.demand(module, name, None).targets {
                    if let Target::Module(inner) = target
                        && self.is_loaded(inner)
                    {
                        self.state(inner).open = true;
                    }
                }
            }
            for &star in &summary.stars {
                if let Kind::Import(import) = &summary.item(star).kind
                    && let End::Module(source) = self.world.link(from, import).end
                    && !exporters.contains(&source)
                {
                    exporters.push(source);
                }
            }
        }
    }

    /// What a piece of code does to namespaces that it does not name.
    pub fn reflection_in(&mut self, module: ModuleId, code: &Code) {
        let flags = code.flags;
        self.flags |= flags;
        self.builds_names |= flags.contains(Flags::REFLECTS | Flags::BUILDS_STRINGS);
        self.reflects_any_module |= flags.contains(Flags::ANY_MODULE | Flags::REFLECTS);
        self.result.imports_dynamically |=
            flags.contains(Flags::ANY_MODULE) || code.attributes.contains(&Sym::known("import_module"));
        if flags.contains(Flags::OWN_MODULE) {
            self.reflect_module(module);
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
            (Target::Definition(at), []) if usage == Use::Reflect => _ = self.mark(at, Marks::REFLECTED),
            (Target::Definition(at), [name, rest @ ..]) if rest.contains(&DOC) || usage == Use::Reflect => {
                let (classes, _) = self.world.lineage(at);
                let members = self.world.members_named(&classes, *name);
                if members.iter().all(|&member| !self.world.item(member).is_definition()) {
                    self.reflection_on(Target::Variable(at.0), rest, usage);
                }
                members.into_iter().for_each(|member| self.reflection_on(Target::Definition(member), rest, usage));
            }
            (Target::Variable(_), _) if path.contains(&DOC) => self.flags |= Flags::ANY_DOC,
            (Target::Variable(_), _) if usage == Use::Reflect => self.builds_names = true,
            _ => {}
        }
    }

    fn docs_of_lineage(&mut self, at: At) {
        self.world.lineage(at).0.into_iter().for_each(|at| _ = self.mark(at, Marks::DOC));
    }

    /// A path that starts from `self` or `cls`, which may be of any subclass.
    pub fn own_reflection(&mut self, method: At, path: &[Sym], usage: Use) {
        match (path, self.world.item(method).parent) {
            _ if path.contains(&DOC) => self.flags |= Flags::ANY_DOC,
            _ if usage != Use::Reflect => {}
            ([] | [CLASS], Some(class)) => _ = self.mark(At(method.0, class), Marks::REFLECTED),
            _ => self.flags |= Flags::REFLECTS,
        }
    }

    /// A module that no import statement accounts for was loaded by name, and is read in ways that are not seen.
    pub fn unnamed_modules(&mut self) {
        let any = self.reflects_any_module || self.flags.contains(Flags::RETURNS_MODULE | Flags::REFLECTS);
        for module in self.order.clone() {
            let open = self.flags.contains(Flags::ANY_MODULE);
            let state = self.state(module);
            state.open |= open;
            if any || !state.explained {
                self.reflect_module(module);
            }
        }
    }

    /// Docstrings and signatures read from objects that could be any in the footprint. Whether that added code.
    pub fn unnamed_definitions(&mut self) -> bool {
        let mentions =
            |names: &[Sym]| names.iter().any(|name| self.attributes.contains(name) || self.words.contains(name));
        let signatures = mentions(&known::SIGNATURE_ATTRIBUTES);
        let docs = self.flags.contains(Flags::ANY_DOC)
            || mentions(&known::DOC_ATTRIBUTES)
            || self.seen.loaded.iter().any(|package| known::reads_docstrings(package));
        for module in if docs || signatures { self.order.clone() } else { Vec::new() } {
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

const CLASS: Sym = Sym::known("__class__");
