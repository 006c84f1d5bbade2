//! Resolved: the bindings of each name that the footprint's code mentions, and there being no new one.

use std::rc::Rc;

use unstale_syntax::summary::{Code, Flags, Import, Kind, Mention, Root, Sym, Use};

use super::reflected::{ANNOTATIONS, DOC};
use crate::Why;
use crate::bindings::{Binding, Target};
use crate::run::{Marks, Run};
use crate::world::{At, End, ModuleId};

impl<'s> Run<'_, 's> {
    /// Puts an item in the footprint: a statement in full, a definition without its body.
    pub fn name(&mut self, at: At, reader: Option<&'s str>) {
        if let Some(reader) = reader {
            self.consume(at, reader);
        }
        if !self.mark(at, Marks::NAMED) {
            return;
        }
        let (summary, item) = (self.world.summary(at.0), self.world.item(at));
        if !item.header.is_empty() {
            self.pending.push((at, item.header.get(), None));
        }
        [item.guard, item.parent].into_iter().flatten().for_each(|holder| self.name(At(at.0, holder), None));
        match &item.kind {
            Kind::Function(_) => self.function_named(at),
            Kind::Class(_) => self.use_class(at),
            Kind::Import(import) if item.parent.is_some() => self.through_import(at.0, import, &[], Use::Read, None),
            Kind::Import(_) => item.binds.iter().for_each(|&name| _ = self.demand(at.0, name, None)),
            // Which branch is taken turns on whether anything in the body raises.
            Kind::Guard { catches: true } => {
                let inside = summary
                    .numbered()
                    .skip(at.1 as usize)
                    .filter(|(_, it)| it.guard == Some(at.1) && !it.is_definition());
                inside.for_each(|(inner, _)| self.name(At(at.0, inner), None));
            }
            Kind::Guard { .. } | Kind::Statement { .. } => {}
        }
    }

    /// Also depends on nothing else taking the name of the definition, or of its outermost class.
    pub fn name_with_its_binding(&mut self, at: At) {
        self.name(at, None);
        let mut outermost = self.world.item(at);
        while let Some(parent) = outermost.parent {
            outermost = self.world.item(At(at.0, parent));
        }
        if outermost.is_definition() {
            self.demand(at.0, outermost.binds[0], None);
        }
    }

    pub fn demand(&mut self, module: ModuleId, name: Sym, reader: Option<&'s str>) -> Rc<Binding<'s>> {
        let binding = self.world.binding(module, name);
        if binding.ends == 0 && binding.label.is_none() || !self.demanded.insert((module, name, reader.is_some())) {
            return binding;
        }
        if let Some(label) = binding.label.filter(|_| binding.import.is_some() || binding.ends > 1) {
            if !self.demanded.contains(&(module, name, reader.is_none())) {
                self.extra(module, label, binding.hash, Why::Mentioned);
            }
            binding.import.into_iter().for_each(|import| _ = self.mark(At(module, import), Marks::ROUTE));
        }
        // Loading a submodule binds its name in the package, over whatever had it.
        if let Some(label) = binding.label
            && let Some(submodule) = self.world.submodule(module, name)
            && self.is_loaded(submodule)
            && !binding.targets.contains(&Target::Module(submodule))
            && !self.demanded.contains(&(module, name, reader.is_none()))
        {
            self.extra(module, label, self.world.modules[submodule].path_hash, Why::Mentioned);
        }
        self.take(&binding, reader);
        binding
    }

    fn take(&mut self, binding: &Binding<'s>, reader: Option<&'s str>) {
        binding.items.iter().for_each(|&at| self.name(at, reader));
        binding.exporters.iter().for_each(|&module| _ = self.demand(module, Sym::known("__all__"), None));
    }

    /// The interpreter itself looks these names up in a module.
    pub fn module_hooks(&mut self, module: ModuleId) {
        let summary = self.world.summary(module);
        for name in [Sym::known("__getattr__"), Sym::known("__dir__"), Sym::known("__path__")] {
            if summary.binders(name).next().is_some() {
                self.demand(module, name, None);
            }
        }
    }

    pub fn follow(&mut self, owner: At, code: &'s Code, reader: Option<&'s str>) {
        self.followed.push((owner, code));
        self.attributes.extend(&code.attributes);
        self.words.extend(&code.words);
        if let Some(reader) = reader {
            code.attributes.iter().for_each(|&name| _ = self.deep_attributes.entry(name).or_insert(reader));
        }
        self.reflection_in(owner.0, code);
        let summary = self.world.summary(owner.0);
        for &word in code.words.iter().filter(|&&word| summary.binders(word).next().is_some()) {
            self.word(owner.0, word);
        }
        let unobserved = reader.is_some() || self.state(owner.0).whole;
        code.imports.iter().for_each(|import| self.import_in_function(owner.0, import, unobserved));
        code.mentions.iter().for_each(|mention| self.mention(owner, code, mention, reader));
    }

    /// Such an import may not have run; where starts were observed, what it loaded was too.
    fn import_in_function(&mut self, module: ModuleId, import: &'s Import, unobserved: bool) {
        let link = self.world.link(module, import);
        let is_loaded = match &link.end {
            End::Module(from) => self.is_loaded(*from),
            End::Outside { .. } => true,
        };
        let submodule = match (&link.end, &import.member) {
            (End::Module(from), Some(member)) if is_loaded => self.world.submodule(*from, Sym::of(member)),
            _ => None,
        };
        if unobserved || is_loaded && submodule.is_none_or(|found| self.is_loaded(found)) {
            self.import(module, import);
            self.through_import(module, import, &[], Use::Test, None);
        }
    }

    fn mention(&mut self, owner: At, code: &'s Code, mention: &'s Mention, reader: Option<&'s str>) {
        let Mention { root, path, usage, .. } = mention;
        if *usage == Use::Set {
            self.assigned(owner.0, mention);
        }
        match *root {
            Root::Global(DOC) => self.state(owner.0).doc = true,
            Root::Global(ANNOTATIONS) => self.reflect_module(owner.0, true),
            Root::Global(name) => {
                let binding = self.demand(owner.0, name, reader);
                binding.targets.iter().for_each(|&target| self.reach(target, path, *usage, reader));
            }
            Root::Imported(at) => self.through_import(owner.0, &code.imports[at as usize], path, *usage, reader),
            Root::Own | Root::Super => self.own_reflection(owner, path, *usage),
        }
    }

    fn through_import(
        &mut self,
        module: ModuleId,
        import: &'s Import,
        path: &[Sym],
        usage: Use,
        reader: Option<&'s str>,
    ) {
        let link = self.world.link(module, import);
        let from = match link.end {
            _ if import.binds_top => link.chain.first().copied(),
            End::Module(from) => Some(from),
            End::Outside { .. } => None,
        };
        let path: Vec<Sym> = import.member.as_deref().map(Sym::of).into_iter().chain(path.iter().copied()).collect();
        from.into_iter().for_each(|from| self.reach(Target::Module(from), &path, usage, reader));
    }

    /// Follows the rest of a dotted name from what its start stands for.
    pub fn reach(&mut self, target: Target, path: &[Sym], usage: Use, reader: Option<&'s str>) {
        match (target, path) {
            (Target::Module(module), _) if !self.is_loaded(module) => {}
            (Target::Module(_), []) if matches!(usage, Use::Test | Use::Set) => {}
            (Target::Module(module), []) => {
                self.state(module).enumerated |= usage == Use::List;
                self.reflect_module(module, usage != Use::Lookup)
            }
            (Target::Module(module), [DOC, ..]) => self.state(module).doc = true,
            (Target::Module(module), [ANNOTATIONS, ..]) => self.reflect_module(module, true),
            (Target::Module(module), [name, rest @ ..]) => {
                let binding = self.demand(module, *name, reader);
                let submodule =
                    self.world.submodule(module, *name).filter(|_| binding.targets.is_empty() || !rest.is_empty());
                let submodule = submodule.map(Target::Module);
                binding
                    .targets
                    .iter()
                    .copied()
                    .chain(submodule)
                    .for_each(|target| self.reach(target, rest, usage, reader));
            }
            (Target::Outside { .. }, _) => {}
            (Target::Definition(at), []) if usage == Use::Call => {
                if self.world.item(at).function().is_some_and(|function| function.deferred) {
                    self.signature(at);
                }
            }
            _ => self.reflection_on(target, path, usage),
        }
    }

    pub fn words_name_globals(&mut self) {
        for module in self.order.clone() {
            let (summary, open) = (self.world.summary(module), self.state(module).open);
            let by_attribute = open || self.flags.contains(Flags::ANY_MODULE);
            for &(name, at) in summary.names() {
                let heard = self.words.contains(&name) || by_attribute && self.attributes.contains(&name);
                if heard
                    && !self.marks(At(module, at)).contains(Marks::HEARD)
                    && (open
                        || !matches!(summary.item(at).kind, Kind::Import(_))
                        || self.may_name_import(At(module, at)))
                {
                    self.word(module, name);
                    if summary.item(at).binds.len() == 1 {
                        self.mark(At(module, at), Marks::HEARD);
                    }
                }
            }
            for source in if open { self.world.star_sources(module) } else { Vec::new() } {
                self.state(source).open = true;
            }
        }
    }

    /// A word in one file is seldom about what another imports: it takes an input, or that module's name beside it.
    fn may_name_import(&mut self, at: At) -> bool {
        let item = self.world.item(at);
        let Kind::Import(import) = &item.kind else { return false };
        let is_first_party = matches!(self.world.link(at.0, import).end, End::Module(_));
        let is_addressed = self.flags.contains(Flags::ANY_MODULE) && self.world.modules[at.0].main
            || self.words.contains(&self.world.last_name(at.0));
        is_first_party && is_addressed || self.seen.words.contains(&&*item.label)
    }

    /// A string or an input holds a word that the module binds.
    pub fn word(&mut self, module: ModuleId, word: Sym) {
        for &target in &self.demand(module, word, None).targets {
            if let Target::Module(found) = target
                && self.is_loaded(found)
            {
                self.state(found).open = true;
            }
        }
    }
}
