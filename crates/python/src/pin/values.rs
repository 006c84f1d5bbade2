//! Data: constants, containers and the objects of libraries.

use std::rc::Rc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBool, PyBytes, PyDict, PyFloat, PyFrozenSet, PyInt, PyList, PyModule, PySet, PyString, PyTuple, PyType,
};
use unstale_engine::Hash;
use unstale_engine::store::content;
use unstale_engine::syntax::Encoder;
use unstale_engine::syntax::reach::Usage;

use super::classes::{class_dict, instance_dict};
use super::names::module_name;
use super::origins::{self, Owner};
use super::walk::{Task, Walk};
use super::watch::Watch;
use super::{Dict, Object, helper, id};

/// Tuples are written in place down to this depth, and get nodes below it.
const MAX_INLINE_DEPTH: u8 = 8;

/// What `unstale._objects.describe` says of a library's object.
pub struct Description<'py> {
    _object: Object<'py>,
    /// `name`, `value`, `state` or `opaque`.
    kind: String,
    module: String,
    name: String,
    parts: Bound<'py, PyTuple>,
    check: Option<Object<'py>>,
}

pub fn is_atom(value: &Object<'_>) -> bool {
    value.is_none()
        || value.is_exact_instance_of::<PyString>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyBytes>()
}

/// Whether the compiler may have merged the value with an equal one.
pub fn is_constant(value: &Object<'_>) -> bool {
    let is_small_tuple = value.cast_exact::<PyTuple>().is_ok_and(|tuple| tuple.len() < 256 && is_shallow(tuple, 0));
    is_atom(value) || is_small_tuple || value.is_exact_instance_of::<PyFrozenSet>()
}

fn is_shallow(tuple: &Bound<'_, PyTuple>, depth: u8) -> bool {
    depth < MAX_INLINE_DEPTH
        && tuple.iter().all(|item| item.cast_exact().map_or(true, |inner| is_shallow(inner, depth + 1)))
}

/// Whether methods such as `append` change the object.
pub fn is_container(value: &Object<'_>) -> bool {
    value.is_instance_of::<PyDict>()
        || value.is_instance_of::<PyList>()
        || value.is_instance_of::<PySet>()
        || value.get_type().name().is_ok_and(|name| name == "deque" || name == "bytearray")
}

/// The entries of a `Registry`, which stand for it.
pub fn entries_of<'py>(value: &Object<'py>) -> PyResult<Option<Object<'py>>> {
    static REGISTRY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let is_registry = value.get_type().is_subclass(REGISTRY.import(value.py(), "unstale.registry", "Registry")?)?;
    is_registry.then(|| value.getattr(intern!(value.py(), "entries"))).transpose()
}

/// Writes nothing, and gives `false`, for anything else.
fn write_atom(out: &mut Encoder, value: &Object<'_>) -> PyResult<bool> {
    if value.is_none() {
        out.tag(b'n');
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        out.tag(b'b').tag(flag.is_true().into());
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        // The sign of a computed NaN depends on the processor.
        out.tag(b'r').blob(&if float.value().is_nan() { f64::NAN } else { float.value() }.to_be_bytes());
    } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
        out.tag(b'y').hash(content::bytes(bytes.as_bytes()));
    } else if value.is_exact_instance_of::<PyInt>() {
        match value.extract::<i64>() {
            Ok(small) => out.tag(b'i').number(small.cast_unsigned()),
            Err(_) => out.tag(b'I').text(&value.call_method1("__format__", ("x",))?.extract::<String>()?),
        };
    } else if let Ok(text) = value.cast_exact::<PyString>() {
        match text.to_str() {
            Ok(text) => out.tag(b's').text(text),
            Err(_) => {
                out.tag(b's').blob(&text.call_method1("encode", ("utf-8", "surrogatepass"))?.extract::<Vec<u8>>()?)
            }
        };
    } else {
        return Ok(false);
    }
    Ok(true)
}

impl<'py> Walk<'py, '_> {
    /// Writes a value into the present node if it is a constant, and links to it if not.
    pub fn inline(&mut self, value: &Object<'py>, depth: u8) -> PyResult<()> {
        let text = value.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok());
        text.inspect(|text| self.strings.note(text));
        self.inline_key(value, depth)
    }

    /// The same, but a string is not taken to name anything.
    fn inline_key(&mut self, value: &Object<'py>, depth: u8) -> PyResult<()> {
        let text = value.cast_exact::<PyString>().ok().and_then(|text| text.to_str().ok());
        if let Some(path) = text.and_then(|text| self.files.note(text)) {
            self.out.tag(b'p').text(&path);
        } else if let Ok(tuple) = value.cast_exact::<PyTuple>()
            && (depth == 0 || is_constant(value))
        {
            self.out.tag(b't').number(tuple.len() as u64);
            tuple.iter().try_for_each(|item| self.inline(&item, depth + 1))?;
        } else if !write_atom(&mut self.out, value)? {
            self.link(Task::Value(value.clone()), &self.home());
        }
        Ok(())
    }

    pub fn value(&mut self, value: &Object<'py>, is_ordered: bool) -> PyResult<()> {
        if is_atom(value) || value.is_exact_instance_of::<PyTuple>() {
            return self.inline(value, 0);
        }
        if let Some(compiled) = self.compiled(value)? {
            return self.function(value, compiled);
        }
        let class = value.get_type();
        if let Some((_, number)) = self.knowledge.twins.get(&id(value)) {
            self.out.tag(b'=').number(*number as u64);
        }
        if self.is_shared && (class.is(self.py.get_type::<PyAny>()) || self.is_patch(value)?) {
            self.identities.push((self.at, value.clone()));
        }
        if class.is_subclass_of::<PyType>()? {
            let class = value.cast()?;
            return if self.is_first_party_class(class)? { self.class(class) } else { self.library_object(value) };
        }
        if let Ok(module) = value.cast::<PyModule>() {
            return self.module_value(&module.dict());
        }
        if let Some(entries) = entries_of(value)? {
            return self.inline(&entries, 0);
        }
        if self.is_shared && self.is_about_entries(value)? {
            return Ok(());
        }
        let is_mine = self.is_first_party_class(&class)?;
        if is_mine {
            self.instance(value)?;
        }
        if self.knowledge.objects.contains(&id(value)) {
            self.inline(&class, 0)?;
            return self.setup(&self.home());
        }
        if self.contents(value, is_ordered)? || is_mine { Ok(()) } else { self.library_object(value) }
    }

    fn module_value(&mut self, globals: &Dict<'py>) -> PyResult<()> {
        match origins::of_module(globals)? {
            Owner::FirstParty => self.link_module(globals, &Usage::Whole),
            owner => self.foreign_path(&module_name(globals), &owner, &[])?,
        }
        Ok(())
    }

    /// The items of a dictionary that are not state. It is watched from now on.
    pub fn items(&mut self, dict: &Dict<'py>) -> Vec<(Object<'py>, Object<'py>)> {
        let mut items: Vec<_> = dict.iter().collect();
        if !self.knowledge.owners.contains(&id(dict)) {
            self.watches.push(Watch::dict(dict));
            return items;
        }
        items.retain(|(key, _)| !key.extract().is_ok_and(|name| self.knowledge.slots.contains(&(id(dict), name))));
        self.watches.extend(items.iter().filter_map(|(key, value)| {
            Some(Watch::Item(
                dict.clone().unbind(),
                key.clone().cast_into().ok()?.unbind(),
                Some(value.clone().unbind()),
            ))
        }));
        items
    }

    /// Gives `false` for an object that is no built-in container.
    fn contents(&mut self, value: &Object<'py>, is_ordered: bool) -> PyResult<bool> {
        let is_set = value.is_instance_of::<PySet>() || value.is_instance_of::<PyFrozenSet>();
        if let Ok(dict) = value.cast::<PyDict>() {
            self.dict(dict, is_ordered)?;
        } else if is_set || value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            let items = value.try_iter()?.collect::<PyResult<Vec<_>>>()?;
            if is_container(value) {
                self.watches.push(Watch::items(value, &items));
            }
            self.out.tag(b'l').number(items.len() as u64);
            let items = if is_set { self.sorted(items, |item| item)? } else { items };
            items.iter().try_for_each(|item| self.inline(item, 1))?;
        } else {
            return Ok(false);
        }
        let class = value.get_type();
        match class.module()? == "builtins" {
            true => _ = self.out.text(class.name()?.to_str()?),
            false => self.inline(&class, 0)?,
        }
        Ok(true)
    }

    fn dict(&mut self, dict: &Dict<'py>, is_ordered: bool) -> PyResult<()> {
        let mut items = self.items(dict);
        if !dict.is_exact_instance_of::<PyDict>() {
            let (factory, keys): (Object<'py>, Vec<Object<'py>>) =
                helper(self.py, "dict_extras")?.call1((dict,))?.extract()?;
            self.inline(&factory, 0)?;
            let mut kept: rustc_hash::FxHashMap<_, _> = items.drain(..).map(|item| (id(&item.0), item)).collect();
            items.extend(keys.iter().filter_map(|key| kept.remove(&id(key))));
        }
        self.out.tag(b'd').number(items.len() as u64);
        for (key, value) in if is_ordered { items } else { self.sorted(items, |(key, _)| key)? } {
            self.inline_key(&key, 1)?;
            self.inline(&value, 1)?;
        }
        if self.knowledge.owners.contains(&id(dict)) { self.setup(&self.home()) } else { Ok(()) }
    }

    pub fn sorted<T>(&mut self, items: Vec<T>, key: fn(&T) -> &Object<'py>) -> PyResult<Vec<T>> {
        let keyed = items.into_iter().map(|item| Ok((self.sketch(key(&item), 4)?, item)));
        let mut keyed = keyed.collect::<PyResult<Vec<_>>>()?;
        keyed.sort_by_key(|&(sketch, _)| sketch);
        Ok(keyed.into_iter().map(|(_, item)| item).collect())
    }

    /// A shallow hash that is the same in every process and free of private names. It only puts things in order.
    pub fn sketch(&mut self, value: &Object<'py>, depth: u8) -> PyResult<Hash> {
        let mut out = Encoder::new("");
        let path = value.cast_exact::<PyString>().ok().and_then(|text| self.files.note(text.to_str().ok()?));
        if let Some(path) = path {
            out.text(&path);
        } else if !write_atom(&mut out, value)? && depth > 0 {
            let mut parts = Vec::new();
            for part in self.sketch_parts(value, &mut out).unwrap_or_default().iter().take(32) {
                parts.push(self.sketch(part, depth - 1)?);
            }
            if !value.is_instance_of::<PyTuple>() {
                parts.sort();
            }
            out.hash(Hash::chain(parts));
        }
        Ok(out.finish())
    }

    fn sketch_parts(&mut self, value: &Object<'py>, out: &mut Encoder) -> PyResult<Vec<Object<'py>>> {
        if let Some(compiled) = self.compiled(value)?
            && let Some(code) = compiled.code()
        {
            out.hash(code.hash);
            return Ok(value.getattr(intern!(self.py, "__defaults__")).into_iter().collect());
        }
        if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyFrozenSet>() {
            return value.try_iter()?.collect();
        }
        if let Ok(module) = value.cast::<PyModule>() {
            out.text(&module_name(&module.dict()));
            return Ok(Vec::new());
        }
        if let Ok(class) = value.cast::<PyType>()
            && self.is_first_party_class(class)?
        {
            let members = class_dict(class)?.into_iter().filter(|(name, _)| !name.to_string().starts_with('_'));
            return Ok(members.flat_map(|(name, member)| [name, member]).collect());
        }
        if self.is_first_party_class(&value.get_type())? {
            let mut fields: Vec<(String, Object<'py>)> =
                helper(self.py, "instance_parts")?.call1((value,))?.get_item(0)?.extract()?;
            fields.extend(instance_dict(value).into_iter().flatten().map(|(name, field)| (name.to_string(), field)));
            fields.retain(|(name, _)| !name.starts_with('_') || name == "_name_");
            return Ok(fields.into_iter().map(|(_, field)| field).collect());
        }
        if is_container(value) {
            return Ok(Vec::new());
        }
        let description = self.describe(value)?;
        out.text(&description.name);
        Ok(vec![description.parts.clone().into_any()])
    }

    fn describe(&mut self, object: &Object<'py>) -> PyResult<Rc<Description<'py>>> {
        if let Some(known) = self.session.descriptions.get(&id(object)) {
            return Ok(known.clone());
        }
        let (kind, module, name, parts, check) = helper(self.py, "describe")?.call1((object,))?.extract()?;
        let description = Rc::new(Description { _object: object.clone(), kind, module, name, parts, check });
        self.session.descriptions.insert(id(object), description.clone());
        Ok(description)
    }

    /// Whether a module holds this only because it imported it from a library.
    pub fn is_library_name(&mut self, value: &Object<'py>) -> PyResult<bool> {
        let is_mine =
            self.compiled(value)?.is_some_and(|compiled| compiled.code().is_some()) || self.is_patch(value)?;
        if is_mine || is_constant(value) || is_container(value) {
            return Ok(false);
        }
        let Ok(description) = self.describe(value) else { return Ok(false) };
        Ok(description.kind == "name" && origins::of_name(self.py, &description.module)? != Owner::FirstParty)
    }

    /// By identity and package version, and then by whatever parts it shows.
    pub fn library_object(&mut self, object: &Object<'py>) -> PyResult<()> {
        let description = self.describe(object)?;
        let Description { kind, module, name, parts, check, .. } = &*description;
        let owner = match self.compiled(object)?.as_deref().map(|compiled| &compiled.body) {
            Some(super::sources::Body::Foreign(owner)) => owner.clone(),
            _ => origins::of_name(self.py, module)?,
        };
        self.depend_on(module, &owner);
        if owner == Owner::FirstParty
            && let Some(module) = origins::loaded(self.py, module)?
        {
            self.pin_if_compiled(&module.dict());
        }
        self.out.tag(b'x').text(name);
        self.watches.extend(check.clone().map(|check| Watch::Check(check.unbind())));
        match kind.as_str() {
            "name" if self.nodes[0].edges.first().is_some_and(|&(_, to)| to == self.at) && !self.is_shared => {
                self.fall_back(&format!("is {name}, which is pinned by its name and its package's version"));
            }
            "name" if object.is_callable() && parts.is_empty() => self.rename(name.clone()),
            "opaque" => self.fall_back(&format!("is a {name}, which is pinned by the source that sets it up")),
            _ => {}
        }
        self.inline(parts, 0)?;
        if kind == "value" && object.is_callable() {
            self.wrapper_attributes(object)?;
        }
        if kind == "state" || kind == "opaque" { self.setup(&self.home()) } else { Ok(()) }
    }
}
