//! Digests of live objects: what a registry's entry reaches, as it is loaded in this process.
//!
//! A [`walk::Walk`] goes from an entry through functions, classes and values, and hashes the graph that it finds.
//! Code is hashed by its source, and data by its value, except data that the code itself changes as it runs: that
//! is hashed by the source that sets it up.

mod classes;
mod document;
mod files;
mod functions;
mod modules;
mod names;
mod origins;
mod registry;
mod settings;
mod setup;
mod sources;
mod state;
mod strings;
mod table;
mod values;
mod walk;
mod watch;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use unstale_engine::pin;

type Object<'py> = Bound<'py, PyAny>;
type Dict<'py> = Bound<'py, PyDict>;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Pin>()?;
    module.add_class::<table::Table>()?;
    module.add_function(wrap_pyfunction!(document::version_id, module)?)?;
    module.add_function(wrap_pyfunction!(document::read_document, module)?)
}

fn id<T>(object: &Bound<'_, T>) -> usize {
    object.as_ptr() as usize
}

/// A name from the Python modules that know the objects of the interpreter and of libraries.
fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    static NAMES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let gather = || {
        let names = PyDict::new(py);
        for module in ["unstale._objects", "unstale._members", "unstale._modules"] {
            names.update(py.import(module)?.dict().as_mapping())?;
        }
        PyResult::Ok(names.unbind())
    };
    NAMES.get_or_try_init(py, gather)?.bind(py).as_any().get_item(name)
}

/// The text under `key`, if it is text.
fn text_item(dict: &Dict<'_>, key: &str) -> Option<String> {
    dict.get_item(key).ok()??.extract().ok()
}

/// The two hashes of a result: one of the document, one of the code that the document reaches.
#[pyclass(frozen, eq, module = "unstale")]
pub struct Pin(pub pin::Pin);

impl PartialEq for Pin {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Pin {
    fn identity(&self) -> (&str, &str, unstale_engine::Hash) {
        (&self.0.kind, &self.0.version_id, self.0.engine_digest)
    }
}

#[pymethods]
impl Pin {
    #[getter]
    fn kind(&self) -> &str {
        &self.0.kind
    }

    #[getter]
    fn version_id(&self) -> &str {
        &self.0.version_id
    }

    #[getter]
    fn engine_digest(&self) -> String {
        self.0.engine_digest.to_string()
    }

    /// The digest of each entry that the document uses, or `missing`.
    #[getter]
    fn entries(&self) -> BTreeMap<&str, String> {
        self.0.entries.iter().map(|(name, digest)| (name.as_str(), digest.to_string())).collect()
    }

    /// Both hashes in one short string.
    #[getter]
    fn stamp(&self) -> String {
        self.0.stamp()
    }

    /// Each thing that the pin covers less exactly than by its source or value.
    #[getter]
    fn fallbacks(&self) -> Vec<String> {
        table::fallbacks(&self.0.kind, &self.0.evaluator, &self.0.entries)
    }

    fn to_json(&self) -> String {
        self.0.to_json()
    }

    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        pin::Pin::from_json(text).map(Self).map_err(|error| PyValueError::new_err(error.to_string()))
    }

    /// Rows of subject, old digest, new digest and causes.
    fn _drift(&self, now: &Self) -> Vec<(String, String, String, Vec<String>)> {
        pin::drift(&self.0, &now.0).into_iter().map(|row| (row.subject, row.was, row.now, row.causes)).collect()
    }

    fn __hash__(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(self.identity())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (String,))> {
        Ok((py.get_type::<Self>().getattr("from_json")?, (self.to_json(),)))
    }

    fn __repr__(&self) -> String {
        format!("<Pin {} {}>", self.0.kind, self.stamp())
    }
}
