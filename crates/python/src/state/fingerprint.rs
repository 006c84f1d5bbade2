//! A hash of all the state that can be reached from an object, taken without running any of the user's code.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{ffi, intern};
use rustc_hash::{FxHashMap, FxHashSet};
use unstale_engine::recording::Hits;
use unstale_engine::recording::trace::File;
use xxhash_rust::xxh3::xxh3_64;

use crate::tracer::{Place, function, place, place_of_code, watch_returns};

/// Past these, an object counts as opaque.
const DEEPEST: usize = 200;
const MOST_OBJECTS: usize = 3_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inert,
    Value,
    Referents,
    Parts,
    Function,
    Cache,
    Opaque,
}

#[derive(Clone, Copy, Default)]
pub struct Print {
    pub hash: u64,
    pub opaque: bool,
    /// It left out an object that was already being visited, so it holds only for the present root.
    partial: bool,
}

/// What is kept from one boundary to the next.
#[derive(Default)]
pub struct Knowledge {
    kinds: FxHashMap<usize, (Py<PyType>, Kind)>,
    /// The address of the type of functions, once one has been met.
    function: usize,
    /// What each object in a `functools` cache was like when it was put there.
    pub cached: FxHashMap<usize, u64>,
}

pub struct Walk<'a, 'py> {
    known: &'a mut Knowledge,
    helper: Bound<'py, PyModule>,
    done: FxHashMap<usize, Print>,
    visiting: FxHashSet<usize>,
    /// Keeps temporary objects alive, so that no address stands for two.
    made: Vec<Bound<'py, PyAny>>,
    /// The addresses of the dicts that are modules' globals.
    namespaces: FxHashSet<usize>,
    left: usize,
    pub hits: Hits,
}

fn plain(hash: u64) -> Print {
    Print { hash, ..Print::default() }
}

impl Print {
    fn then(self, next: Self) -> Self {
        let hash = (self.hash.rotate_left(23) ^ next.hash).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        Self { hash, opaque: self.opaque || next.opaque, partial: self.partial || next.partial }
    }
}

impl<'a, 'py> Walk<'a, 'py> {
    pub fn new(py: Python<'py>, known: &'a mut Knowledge) -> PyResult<Self> {
        let helper = py.import("unstale._state")?;
        Ok(Self {
            known,
            helper,
            done: FxHashMap::default(),
            visiting: FxHashSet::default(),
            made: Vec::new(),
            namespaces: FxHashSet::default(),
            left: MOST_OBJECTS,
            hits: Hits::default(),
        })
    }

    pub fn root(&mut self, object: &Bound<'py, PyAny>) -> Print {
        self.visiting.clear();
        self.visit(object, 0)
    }

    /// Whether it is a container, an array or an instance, and not a function, class or plain value.
    pub fn is_data(&mut self, object: &Bound<'py, PyAny>) -> bool {
        object.get_type_ptr().addr() != self.known.function
            && !object.is_instance_of::<PyType>()
            && matches!(self.kind(object), Ok(Kind::Referents | Kind::Parts))
    }

    fn visit(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> Print {
        let address = object.as_ptr() as usize;
        if let Ok(number) = object.cast_exact::<PyFloat>() {
            return plain(number.value().to_bits());
        }
        if object.is_exact_instance_of::<PyInt>() {
            return plain(object.extract::<isize>().or_else(|_| object.hash()).unwrap_or(0) as u64);
        }
        if object.is_exact_instance_of::<PyString>() || object.is_exact_instance_of::<PyBytes>() {
            return plain(object.hash().unwrap_or(0) as u64);
        }
        // A class is state where a variable names it, and not wherever an instance of it is.
        if object.is_none() || object.is_instance_of::<PyType>() && (depth > 0 || !is_first_party_class(object)) {
            return plain(address as u64);
        }
        // Most globals are plain functions.
        if object.get_type_ptr().addr() == self.known.function && self.function_state(object).is_empty() {
            return plain(address as u64);
        }
        if let Some(&done) = self.done.get(&address) {
            return done;
        }
        if depth > DEEPEST || self.left == 0 {
            return Print { opaque: true, ..plain(0) };
        }
        if !self.visiting.insert(address) {
            return Print { partial: true, ..plain(0) };
        }
        self.left -= 1;
        let print = self.inside(object, depth + 1).unwrap_or(Print { opaque: true, ..plain(0) });
        if !print.partial {
            self.done.insert(address, print);
        }
        print
    }

    fn inside(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> PyResult<Print> {
        let identity = plain(object.as_ptr() as u64);
        Ok(match self.kind(object)? {
            Kind::Inert => identity,
            Kind::Value => plain(object.hash()? as u64),
            Kind::Opaque => Print { opaque: true, ..identity },
            Kind::Referents => self.all(&referents(object), depth),
            Kind::Function => {
                self.known.function = object.get_type_ptr().addr();
                let held = self.function_state(object);
                if !held.is_empty() && first_party_code(object).is_some() {
                    return Ok(self.all(&held, depth));
                }
                // Of a library's functions, only the wrapper that `singledispatch` makes is the program's to change.
                let registry = held.iter().find_map(|it| it.cast_exact::<PyDict>().ok()?.get_item("registry").ok()?);
                registry.map_or(identity, |registry| self.visit(&registry, depth))
            }
            Kind::Parts => self.parts(object, depth)?,
            Kind::Cache => self.cache(object, depth)?,
        })
    }

    /// Its defaults, closure and attributes, but not its globals. Asking for each by name would raise an audit event.
    fn function_state(&mut self, function: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
        let mut held = some_referents(function, |part| {
            part.is_exact_instance_of::<PyTuple>()
                || !self.namespaces.contains(&part.as_ptr().addr())
                    && part.cast_exact::<PyDict>().is_ok_and(|dict| !dict.is_empty())
        });
        held.retain(|part| {
            let is_namespace =
                part.cast::<PyDict>().is_ok_and(|it| it.contains(intern!(part.py(), "__name__")).unwrap_or(true));
            self.namespaces.extend(is_namespace.then_some(part.as_ptr().addr()));
            !is_namespace
        });
        held
    }

    fn all(&mut self, objects: &[Bound<'py, PyAny>], depth: usize) -> Print {
        objects.iter().fold(plain(0), |print, object| print.then(self.visit(object, depth)))
    }

    fn parts(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> PyResult<Print> {
        let parts = self.helper.call_method1(pyo3::intern!(object.py(), "parts"), (object,))?;
        let buffer = PyBuffer::<u8>::get(&parts.get_item(0)?)?;
        if !buffer.is_c_contiguous() {
            return Ok(Print { opaque: true, ..plain(0) });
        }
        // SAFETY: the buffer is contiguous, and is held for as long as the slice is used.
        let bytes = if buffer.len_bytes() == 0 {
            &[]
        } else {
            unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.len_bytes()) }
        };
        let inner: Vec<_> = parts.get_item(1)?.cast::<PyList>()?.iter().collect();
        let print = plain(xxh3_64(bytes)).then(self.all(&inner, depth));
        self.made.extend(inner);
        Ok(print)
    }

    /// Filling a cache changes nothing, since the function counts anyway. Changing what is in it does.
    fn cache(&mut self, wrapper: &Bound<'py, PyAny>, depth: usize) -> PyResult<Print> {
        let counts = wrapper.get_type().call_method1("cache_info", (wrapper,))?;
        let (hits, misses): (u64, u64) = (counts.get_item(0)?.extract()?, counts.get_item(1)?.extract()?);
        // What a library's function did to fill it is not followed, so that is a change like any other.
        let Some((file, code)) = first_party_code(&wrapper.getattr("__wrapped__")?) else { return Ok(plain(misses)) };
        watch_returns(&code)?;
        let known = self.hits.entry(function(file, &code)?).or_default();
        *known = (known.0 + hits, known.1 + misses);
        let own = wrapper.getattr("__dict__")?;
        let held = referents(wrapper).into_iter().filter(|it| !it.is(&own) && !it.is_callable());
        let mut print = plain(0);
        for value in held.flat_map(|it| {
            it.cast_exact::<PyDict>().map_or_else(|_| vec![it.clone()], |table| table.values().iter().collect())
        }) {
            let now = self.visit(&value, depth);
            let was = *self.known.cached.entry(value.as_ptr() as usize).or_insert(now.hash);
            print = Print {
                hash: print.hash ^ was ^ now.hash,
                opaque: print.opaque || now.opaque,
                partial: print.partial || now.partial,
            };
        }
        Ok(print)
    }

    fn kind(&mut self, object: &Bound<'py, PyAny>) -> PyResult<Kind> {
        let class = object.get_type();
        if let Some((_, kind)) = self.known.kinds.get(&(class.as_ptr() as usize)) {
            return Ok(*kind);
        }
        let kind = match self.helper.call_method1("kind", (&class,))?.extract()? {
            "inert" => Kind::Inert,
            "value" => Kind::Value,
            "referents" => Kind::Referents,
            "parts" => Kind::Parts,
            "function" => Kind::Function,
            "cache" => Kind::Cache,
            _ => Kind::Opaque,
        };
        self.known.kinds.insert(class.as_ptr() as usize, (class.unbind(), kind));
        Ok(kind)
    }
}

fn first_party_code<'py>(function: &Bound<'py, PyAny>) -> Option<(File, Bound<'py, PyAny>)> {
    let code = function.getattr(intern!(function.py(), "__code__")).ok()?;
    if let Place::FirstParty(file) = place_of_code(&code).ok()? { Some((file, code)) } else { None }
}

fn is_first_party_class(class: &Bound<PyAny>) -> bool {
    let file = || {
        class.py().import("sys")?.getattr("modules")?.get_item(class.cast::<PyType>()?.module()?)?.getattr("__file__")
    };
    file().and_then(|file| place(&file)).is_ok_and(|place| matches!(place, Place::FirstParty(_)))
}

/// What the garbage collector sees an object hold; and the keys of a dict, which it leaves out when they are text.
fn referents<'py>(object: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
    let mut all = some_referents(object, |_| true);
    all.extend(object.cast::<PyDict>().into_iter().flat_map(|dict| dict.keys()));
    all
}

/// `wanted` must run no Python code.
fn some_referents<'py>(object: &Bound<'py, PyAny>, wanted: impl Fn(&Bound<PyAny>) -> bool) -> Vec<Bound<'py, PyAny>> {
    type Each<'a> = &'a mut dyn FnMut(*mut ffi::PyObject);
    unsafe extern "C" fn call(found: *mut ffi::PyObject, each: *mut c_void) -> c_int {
        // SAFETY: `each` is the closure below.
        unsafe { (*each.cast::<Each>())(found) };
        0
    }
    let mut all = Vec::new();
    // SAFETY: `tp_traverse` is called as the collector calls it, on an object that takes part in collection, and no
    // Python code runs until it returns.
    unsafe {
        let mut each: Each = &mut |found| {
            all.extend(Borrowed::from_ptr_or_opt(object.py(), found).filter(|it| wanted(it)).map(Borrowed::to_owned))
        };
        let class = ffi::Py_TYPE(object.as_ptr());
        let slot = std::mem::transmute::<*mut c_void, Option<ffi::traverseproc>>(ffi::PyType_GetSlot(
            class,
            ffi::Py_tp_traverse,
        ));
        if let Some(traverse) = slot.filter(|_| ffi::PyType_GetFlags(class) & ffi::Py_TPFLAGS_HAVE_GC != 0) {
            traverse(object.as_ptr(), call, (&raw mut each).cast());
        }
    }
    all
}
