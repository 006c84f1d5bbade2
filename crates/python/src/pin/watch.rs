//! What a digest was made from, kept so that a later call can see in microseconds that nothing has changed.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use unstale_engine::store::stamp::Stamp;

use super::{Dict, Object};

/// Objects are compared by identity, and held so that no other takes their address.
pub enum Watch {
    Item(Py<PyDict>, Py<PyString>, Option<Py<PyAny>>),
    Attribute(Py<PyAny>, Py<PyString>, Py<PyAny>),
    Dict(Py<PyDict>, Vec<(Py<PyAny>, Py<PyAny>)>),
    Items(Py<PyAny>, Vec<Py<PyAny>>),
    /// A callable that tells whether all is as it was.
    Check(Py<PyAny>),
    File(PathBuf, Option<Stamp>),
    /// For something that cannot be watched: the digest is made again at each call.
    Never,
}

impl Watch {
    pub fn item(dict: &Dict<'_>, name: &str, value: Option<&Object<'_>>) -> Self {
        Self::Item(dict.clone().unbind(), PyString::intern(dict.py(), name).unbind(), value.cloned().map(Bound::unbind))
    }

    pub fn dict(dict: &Dict<'_>) -> Self {
        Self::Dict(dict.clone().unbind(), dict.iter().map(|(key, value)| (key.unbind(), value.unbind())).collect())
    }

    pub fn items(container: &Object<'_>, items: &[Object<'_>]) -> Self {
        Self::Items(container.clone().unbind(), items.iter().map(|item| item.clone().unbind()).collect())
    }

    pub fn holds(&self, py: Python<'_>) -> bool {
        match self {
            Self::Item(dict, key, was) => {
                let now = dict.bind(py).get_item(key);
                now.is_ok_and(|now| now.map(|now| now.as_ptr()) == was.as_ref().map(Py::as_ptr))
            }
            Self::Attribute(owner, name, was) => owner.bind(py).getattr(name).is_ok_and(|now| now.is(was)),
            Self::Dict(dict, was) => {
                let dict = dict.bind(py);
                dict.len() == was.len() && dict.iter().zip(was).all(|(now, was)| now.0.is(&was.0) && now.1.is(&was.1))
            }
            Self::Items(container, was) => container.bind(py).try_iter().is_ok_and(|mut now| {
                was.iter().all(|was| matches!(now.next(), Some(Ok(now)) if now.is(was))) && now.next().is_none()
            }),
            Self::Check(check) => check.bind(py).call0().and_then(|same| same.is_truthy()).unwrap_or(false),
            Self::File(path, was) => Stamp::of(path) == *was,
            Self::Never => false,
        }
    }
}
