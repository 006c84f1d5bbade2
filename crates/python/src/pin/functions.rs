//! Functions: their code, defaults, closure and attributes.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use unstale_engine::syntax::reach::{Code, Function};

use super::classes::instance_dict;
use super::names::{Space, module_name};
use super::origins::Owner;
use super::sources::{Body, Compiled};
use super::values::{is_atom, is_constant};
use super::walk::{Edge, Home, Task, Walk};
use super::watch::Watch;
use super::{Object, id};

/// Attributes that describe code to people. Each counts only if some code mentions one of the names that read it.
const LABELS: [(&str, &[&str]); 2] = [
    ("__doc__", &["__doc__", "getdoc", "getsource", "model_json_schema"]),
    ("__name__", &["__name__", "__qualname__", "getsource", "model_json_schema"]),
];
const ANNOTATION_READERS: &[&str] = &["__annotations__", "annotation", "get_annotations", "get_type_hints"];

impl<'py> Walk<'py, '_> {
    pub fn compiled(&mut self, value: &Object<'py>) -> PyResult<Option<Arc<Compiled>>> {
        if !value.get_type().is(&self.session.function_type) {
            return Ok(None);
        }
        self.session.sources.compiled(&value.getattr(intern!(self.py, "__code__"))?).map(Some)
    }

    /// Whether first-party code is behind something found in a library.
    pub fn is_patch(&mut self, value: &Object<'py>) -> PyResult<bool> {
        if let Some(compiled) = self.compiled(value)? {
            return Ok(compiled.source().is_some());
        }
        if value.get_type().name()? == "partial" {
            return self.is_patch(&value.getattr("func")?);
        }
        self.is_first_party_class(&value.cast::<PyType>().map_or_else(|_| value.get_type(), Bound::clone))
    }

    pub fn function(&mut self, function: &Object<'py>, compiled: Arc<Compiled>) -> PyResult<()> {
        let Some(code) = compiled.code() else { return self.library_object(function) };
        self.watched(function, intern!(self.py, "__code__"))?;
        let globals = function.getattr(intern!(self.py, "__globals__"))?.cast_into::<PyDict>()?;
        let cells = function.getattr(intern!(self.py, "__closure__"))?.extract::<Option<_>>()?.unwrap_or_default();
        self.rename(format!("{}.{}", module_name(&globals), compiled.qualified_name.replace("<locals>.", "")));
        let space = Rc::new(Space { globals, function: Some((function.clone(), compiled.clone())), cells });
        self.nodes[self.at].space = Some(space.clone());
        self.out.tag(b'f');
        self.code(code, &space)?;
        if let Body::Bytecode(_) = compiled.body {
            self.fall_back("has no source, and is pinned by its bytecode, which differs between Python versions");
        }
        let source = compiled.source().map(|(_, source)| source);
        self.defaults(function, source, &space)?;
        if let Some(source) = source {
            let is_decorated = self.library_decorators(&source.decorators, &space, false)?;
            if is_decorated || self.is_wanted(ANNOTATION_READERS) {
                self.along(Edge::Setup, |walk| walk.code(&source.annotations, &space))?;
            }
        }
        self.labels(function)?;
        self.function_attributes(function, &compiled, &space)
    }

    fn watched(&mut self, owner: &Object<'py>, name: &Bound<'py, PyString>) -> PyResult<Object<'py>> {
        let value = owner.getattr(name)?;
        if !value.is_none() {
            self.watches.push(Watch::Attribute(owner.clone().unbind(), name.clone().unbind(), value.clone().unbind()));
        }
        Ok(value)
    }

    fn defaults(&mut self, function: &Object<'py>, source: Option<&Function>, space: &Space<'py>) -> PyResult<()> {
        for name in [intern!(self.py, "__defaults__"), intern!(self.py, "__kwdefaults__")] {
            let defaults = self.watched(function, name)?;
            if defaults.is_none() || defaults.cast::<PyTuple>().is_ok_and(|all| all.iter().all(|it| is_atom(&it))) {
                self.inline(&defaults, 0)?;
                continue;
            }
            let codes = source.map(|source| (source.defaults.clone(), space.globals.clone())).into_iter().collect();
            let home = Home { label: format!("{} defaults", self.home().label), codes, ..Home::default() };
            self.link(Task::Value(defaults), &Rc::new(home));
        }
        Ok(())
    }

    /// What a first-party decorator did shows in the live object, so its arguments (a chart's pane) need not count.
    /// What a library's did may not show. Tells whether there was one.
    pub fn library_decorators(
        &mut self,
        decorators: &[Arc<Code>],
        space: &Space<'py>,
        standard: bool,
    ) -> PyResult<bool> {
        let mut found = false;
        for decorator in decorators {
            let Some(head) = decorator.references.first() else { continue };
            if self.library(&head.path, space)?.is_some_and(|(_, owner)| standard || owner != Owner::Standard) {
                self.along(Edge::Setup, |walk| walk.code(decorator, space))?;
                found = true;
            }
        }
        Ok(found)
    }

    /// Whether any code mentions one of these names, as far as is known in this pass.
    pub fn is_wanted(&mut self, names: &[&str]) -> bool {
        for &name in names {
            if !self.skipped.contains(name) {
                self.skipped.insert(name.to_owned());
            }
        }
        names.iter().any(|&name| self.knowledge.mentions.contains(name))
    }

    pub fn labels(&mut self, object: &Object<'py>) -> PyResult<()> {
        for (attribute, readers) in LABELS {
            if self.is_wanted(readers) {
                // Newer interpreters strip a docstring's indentation themselves.
                let text = object.getattr(attribute)?.extract::<String>().unwrap_or_default();
                text.split('\n').for_each(|line| _ = self.out.text(line.trim_start()));
            }
        }
        Ok(())
    }

    /// Such as `rsi.warmup = 14`. Only those that some code mentions count, since the rest are presentation.
    fn function_attributes(&mut self, function: &Object<'py>, compiled: &Compiled, space: &Space<'py>) -> PyResult<()> {
        let Some(dict) = instance_dict(function) else { return Ok(()) };
        let is_state = self.knowledge.owners.contains(&id(&dict));
        if dict.is_empty() && !is_state {
            return Ok(());
        }
        let binding = Some((space.globals.clone(), compiled.qualified_name.clone()));
        let home = match compiled.qualified_name.contains("<locals>") {
            true => self.cell_home("", space),
            false => Rc::new(Home { label: self.home().label.clone(), binding, ..Home::default() }),
        };
        if is_state {
            self.setup(&home)?;
        }
        let mut attributes = self.attributes(&dict);
        attributes.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in attributes {
            if self.is_wanted(&[&name]) {
                self.out.text(&name);
                self.link(Task::Value(value), &home.named(format!("{}.{name}", self.home().label)));
            }
        }
        Ok(())
    }

    /// The same, on a library's wrapper, whose own attributes are not plain values.
    pub fn wrapper_attributes(&mut self, wrapper: &Object<'py>) -> PyResult<()> {
        let Some(dict) = instance_dict(wrapper) else { return Ok(()) };
        let inner = dict.get_item("__wrapped__")?.or(dict.get_item("py_func")?);
        let Some(copied) = inner.as_ref().and_then(instance_dict) else { return Ok(()) };
        let mut attributes = Vec::from_iter(dict.iter().map(|(name, value)| (name.to_string(), value)));
        attributes.retain(|(name, value)| !name.starts_with('_') && is_constant(value));
        attributes.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in attributes {
            let is_own = copied.get_item(&name)?.is_none_or(|it| !it.is(&value));
            if is_own && !self.knowledge.slots.contains(&(id(&dict), name.clone())) && self.is_wanted(&[&name]) {
                self.watches.push(Watch::item(&dict, &name, Some(&value)));
                self.out.text(&name);
                self.inline(&value, 0)?;
            }
        }
        Ok(())
    }

    /// A closure's variable is set up by the functions round it and, unless it always starts alike, by their caller.
    pub fn cell_home(&self, name: &str, space: &Space<'py>) -> Rc<Home<'py>> {
        let outer = self.home();
        let mut home = Home { label: format!("{}.{name}", outer.label), codes: Vec::new(), ..(*outer).clone() };
        let Some((outline, function)) = space.function.as_ref().and_then(|(_, compiled)| compiled.source()) else {
            return Rc::new(home);
        };
        for parent in std::iter::successors(function.parent, |&at| outline.functions[at].parent) {
            let parent = &outline.functions[parent];
            home.codes.push((parent.code.clone(), space.globals.clone()));
            if parent.fixed_locals.iter().any(|fixed| fixed == name) {
                (home.binding, home.entry) = (None, None);
                return Rc::new(home);
            }
            home.codes.push((parent.defaults.clone(), space.globals.clone()));
        }
        home.codes.extend(outer.codes.iter().cloned());
        Rc::new(home)
    }
}
