//! The calls behind the public API for recording.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::exceptions::{PyFileNotFoundError, PyKeyError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use unstale_engine::Error;
use unstale_engine::judge::Environment;
use unstale_engine::recording::trace::Event;
use unstale_engine::recording::{RunId, Session};
use unstale_engine::store::Value;
use unstale_engine::store::record::{Recorded, Status, Tracking, ValueKind};

use crate::convert::{Stat, to_object, to_value};
use crate::state;
use crate::tracer::{self, session, unobserved};

/// The innermost open run of this thread or task. It is made when the first run begins.
static CURRENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

fn current_variable(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    let make = || py.import("_contextvars")?.call_method1("ContextVar", ("unstale run",)).map(Bound::unbind);
    CURRENT.get_or_try_init(py, make).map(|variable| variable.bind(py))
}

fn current(py: Python) -> PyResult<Option<RunId>> {
    let Some(variable) = CURRENT.get(py) else { return Ok(None) };
    Ok(variable.bind(py).call_method1("get", (py.None(),))?.extract::<Option<u64>>()?.map(RunId))
}

fn check_name(what: &str, name: &str) -> PyResult<()> {
    if name.trim().is_empty() || name.len() > 1000 || name.contains(char::is_control) {
        return Err(PyValueError::new_err(format!(
            "{name:?} cannot be a {what}: it must be one line of 1 to 1000 bytes"
        )));
    }
    Ok(())
}

/// Lets other threads run, and gives the work a deep stack whichever thread asks.
pub fn slowly<T: Default + Send>(py: Python, work: impl FnOnce(&mut Session) -> T + Send) -> T {
    py.detach(|| stacker::maybe_grow(4 << 20, 32 << 20, || session(work)))
}

#[pyfunction]
#[pyo3(signature = (key, value, kind = "value", desc = None, fmt = None, unit = None))]
fn record(
    key: String,
    value: &Bound<PyAny>,
    kind: &str,
    desc: Option<String>,
    fmt: Option<String>,
    unit: Option<String>,
) -> PyResult<()> {
    check_name("key", &key)?;
    let kind = match kind {
        "table" => ValueKind::Table,
        "claim" => ValueKind::Claim,
        _ => ValueKind::Value,
    };
    let (recorded, run) =
        (Recorded { value: to_value(&key, value, false)?, kind, desc, fmt, unit }, current(value.py())?);
    session(|session| session.record(run, key, &recorded));
    Ok(())
}

fn to_params(params: &Bound<PyDict>) -> PyResult<BTreeMap<String, Value>> {
    let param = |(key, value): (Bound<PyAny>, Bound<PyAny>)| {
        let key: String = key.str()?.extract()?;
        to_value(&key, &value, true).map(|value| (key, value))
    };
    params.copy()?.into_iter().map(param).collect()
}

#[pyfunction]
fn params(params: &Bound<PyDict>) -> PyResult<()> {
    let (all, run) = (to_params(params)?, current(params.py())?);
    session(|session| all.into_iter().for_each(|(key, value)| session.produce(run, Event::Param(key, value))));
    Ok(())
}

#[pyfunction]
fn declare_input(path: PathBuf, mode: &str) -> PyResult<()> {
    let by = match mode {
        "content" => Tracking::Content,
        "stat" => Tracking::Stat,
        _ => return Err(PyValueError::new_err(format!("mode is \"content\" or \"stat\", not {mode:?}"))),
    };
    session(|session| session.declare_input(&path, by).err())
        .map_or(Ok(()), |error| Err(PyFileNotFoundError::new_err(error.to_string())))
}

#[pyfunction]
fn declare_artifact(py: Python, path: PathBuf) -> PyResult<()> {
    let run = current(py)?;
    session(|session| session.declare_artifact(run, &path));
    Ok(())
}

#[pyfunction]
fn value<'py>(py: Python<'py>, key: &str) -> PyResult<Bound<'py, PyAny>> {
    match slowly(py, |session| Some(session.value(key))).transpose() {
        Ok(value) => to_object(py, &value.unwrap_or(Value::None)),
        Err(error @ Error::UnknownKey { .. }) => Err(PyKeyError::new_err(error.to_string())),
        Err(error) => Err(PyRuntimeError::new_err(error.to_string())),
    }
}

#[pyfunction]
fn fresh(run: &str, params: &Bound<PyDict>) -> PyResult<bool> {
    let (py, params) = (params.py(), to_params(params)?);
    let sites = py.import("sys")?.getattr("path")?.try_iter()?.filter_map(|entry| entry.ok()?.extract().ok()).collect();
    let version = format!("{}.{}", py.version_info().major, py.version_info().minor);
    Ok(slowly(py, |session| session.is_fresh(run, &params, Environment::new(version, sites))))
}

/// Opens a run. Returns it, and the one that was current.
#[pyfunction]
fn begin(py: Python, name: String) -> PyResult<(Option<u64>, Option<u64>)> {
    check_name("run's id", &name)?;
    unobserved(|| {
        tracer::remote::collect(py);
        let (outer, boundary) = (current(py)?, state::boundary(py));
        let run = slowly(py, |session| session.begin(name, boundary));
        current_variable(py)?.call_method1("set", (run.or(outer).map(|run| run.0),))?;
        tracer::restart(py);
        Ok((run.map(|run| run.0), outer.map(|run| run.0)))
    })
}

/// Closes a run and writes its record. `failure` says how it failed, if it did.
#[pyfunction]
fn end(py: Python, run: u64, outer: Option<u64>, failure: Option<String>) -> PyResult<()> {
    unobserved(|| {
        tracer::remote::collect(py);
        tracer::check_tool(py);
        let boundary = state::boundary(py);
        slowly(py, |session| session.end(RunId(run), failure.map_or(Status::Complete, Status::Failed), boundary));
        tracer::tell_user();
        tracer::restart(py);
        current_variable(py)?.call_method1("set", (outer,)).map(drop)
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Stat>()?;
    module.add_function(wrap_pyfunction!(record, module)?)?;
    module.add_function(wrap_pyfunction!(params, module)?)?;
    module.add_function(wrap_pyfunction!(declare_input, module)?)?;
    module.add_function(wrap_pyfunction!(declare_artifact, module)?)?;
    module.add_function(wrap_pyfunction!(value, module)?)?;
    module.add_function(wrap_pyfunction!(fresh, module)?)?;
    module.add_function(wrap_pyfunction!(begin, module)?)?;
    module.add_function(wrap_pyfunction!(end, module)?)
}
