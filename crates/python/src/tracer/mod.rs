//! Watches the interpreter and tells the session. No hook may raise into, hang or change the user's program.
//!
//! The session's lock is never held while Python code can run, so a thread may wait for it with the GIL.

#![allow(unsafe_code)]

mod audit;
mod bytecode;
mod frames;
mod lifetime;
mod loads;
mod monitor;
mod native;
mod notebook;
mod probes;
mod readers;
pub mod remote;
mod searches;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use unstale_engine::recording::trace::{Event, Interpreter, family};
use unstale_engine::recording::{Launch, Session, ranks};
use unstale_engine::store::parallel::lock;

pub use frames::{Frame, Place, function, names_any, place, place_of_code};
pub use lifetime::tell_user;
pub use monitor::{check_tool, restart, watch_returns};

static SESSION: Mutex<Option<Session>> = Mutex::new(None);
/// Off before the start, and once Python begins to shut down.
static WATCHING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Set while our own code runs on this thread, so that what it does is not observed.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

pub fn session<T: Default>(work: impl FnOnce(&mut Session) -> T) -> T {
    lock(&SESSION).as_mut().map(work).unwrap_or_default()
}

fn observe(event: Event) {
    session(|session| session.observe(event));
}

fn widen(why: impl Into<String>) {
    observe(Event::Whole(None, why.into()));
}

pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            INSIDE.set(self.0);
        }
    }
    let _restore = Restore(INSIDE.replace(true));
    work()
}

/// Runs a hook. If it fails, the record is widened and the program goes on.
fn guarded<T>(py: Python, hook: impl FnOnce() -> PyResult<T>) -> Option<T> {
    if INSIDE.get() || !WATCHING.load(Ordering::Relaxed) {
        return None;
    }
    let why = match unobserved(|| catch_unwind(AssertUnwindSafe(hook))) {
        Ok(Ok(result)) => return Some(result),
        Ok(Err(error)) => {
            if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                // SAFETY: callable at any time. It makes Python raise the interrupt again, in the user's code.
                unsafe { pyo3::ffi::PyErr_SetInterrupt() };
            }
            error.get_type(py).name().map_or_else(|_| "an error".into(), |name| name.to_string())
        }
        Err(_) => "a panic".into(),
    };
    widen(format!("the tracer failed with {why}"));
    observe(Event::Note("the tracer failed, and may have missed files".into()));
    None
}

/// Tests the paths that other platforms take.
fn is_portable_only() -> bool {
    std::env::var_os("UNSTALE_PORTABLE").is_some_and(|value| value == "1")
}

/// Begins to watch. `own` is the folder of the `unstale` package.
#[pyfunction]
fn start(py: Python, own: PathBuf) -> PyResult<()> {
    if lock(&SESSION).is_some() {
        return Ok(());
    }
    let (sys, os) = (py.import("sys")?, py.import("os")?);
    let interpreter = interpreter(&sys, &os, own)?;
    frames::set_standard(interpreter.standard.clone());
    let argv = sys.getattr("orig_argv")?.extract::<Vec<std::ffi::OsString>>()?;
    let script = loads::main_file(py)?.or_else(|| {
        let first: PathBuf = sys.getattr("argv").ok()?.get_item(0).ok()?.extract().ok()?;
        std::path::absolute(first).ok().filter(|script| script.is_file())
    });
    let launch = Launch::here(argv.iter().map(|word| word.to_string_lossy().into_owned()).collect(), script);
    let started = Session::start(launch, interpreter);
    let (variable, rank) = (started.family().variable(), started.rank().map(ranks::Rank::claim));
    *lock(&SESSION) = Some(started);
    os.getattr("environ")?.set_item(family::VARIABLE, variable)?;
    rank.map_or(Ok(()), |rank| os.getattr("environ")?.set_item(ranks::CLAIMED, rank))?;

    lifetime::install(py)?;
    WATCHING.store(true, Ordering::Relaxed);
    guarded(py, || {
        loads::already_loaded(py)?;
        notebook::attach(py)?;
        native::install(py)?;
        audit::install(py)?;
        monitor::install(py)
    });
    Ok(())
}

fn interpreter(sys: &Bound<PyModule>, os: &Bound<PyModule>, own: PathBuf) -> PyResult<Interpreter> {
    let path = |name: &str| sys.getattr(name)?.extract::<PathBuf>();
    let (version, prefix, base) = (sys.py().version_info(), path("prefix")?, path("base_exec_prefix")?);
    let library = os
        .getattr("__file__")
        .and_then(|file| file.extract::<PathBuf>())
        .ok()
        .and_then(|file| Some(file.parent()?.to_owned()));
    let programs = prefix.join(if cfg!(windows) { "Scripts" } else { "bin" });
    let starter = own.with_file_name("_unstale_start.py");
    let standard = library.into_iter().chain([programs, base.join("DLLs"), "/etc".into(), own, starter]).collect();
    Ok(Interpreter { version: format!("{}.{}", version.major, version.minor), prefix, standard })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    notebook::register(module)?;
    remote::register(module)?;
    module.add_function(wrap_pyfunction!(start, module)?)?;
    module.add_function(wrap_pyfunction!(audit::variable_read, module)?)?;
    module.add_function(wrap_pyfunction!(probes::path_probed, module)?)?;
    module.add_function(wrap_pyfunction!(native::library_used, module)?)
}
