//! `sys.monitoring`: one callback for each function that starts, which then switches itself off.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::exceptions::{PySyntaxError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCFunction;
use unstale_engine::config::Granularity;
use unstale_engine::recording::trace::{Event, How, Spawn};

use super::frames::{self, Frame, Place, names_any, place, place_of_code};
use super::{audit, guarded, lifetime, loads, native, observe, probes, searches, session, widen};

/// Debuggers, coverage, profilers and optimisers have ids 0, 1, 2 and 5 by convention.
const TOOL_IDS: [u8; 2] = [4, 3];
const NAME: &str = "unstale";

/// Functions that ask whether a path exists. On Windows `os.path` has native ones.
const PROBES: [&str; 6] = ["stat", "lstat", "access", "exists", "isfile", "isdir"];

struct Tool {
    id: u8,
    monitoring: Py<PyAny>,
    disable: Py<PyAny>,
    on_start: Py<PyCFunction>,
    probes: Vec<Py<PyAny>>,
    entry_stat: Py<PyAny>,
    readlink: Py<PyAny>,
    exit: Py<PyAny>,
}

static TOOL: PyOnceLock<Tool> = PyOnceLock::new();
/// A first-party module may be running its body.
static IMPORTING: AtomicBool = AtomicBool::new(false);
/// A pool's worker has yet to take its first task.
static INITIALISING: AtomicBool = AtomicBool::new(false);
/// Some run has begun, so that it matters which run resumes a generator or seeds a stream.
static DIVIDED: AtomicBool = AtomicBool::new(false);

pub fn install(py: Python) -> PyResult<()> {
    let Some((monitoring, id)) = claim(py)? else {
        return py.import("unstale._fallback")?.call_method0("watch_probes").map(drop);
    };
    let (os, on_start) = (py.import("os")?, wrap_pyfunction!(on_start, py)?);
    let natives =
        PROBES.iter().filter_map(|name| os.getattr(*name).or_else(|_| os.getattr("path")?.getattr(*name)).ok());
    let probes = natives.filter(|probe| probe.is_instance_of::<PyCFunction>()).map(Bound::unbind).collect();
    let disable = monitoring.getattr("DISABLE")?.unbind();
    let (readlink, exit) = (os.getattr("readlink")?.unbind(), os.getattr("_exit")?.unbind());
    let entry_stat = os.getattr("DirEntry")?.getattr("stat")?.unbind();
    let tool = TOOL.get_or_init(py, || Tool {
        id,
        monitoring: monitoring.unbind(),
        disable,
        on_start: on_start.clone().unbind(),
        probes,
        entry_stat,
        readlink,
        exit,
    });
    tool.register(py, "CALL", &wrap_pyfunction!(on_call, py)?)?;
    tool.listen(py, "RAISE", &wrap_pyfunction!(on_raise, py)?)?;
    if lifetime::needs_unwinding() {
        tool.listen(py, "PY_UNWIND", &wrap_pyfunction!(lifetime::on_unwind, py)?)?;
    }
    Frame::stack(py).try_for_each(|frame| tool.watch_calls(&frame.code()))?;
    tool.listen(py, "PY_START", &on_start)
}

fn claim(py: Python) -> PyResult<Option<(Bound<PyAny>, u8)>> {
    let by_module = session(|session| session.project().config.freshness.granularity == Granularity::Module);
    let why = match py.import("sys")?.getattr("monitoring") {
        _ if std::env::var_os("UNSTALE_TRACE").is_some_and(|value| value == "0") => "UNSTALE_TRACE=0 is set",
        _ if by_module => "unstale.toml sets granularity = \"module\"",
        Err(_) => "Python 3.11 has no sys.monitoring",
        Ok(monitoring) => {
            match TOOL_IDS.into_iter().find(|&id| monitoring.call_method1("use_tool_id", (id, NAME)).is_ok()) {
                Some(id) => return Ok(Some((monitoring, id))),
                None => "no sys.monitoring tool id was free",
            }
        }
    };
    widen(why);
    Ok(None)
}

impl Tool {
    fn event(&self, py: Python, name: &str) -> PyResult<u32> {
        self.monitoring.bind(py).getattr(intern!(py, "events"))?.getattr(name)?.extract()
    }

    fn register<'py>(
        &self,
        py: Python<'py>,
        event: &str,
        callback: &Bound<'py, PyCFunction>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.monitoring.bind(py).call_method1("register_callback", (self.id, self.event(py, event)?, callback))
    }

    fn events(&self, py: Python) -> PyResult<u32> {
        self.monitoring.bind(py).call_method1("get_events", (self.id,))?.extract()
    }

    fn listen(&self, py: Python, event: &str, callback: &Bound<PyCFunction>) -> PyResult<()> {
        self.register(py, event, callback)?;
        self.monitoring
            .bind(py)
            .call_method1("set_events", (self.id, self.events(py)? | self.event(py, event)?))
            .map(drop)
    }

    fn listen_in(&self, code: &Bound<PyAny>, event: &str) -> PyResult<()> {
        let (py, monitoring) = (code.py(), self.monitoring.bind(code.py()));
        let known: u32 = monitoring.call_method1("get_local_events", (self.id, code))?.extract()?;
        monitoring.call_method1("set_local_events", (self.id, code, known | self.event(py, event)?)).map(drop)
    }

    /// Calls are watched only in the few functions that could make one of interest.
    fn watch_calls(&self, code: &Bound<PyAny>) -> PyResult<()> {
        let (probes, divided) = (&PROBES[..self.probes.len()], DIVIDED.load(Ordering::Relaxed));
        let wanted = names_any(code, |name| {
            probes.contains(&name)
                || matches!(name, "readlink" | "_exit" | "__import__")
                || divided && crate::state::is_seeding_name(name)
        })?;
        if wanted && !place_of_code(code)?.is_any(&["importlib", "linecache", "zipimport"]) {
            self.listen_in(code, "CALL")
        } else {
            Ok(())
        }
    }
}

/// Widens the record if another tool has taken over or switched off ours.
pub fn check_tool(py: Python) {
    native::note_libraries();
    let is_ours = |tool: &Tool| -> PyResult<bool> {
        Ok(tool.monitoring.bind(py).call_method1("get_tool", (tool.id,))?.eq(NAME)?
            && tool.events(py)? & tool.event(py, "PY_START")? != 0
            && tool.register(py, "PY_START", tool.on_start.bind(py))?.is(&tool.on_start))
    };
    if TOOL.get(py).is_some_and(|tool| !is_ours(tool).unwrap_or(false)) {
        widen("the sys.monitoring tool id was lost");
    }
}

/// Makes every function report again, as at a run's start or end.
pub fn restart(py: Python) {
    let restart = |tool: &Tool| {
        if !DIVIDED.swap(true, Ordering::Relaxed) {
            tool.listen(py, "PY_RESUME", tool.on_start.bind(py))?;
            tool.listen(py, "PY_THROW", &wrap_pyfunction!(on_throw, py)?)?;
            tool.register(py, "PY_RETURN", &wrap_pyfunction!(on_return, py)?)?;
        }
        tool.monitoring.bind(py).call_method0(intern!(py, "restart_events"))?;
        Frame::stack(py).try_for_each(|frame| tool.watch_calls(&frame.code()))?;
        other_threads(py)
    };
    if TOOL.get(py).is_some_and(|tool| restart(tool).is_err()) {
        widen("the sys.monitoring tool id was lost");
    }
}

/// A function that another thread is in the middle of will not start again.
fn other_threads(py: Python) -> PyResult<()> {
    let tops = py.import("sys")?.call_method0("_current_frames")?.call_method0("values")?;
    let own = Frame::current(py);
    for top in tops.try_iter()?.flatten().filter(|top| own.as_ref().is_none_or(|own| !own.0.is(top))) {
        for frame in std::iter::successors(Some(Frame(top)), Frame::back) {
            if let Place::FirstParty(file) = frame.place() {
                observe(Event::Code {
                    function: frames::function(file, &frame.code())?,
                    how: How::Ran,
                    lasting: false,
                });
            }
        }
    }
    Ok(())
}

/// What runs during an import counts for every later run, even a function that this run has already called.
pub fn module_starting(py: Python) -> PyResult<()> {
    let dividing = session(|session| session.is_dividing());
    if let Some(tool) = TOOL.get(py).filter(|_| dividing && !IMPORTING.swap(true, Ordering::Relaxed)) {
        tool.monitoring.bind(py).call_method0(intern!(py, "restart_events"))?;
    }
    Ok(())
}

/// Without a look at the stack, so it may say so for a little too long.
pub fn may_be_importing() -> bool {
    IMPORTING.load(Ordering::Relaxed) || INITIALISING.load(Ordering::Relaxed)
}

/// Something is being unpickled. If it came from a queue, the pool's initializer is over.
pub fn task_starting(py: Python) {
    if INITIALISING.load(Ordering::Relaxed) && Frame::current(py).is_none_or(|frame| frame.name() == "get") {
        INITIALISING.store(false, Ordering::Relaxed);
    }
}

/// A pool's initializer counts as an import: it too is run once, for every later run.
pub fn is_importing(py: Python) -> bool {
    let importing = IMPORTING.load(Ordering::Relaxed) && Frame::stack(py).any(|frame| frame.is_import());
    IMPORTING.store(importing, Ordering::Relaxed);
    may_be_importing()
}

/// Asks to be told what this function returns.
pub fn watch_returns(code: &Bound<PyAny>) -> PyResult<()> {
    TOOL.get(code.py()).map_or(Ok(()), |tool| tool.listen_in(code, "PY_RETURN"))
}

fn answer(py: Python, again: Option<bool>) -> Py<PyAny> {
    TOOL.get(py).filter(|_| again == Some(false)).map_or_else(|| py.None(), |tool| tool.disable.clone_ref(py))
}

#[pyfunction]
#[pyo3(signature = (code, _offset, /))]
fn on_start(code: &Bound<PyAny>, _offset: &Bound<PyAny>) -> Py<PyAny> {
    answer(code.py(), guarded(code.py(), || started(code)))
}

/// This event cannot be switched off.
#[pyfunction]
#[pyo3(signature = (code, _offset, _error, /))]
fn on_throw(code: &Bound<PyAny>, _offset: &Bound<PyAny>, _error: &Bound<PyAny>) {
    guarded(code.py(), || if matches!(place_of_code(code)?, Place::FirstParty(_)) { started(code) } else { Ok(false) });
}

/// Nor can this. Only the message tells which function a call's arguments did not fit.
#[pyfunction]
#[pyo3(signature = (_code, _offset, error, /))]
fn on_raise(_code: &Bound<PyAny>, _offset: &Bound<PyAny>, error: &Bound<PyAny>) {
    if error.is_instance_of::<PySyntaxError>() {
        guarded(error.py(), || loads::unparsable(&error.getattr("filename")?));
    }
    if !error.is_exact_instance_of::<PyTypeError>() {
        return;
    }
    guarded(error.py(), || {
        let message = error.getattr(intern!(error.py(), "args"))?.get_item(0).and_then(|it| it.extract::<String>());
        let name = message.as_deref().ok().and_then(|it| it.split_once("() ")).filter(|it| !it.0.contains(' '));
        if let Some((name, _)) = name.filter(|it| session(|session| session.is_news(("misfit", it.0)))) {
            audit::reading(error.py(), |session| session.observe_read(Event::Misfit(name.to_owned())));
        }
        Ok(())
    });
}

#[pyfunction]
#[pyo3(signature = (code, _offset, value, /))]
fn on_return(code: &Bound<PyAny>, _offset: &Bound<PyAny>, value: &Bound<PyAny>) {
    guarded(code.py(), || {
        session(|session| session.function_returning(code.as_ptr().addr()));
        crate::state::cached(value)
    });
}

#[pyfunction]
#[pyo3(signature = (code, _offset, callable, first, /))]
fn on_call(code: &Bound<PyAny>, _offset: &Bound<PyAny>, callable: &Bound<PyAny>, first: &Bound<PyAny>) -> Py<PyAny> {
    let py = code.py();
    let watch = || match TOOL.get(py) {
        Some(tool) if tool.probes.iter().chain([&tool.entry_stat]).any(|probe| callable.is(probe)) => {
            probes::probed(first).map(|()| true)
        }
        Some(tool) if callable.is(&tool.readlink) => probes::link_resolved(first).map(|()| true),
        Some(tool) if callable.is(&tool.exit) => {
            first.extract().map_or(Ok(true), |code| lifetime::exiting_at_once(py, code))
        }
        _ if is_import(callable) => searches::imported_by_name(first).map(|()| true),
        _ => crate::state::calling(callable),
    };
    answer(py, guarded(py, watch))
}

fn is_import(callable: &Bound<PyAny>) -> bool {
    callable.is_instance_of::<PyCFunction>()
        && callable.getattr("__name__").and_then(|name| name.eq("__import__")).unwrap_or(false)
}

/// Whether to be told of its next start too.
fn started(code: &Bound<PyAny>) -> PyResult<bool> {
    let py = code.py();
    let mut at = place_of_code(code)?;
    // cloudpickle can rename the file of a function that it ships.
    if matches!(at, Place::Generated) && code.getattr(intern!(py, "co_filename"))?.eq("<dynamic-code>")? {
        at = Frame::current(py).and_then(|frame| place(&frame.global("__file__").ok()?).ok()).unwrap_or(at);
    }
    TOOL.get(py).map_or(Ok(()), |tool| tool.watch_calls(code))?;
    let Place::FirstParty(file) = at else { return library_started(&at, code) };
    let (function, lasting) = (frames::function(file, code)?, is_importing(py));
    let Some(again) = session(|session| session.function_starting(code.as_ptr().addr(), function, lasting)) else {
        return Ok(false);
    };
    watch_returns(code).map(|()| again)
}

fn library_started(at: &Place, code: &Bound<PyAny>) -> PyResult<bool> {
    let module = match at {
        Place::Standard(module) if at.is_any(&["importlib", "inspect", "multiprocessing", "concurrent"]) => module,
        Place::Installed(_, stem) if &**stem == "process_executor" => stem,
        _ => return super::remote::pickler_started(at, code),
    };
    let name = code.getattr(intern!(code.py(), "co_qualname"))?;
    match (&**module, name.extract()?) {
        ("importlib.__init__", "import_module") => {
            Frame::current(code.py()).map_or(Ok(()), |frame| searches::fetching(&frame))?
        }
        ("importlib.util", "find_spec") => Frame::current(code.py()).map_or(Ok(()), |frame| searches::asked(&frame))?,
        ("inspect", "findsource") => Frame::current(code.py()).map_or(Ok(()), |frame| loads::finding_source(&frame))?,
        ("importlib._bootstrap_external", "ExtensionFileLoader.exec_module") => native::rescan(),
        ("multiprocessing.process", "BaseProcess.start") => observe(Event::Spawned(Spawn::default())),
        ("multiprocessing.pool", "worker") | (_, "_process_worker")
            if Frame::stack(code.py()).all(|it| !it.place().is_any(&["threading"])) =>
        {
            INITIALISING.store(true, Ordering::Relaxed);
            observe(Event::Pooled)
        }
        _ => return Ok(false),
    }
    Ok(true)
}
