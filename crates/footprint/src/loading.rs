//! Replays a run's imports, to find which modules load, in what order their effects happen, and what would fail.

use unstale_syntax::Hash;
use unstale_syntax::summary::{Code, Import, Item, Kind, Root, Sym, Use};

use crate::run::{Loaded, Marks, Run};
use crate::world::{At, End, ModuleId, top};
use crate::{Entry, MODULE, Why, text_hash};

impl<'s> Run<'_, 's> {
    pub fn load_roots(&mut self) {
        for &path in &self.seen.roots {
            let main = self.seen.files.iter().any(|file| file.main && file.path == path);
            let module = self.world.file(path, main);
            if !self.is_loaded(module) {
                self.result.roots.push(path);
                self.state(module).explained |= main;
            }
        }
    }

    pub fn load(&mut self, module: ModuleId) {
        let summary = self.world.summary(module);
        let items = summary.items.len();
        self.loaded.resize_with(self.world.modules.len(), || None);
        self.loaded[module] =
            Some(Loaded { marks: vec![Marks::empty(); items], clock: vec![0; items], ..Loaded::default() });
        self.order.push(module);
        if let Err(raw) = self.world.parsed(module) {
            self.state(module).extra.push(Entry { unit: MODULE, name: None, hash: raw, why: Why::Whole });
        }
        self.observe(module);
        for (at, item) in summary.numbered() {
            if self.world.is_live(module, item) {
                let clock = self.effects.len() as u32;
                let state = self.state(module);
                (state.cursor, state.clock[at as usize]) = (at, clock);
                self.run_item(At(module, at), item);
            }
        }
        self.state(module).cursor = u32::MAX;
    }

    fn run_item(&mut self, at: At, item: &'s Item) {
        let works = match &item.kind {
            Kind::Import(import) => {
                if self.optional > 0 && !item.caught {
                    self.may_fail(at.0, item, import);
                }
                self.optional += u32::from(item.caught);
                let works = self.import(at.0, import);
                self.optional -= u32::from(item.caught);
                works
            }
            _ => {
                self.effect(at);
                item.unbound.iter().all(|&name| self.is_bound(at.0, name))
                    && item.evaluated().all(|code| self.finds_its_names(at.0, code))
            }
        };
        if !works && !item.caught {
            self.extra(at.0, &item.label, Hash(0), Why::Broken);
        }
    }

    /// What another package holds is not known. If it lacks this, the importer quietly does without the whole module.
    fn may_fail(&mut self, module: ModuleId, item: &'s Item, import: &'s Import) {
        let is_outside = matches!(self.world.link(module, import).end, End::Outside { .. });
        if is_outside && (import.member.is_some() || import.module.contains('.')) && import.module != "typing" {
            self.extra(module, &item.label, text_hash(&import.module), Why::Effect);
        }
    }

    /// Loads what an import statement loads. Whether it finds all that it asks of first-party code.
    pub fn import(&mut self, module: ModuleId, import: &'s Import) -> bool {
        let link = self.world.link(module, import);
        if import.module == "__main__" && import.level == 0 {
            self.imports_main = true;
            return true;
        }
        self.importing(import, &link);
        link.chain.iter().for_each(|&on| self.state(on).explained = true);
        if link.chain.iter().any(|&on| self.world.modules[on].is_file) || import.member.is_some() {
            let folders = link.chain.iter().filter(|&&on| !self.world.modules[on].is_file);
            self.result.imports.extend(folders.filter_map(|&on| self.world.missing_name(on, crate::INIT)));
        }
        let from = match &link.end {
            End::Module(from) => *from,
            End::Outside { name, standard } => {
                self.outside(name, *standard);
                return !name.contains('/');
            }
        };
        // A bare folder may only share its name with an installed package.
        let bare = import.level == 0 && link.chain.iter().all(|&on| !self.world.modules[on].is_file);
        if bare && import.member.as_deref().is_none_or(|member| self.world.submodule(from, Sym::of(member)).is_none()) {
            self.outside(&import.module, false);
        }
        match import.member.as_deref() {
            None => true,
            Some("*") => {
                let listed = &self.world.summary(from).exports.listed;
                listed.iter().filter(|&&name| !self.member(from, name)).count() == 0
            }
            Some(member) => {
                let found = self.member(from, Sym::of(member));
                if !found {
                    self.result.imports.extend(self.world.missing_name(from, member));
                }
                found || !self.world.modules[from].is_file
            }
        }
    }

    fn member(&mut self, package: ModuleId, name: Sym) -> bool {
        self.is_bound(package, name)
            || self.world.submodule(package, name).map(|module| self.state(module).explained = true).is_some()
            || self.is_bound(package, Sym::known("__getattr__"))
    }

    /// Whether the module, as far as it has run, has the name.
    fn is_bound(&mut self, module: ModuleId, name: Sym) -> bool {
        let (summary, cursor) = (self.world.summary(module), self.state(module).cursor);
        summary.binders(name).any(|at| at < cursor && self.world.is_live(module, summary.item(at)))
            || summary.stars.first().is_some_and(|&star| star < cursor)
                && self.world.binding(module, name).import.is_some_and(|at| at < cursor)
    }

    /// Whether the functions of this module that a statement calls are defined by then, with all that they name.
    fn finds_its_names(&mut self, module: ModuleId, header: &'s Code) -> bool {
        let summary = self.world.summary(module);
        let (mut pending, mut found) = (vec![header], true);
        while let Some(code) = pending.pop() {
            for mention in code.mentions.iter().filter(|mention| mention.depth == 0) {
                let Root::Global(name) = mention.root else { continue };
                let cursor = self.state(module).cursor;
                found &= std::ptr::eq(code, header) || summary.binders(name).next().is_none_or(|first| first <= cursor);
                if !mention.usage.calls() {
                    continue;
                }
                for at in summary.binders(name).filter(|&at| at < cursor) {
                    let hooks = match mention.usage {
                        Use::Base => [Sym::known("__init_subclass__"); 2],
                        _ => [Sym::known("__new__"), Sym::known("__init__")],
                    };
                    let is_called = |name: &Sym| hooks.contains(name) || code.attributes.contains(name);
                    let methods = summary.members(at).filter(|(_, member)| member.binds.iter().any(is_called));
                    for (at, item) in methods.chain([(at, summary.item(at))]) {
                        let at = At(module, at);
                        if self.marks(at).contains(Marks::RAN) && self.mark(at, Marks::CALLED_EARLY) {
                            pending.extend(item.function().map(|function| function.body.get()));
                        }
                    }
                }
            }
        }
        found
    }

    /// Importing an installed module may do anything, unless the run loads its package anyway.
    fn outside(&mut self, name: &str, standard: bool) {
        let loaded_anyway = || self.seen.loaded.contains(&top(name));
        let free = !standard && self.seen.imported.is_some_and(|known| !known.contains(name) && loaded_anyway());
        if !free && !self.result.imports.contains(name) {
            self.result.imports.insert(name.to_owned());
        }
    }
}
