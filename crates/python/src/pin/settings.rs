//! Top-level statements that no name leads to, and that change what reached code computes: seeds, a library's settings,
//! and code that is registered with a library.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyType;
use rustc_hash::FxHashSet;
use unstale_engine::origin::is_site_name;
use unstale_engine::syntax::reach::{Code, Outline, Path, Statement, StatementKind, is_setter};
use unstale_engine::syntax::summary::is_standard;

use super::classes::class_attribute;
use super::modules::absolute;
use super::names::{Space, global_home, module_name};
use super::origins::{self, Owner};
use super::setup::changed_paths;
use super::walk::Walk;
use super::{Dict, Object, id};

/// Libraries whose settings decide no result.
const PLUMBING: &[&str] = &["builtins", "logging", "sys", "warnings"];
/// Calls of other libraries that draw from NumPy's shared stream.
const DRAWERS: &[&str] =
    &["bootstrap", "fit", "fit_transform", "resample", "rvs", "sample", "shuffle", "train_test_split"];
/// How many first-party calls are followed to find a seed, as in `seed_everything(0)`.
const DEEPEST_HELPER: u8 = 3;

pub type Settings<'py> = Rc<[Rc<Setting<'py>>]>;

pub struct Setting<'py> {
    subject: Subject<'py>,
    code: Arc<Code>,
    globals: Dict<'py>,
    /// The name of what it defines and registers.
    defined: Option<String>,
}

/// What a walk must have met for a setting to count.
enum Subject<'py> {
    Library(String),
    /// A function whose result is changed.
    Getter(Object<'py>),
    /// An attribute that is added to a library's class, as a pandas accessor is.
    Attribute(String),
}

/// Whether a call that is made for its effect configures something.
fn configures(name: &str) -> bool {
    is_setter(name) || ["set", "register", "add_"].iter().any(|start| name.starts_with(start))
}

impl<'py> Walk<'py, '_> {
    /// Those of the modules reached, and then of all that these import. Other modules are not loaded in every program.
    pub fn settings(&mut self) -> PyResult<()> {
        let (mut all, mut imported) = (Vec::new(), Vec::new());
        for globals in self.modules.clone() {
            all.extend(self.own_settings(&globals)?.iter().cloned());
            imported.extend(self.imported_settings(&globals)?.iter().cloned());
        }
        let mut known = FxHashSet::from_iter(all.iter().map(Rc::as_ptr));
        let is_environment = |it: &Setting| matches!(&it.subject, Subject::Library(name) if name == "os");
        imported.retain(|setting| known.insert(Rc::as_ptr(setting)) && !is_environment(setting));
        imported.sort_by_key(|setting| setting.code.hash);
        for setting in all.into_iter().chain(imported) {
            let Setting { subject, code, globals, defined } = &*setting;
            let subject = match subject {
                Subject::Library(name) if self.libraries.contains(name) => name,
                Subject::Library(name) if name == "numpy" && self.mentions_any(DRAWERS) => name,
                Subject::Attribute(name) if self.is_wanted(&[name]) => name,
                Subject::Getter(getter) if self.has_seen(getter) => "a shared object",
                _ => continue,
            };
            self.link_codes(
                vec![(code.clone(), globals.clone())],
                format!("{subject} as {} sets it up", module_name(globals)),
            );
            if let Some(name) = defined {
                self.leftovers.extend(globals.get_item(name)?.map(|it| (it, global_home(globals, name))));
            }
        }
        self.drain()
    }

    /// The settings of a module and of all the first-party ones that load with it.
    fn imported_settings(&mut self, start: &Dict<'py>) -> PyResult<Settings<'py>> {
        if let Some(known) = self.session.imported_settings.get(&id(start)) {
            return Ok(known.clone());
        }
        let (mut pending, mut met, mut all) = (vec![start.clone()], FxHashSet::from_iter([id(start)]), Vec::new());
        while let Some(globals) = pending.pop() {
            if let Some(known) = self.session.imported_settings.get(&id(&globals)) {
                all.extend(known.iter().cloned());
                continue;
            }
            all.extend(self.own_settings(&globals)?.iter().cloned());
            pending.extend(self.imported_by(&globals)?.into_iter().filter(|it| met.insert(id(it))));
        }
        let mut known = FxHashSet::default();
        all.retain(|setting| known.insert(Rc::as_ptr(setting)));
        Ok(self.session.imported_settings.entry(id(start)).or_insert(all.into()).clone())
    }

    /// Its own packages are among them.
    fn imported_by(&mut self, globals: &Dict<'py>) -> PyResult<Vec<Dict<'py>>> {
        let outline = self.session.sources.module(globals)?;
        let names = outline.imports.iter().map(|(name, level)| absolute(name, *level, globals));
        let mut found = Vec::new();
        for name in names.chain([module_name(globals)]).filter(|it| !is_standard(it.split('.').next().unwrap_or(it))) {
            for end in name.match_indices('.').map(|it| it.0).chain([name.len()]) {
                let Some(module) = origins::loaded(self.py, &name[..end])?.map(|it| it.dict()) else { break };
                let is_installed = origins::file_of(&module).is_some_and(|file| file.iter().any(is_site_name));
                if is_installed || origins::of_module(&module)? != Owner::FirstParty {
                    break;
                }
                found.push(module);
            }
        }
        Ok(found)
    }

    fn own_settings(&mut self, globals: &Dict<'py>) -> PyResult<Settings<'py>> {
        if let Some((_, known)) = self.session.own_settings.get(&id(globals)) {
            return Ok(known.clone());
        }
        let (outline, space) = (self.session.sources.module(globals)?, Space::of_module(globals.clone()));
        let mut found = Vec::new();
        for statement in &outline.statements {
            let is_definition = statement.kind == StatementKind::Definition;
            let subjects = match is_definition {
                true => self.registered_with(&statement.code, &space)?,
                false => self.configured(statement, &outline, &space)?,
            };
            let defined = statement.binds.first().filter(|_| is_definition);
            found.extend(subjects.into_iter().map(|subject| {
                Rc::new(Setting {
                    subject,
                    code: statement.code.clone(),
                    globals: globals.clone(),
                    defined: defined.cloned(),
                })
            }));
        }
        Ok(self.session.own_settings.entry(id(globals)).or_insert((globals.clone(), found.into())).1.clone())
    }

    fn library_subject(&mut self, path: &Path, space: &Space<'py>) -> PyResult<Option<Subject<'py>>> {
        let library = self.library(path, space)?.map(|(name, _)| origins::package(&name).to_owned());
        Ok(library.filter(|it| !PLUMBING.contains(&it.as_str())).map(Subject::Library))
    }

    fn registered_with(&mut self, decorators: &Code, space: &Space<'py>) -> PyResult<Vec<Subject<'py>>> {
        let mut subjects = Vec::new();
        for path in decorators.references.iter().map(|it| &it.path) {
            let name = path.last_name().unwrap_or_default();
            if !(name.starts_with("register_") || name.starts_with("overload")) {
                continue;
            }
            match self.library_subject(path, space)? {
                Some(_) if name.ends_with("_accessor") || name.ends_with("_namespace") => {
                    let is_given = |it: &&String| *it != name && path.steps.iter().all(|step| step.name() != *it);
                    subjects.extend(decorators.mentions.iter().filter(is_given).cloned().map(Subject::Attribute));
                }
                Some(Subject::Library(library)) if library.starts_with("typing") => {}
                subject => subjects.extend(subject),
            }
        }
        Ok(subjects)
    }

    fn configured(
        &mut self,
        statement: &Statement,
        outline: &Outline,
        space: &Space<'py>,
    ) -> PyResult<Vec<Subject<'py>>> {
        let (code, mut subjects) = (&statement.code, Vec::new());
        let is_command = |path: &Path| statement.kind == StatementKind::Effect || code.commands.contains(path);
        let sets = |path: &Path| {
            path.last_name().is_some_and(|it| is_setter(it) || it == "getcontext" || is_command(path) && configures(it))
        };
        for path in changed_paths(code, sets) {
            subjects.extend(self.library_subject(path, space)?);
        }
        // `context = decimal.getcontext()`, and then `context.prec = 3`.
        for name in changed_paths(code, |_| false).filter_map(Path::outer_name) {
            let binders = outline.statements.iter().filter(|it| it.binds.iter().any(|bound| bound == name));
            let paths = binders.flat_map(|it| &it.code.references).map(|it| &it.path);
            for getter in paths.filter(|path| matches!(path.last_name(), Some("getcontext" | "get_config"))) {
                subjects.extend(self.library_subject(getter, space)?);
            }
        }
        subjects.extend(code.getters.iter().filter_map(|path| self.object_at(path, space)).map(Subject::Getter));
        if code.mentions("TZ") && code.mentions("environ") {
            subjects.extend(["datetime", "time"].map(|name| Subject::Library(name.into())));
        }
        for path in &code.calls {
            self.configured_by_helper(path, space, DEEPEST_HELPER, &mut subjects)?;
        }
        Ok(subjects)
    }

    fn configured_by_helper(
        &mut self,
        callee: &Path,
        space: &Space<'py>,
        depth: u8,
        subjects: &mut Vec<Subject<'py>>,
    ) -> PyResult<()> {
        let Some(function) = self.object_at(callee, space).filter(|_| depth > 0) else { return Ok(()) };
        let function = match function.cast::<PyType>() {
            Ok(class) => class_attribute(class, "__init__")?.unwrap_or(function),
            Err(_) if function.get_type().name()?.to_str()?.ends_with("method") => {
                function.getattr("__func__").unwrap_or(function)
            }
            Err(_) => function,
        };
        let Some(code) = self.compiled(&function)?.and_then(|it| it.code().cloned()) else { return Ok(()) };
        let space = Space::of_module(function.getattr("__globals__")?.cast_into()?);
        for path in changed_paths(&code, |path| path.last_name().is_some_and(|it| is_setter(it) || it == "getcontext"))
        {
            subjects.extend(self.library_subject(path, &space)?);
        }
        let mut calls = code.references.iter().filter(|it| it.path.last_name().is_some_and(|name| code.mentions(name)));
        calls.try_for_each(|call| self.configured_by_helper(&call.path, &space, depth - 1, subjects))
    }
}
