//! Files that native libraries open: through the open hook where it can be set, else by wrapping the known readers.

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use unstale_engine::recording::trace::{Event, WriteMode};
use unstale_engine::recording::{Caller, Session};
use unstale_hook::Access;

use super::{INSIDE, WATCHING, audit, guarded, is_portable_only, lifetime, monitor, observe, session};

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

/// Its readers are wrapped once it has been imported, which must not have begun.
pub fn package_wanted(py: Python, top: &str) -> PyResult<()> {
    if top == BYPASSES_HOOK && !py.import("sys")?.getattr("modules")?.contains(top)? {
        package_loading(py, top)
    } else {
        Ok(())
    }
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
    note_libraries();
}

/// The project's shared libraries, however they were loaded. One stays loaded for every later run.
pub fn note_libraries() {
    #[cfg(target_os = "linux")]
    {
        use std::ffi::{CStr, OsStr};
        use std::os::unix::ffi::OsStrExt;
        use std::path::PathBuf;
        use std::sync::atomic::AtomicU64;

        static LOADS: AtomicU64 = AtomicU64::new(0);
        unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, paths: *mut libc::c_void) -> i32 {
            // SAFETY: the loader passes a valid description, and our own pointer.
            let (info, paths) = unsafe { (&*info, &mut *paths.cast::<Vec<PathBuf>>()) };
            if paths.is_empty() && LOADS.swap(info.dlpi_adds, Ordering::Relaxed) == info.dlpi_adds {
                return 1;
            }
            // SAFETY: the name is a C string.
            paths.push(OsStr::from_bytes(unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes()).into());
            0
        }
        let mut paths = Vec::<PathBuf>::new();
        // SAFETY: `each` takes the pointer for what it is, and only during the call.
        unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut paths).cast()) };
        session(|session| paths.iter().for_each(|path| session.library_loaded(path)));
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
        _ if flags & libc::O_EXCL != 0 => Some(WriteMode::Create),
        _ if flags & libc::O_TRUNC != 0 => Some(WriteMode::Replace),
        _ if flags & libc::O_RDWR != 0 => Some(WriteMode::Update),
        _ => Some(WriteMode::Append),
    }
}

/// Runs on any thread, without the GIL.
fn report(access: Access) {
    if INSIDE.get() || !WATCHING.load(Ordering::Relaxed) || !lifetime::is_own_process() {
        return;
    }
    let tell = |session: &mut Session| match access {
        Access::Open { path, flags } => match write_mode(flags) {
            Some(mode) => session.write(path, mode, false),
            None => session.read(path, Caller::Anyone),
        },
        Access::List { path } => session.list(path, None, false),
        Access::Rename { from, to } => session.rename(from, to),
        Access::Remove { path } => session.remove(path),
    };
    session(|session| session.while_importing(monitor::may_be_importing(), tell));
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
