//! Sees the files that native libraries open.
//!
//! Each loaded library holds the addresses of the C library's functions in a table. We point the entries for
//! `open`, `fopen` and their kin at thunks that report the call and then jump to the address that was there.
//! This works on Linux with glibc, on x86-64 and AArch64. Elsewhere [`install`] returns `false`.
//!
//! Not seen: raw system calls, functions fetched with `dlsym`, what the C library opens for itself, and what a
//! library opens in its constructors, which run before it can be patched.

#![allow(unsafe_code)]

use std::path::Path;

cfg_select! {
    all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod linux;
        use linux as platform;
    }
    _ => {
        mod unsupported;
        use unsupported as platform;
    }
}

/// A call that is about to be made, and may yet fail. A relative path starts at the working folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access<'a> {
    /// `flags` are those of open(2). With `O_DIRECTORY`, `O_PATH` or `O_TMPFILE` no content is read from `path`.
    Open {
        path: &'a Path,
        flags: i32,
    },
    List {
        path: &'a Path,
    },
    Rename {
        from: &'a Path,
        to: &'a Path,
    },
    Remove {
        path: &'a Path,
    },
}

/// Starts reporting the calls of every loaded library, except the C library, the loader, the main program, libpython
/// and the library that holds this code. Returns `false` if some of those calls cannot be seen.
///
/// `report` runs on the calling thread, which may be any, in this process or a fork of it. Its own I/O is not
/// reported and its panics are contained. Only the first `report` given is kept.
pub fn install(report: fn(Access)) -> bool {
    platform::install(report);
    complete()
}

/// Extends the hook to libraries loaded since the last scan. Costs about one lock when there are none.
///
/// What a hooked library loads itself is picked up at its next `dlsym`, without this call.
pub fn rescan() {
    platform::rescan();
}

/// Whether the hook is installed, has patched all that it meant to, and has lost no report.
pub fn complete() -> bool {
    platform::complete()
}
