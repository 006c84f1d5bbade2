//! IPython's cells: telling their code from other generated code, and the calls behind `unstale._notebook`.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use pyo3::prelude::*;
use unstale_engine::recording::Session;
use unstale_engine::recording::notebook::{CELLS, Hints, Kernel};

use super::frames::Place;
use super::{lock, session, tell_user, unobserved};

static KERNEL: Mutex<Option<Kernel>> = Mutex::new(None);

/// How the names begin that IPython compiles a cell, or the code of a magic, under.
const NAMES: [&str; 4] = ["<ipython-input-", "<timed ", "<magic-timeit", CELLS];

pub fn place_of(name: &Path) -> Option<Place> {
    let is_kernels = |folder: &str| folder.strip_prefix("ipykernel_").is_some_and(|id| id.parse::<u32>().is_ok());
    let is_cell = name.parent().and_then(|folder| folder.file_name()?.to_str()).is_some_and(is_kernels)
        || name.to_str().is_some_and(|name| NAMES.iter().any(|start| name.starts_with(start)));
    is_cell.then(|| Place::FirstParty(Path::new(CELLS).as_os_str().into()))
}

pub fn is_cells(file: &std::ffi::OsStr) -> bool {
    file == CELLS
}

/// Follows the shell's cells from now on, if a cell is running.
pub fn attach(py: Python) -> PyResult<()> {
    let is_attached = lock(&KERNEL).is_some();
    if !is_attached && py.import("sys")?.getattr("modules")?.contains("IPython")? {
        py.import("unstale._notebook")?.call_method0("attach")?;
    }
    Ok(())
}

fn with_kernel(py: Python, work: impl FnOnce(&mut Kernel, &mut Session) + Send) {
    crate::runs::slowly(py, |session| lock(&KERNEL).as_mut().map(|kernel| work(kernel, session)));
}

#[pyfunction]
fn kernel_found(py: Python, named: Vec<PathBuf>, parent: (Vec<String>, PathBuf), earlier: Vec<String>, current: &str) {
    let hints = Hints { named, parent: parent.0, parent_folder: parent.1 };
    let kernel = session(|session| Some(Kernel::new(session, hints)));
    *lock(&KERNEL) = kernel;
    with_kernel(py, |kernel, session| kernel.catch_up(session, &earlier, current));
}

#[pyfunction]
fn cell_starting(py: Python, source: &str, reloads: bool) {
    with_kernel(py, |kernel, session| {
        if reloads {
            session.assume_reloaded();
        }
        kernel.cell_starting(session, source);
    });
}

#[pyfunction]
fn cell_ended(py: Python, ran: bool, failed: bool) {
    unobserved(|| {
        super::remote::collect(py);
        super::check_tool(py);
        with_kernel(py, |kernel, session| kernel.cell_ended(session, ran, failed));
        tell_user();
    });
}

/// Each stored value of a run, as text.
#[pyfunction]
fn stored_values(run: &str) -> Vec<(String, String)> {
    let stored = session(|session| session.project().store.load(run).ok().flatten());
    stored.into_iter().flat_map(|it| it.record.values).map(|(key, it)| (key, it.value.to_string())).collect()
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kernel_found, module)?)?;
    module.add_function(wrap_pyfunction!(cell_starting, module)?)?;
    module.add_function(wrap_pyfunction!(cell_ended, module)?)?;
    module.add_function(wrap_pyfunction!(stored_values, module)?)
}
