//! Unit hashes, for tests of the encoding against CPython's own parser.

use pyo3::exceptions::PySyntaxError;
use pyo3::prelude::*;
use unstale_engine::syntax::{units, with_tree};

/// The name and hash of each unit of a source file.
#[pyfunction]
pub fn unit_hashes(source: &[u8]) -> PyResult<Vec<(String, String)>> {
    let units = with_tree(source, units).map_err(|error| PySyntaxError::new_err(error.to_string()))?;
    Ok(units.into_iter().map(|unit| (unit.name, unit.hash.to_string())).collect())
}
