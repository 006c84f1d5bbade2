//! Between Python objects and stored values.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use unstale_engine::store::{self, Value};

const DEEPEST: usize = 32;
const MOST_PARTS: usize = 1_000_000;

/// A sample's mean, standard deviation and size.
#[pyclass(frozen, module = "unstale")]
pub struct Stat(store::Stat);

#[pymethods]
impl Stat {
    #[new]
    #[pyo3(signature = (mean, std = None, n = None))]
    fn new(mean: &Bound<PyAny>, std: Option<f64>, n: Option<u64>) -> PyResult<Self> {
        match (std, n) {
            (None, None) => Self::of(mean),
            (Some(std), Some(n)) => Ok(Self(store::Stat { mean: mean.extract()?, std, n })),
            _ => Err(PyTypeError::new_err("give Stat(samples), or Stat(mean, std, n)")),
        }
    }

    #[staticmethod]
    fn of(samples: &Bound<PyAny>) -> PyResult<Self> {
        let samples: Vec<f64> = samples.try_iter()?.map(|sample| sample?.extract()).collect::<PyResult<_>>()?;
        if samples.is_empty() {
            Err(PyValueError::new_err("a Stat needs at least one sample"))
        } else {
            Ok(Self(store::Stat::of(&samples)))
        }
    }

    #[getter]
    fn mean(&self) -> f64 {
        self.0.mean
    }

    #[getter]
    fn std(&self) -> f64 {
        self.0.std
    }

    #[getter]
    fn n(&self) -> u64 {
        self.0.n
    }

    #[getter]
    fn ci95(&self) -> f64 {
        self.0.ci95()
    }

    fn __repr__(&self) -> String {
        format!("Stat(mean={:?}, std={:?}, n={})", self.0.mean, self.0.std, self.0.n)
    }

    fn __eq__(&self, other: &Self) -> bool {
        Value::Stat(self.0) == Value::Stat(other.0)
    }

    fn __hash__(&self) -> u64 {
        Value::Stat(self.0).hash().0
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (f64, f64, u64)) {
        (py.get_type::<Self>(), (self.0.mean, self.0.std, self.0.n))
    }
}

/// With `describe`, an object that cannot be stored stands as a description of itself, as suits a parameter.
pub fn to_value(key: &str, object: &Bound<PyAny>, describe: bool) -> PyResult<Value> {
    Converter { key, describe, left: MOST_PARTS }.convert(object, 0)
}

struct Converter<'a> {
    key: &'a str,
    describe: bool,
    left: usize,
}

impl Converter<'_> {
    fn convert(&mut self, object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
        self.left = self.left.checked_sub(1).filter(|_| depth <= DEEPEST).ok_or_else(|| {
            PyValueError::new_err(format!(
                "{:?} has over {MOST_PARTS} parts or {DEEPEST} levels; save it to a file",
                self.key
            ))
        })?;
        let mut all = |items: &Bound<PyAny>| {
            items.try_iter()?.map(|item| self.convert(&item?, depth + 1)).collect::<PyResult<Vec<_>>>()
        };
        Ok(match object {
            _ if object.is_none() => Value::None,
            _ if object.is_instance_of::<PyBool>() => Value::Bool(object.extract()?),
            _ if object.is_exact_instance_of::<PyFloat>() => Value::Float(object.extract()?),
            _ if object.is_exact_instance_of::<PyString>() => Value::Str(object.extract()?),
            // `str` refuses an integer of thousands of digits.
            _ if object.is_exact_instance_of::<PyInt>() => {
                Value::Int(object.str().or_else(|_| decimal(object)?.str())?.extract()?)
            }
            _ if object.is_instance_of::<PyList>() => Value::List(all(object)?),
            _ if object.is_instance_of::<PyTuple>() => Value::Tuple(all(object)?),
            _ if object.is_instance_of::<Stat>() => Value::Stat(object.cast::<Stat>()?.get().0),
            _ if object.is_instance_of::<PyDict>() => {
                let pairs = object.cast::<PyDict>()?.copy()?;
                Value::Dict(all(pairs.keys().as_any())?.into_iter().zip(all(pairs.values().as_any())?).collect())
            }
            _ => {
                let plain =
                    object.py().import("unstale._values")?.call_method1("plain", (self.key, object, self.describe))?;
                let inner = self.convert(&plain.get_item(1)?, depth + 1)?;
                match plain.get_item(0)?.extract()? {
                    Some(name) => Value::Typed(name, Box::new(inner)),
                    None => inner,
                }
            }
        })
    }
}

fn decimal<'py>(number: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    number.py().import("decimal")?.call_method1("Decimal", (number,))
}

pub fn to_object<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let all = |items: &[Value]| items.iter().map(|item| to_object(py, item)).collect::<PyResult<Vec<_>>>();
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Int(digits) => match digits.parse::<i64>() {
            Ok(small) => small.into_bound_py_any(py),
            Err(_) => py.get_type::<PyInt>().call1((decimal(&PyString::new(py, digits))?,)),
        },
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Str(text) => text.into_bound_py_any(py),
        Value::List(items) => all(items)?.into_bound_py_any(py),
        Value::Tuple(items) => PyTuple::new(py, all(items)?)?.into_bound_py_any(py),
        Value::Dict(pairs) => {
            let dict = PyDict::new(py);
            pairs.iter().try_for_each(|(key, value)| dict.set_item(to_object(py, key)?, to_object(py, value)?))?;
            Ok(dict.into_any())
        }
        Value::Stat(stat) => Stat(*stat).into_bound_py_any(py),
        Value::Typed(name, inner) => {
            py.import("unstale._values")?.call_method1("revive", (name, to_object(py, inner)?))
        }
    }
}
