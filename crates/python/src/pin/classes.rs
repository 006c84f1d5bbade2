//! First-party classes and their instances.

use std::rc::Rc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyType};
use rustc_hash::FxHashSet;
use unstale_engine::syntax::reach::{Class, is_private};

use super::names::{Space, module_name};
use super::origins::{self, Owner};
use super::walk::{Edge, Home, Task, Walk};
use super::watch::Watch;
use super::{Dict, Object, helper, id};

type Type<'py> = Bound<'py, PyType>;

/// Classes made by a call claim these modules as their own.
const CLASS_FACTORIES: &[&str] = &["abc", "collections", "enum", "types"];

const REFLECTORS: &[&str] =
    &["__dict__", "attrgetter", "dir", "getattr", "getmembers", "hasattr", "methodcaller", "vars"];

/// The dictionary behind a class's read-only `__dict__`.
pub fn class_dict<'py>(class: &Type<'py>) -> PyResult<Dict<'py>> {
    static REFERENTS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let proxy = class.getattr(intern!(class.py(), "__dict__"))?;
    Ok(REFERENTS.import(class.py(), "gc", "get_referents")?.call1((proxy,))?.get_item(0)?.cast_into()?)
}

/// As stored: no descriptor runs.
pub fn class_attribute<'py>(class: &Type<'py>, name: &str) -> PyResult<Option<Object<'py>>> {
    let spaces = class.mro().into_iter().filter_map(|base| base.getattr(intern!(class.py(), "__dict__")).ok());
    Ok(spaces
        .into_iter()
        .find(|space| space.contains(name).unwrap_or(false))
        .and_then(|space| space.get_item(name).ok()))
}

/// Read as `object` would, so that no `__getattr__` runs.
pub fn instance_dict<'py>(object: &Object<'py>) -> Option<Dict<'py>> {
    let py = object.py();
    let read = py.get_type::<PyAny>().getattr(intern!(py, "__getattribute__")).ok()?;
    read.call1((object, intern!(py, "__dict__"))).ok()?.cast_into().ok()
}

impl<'py> Walk<'py, '_> {
    pub fn is_first_party_class(&mut self, class: &Type<'py>) -> PyResult<bool> {
        if let Some(&(_, known)) = self.session.first_party_classes.get(&id(class)) {
            return Ok(known);
        }
        const HEAP: u64 = 1 << 9;
        const IMMUTABLE: u64 = 1 << 8;
        let is_python = class.getattr(intern!(self.py, "__flags__"))?.extract::<u64>()? & (HEAP | IMMUTABLE) == HEAP;
        let module = class.module().map(|name| name.to_string()).unwrap_or_default();
        let is_mine = is_python
            && match origins::loaded(self.py, &module)? {
                Some(factory) if CLASS_FACTORIES.contains(&module.as_str()) => {
                    !factory.dict().contains(class.name()?)?
                }
                _ => origins::of_name(self.py, &module)? == Owner::FirstParty,
            };
        self.session.first_party_classes.insert(id(class), (class.clone().into_any(), is_mine));
        Ok(is_mine)
    }

    /// Whether an instance's attribute is simply what its `__dict__` holds.
    pub fn has_plain_attributes(&mut self, class: &Type<'py>) -> PyResult<bool> {
        if !self.is_first_party_class(class)? {
            return Ok(class.name()? == "SimpleNamespace" || class.name()? == "Namespace");
        }
        let read = class_attribute(class, "__getattribute__")?;
        Ok(read.is_none_or(|read| !read.get_type().is(&self.session.function_type)))
    }

    /// The items of a namespace that are not state. It is watched from now on.
    pub fn attributes(&mut self, dict: &Dict<'py>) -> Vec<(String, Object<'py>)> {
        let items = self.items(dict).into_iter();
        items.filter_map(|(name, value)| Some((name.extract().ok()?, value))).collect()
    }

    /// The globals of the class's module, which need not be in `sys.modules`.
    fn class_globals(&mut self, class: &Type<'py>, dict: &Dict<'py>) -> PyResult<Option<Dict<'py>>> {
        let own = format!("{}.", class.qualname()?);
        for value in dict.values() {
            if self.compiled(&value)?.is_some_and(|it| it.source().is_some() && it.qualified_name.starts_with(&own)) {
                return Ok(value.getattr("__globals__")?.cast_into().ok());
            }
        }
        Ok(origins::loaded(self.py, class.module()?.to_str()?)?.map(|module| module.dict()))
    }

    /// The class's own statements count by source, and its attributes by value.
    pub fn class(&mut self, class: &Type<'py>) -> PyResult<()> {
        let (dict, name) = (class_dict(class)?, class.qualname()?.to_string());
        let globals = self.class_globals(class, &dict)?.unwrap_or_else(|| PyDict::new(self.py));
        let label = format!("{}.{}", module_name(&globals), name.replace("<locals>.", ""));
        let home = match name.contains("<locals>") {
            true => self.home().named(label),
            false => Rc::new(Home { label, binding: Some((globals.clone(), name.clone())), ..Home::default() }),
        };
        self.nodes[self.at].home = home.clone();
        self.instances.push(class.clone().into_any());
        self.out.tag(b'c');
        self.inline(&class.bases(), 0)?;
        self.inline(&class.get_type(), 0)?;
        let (outline, space) = (self.session.sources.module(&globals)?, Space::of_module(globals));
        let sources: Vec<&Class> = outline.classes.iter().filter(|source| source.qualified_name == name).collect();
        for source in &sources {
            self.code(&source.code, &space)?;
            self.library_decorators(&source.decorators, &space, true)?;
        }
        if self.knowledge.owners.contains(&id(&dict)) {
            self.setup(&home)?;
        }
        self.labels(class)?;
        self.subclasses(class)?;
        if dict.contains("__pydantic_fields__")? {
            for kind in helper(self.py, "field_classes")?.call1((class,))?.extract::<Vec<Type<'py>>>()? {
                if self.is_first_party_class(&kind)? {
                    self.leftovers.push((kind.into_any(), home.clone()));
                }
            }
        }
        for (name, value) in self.class_members(class, &dict, &sources)? {
            if self.is_unread_registry(&value) {
                self.registry_names.push(name);
                continue;
            }
            self.note_private_method(class, &name, &value)?;
            self.attribute_name(&name);
            let home = home.named(format!("{}.{name}", home.label));
            self.along(Edge::Member(name), |walk| walk.link(Task::Value(value), &home));
        }
        Ok(())
    }

    /// Leaves out what the interpreter and libraries add to a class, which differs between versions and with use.
    fn class_members(
        &mut self,
        class: &Type<'py>,
        dict: &Dict<'py>,
        sources: &[&Class],
    ) -> PyResult<Vec<(String, Object<'py>)>> {
        let mut members: Vec<(String, Object<'py>)> =
            helper(self.py, "declared_members")?.call1((class, sources.is_empty()))?.extract()?;
        let is_managed =
            !self.is_first_party_class(&class.get_type())? && !class.get_type().is(self.py.get_type::<PyType>());
        for (name, value) in self.attributes(dict) {
            let is_written = sources.iter().any(|source| source.members.contains(&name));
            let is_added = name.starts_with("__") || name.starts_with('_') && is_managed;
            let is_declared = members.iter().any(|(declared, _)| *declared == name);
            if !is_declared
                && name != "__annotations__"
                && (is_written || !is_added || self.is_added_method(&name, &value)?)
            {
                members.push((name, value));
            }
        }
        members.sort_by(|a, b| a.0.cmp(&b.0));
        let (anonymous, mut members): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|(name, _)| self.knowledge.anonymous.contains(name));
        members.extend(self.sorted(anonymous, |(_, method)| method)?);
        Ok(members)
    }

    fn note_private_method(&mut self, class: &Type<'py>, name: &str, value: &Object<'py>) -> PyResult<()> {
        if !is_private(name) || self.compiled(value)?.is_none() && value.get_type().name()? != "staticmethod" {
            return Ok(());
        }
        let mut is_hook = false;
        for base in class.mro() {
            is_hook |= !self.is_first_party_class(base.cast()?)? && base.hasattr(name)?;
        }
        *self.private_methods.entry(name.to_owned()).or_default() |= is_hook;
        Ok(())
    }

    /// The private methods that can be renamed freely: reached code calls them, and nothing finds them by other means.
    pub fn anonymous_methods(&self) -> FxHashSet<String> {
        let is_called = |name: &str| self.codes.iter().any(|code| code.mentions(name));
        let reflects =
            || self.codes.iter().any(|code| code.reflects || REFLECTORS.iter().any(|name| code.mentions(name)));
        let free = self.private_methods.iter().filter(|&(name, &is_hook)| !is_hook && is_called(name) && !reflects());
        free.map(|(name, _)| name.clone()).collect()
    }

    /// Writes the name or, for a private method, a number that stands for it in the whole graph.
    pub fn attribute_name(&mut self, name: &str) {
        if self.knowledge.anonymous.contains(name) {
            let next = self.method_numbers.len();
            self.out.tag(b'#').number(*self.method_numbers.entry(name.to_owned()).or_insert(next) as u64);
        } else {
            self.out.tag(b'.').text(name);
        }
    }

    fn is_added_method(&mut self, name: &str, value: &Object<'py>) -> PyResult<bool> {
        Ok(!name.starts_with("__annotate") && self.compiled(value)?.is_some_and(|compiled| compiled.source().is_some()))
    }

    fn subclasses(&mut self, class: &Type<'py>) -> PyResult<()> {
        if self.is_wanted(&["__subclasses__"]) {
            let subclasses = self.py.get_type::<PyType>().call_method1("__subclasses__", (class,))?;
            self.watches.push(Watch::Never);
            self.link(Task::Value(subclasses), &self.home());
        }
        Ok(())
    }

    /// The class and attributes of an instance of a first-party class, and what a library base class holds for it.
    pub fn instance(&mut self, object: &Object<'py>) -> PyResult<()> {
        self.instances.push(object.clone());
        self.out.tag(b'o');
        self.inline(&object.get_type(), 0)?;
        let (slots, derived, native, is_state): (Vec<(String, Object<'py>)>, Vec<String>, Object<'py>, bool) =
            helper(self.py, "instance_parts")?.call1((object,))?.extract()?;
        let dict = instance_dict(object);
        let owner = dict.as_ref().map_or(id(object), id);
        let mut attributes = dict.map(|dict| self.attributes(&dict)).unwrap_or_default();
        for (name, value) in
            slots.into_iter().filter(|(name, _)| !self.knowledge.slots.contains(&(owner, name.clone())))
        {
            let key = pyo3::types::PyString::new(self.py, &name).unbind();
            self.watches.push(Watch::Attribute(object.clone().unbind(), key, value.clone().unbind()));
            attributes.push((name, value));
        }
        attributes.retain(|(name, _)| !derived.contains(name) || name == "__name__" && self.is_wanted(&["__name__"]));
        attributes.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in attributes {
            self.attribute_name(&name);
            self.inline(&value, 0)?;
        }
        if is_state || self.knowledge.owners.contains(&owner) {
            self.setup(&self.home())?;
        }
        if native.is_none() { Ok(()) } else { self.inline(&native, 0) }
    }
}
