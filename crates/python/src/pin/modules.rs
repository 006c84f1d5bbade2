//! Modules: imported inside functions, read by computed names, and declared as shared.

use std::path::PathBuf;
use std::rc::Rc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule};
use rustc_hash::FxHashSet;
use unstale_engine::syntax::reach::{Outline, Path, StatementKind, Usage};

use super::names::{global_home, module_name};
use super::origins::{self, Owner};
use super::walk::{Edge, Home, Task, Walk};
use super::watch::Watch;
use super::{Dict, Object, helper, id, text_item};

/// The full name of a module that is imported with `level` leading dots.
pub fn absolute(module: &str, level: u32, globals: &Dict<'_>) -> String {
    if level == 0 {
        return module.to_owned();
    }
    let package = text_item(globals, "__package__").unwrap_or_default();
    let base = package.rsplitn(level as usize, '.').last().unwrap_or_default();
    if module.is_empty() { base.to_owned() } else { format!("{base}.{module}") }
}

/// The names that some function, class or statement refers to, other than a function's own.
fn referenced(outline: &Outline) -> FxHashSet<&str> {
    let functions = outline.functions.iter().map(|function| (function.name.as_str(), &function.code));
    let others = outline.classes.iter().map(|class| &class.code).chain(outline.statements.iter().map(|it| &it.code));
    let references = functions.chain(others.map(|code| ("", code))).flat_map(|(own, code)| {
        let read = code.references.iter().filter(|reference| !matches!(reference.usage, Usage::Rebind | Usage::Fill));
        read.filter_map(|reference| reference.path.outer_name()).filter(move |name| *name != own)
    });
    references.collect()
}

impl<'py> Walk<'py, '_> {
    pub fn enter_module(&mut self, globals: &Dict<'py>) {
        if !self.modules.iter().any(|module| module.is(globals)) {
            self.modules.push(globals.clone());
            self.files.add_module(globals);
        }
    }

    /// A module that the code imports when it runs. First-party ones are imported now, so that the digest is the
    /// same before and after; the rest are dealt with here, and give `None`.
    pub fn import(
        &mut self,
        module: &str,
        level: u32,
        path: &Path,
        usage: &Usage,
        globals: &Dict<'py>,
    ) -> PyResult<Option<Bound<'py, PyModule>>> {
        let mut name = absolute(module, level, globals);
        if name.is_empty() {
            name = module_name(globals).split('.').next().unwrap_or_default().to_owned();
        }
        let owner = origins::of_name(self.py, name.trim_end_matches('.'))?;
        if owner != Owner::FirstParty {
            return self.foreign_path(&name, &owner, &path.steps).and(Ok(None));
        }
        if *usage == Usage::ComputedImport {
            self.fall_back(&format!("imports by a computed name; the files of {name}* count, not what they import"));
        } else if let Some(module) = self.load(&name)? {
            return Ok(Some(module));
        } else {
            self.fall_back(&format!("imports {name}, which cannot be imported"));
        }
        self.out.text(&name);
        for (name, file) in helper(self.py, "source_files")?.call1((&name,))?.extract::<Vec<(String, PathBuf)>>()? {
            self.source_file(&name, file);
        }
        Ok(None)
    }

    fn load(&mut self, name: &str) -> PyResult<Option<Bound<'py, PyModule>>> {
        if origins::loaded(self.py, name)?.is_none() {
            self.has_imported |= helper(self.py, "try_import")?.call1((name,))?.is_truthy()?;
        }
        let all = origins::all_loaded(self.py)?;
        let module = all.get_item(name)?;
        self.watches.push(Watch::item(&all, name, module.as_ref()));
        Ok(module.and_then(|module| module.cast_into().ok()))
    }

    pub fn load_submodule(&mut self, globals: &Dict<'py>, name: &str) -> PyResult<()> {
        if globals.contains("__path__")? && !globals.contains(name)? && name != "__main__" {
            self.load(&format!("{}.{name}", module_name(globals)))?;
        }
        Ok(())
    }

    pub fn link_module(&mut self, globals: &Dict<'py>, usage: &Usage) {
        let prefix = if let Usage::Prefix(prefix) = usage { prefix.clone() } else { String::new() };
        let home = Rc::new(Home { label: format!("{}.{prefix}*", module_name(globals)), ..Home::default() });
        self.link(Task::Module(globals.clone(), prefix), &home);
    }

    /// The items of a module that start with `prefix`, less its machinery, its state, and submodules that it holds
    /// only because someone has imported them.
    fn members(&mut self, globals: &Dict<'py>, prefix: &str) -> PyResult<Vec<(String, Object<'py>)>> {
        self.enter_module(globals);
        let outline = self.session.sources.module(globals)?;
        let is_bound = |name: &String| outline.statements.iter().any(|statement| statement.binds.contains(name));
        let mut members = self.attributes(globals);
        members.retain(|(name, value)| {
            let is_machinery = name.starts_with("__") && name != "__getattr__" || name.starts_with('@');
            name.starts_with(prefix) && !is_machinery && (!value.is_instance_of::<PyModule>() || is_bound(name))
        });
        Ok(members)
    }

    /// A module that is read by computed names, so its names count.
    pub fn module(&mut self, globals: &Dict<'py>, prefix: &str) -> PyResult<()> {
        if self.pin_if_compiled(globals) {
            return Ok(());
        }
        let mut members = self.members(globals, prefix)?;
        members.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in members {
            self.out.text(&name);
            self.along(Edge::Maybe, |walk| walk.link(Task::Value(value), &global_home(globals, &name)));
        }
        Ok(())
    }

    /// A first-party extension module counts by its file.
    pub fn pin_if_compiled(&mut self, globals: &Dict<'py>) -> bool {
        let is_compiled = |file: &PathBuf| file.extension().is_some_and(|end| end == "so" || end == "pyd");
        let Some(file) = origins::file_of(globals).filter(is_compiled) else { return false };
        self.fall_back("is compiled, and is pinned by its file");
        self.file(&module_name(globals), file);
        true
    }

    /// Everything that the shared modules define. A name counts only if it is public and nothing in the module
    /// uses it, for then the callers are outside.
    pub fn shared(&mut self, shared: &[Object<'py>]) -> PyResult<()> {
        let mut roots = Vec::new();
        for object in shared {
            match object.cast::<PyModule>().map(|module| module.dict()) {
                Ok(globals)
                    if origins::of_module(&globals)? == Owner::FirstParty && !self.pin_if_compiled(&globals) =>
                {
                    for globals in self.with_submodules(globals)? {
                        self.shared_members(&globals, &mut roots)?;
                    }
                }
                _ => roots.push(SharedRoot { rank: 0, name: String::new(), value: object.clone(), home: self.home() }),
            }
        }
        let entries = self.entry_addresses()?;
        let mut sorted = Vec::new();
        for root in roots.into_iter().filter(|root| !entries.contains(&id(&root.value))) {
            sorted.push((self.sketch(&root.value, 3)?, root));
        }
        sorted.sort_by(|(x, a), (y, b)| (a.rank, &a.name, x).cmp(&(b.rank, &b.name, y)));
        for (_, SharedRoot { rank, name, value, home }) in sorted {
            let was_used = |(globals, name): &(Dict<'py>, String)| self.slots.contains(&(id(globals), name.clone()));
            if rank == 0 || !self.has_seen(&value) && !home.binding.as_ref().is_some_and(was_used) {
                self.out.text(&name);
                self.link(Task::Value(value), &home);
                self.drain()?;
            }
        }
        Ok(())
    }

    /// A package stands for all of its modules.
    fn with_submodules(&mut self, globals: Dict<'py>) -> PyResult<Vec<Dict<'py>>> {
        let (start, mut all) = (format!("{}.", module_name(&globals)), vec![globals]);
        if !all[0].contains("__path__")? {
            return Ok(all);
        }
        for (name, file) in helper(self.py, "source_files")?.call1((&start,))?.extract::<Vec<(String, PathBuf)>>()? {
            let name = name.trim_end_matches(".py").trim_end_matches(".__init__");
            if name.len() > start.len() && !name.ends_with(".__main__") {
                match self.load(name)? {
                    Some(module) => all.push(module.dict()),
                    None => self.source_file(name, file),
                }
            }
        }
        Ok(all)
    }

    pub fn entry_addresses(&self) -> PyResult<FxHashSet<usize>> {
        let entries = self.session.entries.cast::<PyDict>().ok().map(|entries| entries.values());
        Ok(entries.iter().flatten().filter(|entry| entry.is_callable()).map(|entry| id(&entry)).collect())
    }

    fn shared_members(&mut self, globals: &Dict<'py>, roots: &mut Vec<SharedRoot<'py>>) -> PyResult<()> {
        let outline = self.session.sources.module(globals)?;
        let referenced = referenced(&outline);
        for (name, value) in self.members(globals, "")? {
            let is_imported =
                outline.statements.iter().any(|it| it.kind == StatementKind::Import && it.binds.contains(&name));
            if value.is_instance_of::<PyModule>() || is_imported && self.is_library_name(&value)? {
                continue;
            }
            let rank = if referenced.contains(name.as_str()) { 2 } else { name.starts_with('_').into() };
            let home = global_home(globals, &name);
            roots.push(SharedRoot { rank, name: if rank == 0 { name } else { String::new() }, value, home });
        }
        Ok(())
    }
}

/// Roots go in order of rank: those with outside callers, other unused ones, then any that are still unreached.
struct SharedRoot<'py> {
    rank: u8,
    name: String,
    value: Object<'py>,
    home: Rc<Home<'py>>,
}
