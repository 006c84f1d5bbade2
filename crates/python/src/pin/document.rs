//! Documents as Python objects and as files.

use std::path::{Path, PathBuf};

use pyo3::exceptions::{PyFileNotFoundError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use unstale_engine::pin::Document;

use super::Object;

/// SHA-256 of `json.dumps(document, sort_keys=True, separators=(",", ":"))`, or of the document in a file.
#[pyfunction]
pub fn version_id(document: &Object<'_>) -> PyResult<String> {
    match load(document)?.or_else(|| plain(document, 0)) {
        Some(document) => Ok(document.version_id()),
        None => Ok(Document::id_of_text(&dumps(document)?)),
    }
}

/// The document itself, read from its file if `document` names one, and its id.
#[pyfunction]
pub fn read_document<'py>(document: &Object<'py>) -> PyResult<(Object<'py>, String)> {
    match load(document)? {
        Some(loaded) => Ok((to_python(document.py(), &loaded)?, loaded.version_id())),
        None => Ok((document.clone(), version_id(document)?)),
    }
}

fn load(document: &Object<'_>) -> PyResult<Option<Document>> {
    let is_file = match document.cast::<PyString>() {
        Ok(text) => text.to_str().is_ok_and(|text| !text.contains('\n') && Document::is_file_name(Path::new(text))),
        Err(_) => !document.is_instance_of::<PyDict>() && document.hasattr(intern!(document.py(), "__fspath__"))?,
    };
    if !is_file {
        return Ok(None);
    }
    Document::load(&document.extract::<PathBuf>()?).map(Some).map_err(|error| match error.path.exists() {
        true => PyValueError::new_err(error.to_string()),
        false => PyFileNotFoundError::new_err(error.to_string()),
    })
}

/// `None` for all but the plainest values; `json` has the last word on the rest.
fn plain(value: &Object<'_>, depth: usize) -> Option<Document> {
    let text =
        |value: &Object<'_>| Some(Document::Text(value.cast_exact::<PyString>().ok()?.to_str().ok()?.to_owned()));
    if depth > Document::MAX_DEPTH {
        None
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        let pairs = dict.iter().map(|(key, value)| Some((text(&key)?, plain(&value, depth + 1)?)));
        pairs.collect::<Option<_>>().map(Document::map)
    } else if value.is_exact_instance_of::<PyList>() || value.is_exact_instance_of::<PyTuple>() {
        value.try_iter().ok()?.map(|item| plain(&item.ok()?, depth + 1)).collect::<Option<_>>().map(Document::List)
    } else if value.is_exact_instance_of::<PyInt>() {
        value.extract::<i64>().ok().map(|int| Document::Int(int.to_string()))
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        Some(Document::Float(float.value()))
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Some(Document::Bool(flag.is_true()))
    } else if value.is_none() {
        Some(Document::Null)
    } else {
        text(value)
    }
}

fn dumps(document: &Object<'_>) -> PyResult<String> {
    let options = PyDict::new(document.py());
    options.set_item("sort_keys", true)?;
    options.set_item("separators", (",", ":"))?;
    document.py().import("json")?.call_method("dumps", (document,), Some(&options))?.extract()
}

fn to_python<'py>(py: Python<'py>, document: &Document) -> PyResult<Object<'py>> {
    Ok(match document {
        Document::Null => py.None().into_bound(py),
        Document::Bool(flag) => PyBool::new(py, *flag).to_owned().into_any(),
        Document::Int(digits) => py.get_type::<PyInt>().call1((digits,))?,
        Document::Float(float) => PyFloat::new(py, *float).into_any(),
        Document::Text(text) => PyString::new(py, text).into_any(),
        Document::List(items) => {
            PyList::new(py, items.iter().map(|item| to_python(py, item)).collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
        Document::Map(pairs) => {
            let dict = PyDict::new(py);
            pairs.iter().try_for_each(|(key, value)| dict.set_item(to_python(py, key)?, to_python(py, value)?))?;
            dict.into_any()
        }
    })
}
