//! The program's state at a run's boundaries.

use pyo3::prelude::*;
use unstale_engine::recording::Boundary;

pub fn boundary(_: Python, _: bool) -> Boundary {
    Boundary::default()
}

pub fn is_seeding_name(_: &str) -> bool {
    false
}

pub fn calling(_: &Bound<PyAny>, _: &Bound<PyAny>) -> PyResult<bool> {
    Ok(false)
}

pub fn cached(_: &Bound<PyAny>) -> PyResult<()> {
    Ok(())
}
