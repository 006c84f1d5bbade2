//! Where modules are looked for, and those that are asked for by a computed name.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyModule};
use unstale_engine::footprint::known;
use unstale_engine::recording::trace::Event;
use unstale_engine::syntax::summary::is_standard;

use super::audit::reading;
use super::frames::{self, Frame, Place, place};
use super::loads::{file_of, modules};
use super::{lock, observe, session};

/// Modules that were asked for by a computed name before they were loaded.
static WANTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn was_wanted(name: &str) -> bool {
    lock(&WANTED).remove(name)
}

pub fn note_search_path(py: Python) -> PyResult<()> {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let Ok(path) = search_path(py)?.cast_into::<PyList>() else { return Ok(()) };
    let mark = path.iter().fold(0_u64, |mark, entry| mark.rotate_left(7) ^ entry.hash().unwrap_or_default() as u64);
    if LAST.swap(mark, Ordering::Relaxed) != mark {
        let folders = folders_of(&path);
        // Whatever is put there later may hide a module.
        let missing = Vec::from_iter(folders.iter().filter(|it| it.extension().is_none() && !it.exists()));
        session(|session| {
            session.while_importing(true, |it| missing.iter().for_each(|folder| it.probe(folder, false)))
        });
        observe(Event::Search(folders.into_iter().filter(|folder| frames::is_first_party_folder(folder)).collect()));
    }
    Ok(())
}

/// `importlib.import_module` has been called, in this frame.
pub fn fetching(frame: &Frame) -> PyResult<()> {
    let Some(name) = full_name(frame) else { return Ok(()) };
    let wants_no_names =
        |at: Place| at.is_any(&["importlib.resources"]) || at.package().is_some_and(known::is_compiler);
    if frame.back().is_some_and(|caller| wants_no_names(caller.place())) {
        return Ok(());
    }
    fetch(frame.0.py(), name, is_users(frame.back()))
}

/// `__import__` is about to be called. A library's call, as by pickle, names what it wants in a word.
pub fn imported_by_name(name: &Bound<PyAny>) -> PyResult<()> {
    let by_user = is_users(Frame::current(name.py()));
    let Some(dotted) = name.extract::<&str>().ok().filter(|_| by_user) else { return Ok(()) };
    let packages = dotted.match_indices('.').map(|(at, _)| &dotted[..at]);
    packages.chain([dotted]).try_for_each(|module| fetch(name.py(), module.to_owned(), true))
}

fn fetch(py: Python, name: String, by_user: bool) -> PyResult<()> {
    match modules(py)?.get_item(&name)?.as_ref().and_then(file_of).map(|file| place(&file)) {
        Some(Ok(Place::FirstParty(file))) if session(|session| session.is_news(("fetched", &file))) => {
            observe(Event::Fetched(file))
        }
        Some(_) => {}
        None => {
            if by_user && !is_standard(name.split('.').next().unwrap_or_default()) {
                look_for(py, &name)?;
            }
            lock(&WANTED).insert(name);
        }
    }
    Ok(())
}

/// `importlib.util.find_spec` has been called, in this frame.
pub fn asked(frame: &Frame) -> PyResult<()> {
    full_name(frame).filter(|_| is_users(frame.back())).map_or(Ok(()), |name| look_for(frame.0.py(), &name))
}

/// Depends on the module's file being there or, if there is none, on its absence from each place where it could be.
fn look_for(py: Python, name: &str) -> PyResult<()> {
    let (package, last) = name.rsplit_once('.').unwrap_or(("", name));
    let parent = modules(py)?.get_item(package)?.and_then(|it| it.cast_into::<PyModule>().ok());
    let (path, below) = match parent.and_then(|it| it.dict().get_item("__path__").ok()?) {
        Some(path) => (path, last.to_owned()),
        None => (search_path(py)?, name.replace('.', "/")),
    };
    let folders = folders_of(&path).into_iter().filter(|folder| frames::is_first_party_folder(folder));
    let files =
        Vec::from_iter(folders.flat_map(|it| [it.join(&below).join("__init__.py"), it.join(format!("{below}.py"))]));
    let found = files.iter().find(|file| file.is_file()).map_or(&files[..], std::slice::from_ref);
    reading(py, |session| found.iter().for_each(|file| session.probe(file, true)));
    Ok(())
}

fn search_path(py: Python) -> PyResult<Bound<PyAny>> {
    static SYS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    SYS.get_or_try_init(py, || py.import("sys").map(Bound::unbind))?.bind(py).getattr(pyo3::intern!(py, "path"))
}

fn folders_of(path: &Bound<PyAny>) -> Vec<PathBuf> {
    let entries =
        Vec::<PathBuf>::from_iter(path.try_iter().into_iter().flatten().flatten().filter_map(|it| it.extract().ok()));
    session(|session| entries.iter().map(|entry| session.absolute(entry)).collect())
}

pub fn is_users(frame: Option<Frame>) -> bool {
    frame.is_some_and(|frame| matches!(frame.place(), Place::FirstParty(_)))
}

/// From the arguments `name` and `package`.
fn full_name(frame: &Frame) -> Option<String> {
    let name: String = frame.local("name").ok()?.extract().ok()?;
    let dots = name.len() - name.trim_start_matches('.').len();
    if dots == 0 {
        return Some(name);
    }
    let package: String = frame.local("package").ok()?.extract().unwrap_or_default();
    Some(format!("{}.{}", package.rsplitn(dots, '.').last().unwrap_or_default(), &name[dots..]))
}
