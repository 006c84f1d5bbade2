//! Forks, and the end of the process. The implicit run is written last of all, when its exit code is known.

use std::cell::RefCell;
use std::io::Write;
use std::process;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

use pyo3::exceptions::{PyKeyboardInterrupt, PySystemExit};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;
use unstale_engine::recording::Session;
use unstale_engine::recording::trace::family;
use unstale_engine::store::record::Status;

use super::frames::Frame;
use super::{SESSION, WATCHING, guarded, is_portable_only, lock, monitor, native, session};

static PROCESS: AtomicU32 = AtomicU32::new(0);
/// The C library will say what the exit code is.
static SEES_EXIT_CODE: AtomicBool = AtomicBool::new(false);
/// Elsewhere: the program's outermost frame, and how an exception that left it ends the process.
static OUTERMOST: Mutex<Option<Py<PyAny>>> = Mutex::new(None);
static UNWOUND: Mutex<Option<Status>> = Mutex::new(None);
static FORESEEING: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

/// False in a fork that Python was not told of.
pub fn is_own_process() -> bool {
    PROCESS.load(Ordering::Relaxed) == process::id()
}

pub fn needs_unwinding() -> bool {
    !SEES_EXIT_CODE.load(Ordering::Relaxed)
}

pub fn install(py: Python) -> PyResult<()> {
    PROCESS.store(process::id(), Ordering::Relaxed);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if !is_portable_only() {
        unsafe extern "C" {
            fn on_exit(function: extern "C" fn(i32, *mut libc::c_void), argument: *mut libc::c_void) -> i32;
        }
        extern "C" fn exiting(code: i32, _: *mut libc::c_void) {
            finish(status_of(code & 0xff));
        }
        // SAFETY: glibc's documented signature. Python never unloads an extension.
        SEES_EXIT_CODE.store(unsafe { on_exit(exiting, std::ptr::null_mut()) } == 0, Ordering::Relaxed);
    }
    if needs_unwinding() {
        py.import("unstale._fallback")?.call_method0("watch_exit")?;
        *lock(&OUTERMOST) = Frame::stack(py).last().map(|frame| frame.0.unbind());
    }
    py.import("atexit")?.call_method1("register", (Ending::default(),))?;
    #[cfg(unix)]
    {
        // SAFETY: the handlers only take and release our lock.
        unsafe { libc::pthread_atfork(Some(hold), Some(release), Some(release)) };
        let hooks = [("before", wrap_pyfunction!(forking, py)?), ("after_in_child", wrap_pyfunction!(forked, py)?)];
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}

thread_local! {
    static HELD: RefCell<Option<MutexGuard<'static, Option<Session>>>> = const { RefCell::new(None) };
}

/// No thread of ours may be running at a fork, and none may hold the session.
#[cfg(unix)]
unsafe extern "C" fn hold() {
    await_foresight();
    let _ = HELD.try_with(|held| {
        let mut guard = lock(&SESSION);
        guard.iter_mut().for_each(Session::before_fork);
        held.replace(Some(guard));
    });
}

#[cfg(unix)]
unsafe extern "C" fn release() {
    let _ = HELD.try_with(RefCell::take);
}

#[pyfunction]
fn forking() {
    session(Session::expect_worker);
}

#[pyfunction]
fn forked(py: Python) {
    PROCESS.store(process::id(), Ordering::Relaxed);
    guarded(py, || {
        let variable = session(|session| {
            session.after_fork_in_child();
            session.family().variable()
        });
        monitor::restart(py);
        py.import("os")?.getattr("environ")?.set_item(family::VARIABLE, variable)
    });
}

fn status_of(code: i32) -> Status {
    if code == 0 { Status::Complete } else { Status::Failed(format!("exit code {code}")) }
}

#[pyfunction]
#[pyo3(signature = (_code, _offset, error, /))]
pub fn on_unwind(_code: &Bound<PyAny>, _offset: &Bound<PyAny>, error: &Bound<PyAny>) {
    if Frame::current(error.py()).is_some_and(|frame| frame.back().is_none()) {
        let code = error.is_instance_of::<PySystemExit>().then(|| error.getattr("code").ok()).flatten();
        *lock(&UNWOUND) =
            Some(status_of(code.map_or(1, |code| if code.is_none() { 0 } else { code.extract().unwrap_or(1) })));
    }
}

/// `os._exit` is about to be called, after which nothing runs. A worker has nothing of its own to write.
pub fn exiting_at_once(py: Python, code: i32) -> PyResult<bool> {
    if !session(|session| session.is_worker()) {
        monitor::check_tool(py);
        finish(status_of(code & 0xff));
    }
    Ok(true)
}

/// After an uncaught interrupt Python kills itself with the signal, and the C library's exit handlers never run.
fn was_interrupted(py: Python) -> PyResult<bool> {
    let sys = py.import("sys")?;
    let is_interrupt = sys.getattr("last_value").is_ok_and(|error| error.is_instance_of::<PyKeyboardInterrupt>());
    Ok(is_interrupt && !sys.hasattr("ps1")?)
}

/// An exit handler. Python lets go of it only when all have run, those that were registered earlier too.
#[pyclass(frozen)]
#[derive(Default)]
struct Ending(AtomicBool);

#[pymethods]
impl Ending {
    fn __call__(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if *self.0.get_mut() {
            Python::attach(python_ending);
        }
    }
}

fn python_ending(py: Python) {
    let (mut status, mut is_last_chance) = (Status::Unfinished, needs_unwinding());
    guarded(py, || {
        monitor::check_tool(py);
        native::note_gaps();
        if was_interrupted(py)? {
            (status, is_last_chance) = (Status::Failed("it was interrupted".into()), true);
        } else if needs_unwinding() {
            let (unwound, outermost) = (lock(&UNWOUND).take(), lock(&OUTERMOST).take());
            let code =
                || py.import("unstale._fallback")?.call_method1("exit_code", (outermost,))?.extract::<Option<i32>>();
            let unknown = || Status::Failed("it raised SystemExit, with a code that cannot be seen here".into());
            status = unwound.map_or_else(|| code().map(|code| code.map_or_else(unknown, status_of)), Ok)?;
        }
        Ok(())
    });
    WATCHING.store(false, Ordering::Relaxed);
    if is_last_chance {
        finish(status);
    } else if is_own_process() && session(|session| session.is_worth_foreseeing()) {
        *lock(&FORESEEING) = in_thread(|| session(Session::foresee));
    }
}

fn finish(status: Status) {
    static FINISHED: AtomicBool = AtomicBool::new(false);
    if is_own_process() && !FINISHED.swap(true, Ordering::Relaxed) {
        WATCHING.store(false, Ordering::Relaxed);
        await_foresight();
        let work = in_thread(|| {
            session(|session| session.finish(status));
            tell_user();
        });
        let _ = work.map(JoinHandle::join);
    }
}

fn await_foresight() {
    let _ = lock(&FORESEEING).take().map(JoinHandle::join);
}

/// For work once the program is over, when this thread's own storage may be gone and its stack may be small.
fn in_thread(work: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    // glibc grows a new thread's heap by one system call a page, unless told to start it large.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for setting in [libc::M_TOP_PAD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: it only sets a number.
        unsafe { libc::mallopt(setting, 16 << 20) };
    }
    thread::Builder::new().stack_size(64 << 20).spawn(work).ok()
}

pub fn tell_user() {
    for notice in session(|session| std::mem::take(&mut session.notices)) {
        let _ = writeln!(std::io::stderr(), "unstale: {notice}");
    }
}
