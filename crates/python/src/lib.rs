//! Python bindings and interpreter hooks.

mod convert;
mod gate;
mod hashing;
mod pin;
mod runs;
mod state;
mod tracer;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(hashing::unit_hashes, module)?)?;
    tracer::register(module)?;
    runs::register(module)?;
    pin::register(module)?;
    gate::register(module)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
