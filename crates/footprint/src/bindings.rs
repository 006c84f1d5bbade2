//! What a global name stands for, through re-exports and star imports.

use std::rc::Rc;

use smallvec::SmallVec;
use unstale_syntax::Hash;
use unstale_syntax::summary::{Import, Kind, Mention, Root, Sym, Use, is_standard};

use crate::world::{At, End, ModuleId, World, top};
use crate::{mix, text_hash};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Target {
    Definition(At),
    /// Whatever was assigned in a module, and the statement that did it if that is known.
    Variable(ModuleId, Option<u32>),
    Module(ModuleId),
    /// Something of another package's, by its top-level and its last name.
    Outside {
        top: Sym,
        last: Sym,
        standard: bool,
    },
}

impl Target {
    /// Whether it may be code of an installed package.
    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Variable(..) | Self::Outside { standard: false, .. })
    }

    pub fn is_standard(&self) -> bool {
        matches!(self, Self::Outside { standard: true, .. })
    }
}

pub(crate) type Lineage = (SmallVec<[At; 8]>, Targets);
pub(crate) type Targets = SmallVec<[Target; 2]>;

#[derive(Default)]
pub(crate) struct Binding<'s> {
    pub targets: Targets,
    /// The definitions, statements and guards that make it.
    pub items: SmallVec<[At; 2]>,
    /// Modules whose computed `__all__` decides whether a star import brings it.
    pub exporters: SmallVec<[ModuleId; 1]>,
    /// Of where it leads, in order, and not of the route: so a re-export can be moved freely.
    pub hash: Hash,
    pub label: Option<&'s str>,
    /// The first import statement on the route, if that is in the module asked about.
    pub import: Option<u32>,
    /// The number of things that bind it.
    pub ends: u32,
    last_end: Hash,
    /// Each module and name on the route.
    pub seen: SmallVec<[(ModuleId, Sym); 2]>,
}

impl Binding<'_> {
    fn end(&mut self, hash: Hash) {
        if hash != self.last_end {
            (self.hash, self.last_end) = (mix(self.hash, hash), hash);
            self.ends += 1;
        }
    }

    fn target(&mut self, target: Target) {
        if !self.targets.contains(&target) {
            self.targets.push(target);
        }
    }
}

pub(crate) const BUILTINS: Sym = Sym::known("builtins");

impl<'s> World<'s> {
    pub(crate) fn binding(&mut self, module: ModuleId, name: Sym) -> Rc<Binding<'s>> {
        if let Some(binding) = self.bindings.get(&(module, name)) {
            return binding.clone();
        }
        let mut binding = Binding::default();
        self.gather(module, name, &mut binding);
        let binding = Rc::new(binding);
        self.bindings.insert((module, name), binding.clone());
        binding
    }

    fn gather(&mut self, module: ModuleId, name: Sym, binding: &mut Binding<'s>) {
        if binding.seen.contains(&(module, name)) {
            return;
        }
        let first = binding.seen.is_empty();
        binding.seen.push((module, name));
        let summary = self.summary(module);
        let mut binders: SmallVec<[u32; 4]> = summary.binders(name).chain(summary.stars.iter().copied()).collect();
        binders.sort_unstable();
        for at in binders {
            let item = summary.item(at);
            if !self.is_live(module, item) {
                continue;
            }
            let Kind::Import(import) = &item.kind else {
                binding.items.push(At(module, at));
                binding.label.get_or_insert(&item.label);
                binding.end(mix(
                    self.modules[module].path_hash,
                    mix(Hash(name.0.into()), Hash(item.is_definition().into())),
                ));
                match item.kind {
                    Kind::Statement { amends: true, .. } => {}
                    _ if item.is_definition() => binding.target(Target::Definition(At(module, at))),
                    _ => binding.target(Target::Variable(module, Some(at))),
                }
                continue;
            };
            let before = binding.ends;
            if item.binds.is_empty() {
                self.star(module, import, name, binding);
            } else {
                binding.label.get_or_insert(&item.label);
                self.imported(module, import, binding);
            }
            if binding.ends == before && item.binds.is_empty() {
                continue;
            }
            binding.label.get_or_insert(&item.label);
            if first {
                binding.import.get_or_insert(at);
            }
            if let Some(guard) = item.guard {
                binding.items.push(At(module, guard));
                binding.end(item.hash);
            }
        }
    }

    /// Adds what one name of an import statement binds.
    pub(crate) fn imported(&mut self, module: ModuleId, import: &'s Import, binding: &mut Binding<'s>) {
        let link = self.link(module, import);
        let bound = match (&link.end, &import.member) {
            _ if import.binds_top => link.chain.first().copied(),
            (End::Module(from), Some(member)) => {
                let before = binding.ends;
                self.gather(*from, Sym::of(member), binding);
                self.submodule(*from, Sym::of(member)).filter(|_| binding.ends == before)
            }
            (End::Module(found), None) => {
                // `import a.b as c` takes whatever `a` calls `b`.
                if let [.., package, _] = link.chain[..] {
                    let last = Sym::of(import.module.rsplit('.').next().unwrap_or_default());
                    self.gather(package, last, binding);
                }
                Some(*found)
            }
            (End::Outside { .. }, _) => None,
        };
        if let Some(found) = bound {
            binding.end(self.modules[found].path_hash);
            binding.target(Target::Module(found));
        }
        // A bare folder may be no package at all, but data or logs that share an installed package's name.
        if link.chain.iter().all(|&on| !self.modules[on].is_file)
            && bound.is_none_or(|found| !self.modules[found].is_file)
            || bound.is_none() && matches!(link.end, End::Outside { .. })
        {
            let path = if import.binds_top { top(&import.module) } else { &import.module };
            let last = import.member.as_deref().unwrap_or_else(|| path.rsplit('.').next().unwrap_or(path));
            // `from time import time` is not `import time`.
            let is_namesake = import.member.as_deref() == path.rsplit('.').next();
            binding.end(mix(text_hash(path), if is_namesake { Hash::default() } else { text_hash(last) }));
            if binding.targets.iter().all(|target| !matches!(target, Target::Definition(_) | Target::Variable(..))) {
                binding.target(outside(import, Sym::of(last)));
            }
        }
    }

    fn star(&mut self, module: ModuleId, import: &'s Import, name: Sym, binding: &mut Binding<'s>) {
        let End::Module(from) = self.link(module, import).end else {
            // What another package exports is not known, so it may be any name.
            binding.end(text_hash(&import.module));
            return binding.target(outside(import, name));
        };
        let summary = self.summary(from);
        let listed = summary.exports.listed.contains(&name);
        let private = || summary.binders(name).any(|at| summary.item(at).label.starts_with('_'));
        if !listed && !summary.exports.computed && (summary.exports.declared || private()) {
            return;
        }
        let before = binding.ends;
        self.gather(from, name, binding);
        if let Some(found) = self.submodule(from, name).filter(|_| binding.ends == before) {
            binding.end(self.modules[found].path_hash);
            binding.target(Target::Module(found));
        }
        if !listed && summary.exports.computed && binding.ends != before {
            binding.exporters.push(from);
        }
    }

    /// What a global dotted name stands for, with the part of its path that lies beyond that.
    pub(crate) fn resolve<'m>(&mut self, module: ModuleId, mention: &'m Mention) -> SmallVec<[(Target, &'m [Sym]); 2]> {
        let Root::Global(name) = mention.root else { return SmallVec::new() };
        let mut targets = self.binding(module, name).targets.clone();
        if targets.is_empty() {
            targets.push(Target::Outside { top: BUILTINS, last: name, standard: true });
        }
        let mut pending: SmallVec<[_; 2]> = targets.into_iter().map(|target| (target, &mention.path[..])).collect();
        let mut found = SmallVec::new();
        while let Some((target, path)) = pending.pop() {
            match (target, path) {
                (Target::Module(package), [name, rest @ ..]) => {
                    let mut inner = self.binding(package, *name).targets.clone();
                    inner.extend(self.submodule(package, *name).filter(|_| inner.is_empty()).map(Target::Module));
                    if inner.is_empty() && self.modules[package].is_file {
                        inner.push(Target::Variable(package, None));
                    }
                    pending.extend(inner.into_iter().map(|target| (target, rest)));
                }
                (Target::Outside { top, standard, .. }, [.., last]) => {
                    found.push((Target::Outside { top, last: *last, standard }, &[][..]))
                }
                _ => found.push((target, path)),
            }
        }
        found
    }

    /// Whether any of these mentions can stand for such a thing.
    pub(crate) fn any_target<'m>(
        &mut self,
        module: ModuleId,
        mut mentions: impl Iterator<Item = &'m Mention>,
        wanted: impl Fn(&Target, &[Sym]) -> bool,
    ) -> bool {
        mentions.any(|mention| self.resolve(module, mention).iter().any(|(target, path)| wanted(target, path)))
    }

    /// A class and its first-party ancestors, and what else it derives from.
    pub(crate) fn lineage(&mut self, class: At) -> Lineage {
        if let Some(known) = self.lineages.get(&class) {
            return known.clone();
        }
        let lineage = self.ancestry(class);
        self.lineages.insert(class, lineage.clone());
        lineage
    }

    fn ancestry(&mut self, class: At) -> Lineage {
        let (mut classes, mut others) = (SmallVec::from_elem(class, 1), Targets::new());
        let mut next = 0;
        while let Some(&class) = classes.get(next) {
            next += 1;
            for mention in self.item(class).header.get().mentions.iter().filter(|mention| mention.usage == Use::Base) {
                for (target, path) in self.resolve(class.0, mention) {
                    match target {
                        Target::Definition(base) if path.is_empty() && self.item(base).function().is_none() => {
                            if !classes.contains(&base) {
                                classes.push(base);
                            }
                        }
                        _ => others.push(target),
                    }
                }
            }
        }
        (classes, others)
    }

    /// Whatever binds `name` in the bodies of these classes.
    pub(crate) fn members_named(&mut self, classes: &[At], name: Sym) -> SmallVec<[At; 2]> {
        let mut found = SmallVec::new();
        for &At(module, class) in classes {
            let members = self.summary(module).members(class).filter(|(_, member)| member.binds.contains(&name));
            found.extend(members.map(|(at, _)| At(module, at)));
        }
        found
    }

    /// The method that `unit` hides, such as `Base.score`.
    pub fn overridden(&mut self, path: &str, unit: &str) -> Option<&'s str> {
        let module = self.file(path, true);
        let method = *self.summary(module).definitions(unit).first()?;
        let method = self.item(At(module, method));
        let (classes, _) = self.lineage(At(module, method.parent?));
        let hidden = *self.members_named(&classes[1..], method.binds[0]).first()?;
        Some(&self.item(hidden).label)
    }
}

fn outside(import: &Import, last: Sym) -> Target {
    let package = if import.level == 0 { top(&import.module) } else { "" };
    Target::Outside { top: Sym::of(package), last, standard: is_standard(package) }
}
