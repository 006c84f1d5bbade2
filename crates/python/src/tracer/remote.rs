//! Work that leaves the process: code that is pickled for other machines, and the calls behind `unstale._dask`.

use std::path::Path;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyType};
use unstale_engine::recording::remote::{Batch, Cluster};
use unstale_engine::recording::trace::{Event, File, How};

use super::frames::{self, Frame, Place, place_of_code};
use super::{guarded, observe, restart, session, unobserved};
use crate::runs::slowly;

/// Packages that pickle code for workers which are observed, or only to name it.
const OBSERVED: [&str; 4] = ["joblib", "loky", "dask", "distributed"];
/// Packages whose workers may be on other machines.
const ENGINES: [&str; 3] = ["ray", "pyspark", "submitit"];
/// How deeply decorators are looked through.
const MOST_WRAPPERS: usize = 16;

pub fn package_loading(py: Python, top: &str) -> PyResult<()> {
    if top == "distributed" {
        py.import("unstale._dask")?.call_method0("watch")?;
    }
    Ok(())
}

/// Whether this is the function of cloudpickle that is asked about each function and class, which is then shipped.
/// One that goes by name is never looked into, and so would leave no other trace.
pub fn pickler_started(at: &Place, code: &Bound<PyAny>) -> PyResult<bool> {
    let py = code.py();
    let is_pickler = matches!(at, Place::Installed(_, stem) if stem.starts_with("cloudpickle"));
    if !is_pickler || !code.getattr("co_name")?.eq("reducer_override")? {
        return Ok(false);
    }
    let Some(frame) = Frame::current(py) else { return Ok(true) };
    let object = frame.local("obj")?;
    let packages = || Frame::stack(py).filter_map(|frame| frame.place().package().map(str::to_owned));
    if object.is_callable() && !packages().any(|package| OBSERVED.contains(&&*package)) {
        let engine = packages().find(|package| ENGINES.contains(&&**package));
        ship(codes_of(&object)?, engine.as_deref().unwrap_or("cloudpickle"))?;
    }
    Ok(true)
}

/// The first-party code of a function, or of every method of a class, through decorators.
fn codes_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Vec<(File, Bound<'py, PyAny>)>> {
    let py = object.py();
    let mut members = vec![object.clone()];
    if let Ok(class) = object.cast::<PyType>() {
        for base in class.mro() {
            members.extend(base.getattr("__dict__")?.call_method0("values")?.try_iter()?.flatten());
        }
    }
    let lookup = py.import("inspect")?.getattr("getattr_static")?;
    let function = py.import("types")?.getattr("FunctionType")?;
    let inner = |outer: &Bound<'py, PyAny>| match outer.get_type().name().ok()?.to_str().ok()? {
        "property" => outer.getattr("fget").ok(),
        "classmethod" | "staticmethod" => outer.getattr("__func__").ok(),
        _ => lookup.call1((outer, "__wrapped__")).ok(),
    };
    let layers = members.into_iter().flat_map(|member| std::iter::successors(Some(member), inner).take(MOST_WRAPPERS));
    let codes = layers.filter(|it| it.get_type().is(&function)).filter_map(|it| it.getattr("__code__").ok());
    let placed = codes.filter_map(|code| match place_of_code(&code) {
        Ok(Place::FirstParty(file)) => Some((file, code)),
        _ => None,
    });
    Ok(placed.collect())
}

fn ship(codes: Vec<(File, Bound<PyAny>)>, engine: &str) -> PyResult<()> {
    for (file, code) in codes {
        let function = frames::function(file.clone(), &code)?;
        session(|session| {
            // An engine keeps what it has pickled, so that holds for later runs too.
            session.observe(Event::Code { function, how: How::Read(engine.into()), lasting: true });
            if ENGINES.contains(&engine) && session.is_news(("shipped", &file)) {
                session.observe(Event::Note(format!("{engine} ran code elsewhere; files that it read may be missing")));
                let beside = Path::new(&file).parent().unwrap_or(Path::new("."));
                let text = session.lasting().loads(&file).last().map(|module| module.text.clone());
                text.iter().for_each(|text| session.assume_read(text, u32::MAX, beside));
            }
        });
    }
    Ok(())
}

/// Fetches what clusters have done for this process, before a run begins or ends.
pub fn collect(py: Python) {
    let work = || match py.import("sys")?.getattr("modules")?.cast_into::<PyDict>()?.get_item("unstale._dask")? {
        Some(dask) => dask.call_method0("collect").map(drop),
        None => PyResult::Ok(()),
    };
    if work().is_err() {
        cluster_missed("the work of Dask could not be fetched");
    }
}

#[pyfunction]
fn cluster_missed(why: &str) {
    session(|session| session.miss_remote(why));
}

/// It will run on a worker, outside every task.
#[pyfunction]
fn shipped(function: &Bound<PyAny>) {
    guarded(function.py(), || ship(codes_of(function)?, "distributed"));
    observe(Event::Note("Client.run ran code outside tasks; files that it read may be missing".into()));
}

#[pyfunction]
fn serve() {
    session(|session| session.serve());
}

/// The worker is about to do someone else's work.
#[pyfunction]
fn report_again(py: Python) {
    session(|session| session.forget_recent());
    unobserved(|| restart(py));
}

#[pyfunction]
fn take_batch(py: Python<'_>) -> Option<Bound<'_, PyBytes>> {
    let take = || unobserved(|| PyBytes::new(py, &slowly(py, |session| session.take_batch())));
    session(|session| session.has_batch()).then(take)
}

#[pyclass(name = "Cluster", module = "unstale._native")]
#[derive(Default)]
struct Heard(Cluster);

type Sent<'py> = (String, Vec<String>, Option<Bound<'py, PyBytes>>);

#[pymethods]
impl Heard {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, py: Python, batches: Vec<Sent>, owners: Vec<String>) {
        let batch =
            |(worker, owners, bytes): Sent| Batch { worker, owners, bytes: bytes.map(|it| it.as_bytes().into()) };
        let batches: Vec<Batch> = batches.into_iter().map(batch).collect();
        unobserved(|| {
            slowly(py, |session| {
                batches.into_iter().for_each(|batch| self.0.hear(session, batch));
                self.0.tell(session, &owners);
            })
        });
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Heard>()?;
    module.add_function(wrap_pyfunction!(cluster_missed, module)?)?;
    module.add_function(wrap_pyfunction!(shipped, module)?)?;
    module.add_function(wrap_pyfunction!(serve, module)?)?;
    module.add_function(wrap_pyfunction!(report_again, module)?)?;
    module.add_function(wrap_pyfunction!(take_batch, module)?)
}
