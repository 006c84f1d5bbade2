//! The hook's state, and what happens on each redirected call.

mod calls;
mod elf;
mod scan;
mod thunk;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::c_int;

use crate::Access;
use calls::{Arguments, Call};
use scan::Scanner;

struct Hook {
    report: fn(Access),
    scanner: Scanner,
}

static HOOK: OnceLock<Hook> = OnceLock::new();
static MISSED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static REPORTING: Cell<bool> = const { Cell::new(false) };
    static LOADED_LIBRARY: Cell<bool> = const { Cell::new(false) };
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old_state: *mut c_int) -> c_int;
}

pub fn install(report: fn(Access)) {
    HOOK.get_or_init(|| Hook { report, scanner: Scanner::new() });
    rescan();
}

pub fn rescan() {
    if let Some(hook) = HOOK.get() {
        invisibly(|| hook.scanner.patch_new_objects());
    }
}

pub fn complete() -> bool {
    HOOK.get().is_some() && !MISSED.load(Ordering::Relaxed)
}

fn note_miss() {
    MISSED.store(true, Ordering::Relaxed);
}

/// # Safety
/// `arguments` must be those of a call to a function of the kind `call`.
unsafe fn before(call: Call, arguments: &Arguments) {
    let Some(hook) = HOOK.get() else { return };
    match call {
        // `dlopen` reads its return address to choose a search path, so it cannot be made to return to us.
        // The caller's next step is to look a symbol up, and that is soon enough.
        Call::Load => LOADED_LIBRARY.set(true),
        Call::Lookup if LOADED_LIBRARY.replace(false) => rescan(),
        Call::Lookup => {}
        _ if REPORTING.replace(true) => {}
        _ => {
            // SAFETY: passed on from the caller.
            invisibly(|| unsafe { call.describe(arguments, hook.report) });
            REPORTING.set(false);
        }
    }
}

/// Runs `work` so that C code around it cannot tell: no change to `errno`, no panic, no cancellation point.
fn invisibly(work: impl FnOnce()) {
    // SAFETY: both functions touch only this thread's own state.
    unsafe {
        let errno = *libc::__errno_location();
        let mut cancel_state = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            note_miss();
        }
        pthread_setcancelstate(cancel_state, &mut cancel_state);
        *libc::__errno_location() = errno;
    }
}
