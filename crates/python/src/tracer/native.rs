//! Files that native libraries open: through the open hook where it can be set, else by wrapping the known readers.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use unstale_engine::recording::Caller;
use unstale_engine::recording::trace::{Event, WriteMode};
use unstale_hook::Access;

use super::{INSIDE, WATCHING, audit, guarded, is_portable_only, lifetime, observe, session};

/// The hook does not see all that this package does.
const BYPASSES_HOOK: &str = "safetensors";

static HOOKED: AtomicBool = AtomicBool::new(false);
static RESCAN_DUE: AtomicBool = AtomicBool::new(false);

pub fn install(py: Python) -> PyResult<()> {
    let hooked = !is_portable_only() && unstale_hook::install(report);
    HOOKED.store(hooked, Ordering::Relaxed);
    if !hooked {
        observe(Event::Note(
            "native code is not watched here: of the files that it opens, only those of well-known libraries were seen"
                .into(),
        ));
    }
    if !hooked || py.import("sys")?.getattr("modules")?.contains(BYPASSES_HOOK)? { wrap_readers(py) } else { Ok(()) }
}

pub fn package_loading(py: Python, top: &str) -> PyResult<()> {
    if top == BYPASSES_HOOK && HOOKED.load(Ordering::Relaxed) { wrap_readers(py) } else { Ok(()) }
}

fn wrap_readers(py: Python) -> PyResult<()> {
    py.import("unstale._fallback")?.call_method1("watch_readers", (HOOKED.load(Ordering::Relaxed),)).map(drop)
}

/// A library is about to be loaded, and can be hooked once it has been.
pub fn loading() {
    RESCAN_DUE.store(true, Ordering::Relaxed);
}

pub fn rescan_if_due() {
    if RESCAN_DUE.load(Ordering::Relaxed) && !INSIDE.get() {
        rescan();
    }
}

pub fn rescan() {
    RESCAN_DUE.store(false, Ordering::Relaxed);
    if HOOKED.load(Ordering::Relaxed) {
        unstale_hook::rescan();
    }
}

pub fn note_gaps() {
    if HOOKED.load(Ordering::Relaxed) && !unstale_hook::complete() {
        observe(Event::Note("some native library could not be watched, so files that it opened may be missing".into()));
    }
}

/// `None` for reading. The flags are those of open(2).
pub fn write_mode(flags: i32) -> Option<WriteMode> {
    match flags {
        _ if flags & (libc::O_WRONLY | libc::O_RDWR) == 0 => None,
        _ if flags & (libc::O_TRUNC | libc::O_EXCL) != 0 => Some(WriteMode::Replace),
        _ if flags & libc::O_RDWR != 0 => Some(WriteMode::Update),
        _ => Some(WriteMode::Append),
    }
}

/// Runs on any thread, without the GIL.
fn report(access: Access) {
    if INSIDE.get() || !WATCHING.load(Ordering::Relaxed) || !lifetime::is_own_process() {
        return;
    }
    session(|session| match access {
        Access::Open { path, flags } => match write_mode(flags) {
            Some(mode) => session.write(path, mode, false),
            None => session.read(path, Caller::Anyone),
        },
        Access::List { path } => session.list(path, None),
        Access::Rename { from, to } => session.rename(from, to),
        Access::Remove { path } => session.remove(path),
    });
}

#[pyfunction]
pub fn library_used(path: &Bound<PyAny>, writes: bool) {
    guarded(path.py(), || {
        let Some(path) = audit::path(path) else { return Ok(()) };
        session(
            |session| if writes { session.write(&path, WriteMode::Replace, false) } else { session.read_all(&path) },
        );
        Ok(())
    });
}
