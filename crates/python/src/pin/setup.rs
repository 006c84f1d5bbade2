//! The source that sets a value up at import. It stands in for a value that cannot be hashed as it is now.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyModule;
use unstale_engine::syntax::reach::{
    Code, Outline, Path, Reference, Statement, StatementKind, Usage, Write, WriteKind, is_setter,
};
use unstale_engine::syntax::summary::{Sym, is_reading_method};

use super::names::{Slot, Space, global_home, module_name};
use super::origins::{self, Owner};
use super::state::trace;
use super::values::is_constant;
use super::walk::{Edge, Home, Task, Walk};
use super::{Dict, Object, helper, id};

/// Pieces of code, each with its module's globals.
pub type Codes<'py> = Vec<(Arc<Code>, Dict<'py>)>;

fn writes_to(code: &Code, name: &str) -> bool {
    let mut setters = code.method_calls.iter().filter(|call| is_setter(&call.name));
    code.writes.iter().any(|write| write.path.outer_name() == Some(name))
        || setters.any(|call| call.receiver.outer_name() == Some(name))
}

/// As a draw from a generator does.
fn may_change(callee: &Path) -> bool {
    callee.steps.last().is_some_and(|method| !is_reading_method(Sym::of(method.name())))
}

fn refers_to(code: &Code, name: &str) -> bool {
    code.references.iter().any(|reference| reference.path.outer_name() == Some(name))
}

/// The names of the outermost functions round code that `writes`.
fn writers(outline: &Outline, writes: impl Fn(&Code) -> bool) -> Vec<&str> {
    let functions = &outline.functions;
    let outermost = |at: usize| std::iter::successors(Some(at), |&at| functions[at].parent).last().unwrap_or(at);
    let found = (0..functions.len()).filter(|&at| writes(&functions[at].code));
    found.map(|at| functions[outermost(at)].name.as_str()).collect()
}

/// The top-level statements that give `name` its value: they bind it, change it, or call a function that does.
fn setting_up<'o>(outline: &'o Outline, name: &str) -> Vec<&'o Statement> {
    let writers = writers(outline, |code| writes_to(code, name));
    let calls = |code: &Code, writer: &str| code.mentions(writer) && refers_to(code, writer);
    let binds = |statement: &&Statement| statement.binds.iter().any(|bound| bound == name);
    let found = Vec::from_iter(outline.statements.iter().filter(|statement| match statement.kind {
        _ if writers.iter().any(|writer| calls(&statement.code, writer)) => true,
        StatementKind::Definition => false,
        StatementKind::Effect => refers_to(&statement.code, name),
        StatementKind::Import | StatementKind::Other => {
            // As in `for table in (A, B): table["k"] = 1`.
            let is_own = |path: &Path| statement.binds.iter().any(|bound| path.outer_name() == Some(bound));
            binds(statement)
                || writes_to(&statement.code, name)
                || statement.code.calls.iter().any(|path| path.outer_name() == Some(name) && may_change(path))
                || refers_to(&statement.code, name) && changed_paths(&statement.code, |_| false).any(is_own)
        }
    }));
    if found.is_empty() { outline.statements.iter().filter(binds).collect() } else { found }
}

/// The definitions whose decorator puts them in `name`.
fn registered<'o>(outline: &'o Outline, name: &str) -> Vec<&'o str> {
    let stores = |write: &Write| write.kind == WriteKind::Setter && write.path.outer_name() == Some(name);
    let decorators = writers(outline, |code| code.writes.iter().any(stores));
    let is_registered = |it: &&Statement| {
        it.kind == StatementKind::Definition && decorators.iter().any(|name| refers_to(&it.code, name))
    };
    outline.statements.iter().filter(is_registered).flat_map(|it| &it.binds).map(String::as_str).collect()
}

/// The paths that code assigns to, and those of the references that `is_call` accepts.
pub fn changed_paths(code: &Code, is_call: impl Fn(&Path) -> bool) -> impl Iterator<Item = &Path> {
    let writes = code.writes.iter().filter(|write| write.inside || !write.path.steps.is_empty());
    let references = code.references.iter().map(|reference| &reference.path);
    writes.map(|write| &write.path).chain(references.filter(move |path| is_call(path)))
}

impl<'py> Walk<'py, '_> {
    /// Writes a slot that is state, and the source that sets it up if it is read.
    pub fn state(&mut self, slot: Slot, home: Option<&Rc<Home<'py>>>) -> PyResult<()> {
        let next = self.state_numbers.len();
        self.slots.insert(slot.clone());
        self.out.tag(b'~').number(*self.state_numbers.entry(slot).or_insert(next) as u64);
        home.map_or(Ok(()), |home| self.setup(home))
    }

    /// Links to the source that sets a value up.
    pub fn setup(&mut self, home: &Rc<Home<'py>>) -> PyResult<()> {
        let mut codes = home.codes.clone();
        if let Some((globals, name)) = &home.binding {
            codes.extend(self.own_statements(globals, name)?);
            let mut others = self.changes_by_other_names(globals, name)?;
            for (globals, name) in self.makers(globals, name)? {
                others.extend(self.own_statements(&globals, &name)?);
            }
            for (code, globals) in others {
                if !codes.iter().any(|(known, _)| Arc::ptr_eq(known, &code)) {
                    codes.push((code, globals));
                }
            }
        }
        if let Some((key, entry)) = &home.entry {
            codes.extend(self.registrations(key, entry)?);
        }
        if codes.is_empty() {
            self.fallbacks.insert(format!("{} changes as the code runs, and how it starts cannot be seen", home.label));
        }
        self.out.tag(b'^');
        self.link_codes(codes, home.label.clone());
        Ok(())
    }

    fn own_statements(&mut self, globals: &Dict<'py>, name: &str) -> PyResult<Codes<'py>> {
        let outline = self.session.sources.module(globals)?;
        let statements = setting_up(&outline, name);
        let registered = registered(&outline, name);
        let entries = if registered.is_empty() { Default::default() } else { self.entry_addresses()? };
        for bound in registered {
            let definition = globals.get_item(bound)?.filter(|it| !entries.contains(&id(it)));
            self.leftovers.extend(definition.map(|it| (it, global_home(globals, bound))));
        }
        Ok(statements.iter().map(|statement| (statement.code.clone(), globals.clone())).collect())
    }

    /// Where the object was made that a module only imports, or takes from another name.
    fn makers(&mut self, home: &Dict<'py>, name: &str) -> PyResult<Vec<(Dict<'py>, String)>> {
        let Some(value) = home.get_item(name)?.filter(|value| !is_constant(value)) else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        if !self.makes(home, name, &value)? {
            for globals in self.project()? {
                for (name, _) in Vec::from_iter(globals.iter().filter(|(_, held)| held.is(&value))) {
                    if self.makes(&globals, &name.to_string(), &value)? {
                        found.push((globals.clone(), name.to_string()));
                    }
                }
            }
        }
        found.sort_by_cached_key(|(globals, name)| (module_name(globals), name.clone()));
        Ok(found)
    }

    fn makes(&mut self, globals: &Dict<'py>, name: &str, value: &Object<'py>) -> PyResult<bool> {
        let (outline, space) = (self.session.sources.module(globals)?, Space::of_module(globals.clone()));
        let is_source = |it: &Reference| {
            it.usage != Usage::Rebind && self.object_at(&it.path, &space).is_some_and(|it| it.is(value))
        };
        let mut binders = outline.statements.iter().filter(|it| it.binds.iter().any(|bound| bound == name));
        Ok(binders.any(|it| it.kind != StatementKind::Import && !it.code.references.iter().any(is_source)))
    }

    pub fn link_codes(&mut self, codes: Codes<'py>, label: String) {
        let home = Rc::new(Home { label, ..Home::default() });
        for (code, globals) in codes {
            self.along(Edge::Setup, |walk| walk.link(Task::Code(code, globals), &home));
        }
    }

    /// The loaded first-party modules. The program's own script is left out unless the entry is in it, since
    /// every program must get the same digest.
    fn project(&mut self) -> PyResult<Vec<Dict<'py>>> {
        if self.session.project.is_none() || self.has_imported {
            let mut all: Vec<Dict<'py>> = helper(self.py, "project_modules")?.call0()?.extract()?;
            all.retain(|globals| origins::of_module(globals).is_ok_and(|owner| owner == Owner::FirstParty));
            self.session.project = Some(all);
        }
        let counts =
            |globals: &&Dict<'py>| module_name(globals) != "__main__" || self.modules.iter().any(|it| it.is(globals));
        Ok(self.session.project.iter().flatten().filter(counts).cloned().collect())
    }

    /// The top-level statements, of any module, that assign to a global or call one of its methods for the effect.
    fn changes_by_other_names(&mut self, home: &Dict<'py>, name: &str) -> PyResult<Codes<'py>> {
        let (slot, home_name) = ((id(home), name.to_owned()), module_name(home));
        let value = home.get_item(name)?.filter(|value| !is_constant(value) && !value.is_callable());
        let is_value = |held: &Object<'py>| value.as_ref().is_some_and(|value| value.is(held));
        let is_way_in = |held: Object<'py>| {
            is_value(&held) || held.cast::<PyModule>().is_ok_and(|it| home_name.starts_with(&module_name(&it.dict())))
        };
        let mut found = Codes::new();
        for globals in self.project()?.into_iter().filter(|it| it.values().iter().any(is_way_in)) {
            let (outline, space) = (self.session.sources.module(&globals)?, Space::of_module(globals.clone()));
            let passes_through = |path: &Path| {
                let at = |taken| trace(self.peek(&path.root, &space).ok()?, &path.steps[..taken]).ok()?;
                (0..=path.steps.len())
                    .filter_map(at)
                    .any(|(at, held)| at == slot || held.as_ref().is_some_and(is_value))
            };
            let changes = |it: &&Statement| {
                let is_call = |path: &Path| {
                    it.kind == StatementKind::Effect
                        || it.code.commands.contains(path)
                        || path.steps.last().is_some_and(|it| is_setter(it.name()))
                };
                changed_paths(&it.code, is_call).any(passes_through)
            };
            found.extend(outline.statements.iter().filter(changes).map(|it| (it.code.clone(), globals.clone())));
        }
        found.sort_by_key(|(code, _)| code.hash);
        Ok(found)
    }

    /// The top-level statements that make an entry which no global holds: those that call its factory and, if any
    /// do, name its key.
    fn registrations(&mut self, key: &str, entry: &Object<'py>) -> PyResult<Codes<'py>> {
        let factory: String = helper(self.py, "factory_name")?.call1((entry,))?.extract()?;
        let mut found = Codes::new();
        for globals in self.project()? {
            let outline = self.session.sources.module(&globals)?;
            let makers = outline.statements.iter().filter(|statement| statement.code.mentions(&factory));
            found.extend(makers.map(|statement| (statement.code.clone(), globals.clone())));
        }
        if found.iter().any(|(code, _)| code.mentions(key)) {
            found.retain(|(code, _)| code.mentions(key));
        }
        found.sort_by_key(|(code, _)| code.hash);
        Ok(found)
    }
}
