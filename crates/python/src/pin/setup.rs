//! The source that sets a value up at import. It stands in for a value that cannot be hashed as it is now.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyModule;
use unstale_engine::syntax::reach::{Code, Outline, Path, Statement, StatementKind};

use super::names::{Slot, Space, module_name};
use super::origins::{self, Owner};
use super::state::trace;
use super::values::is_constant;
use super::walk::{Edge, Home, Task, Walk};
use super::{Dict, Object, helper, id};

/// Pieces of code, each with its module's globals.
type Codes<'py> = Vec<(Arc<Code>, Dict<'py>)>;

/// Libraries whose settings decide no result.
const PLUMBING: &[&str] = &["logging", "sys", "warnings"];

fn writes_to(code: &Code, name: &str) -> bool {
    code.writes.iter().any(|write| write.path.outer_name() == Some(name))
}

fn refers_to(code: &Code, name: &str) -> bool {
    code.references.iter().any(|reference| reference.path.outer_name() == Some(name))
}

/// The top-level statements that give `name` its value: they bind it, change it, or call a function that does.
fn setting_up<'o>(outline: &'o Outline, name: &str) -> Vec<&'o Statement> {
    let functions = &outline.functions;
    let outermost = |at: usize| std::iter::successors(Some(at), |&at| functions[at].parent).last().unwrap_or(at);
    let writers = (0..functions.len()).filter(|&at| writes_to(&functions[at].code, name));
    let writers: Vec<&str> = writers.map(|at| functions[outermost(at)].name.as_str()).collect();
    let calls = |code: &Code, writer: &str| code.mentions(writer) && refers_to(code, writer);
    let binds = |statement: &&Statement| statement.binds.iter().any(|bound| bound == name);
    let found = Vec::from_iter(outline.statements.iter().filter(|statement| match statement.kind {
        _ if writers.iter().any(|writer| calls(&statement.code, writer)) => true,
        StatementKind::Definition => false,
        StatementKind::Effect => refers_to(&statement.code, name),
        StatementKind::Import | StatementKind::Other => binds(statement) || writes_to(&statement.code, name),
    }));
    if found.is_empty() { outline.statements.iter().filter(binds).collect() } else { found }
}

/// The paths that a statement assigns to, and those of the references that `is_call` accepts.
fn changed_paths(statement: &Statement, is_call: impl Fn(&Path) -> bool) -> impl Iterator<Item = &Path> {
    let writes = statement.code.writes.iter().filter(|write| write.inside || !write.path.steps.is_empty());
    let references = statement.code.references.iter().map(|reference| &reference.path);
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
            let outline = self.session.sources.module(globals)?;
            codes.extend(setting_up(&outline, name).iter().map(|statement| (statement.code.clone(), globals.clone())));
            codes.extend(self.changes_from_outside(globals, name)?);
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

    fn link_codes(&mut self, codes: Codes<'py>, label: String) {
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

    /// The top-level statements of other modules that assign to a global, or call one of its methods for the effect.
    fn changes_from_outside(&mut self, home: &Dict<'py>, name: &str) -> PyResult<Codes<'py>> {
        let (slot, home_name) = ((id(home), name.to_owned()), module_name(home));
        let value = home.get_item(name)?.filter(|value| !is_constant(value) && !value.is_callable());
        let is_value = |held: &Object<'py>| value.as_ref().is_some_and(|value| value.is(held));
        let is_way_in = |held: Object<'py>| {
            is_value(&held) || held.cast::<PyModule>().is_ok_and(|it| home_name.starts_with(&module_name(&it.dict())))
        };
        let mut found = Codes::new();
        for globals in self.project()?.into_iter().filter(|it| !it.is(home) && it.values().iter().any(is_way_in)) {
            let (outline, space) = (self.session.sources.module(&globals)?, Space::of_module(globals.clone()));
            let passes_through = |path: &Path| {
                let at = |taken| trace(self.peek(&path.root, &space).ok()?, &path.steps[..taken]).ok()?;
                (0..=path.steps.len())
                    .filter_map(at)
                    .any(|(at, held)| at == slot || held.as_ref().is_some_and(is_value))
            };
            let changes = |it: &&Statement| changed_paths(it, |_| it.kind == StatementKind::Effect).any(passes_through);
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

    /// Top-level statements of the modules reached that seed or configure a library that the code uses.
    pub fn library_settings(&mut self) -> PyResult<()> {
        for globals in self.modules.clone() {
            let (outline, space) = (self.session.sources.module(&globals)?, Space::of_module(globals.clone()));
            for statement in &outline.statements {
                let is_setter = |name: &str| {
                    let sets =
                        statement.kind == StatementKind::Effect && (name.starts_with("set") || name.contains("seed"));
                    sets || name == "getcontext"
                };
                for path in changed_paths(statement, |path| path.last_name().is_some_and(is_setter)) {
                    let Some((name, _)) = self.library(path, &space)? else { continue };
                    let library = name.split('.').next().unwrap_or_default();
                    if !PLUMBING.contains(&library) && self.libraries.contains(library) {
                        let label = format!("{library} as {} sets it up", module_name(&globals));
                        self.link_codes(vec![(statement.code.clone(), globals.clone())], label);
                    }
                }
            }
        }
        self.drain()
    }
}
