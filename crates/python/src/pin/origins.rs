//! Whose a module, function or class is.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyModule};
use rustc_hash::FxHashMap;
use unstale_engine::origin::{Distribution, Origin, Origins};
use unstale_engine::store::parallel::lock;

use super::{Dict, Object, helper, text_item};

#[derive(Clone, PartialEq)]
pub enum Owner {
    FirstParty,
    /// The standard library, whose version does not count.
    Standard,
    Installed(Arc<[Distribution]>),
}

/// Answers are kept, so a package that a deploy upgrades under the process keeps the version that was loaded.
struct Known {
    origins: Origins,
    files: FxHashMap<PathBuf, Owner>,
    packages: FxHashMap<PathBuf, Owner>,
}

pub fn of_file(py: Python<'_>, file: &Path) -> PyResult<Owner> {
    static KNOWN: PyOnceLock<Mutex<Known>> = PyOnceLock::new();
    let known = KNOWN.get_or_try_init(py, || {
        let origins = Origins::new(helper(py, "STANDARD_FOLDERS")?.extract()?);
        PyResult::Ok(Mutex::new(Known { origins, files: FxHashMap::default(), packages: FxHashMap::default() }))
    })?;
    let Known { origins, files, packages } = &mut *lock(known);
    if let Some(owner) = files.get(file) {
        return Ok(owner.clone());
    }
    let owner = match origins.of(&std::path::absolute(file)?) {
        Origin::FirstParty => Owner::FirstParty,
        Origin::Standard => Owner::Standard,
        Origin::Installed { site, top } => {
            let package = packages.entry(site.join(&top));
            package.or_insert_with(|| Owner::Installed(origins.distributions(&site, &top).into())).clone()
        }
    };
    files.insert(file.to_owned(), owner.clone());
    Ok(owner)
}

pub fn file_of(globals: &Dict<'_>) -> Option<PathBuf> {
    let file = globals.get_item(intern!(globals.py(), "__file__")).ok()??;
    std::path::absolute(file.extract::<PathBuf>().ok()?).ok()
}

pub fn of_module(globals: &Dict<'_>) -> PyResult<Owner> {
    if let Some(file) = file_of(globals) {
        return of_file(globals.py(), &file);
    }
    of_name(globals.py(), &text_item(globals, "__name__").unwrap_or_default())
}

/// Imports nothing. A module that cannot be found counts as first-party.
pub fn of_name(py: Python<'_>, module: &str) -> PyResult<Owner> {
    if let Some(file) = loaded(py, module)?.and_then(|module| file_of(&module.dict())) {
        return of_file(py, &file);
    }
    match helper(py, "module_file")?.call1((module,))?.extract::<Option<PathBuf>>()? {
        Some(file) if file.as_os_str().is_empty() => Ok(Owner::Standard),
        Some(file) => of_file(py, &file),
        None => Ok(Owner::FirstParty),
    }
}

pub fn all_loaded(py: Python<'_>) -> PyResult<Dict<'_>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    MODULES.import(py, "sys", "modules").cloned()
}

pub fn loaded<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Bound<'py, PyModule>>> {
    Ok(all_loaded(py)?.get_item(name)?.and_then(|module: Object<'py>| module.cast_into().ok()))
}

/// The top-level package, under the name that an accelerator such as `_decimal` goes by.
pub fn package(module: &str) -> &str {
    module.split('.').next().unwrap_or_default().trim_start_matches('_')
}
