//! The functions that are redirected, and what their arguments mean.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, O_APPEND, O_CREAT, O_EXCL, O_RDONLY, O_RDWR, O_TRUNC, O_WRONLY, c_int};

use crate::Access;

/// The first four integer registers of a call.
pub type Arguments = [usize; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Open,
    OpenAt,
    Create,
    Truncate,
    Stream,
    List,
    ListDescriptor,
    Glob,
    Rename,
    RenameAt,
    Remove,
    RemoveAt,
    Load,
    Lookup,
}

pub const FUNCTIONS: &[(Call, &[&CStr])] = &[
    (Call::Open, &[c"open", c"open64", c"__open_2", c"__open64_2"]),
    (Call::OpenAt, &[c"openat", c"openat64", c"__openat_2", c"__openat64_2"]),
    (Call::Create, &[c"creat", c"creat64"]),
    (Call::Truncate, &[c"truncate", c"truncate64"]),
    (Call::Stream, &[c"fopen", c"fopen64", c"freopen", c"freopen64"]),
    (Call::List, &[c"opendir", c"scandir", c"scandir64"]),
    (Call::ListDescriptor, &[c"fdopendir"]),
    (Call::Glob, &[c"glob", c"glob64"]),
    (Call::Rename, &[c"rename"]),
    (Call::RenameAt, &[c"renameat", c"renameat2"]),
    (Call::Remove, &[c"unlink", c"remove"]),
    (Call::RemoveAt, &[c"unlinkat"]),
    (Call::Load, &[c"dlopen"]),
    (Call::Lookup, &[c"dlsym", c"dlvsym"]),
];

impl Call {
    /// Reports the access, unless the arguments name no file.
    ///
    /// # Safety
    /// The arguments must be those of a call of this kind, so that each string is null or ends in a zero byte.
    pub unsafe fn describe(self, arguments: &Arguments, report: fn(Access)) {
        // SAFETY: `decode` asks only for the arguments that are strings in this kind of call.
        let string = |index: usize| (arguments[index] != 0).then(|| unsafe { CStr::from_ptr(arguments[index] as _) });
        self.decode(|index| string(index).map(CStr::to_bytes), |index| arguments[index] as c_int, report);
    }

    fn decode<'a>(
        self,
        string: impl Fn(usize) -> Option<&'a [u8]>,
        int: impl Fn(usize) -> c_int,
        report: fn(Access),
    ) -> Option<()> {
        let path = |index| string(index).filter(|bytes| !bytes.is_empty()).map(as_path);
        let path_at = |index: usize| resolve(int(index), path(index + 1)?);
        match self {
            Self::Open => report(Access::Open { path: path(0)?, flags: int(1) }),
            Self::OpenAt => report(Access::Open { path: &path_at(0)?, flags: int(2) }),
            Self::Create => report(Access::Open { path: path(0)?, flags: O_WRONLY | O_CREAT | O_TRUNC }),
            Self::Truncate => report(Access::Open { path: path(0)?, flags: O_WRONLY }),
            Self::Stream => report(Access::Open { path: path(0)?, flags: stream_flags(string(1)?)? }),
            Self::List => report(Access::List { path: path(0)? }),
            Self::ListDescriptor => report(Access::List { path: &descriptor_path(int(0))? }),
            Self::Glob => report(Access::List { path: first_searched_folder(path(0)?)? }),
            Self::Rename => report(Access::Rename { from: path(0)?, to: path(1)? }),
            Self::RenameAt => report(Access::Rename { from: &path_at(0)?, to: &path_at(2)? }),
            Self::Remove => report(Access::Remove { path: path(0)? }),
            Self::RemoveAt => report(Access::Remove { path: &path_at(0)? }),
            Self::Load | Self::Lookup => {}
        }
        Some(())
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn resolve(folder: c_int, path: &Path) -> Option<Cow<'_, Path>> {
    if folder == AT_FDCWD || path.is_absolute() {
        return Some(path.into());
    }
    Some(descriptor_path(folder)?.join(path).into())
}

fn descriptor_path(descriptor: c_int) -> Option<PathBuf> {
    let path = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok();
    // SAFETY: `F_GETFD` changes nothing. It tells a bad descriptor, with which the call fails, from a lack of /proc.
    if path.is_none() && unsafe { libc::fcntl(descriptor, libc::F_GETFD) } != -1 {
        super::note_miss();
    }
    path
}

/// The flags that fopen(3) gives for a mode.
fn stream_flags(mode: &[u8]) -> Option<c_int> {
    let (first, options) = mode.split(|&byte| byte == b',').next()?.split_first()?;
    let (access, creation) = match first {
        b'r' => (O_RDONLY, 0),
        b'w' => (O_WRONLY, O_CREAT | O_TRUNC),
        b'a' => (O_WRONLY, O_CREAT | O_APPEND),
        _ => return None,
    };
    let access = if options.contains(&b'+') { O_RDWR } else { access };
    Some(access | creation | if options.contains(&b'x') { O_EXCL } else { 0 })
}

/// The folder above the first wildcard, or `None` if the pattern has none.
fn first_searched_folder(pattern: &Path) -> Option<&Path> {
    let is_wild = |path: &&Path| path.as_os_str().as_bytes().iter().any(|byte| b"*?[{".contains(byte));
    let folder = pattern.ancestors().take_while(is_wild).last()?.parent()?;
    Some(if folder.as_os_str().is_empty() { Path::new(".") } else { folder })
}
