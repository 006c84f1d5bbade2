//! Audit events: files opened, folders listed, programs started, code compiled, run and read.

use std::ffi::{CStr, OsString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyString, PyTuple};
use unstale_engine::recording::trace::{Event, WriteMode, family};
use unstale_engine::recording::{Caller, Session};

use super::frames::{self, Frame, Place};
use super::{bytecode, guarded, loads, monitor, native, observe, readers, searches, session};

/// Standard modules whose own reading and listing is about finding or showing code.
pub const MACHINERY: [&str; 9] = [
    "importlib._bootstrap",
    "importlib._bootstrap_external",
    "importlib.metadata",
    "zipimport",
    "linecache",
    "tokenize",
    "runpy",
    "site",
    "py_compile",
];

/// Those of them that can be handed any file, which is an input unless it is also loaded as code.
const SOURCE_READERS: [&str; 4] = ["zipimport", "linecache", "tokenize", "runpy"];

type Handler = fn(&Bound<PyTuple>) -> PyResult<()>;

pub fn install(py: Python) -> PyResult<()> {
    // A hook in C costs a fifth of one that Python calls. The function is outside the stable ABI, but never changed.
    #[cfg(unix)]
    if !super::is_portable_only() {
        type Hook = extern "C" fn(*const c_char, *mut ffi::PyObject, *mut c_void) -> c_int;
        // SAFETY: the symbol has this signature in every supported CPython, and we are attached.
        unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, c"PySys_AddAuditHook".as_ptr());
            if let Some(add) =
                std::mem::transmute::<*mut c_void, Option<extern "C" fn(Hook, *mut c_void) -> c_int>>(found)
            {
                return if add(hook, ffi::PyInterpreterState_Get().cast()) == 0 {
                    Ok(())
                } else {
                    Err(PyErr::fetch(py))
                };
            }
        }
    }
    py.import("sys")?.call_method1("addaudithook", (wrap_pyfunction!(python_hook, py)?,)).map(drop)
}

#[cfg(unix)]
extern "C" fn hook(event: *const c_char, arguments: *mut ffi::PyObject, interpreter: *mut c_void) -> c_int {
    // SAFETY: CPython passes a C string and a tuple, on a thread that is attached.
    unsafe {
        if let Some(handler) =
            handler(CStr::from_ptr(event).to_bytes()).filter(|_| ffi::PyInterpreterState_Get().cast() == interpreter)
        {
            Python::attach_unchecked(|py| {
                guarded(py, || handler(Bound::from_borrowed_ptr(py, arguments).cast_unchecked()))
            });
        }
    }
    0
}

#[pyfunction]
#[pyo3(signature = (event, arguments, /))]
fn python_hook(event: &str, arguments: &Bound<PyTuple>) {
    handler(event.as_bytes()).and_then(|handler| guarded(arguments.py(), || handler(arguments)));
}

fn handler(event: &[u8]) -> Option<Handler> {
    native::rescan_if_due();
    Some(match event {
        b"object.__getattr__" => |it| match it.get_borrowed_item(1)?.extract::<&str>() {
            Ok(name @ ("__code__" | "__defaults__" | "__kwdefaults__")) => {
                readers::attribute_read(&it.get_item(0)?, name)
            }
            _ => Ok(()),
        },
        b"open" => opened,
        b"exec" => |it| loads::executing(&it.get_item(0)?),
        b"compile" => |it| loads::compiling(&it.get_item(0)?, &it.get_item(1)?),
        b"import" => |it| library(it, 1),
        b"ctypes.dlopen" => |it| library(it, 0),
        b"os.listdir" | b"os.scandir" => listed,
        b"glob.glob/2" => globbed,
        b"pathlib.Path.glob" => |it| path_globbed(it, ""),
        b"pathlib.Path.rglob" => |it| path_globbed(it, "**"),
        b"os.chdir" => |_| {
            session(|session| session.changed_folder());
            Ok(())
        },
        b"os.mkdir" => |it| with_path(it, 2, |path| session(|session| session.make_folder(path))),
        b"os.remove" => |it| with_path(it, 1, |path| session(|session| session.remove(path))),
        b"os.chmod" => |it| with_path(it, 2, |path| session(|session| session.remove(path))),
        b"os.utime" => |it| with_path(it, 3, |path| session(|session| session.remove(path))),
        b"os.link" => |it| linked(it, false),
        b"os.symlink" => |it| linked(it, true),
        b"os.truncate" => {
            |it| with_path(it, usize::MAX, |path| session(|session| session.write(path, WriteMode::Append, false)))
        }
        b"os.rename" => |it| {
            let to = path(&it.get_item(1)?);
            with_path(it, 2, |from| to.iter().for_each(|to| session(|session| session.rename(from, to))))
        },
        b"fcntl.lockf" => locking,
        #[cfg(unix)]
        b"fcntl.fcntl" => |it| match it.get_item(1)?.extract() {
            Ok(libc::F_SETLK | libc::F_SETLKW) => locking(it),
            _ => Ok(()),
        },
        b"sqlite3.connect" => database,
        b"subprocess.Popen" => |it| spawned(&it.get_item(1)?, path(&it.get_item(2)?), it.get_item(3).ok()),
        b"os.posix_spawn" | b"os.exec" => |it| spawned(&it.get_item(1)?, None, it.get_item(2).ok()),
        b"os.spawn" => |it| spawned(&it.get_item(2)?, None, it.get_item(3).ok()),
        b"os.system" => |it| spawned(&it.get_item(0)?, None, None),
        b"pickle.find_class" => unpickled,
        _ => return None,
    })
}

/// `None` for a file descriptor. The interpreter will call `__fspath__` too, so that must be harmless.
pub fn path(object: &Bound<PyAny>) -> Option<PathBuf> {
    if let Ok(text) = object.cast::<PyString>() {
        return text.to_str().map(PathBuf::from).or_else(|_| object.extract()).ok();
    }
    if object.is_none() || object.is_instance_of::<PyInt>() {
        return None;
    }
    let decoded = || object.py().import("os")?.call_method1("fsdecode", (object,))?.extract::<OsString>();
    if object.is_instance_of::<PyBytes>() {
        decoded().ok().map(PathBuf::from)
    } else {
        object.extract().or_else(|_| decoded().map(PathBuf::from)).ok()
    }
}

/// For the first argument, unless the one at `folder` is a descriptor that it is relative to.
fn with_path(arguments: &Bound<PyTuple>, folder: usize, tell: impl FnOnce(&Path)) -> PyResult<()> {
    let relative =
        arguments.get_item(folder.min(9)).and_then(|it| it.extract::<i32>()).is_ok_and(|descriptor| descriptor >= 0);
    path(&arguments.get_item(0)?).filter(|_| !relative).as_deref().map(tell);
    Ok(())
}

/// Tells the session of something that is read, which a module that is being imported may keep.
pub fn reading(py: Python, tell: impl FnOnce(&mut Session)) {
    let importing = monitor::is_importing(py);
    session(|session| session.while_importing(importing, tell));
}

/// A package that lists folders while it is being imported is searching the import path for its own parts.
/// `tell` is told whether first-party code is asking.
fn listing(py: Python, tell: impl FnOnce(&mut Session, bool)) {
    let by_user = matches!(frames::caller(py).0, Place::FirstParty(_));
    let mut foreign = Frame::stack(py).take_while(|frame| !matches!(frame.place(), Place::FirstParty(_)));
    if !foreign.any(|frame| frame.is_import()) {
        reading(py, |session| tell(session, by_user));
    }
}

fn locking(arguments: &Bound<PyTuple>) -> PyResult<()> {
    arguments.get_item(0)?.extract().map(|descriptor| session(|session| session.locking(descriptor)))
}

fn linked(arguments: &Bound<PyTuple>, symbolic: bool) -> PyResult<()> {
    let Some(name) = path(&arguments.get_item(1)?) else { return Ok(()) };
    let from = name.parent().filter(|_| symbolic).unwrap_or(Path::new(""));
    with_path(arguments, 2, |file| session(|session| session.link(&from.join(file), &name)))
}

fn opened(arguments: &Bound<PyTuple>) -> PyResult<()> {
    let py = arguments.py();
    let Some(path) = path(&*arguments.get_borrowed_item(0)?) else { return Ok(()) };
    let flags = arguments.get_borrowed_item(2)?.extract().unwrap_or(0);
    let ends = |ending: &[u8]| path.as_os_str().as_encoded_bytes().ends_with(ending);
    if ends(b".pyc") {
        // Bytecode with no version in its name is imported without its source.
        if path.file_stem() == path.file_prefix() && native::write_mode(flags).is_none() {
            reading(py, |session| session.read(&path, Caller::Anyone));
        }
        bytecode::opening(path);
        return Ok(());
    }
    let Some(frame) = Frame::current(py) else { return Ok(()) };
    let at = frame.place();
    let is_resource = || !(ends(b".py") && path.exists()) && frame.name() == "get_data";
    let as_source = at.is_any(&SOURCE_READERS);
    if at.is_any(&MACHINERY) && !as_source && !is_resource()
        || at.is_any(&["shutil"]) && frame.name().contains("rmtree")
    {
        return Ok(());
    }
    // Only `os.open` gives no mode. Its event leaves out the folder that the name may be relative to.
    let path = match arguments.get_borrowed_item(1)?.is_none() && native::write_mode(flags).is_none() {
        true => session(|session| session.opened_by_descriptor(&path)),
        false => path.clone(),
    };
    match native::write_mode(flags) {
        Some(mode) => {
            let figure = Frame::stack(py).take(12).any(|frame| {
                frame.place().package() == Some("matplotlib")
                    && ["print_figure", "_ensure_file"].contains(&&*frame.name())
            });
            session(|session| session.write(&path, mode, figure));
        }
        None => {
            let is_by_user = || match frames::caller(py) {
                (Place::FirstParty(_), through) if as_source => through.iter().all(|it| it.0.is_any(&["tokenize"])),
                (who, through) => matches!(who, Place::FirstParty(_)) && through.len() < 3,
            };
            let by_library = (as_source || ends(b".py")) && !is_by_user();
            reading(py, |session| session.read(&path, if by_library { Caller::SourceReader } else { Caller::Anyone }));
        }
    }
    Ok(())
}

fn library(arguments: &Bound<PyTuple>, at: usize) -> PyResult<()> {
    let Some(file) = path(&arguments.get_item(at)?) else {
        let name: String = arguments.get_item(0)?.extract().unwrap_or_default();
        if searches::is_users(Frame::current(arguments.py())) {
            searches::note_search_path(arguments.py())?;
        }
        return native::package_wanted(arguments.py(), name.split('.').next().unwrap_or_default());
    };
    native::loading();
    // A bare name is looked for among the system's libraries.
    if file.components().count() > 1 { loads::extension(&file) } else { Ok(()) }
}

fn listed(arguments: &Bound<PyTuple>) -> PyResult<()> {
    let argument = arguments.get_item(0)?;
    let by_descriptor = || std::fs::read_link(format!("/proc/self/fd/{}", argument.extract::<i32>().ok()?)).ok();
    let folder = if argument.is_none() { Some(".".into()) } else { path(&argument).or_else(by_descriptor) };
    let Some(folder) = folder else { return Ok(()) };
    let (who, through) = frames::caller(arguments.py());
    let is_covered = |(place, frame): &(Place, Frame)| {
        place.is_any(&MACHINERY)
            || place.is_any(&["glob"])
            || ["_select_from", "glob", "rglob", "rmtree"].contains(&&*frame.name())
    };
    let lists_packages = matches!(who.package(), Some("importlib_metadata" | "pkg_resources"));
    if !(who.is_any(&MACHINERY) || lists_packages || through.iter().any(is_covered)) {
        listing(arguments.py(), |session, by_user| session.list(&folder, None, by_user));
    }
    Ok(())
}

fn globbed(arguments: &Bound<PyTuple>) -> PyResult<()> {
    let (Some(pattern), recursive) = (path(&arguments.get_item(0)?), arguments.get_item(1)?.is_truthy()?) else {
        return Ok(());
    };
    let pattern = path(&arguments.get_item(2)?).unwrap_or_default().join(pattern);
    listing(arguments.py(), |session, by_user| session.glob(&pattern, recursive, by_user));
    Ok(())
}

fn path_globbed(arguments: &Bound<PyTuple>, between: &str) -> PyResult<()> {
    let (Some(folder), Some(pattern)) = (path(&arguments.get_item(0)?), path(&arguments.get_item(1)?)) else {
        return Ok(());
    };
    let sensitive = Frame::current(arguments.py()).and_then(|frame| frame.local("case_sensitive").ok()?.extract().ok());
    let pattern = Path::new(between).join(pattern);
    listing(arguments.py(), |session, by_user| session.glob_in(&folder, &pattern, sensitive == Some(false), by_user));
    Ok(())
}

fn database(arguments: &Bound<PyTuple>) -> PyResult<()> {
    let Some(name) = path(&arguments.get_item(0)?) else { return Ok(()) };
    let uri = name.to_str().and_then(|name| name.strip_prefix("file:")?.split('?').next());
    let file = uri.map_or(name.as_path(), |uri| Path::new(uri.strip_prefix("//").unwrap_or(uri)));
    if !matches!(file.to_str(), Some("" | ":memory:")) {
        reading(arguments.py(), |session| session.write(file, WriteMode::Update, false));
    }
    Ok(())
}

fn spawned(command: &Bound<PyAny>, folder: Option<PathBuf>, environment: Option<Bound<PyAny>>) -> PyResult<()> {
    // `subprocess` has told of it already, and with its folder.
    if folder.is_none() && Frame::current(command.py()).is_some_and(|frame| frame.name() == "_posix_spawn") {
        return Ok(());
    }
    let text = |word: &Bound<PyAny>| path(word).unwrap_or_default().to_string_lossy().into_owned();
    let argv = match command.is_instance_of::<PyString>() || command.is_instance_of::<PyBytes>() {
        true => vec!["sh".into(), "-c".into(), text(command)],
        false => command.try_iter().into_iter().flatten().flatten().map(|word| text(&word)).collect(),
    };
    let inherits_session = environment.filter(|it| !it.is_none()).is_none_or(|it| {
        it.contains(family::VARIABLE).unwrap_or(false) || it.contains(family::VARIABLE.as_bytes()).unwrap_or(false)
    });
    session(|session| session.spawn(&argv, folder.as_deref(), inherits_session));
    Ok(())
}

/// A pickle names what it loads. A worker unpickles each task, so this is also when it looks for a new run.
fn unpickled(arguments: &Bound<PyTuple>) -> PyResult<()> {
    monitor::task_starting(arguments.py());
    if session(|session| session.new_epoch()) {
        monitor::restart(arguments.py());
    }
    let name: String = arguments.get_item(1)?.extract().unwrap_or_default();
    if session(|session| session.is_news(("word", &name))) {
        observe(Event::Word(name));
    }
    Ok(())
}

#[pyfunction]
pub fn variable_read(py: Python, name: &Bound<PyAny>, value: &Bound<PyAny>) {
    guarded(py, || {
        let (who, through) = frames::caller(py);
        let direct = through.iter().all(|(place, _)| {
            place.is_any(&["os", "_collections_abc", "collections", "posixpath", "ntpath", "_environ"])
        });
        let (Ok(name), true) = (name.extract::<String>(), direct && matches!(who, Place::FirstParty(_))) else {
            return Ok(());
        };
        let value = value.extract().unwrap_or_default();
        reading(py, |session| {
            if session.is_news(("variable", &name)) {
                session.observe_read(Event::Variable(name, value));
            }
        });
        Ok(())
    });
}
