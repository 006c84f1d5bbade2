//! Looks up the names that code refers to.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyModule, PyType};
use unstale_engine::syntax::reach::{Code, Path, Reference, Root, Step, Usage};

use super::classes::{class_attribute, instance_dict};
use super::origins::{self, Owner};
use super::sources::Compiled;
use super::values::{entries_of, is_constant, is_container};
use super::walk::{Home, Task, Walk};
use super::watch::Watch;
use super::{Dict, Object, id, text_item};

/// A place that holds one value: the address of a namespace, and a name in it.
pub type Slot = (usize, String);

/// Where some code looks names up.
pub struct Space<'py> {
    pub globals: Dict<'py>,
    pub function: Option<(Object<'py>, Arc<Compiled>)>,
    pub cells: Vec<Object<'py>>,
}

impl<'py> Space<'py> {
    pub fn of_module(globals: Dict<'py>) -> Self {
        Self { globals, function: None, cells: Vec::new() }
    }

    pub fn cell(&self, name: &str) -> Option<&Object<'py>> {
        self.cells.get(self.function.as_ref()?.1.free_names.iter().position(|free| free == name)?)
    }
}

pub fn module_name(globals: &Dict<'_>) -> String {
    text_item(globals, "__name__").unwrap_or_default()
}

pub fn global_home<'py>(globals: &Dict<'py>, name: &str) -> Rc<Home<'py>> {
    let label = format!("{}.{name}", module_name(globals));
    Rc::new(Home { label, binding: Some((globals.clone(), name.to_owned())), ..Home::default() })
}

/// A slot on the way along a path, and what is in it.
struct Found<'py> {
    slot: Slot,
    value: Option<Object<'py>>,
    home: Rc<Home<'py>>,
    watch: Option<Watch>,
}

impl<'py> Found<'py> {
    fn item(dict: &Dict<'py>, name: &str, home: Rc<Home<'py>>) -> PyResult<Self> {
        let value = dict.get_item(name)?;
        let watch = Watch::item(dict, name, value.as_ref());
        Ok(Self { slot: (id(dict), name.to_owned()), value, home, watch: Some(watch) })
    }

    fn module(globals: &Dict<'py>, module: Object<'py>) -> Self {
        let home = Rc::new(Home { label: module_name(globals), ..Home::default() });
        Self { slot: (id(globals), String::new()), value: Some(module), home, watch: None }
    }
}

impl<'py> Walk<'py, '_> {
    /// Hashes some code and what each of its references leads to.
    pub fn code(&mut self, code: &Arc<Code>, space: &Space<'py>) -> PyResult<()> {
        self.enter_module(&space.globals);
        self.codes.push(code.clone());
        self.out.hash(code.hash);
        code.private_names.iter().for_each(|name| self.attribute_name(name));
        code.references.iter().try_for_each(|reference| self.reference(reference, space))
    }

    fn reference(&mut self, Reference { path, usage }: &Reference, space: &Space<'py>) -> PyResult<()> {
        let found = match &path.root {
            Root::Outer(name) => self.outer(name, space)?,
            Root::Import { module, level } => match self.import(module, *level, path, usage, &space.globals)? {
                Some(module) => Found::module(&module.dict(), module.into_any()),
                None => return Ok(()),
            },
            Root::OwnModule | Root::Parameter(_) => {
                self.link_module(&space.globals, usage);
                return Ok(());
            }
        };
        self.follow(found, &path.steps, usage)
    }

    fn outer(&mut self, name: &str, space: &Space<'py>) -> PyResult<Found<'py>> {
        let Some(cell) = space.cell(name) else {
            return Found::item(&space.globals, name, global_home(&space.globals, name));
        };
        let contents = intern!(self.py, "cell_contents");
        let value = cell.getattr(contents).ok();
        let watch =
            |value: Object<'py>| Watch::Attribute(cell.clone().unbind(), contents.clone().unbind(), value.unbind());
        let (watch, home) = (value.clone().map(watch), self.cell_home(name, space));
        Ok(Found { slot: (id(cell), String::new()), value, home, watch })
    }

    /// Goes as far along `steps` as only the named item matters. The steps left over count by name.
    fn follow(&mut self, mut found: Found<'py>, mut steps: &[Step], usage: &Usage) -> PyResult<()> {
        loop {
            let is_written = steps.is_empty() && *usage == Usage::Rebind;
            if is_written || self.knowledge.slots.contains(&found.slot) {
                self.steps(steps);
                return self.state(found.slot, (!is_written).then_some(&found.home));
            }
            let Some(value) = self.take(&mut found)? else {
                self.steps(steps).out.tag(b'?').text(&found.slot.1);
                return Ok(());
            };
            if let Ok(module) = value.cast::<PyModule>() {
                let owner = origins::of_module(&module.dict())?;
                if owner != Owner::FirstParty {
                    return self.foreign_path(&module_name(&module.dict()), &owner, steps);
                }
            }
            match steps.first().map(|step| self.step(&value, step, &found.home)).transpose()?.flatten() {
                Some(next) => (found, steps) = (next, &steps[1..]),
                None => return self.steps(steps).arrive(value, found, usage, steps.is_empty()),
            }
        }
    }

    /// The value in a slot, which is watched from now on.
    fn take(&mut self, found: &mut Found<'py>) -> PyResult<Option<Object<'py>>> {
        if self.slots.insert(found.slot.clone()) {
            self.watches.extend(found.watch.take());
        }
        found.value.take().map(|value| Ok(entries_of(&value)?.unwrap_or(value))).transpose()
    }

    fn steps(&mut self, steps: &[Step]) -> &mut Self {
        self.out.number(steps.len() as u64);
        steps.iter().for_each(|step| match step {
            Step::Attribute(name) => self.attribute_name(name),
            _ => _ = self.out.tag(b'[').text(step.name()),
        });
        self
    }

    /// `None` if the step could depend on more of `value` than one slot.
    fn step(&mut self, value: &Object<'py>, step: &Step, home: &Rc<Home<'py>>) -> PyResult<Option<Found<'py>>> {
        let name = step.name();
        if let Step::Key(_) = step {
            let dict = value.cast_exact::<PyDict>().ok().filter(|dict| !self.knowledge.objects.contains(&id(*dict)));
            return dict
                .map(|dict| Found::item(dict, name, home.named(format!("{}[{name:?}]", home.label))))
                .transpose();
        }
        if let Ok(module) = value.cast::<PyModule>() {
            let (globals, class) = (module.dict(), module.get_type());
            if class.name()? == "_LazyModule" {
                module.getattr("__dict__")?;
            }
            self.load_submodule(&globals, name)?;
            if self.is_first_party_class(&class)? {
                self.leftovers.push((class.clone().into_any(), home.clone()));
            }
            let is_computed = name == "__dict__" || !globals.contains(name)? && globals.contains("__getattr__")?;
            return (!is_computed).then(|| Found::item(&globals, name, global_home(&globals, name))).transpose();
        }
        let home = home.named(format!("{}.{name}", home.label));
        let is_plain = |found: &Found| found.value.as_ref().is_some_and(is_constant) && !name.starts_with("__");
        if let Ok(class) = value.cast_exact::<PyType>()
            && self.is_first_party_class(class)?
        {
            let found = Found::item(&super::classes::class_dict(class)?, name, home)?;
            return Ok(Some(found).filter(|found| is_plain(found) && !self.knowledge.slots.contains(&found.slot)));
        }
        let class = value.get_type();
        if value.is_instance_of::<PyType>() || !self.has_plain_attributes(&class)? {
            return Ok(None);
        }
        let is_hidden = class_attribute(&class, name)?.is_some_and(|attribute| !is_constant(&attribute));
        let Some(attributes) = instance_dict(value).filter(|_| !is_hidden) else { return Ok(None) };
        let found = Found::item(&attributes, name, home)?;
        Ok(Some(found).filter(|found| found.value.is_some() && !self.knowledge.slots.contains(&found.slot)))
    }

    fn arrive(&mut self, value: Object<'py>, found: Found<'py>, usage: &Usage, is_end: bool) -> PyResult<()> {
        let is_dict = value.is_instance_of::<PyDict>();
        match usage {
            // `module.get(key)` calls a function.
            Usage::Lookup | Usage::Key(_) if is_end && value.is_instance_of::<PyModule>() => {
                let found = Found { value: Some(value), ..found };
                return self.follow(found, &[Step::Attribute("get".into())], &Usage::Whole);
            }
            _ if let Ok(module) = value.cast::<PyModule>() => {
                self.link_module(&module.dict(), if is_end { usage } else { &Usage::Whole });
            }
            Usage::Fill if is_container(&value) && !self.is_first_party_class(&value.get_type())? => {
                return self.state((id(&value), String::new()), None);
            }
            Usage::Key(key)
                if is_end && let Some(item) = self.step(&value, &Step::Key(key.clone()), &found.home)? =>
            {
                return self.follow(item, &[], &Usage::Whole);
            }
            _ if self.is_unread_registry(&value) && self.class_method(self.at).is_some() => {
                self.registry_readers.push(self.at)
            }
            Usage::Lookup | Usage::Key(_) if is_end && is_dict => self.link(Task::Table(value), &found.home),
            _ => self.link(Task::Value(value), &found.home),
        }
        Ok(())
    }

    /// Something installed counts by the path written, so that it need not be loaded. First-party code put in its
    /// place counts as well.
    pub fn foreign_path(&mut self, module: &str, owner: &Owner, steps: &[Step]) -> PyResult<()> {
        self.depend_on(module, owner);
        let name = steps.iter().fold(module.to_owned(), |name, step| name + "." + step.name());
        self.link(Task::Foreign(name), &Rc::default());
        let mut value = origins::loaded(self.py, module)?.map(Bound::into_any);
        for step in steps {
            let Some(module) = value.as_ref().and_then(|value| value.cast::<PyModule>().ok()) else { break };
            let mut found = Found::item(&module.dict(), step.name(), self.home())?;
            value = self.take(&mut found)?;
        }
        if let Some(value) = value
            && self.is_patch(&value)?
        {
            self.link(Task::Value(value), &self.home());
        }
        Ok(())
    }

    /// What the root of a path is now, without hashing, watching or importing anything.
    pub fn peek(&self, root: &Root, space: &Space<'py>) -> PyResult<Option<(Slot, Option<Object<'py>>)>> {
        Ok(match root {
            Root::Outer(name) => Some(match space.cell(name) {
                Some(cell) => ((id(cell), String::new()), cell.getattr("cell_contents").ok()),
                None => ((id(&space.globals), name.clone()), space.globals.get_item(name)?),
            }),
            Root::Import { module, level } => {
                let module = origins::loaded(self.py, &super::modules::absolute(module, *level, &space.globals))?;
                Some((Slot::default(), module.map(Bound::into_any)))
            }
            Root::OwnModule | Root::Parameter(_) => None,
        })
    }

    /// What a path leads to now, in the same way.
    pub fn object_at(&self, path: &Path, space: &Space<'py>) -> Option<Object<'py>> {
        super::state::trace(self.peek(&path.root, space).ok()?, &path.steps).ok()??.1
    }

    /// The library that a path starts in.
    pub fn library(&mut self, path: &Path, space: &Space<'py>) -> PyResult<Option<(String, Owner)>> {
        let Some((_, Some(value))) = self.peek(&path.root, space)? else { return Ok(None) };
        let name = match value.cast::<PyModule>() {
            Ok(module) => Some(module_name(&module.dict())),
            Err(_) if value.is_callable() => value.getattr("__module__").and_then(|name| name.extract()).ok(),
            Err(_) => None,
        };
        let Some(name) = name else { return Ok(None) };
        let owner = origins::of_name(self.py, &name)?;
        Ok((owner != Owner::FirstParty).then_some((name, owner)))
    }
}
