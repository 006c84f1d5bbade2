//! How the walks keep clear of the registry itself, so that one entry does not depend on all the others.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple, PyType};

use super::values::is_atom;
use super::walk::Walk;
use super::watch::Watch;
use super::{Object, id};

impl<'py> Walk<'py, '_> {
    /// The shared path looks entries up by name, and must not depend on them all. Nor does it on a table with a
    /// row for each entry: the row counts for its entry.
    pub fn is_about_entries(&mut self, value: &Object<'py>) -> PyResult<bool> {
        let entries = self.session.entries.clone();
        if value.is(&entries) {
            self.holds_entries = true;
            return Ok(true);
        }
        let Ok(table) = value.cast_exact::<PyDict>() else { return Ok(false) };
        let has_rows = || table.keys().iter().all(|key| entries.contains(key).unwrap_or(false));
        let is_key = |it: &Object<'py>| it.is_exact_instance_of::<PyString>() && entries.contains(it).unwrap_or(false);
        let names_entries = |row: Object<'py>| {
            let is_plain =
                is_atom(&row) || row.is_exact_instance_of::<PyList>() || row.is_exact_instance_of::<PyTuple>();
            is_plain && (is_key(&row) || row.extract::<Vec<Object<'py>>>().is_ok_and(|all| all.iter().any(is_key)))
        };
        let is_full = table.len() == entries.len()?;
        if table.is_empty() || self.knowledge.objects.contains(&id(table)) || !has_rows() {
            return Ok(false);
        }
        // One with rows for some entries counts whole, but a row may also say what its entry needs.
        if !is_full && !table.values().into_iter().any(names_entries) {
            return Ok(false);
        }
        self.watches.push(Watch::dict(table));
        self.companions.push((self.home().label.clone(), table.clone()));
        Ok(is_full)
    }

    /// A base class often holds the registry only to fill it, and to make entries by key for the shared path.
    pub fn is_unread_registry(&self, value: &Object<'py>) -> bool {
        !self.is_shared && !self.knowledge.reads_registry && value.is(&self.session.entries)
    }

    /// The name of a method that needs no instance.
    pub fn class_method(&self, at: usize) -> Option<&str> {
        let (_, function) = self.source_of(at)?;
        let mut decorators =
            function.decorators.iter().flat_map(|it| &it.references).filter_map(|it| it.path.outer_name());
        let takes_class =
            decorators.any(|it| matches!(it, "classmethod" | "staticmethod")) && !function.name.starts_with("__");
        (function.class.is_some() && (takes_class || function.name == "__init_subclass__")).then_some(&function.name)
    }

    pub fn reads_registry(&self) -> bool {
        if self.registry_names.is_empty() && self.registry_readers.is_empty() {
            return false;
        }
        let is_idle = |at| {
            self.class_method(at)
                .is_some_and(|name| name.starts_with("__") || !self.mentions_any(&[name]) && self.is_inherited(at))
        };
        let names_it = |at: &usize| {
            let code = self.source_of(*at).map(|(_, function)| &function.code);
            code.is_some_and(|code| code.reflects || self.registry_names.iter().any(|name| code.mentions(name)))
        };
        !(0..self.nodes.len()).filter(names_it).chain(self.registry_readers.iter().copied()).all(is_idle)
    }

    /// A class method of the entry's own class is there to be run.
    fn is_inherited(&self, method: usize) -> bool {
        let Some((_, entry)) = &self.nodes[0].home.entry else { return false };
        let entry = entry.getattr("__self__").unwrap_or_else(|_| entry.clone());
        let class = entry.cast::<PyType>().map_or_else(|_| entry.get_type(), Bound::clone);
        let Ok(own) = class.qualname().map(|name| name.to_string()) else { return false };
        self.source_of(method).is_some_and(|(_, function)| function.class.as_deref() != Some(&own))
    }
}
