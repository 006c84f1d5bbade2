//! Modules as they load: their text at that moment, and their names.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyModule, PyType};
use unstale_engine::recording::Caller;
use unstale_engine::recording::trace::{Event, File, Module, Text, journal};
use unstale_engine::snapshot::Snapshot;
use unstale_engine::store::content;
use unstale_engine::store::stamp::Stamp;
use unstale_engine::syntax::summary::Summary;

use super::frames::{self, Frame, Place, place, place_of_code};
use super::searches::{self, note_search_path};
use super::{bytecode, native, notebook, observe, remote, session};

thread_local! {
    /// The first-party source that this thread last gave the compiler.
    static COMPILED: RefCell<Option<(File, Vec<u8>)>> = const { RefCell::new(None) };
}

pub fn compiling(source: &Bound<PyAny>, name: &Bound<PyAny>) -> PyResult<()> {
    if let (Ok(source), Ok(Place::FirstParty(file))) = (source.cast::<PyBytes>(), place(name)) {
        COMPILED.set(Some((file, source.as_bytes().into())));
    }
    Ok(())
}

/// A code object is about to be run by `exec`, which is also how a module's body runs.
pub fn executing(code: &Bound<PyAny>) -> PyResult<()> {
    let py = code.py();
    let Ok(place) = place_of_code(code) else { return Ok(()) };
    let file = match place {
        Place::FirstParty(file) if notebook::is_cells(&file) => return note_search_path(py).and(notebook::attach(py)),
        Place::FirstParty(file) => file,
        place => return library_loading(py, &place),
    };
    note_search_path(py)?;
    let name = imported_name(py);
    let is_main = name.is_none() && is_starting_main(py);
    let compiled = COMPILED.take().filter(|(of, _)| *of == file).map(|(_, text)| text);
    let (path, stamp) = (Path::new(&file), Stamp::of(Path::new(&file)));
    let source = match compiled {
        // Someone may have compiled text of their own under this file's name.
        Some(text) if name.is_none() && !stamp.is_some_and(|stamp| stamp.is_young()) => {
            let on_disk = fs::read(path).unwrap_or_else(|_| text.clone());
            if content::source_text(on_disk.trim_ascii_end()) != content::source_text(text.trim_ascii_end()) {
                observe(Event::Whole(Some(file.clone()), "other text was compiled under its name".into()));
            }
            Snapshot::new(on_disk)
        }
        // coverage.py ends the last line.
        Some(text) if name.is_none() => Snapshot::new(
            fs::read(path).ok().filter(|disk| disk.trim_ascii_end() == text.trim_ascii_end()).unwrap_or(text),
        ),
        Some(text) => Snapshot::new(text),
        None => {
            let source = session(|session| session.cached_source(path, &stamp?));
            let source = source.unwrap_or_else(|| Snapshot::new(fs::read(path).unwrap_or_default()));
            bytecode::check(&file, &source.text, code, bytecode::last_opened(&file).as_deref())?;
            source
        }
    };
    if is_main {
        session(|session| session.set_script(PathBuf::from(&file)));
    } else if name.as_ref().is_none_or(|name| searches::was_wanted(name)) {
        observe(Event::Fetched(file.clone()));
    }
    loaded(file, name, source);
    super::monitor::module_starting(py)
}

/// A file that does not compile is never loaded, and the program may go on without it.
pub fn unparsable(name: &Bound<PyAny>) -> PyResult<()> {
    if let Ok(Place::FirstParty(file)) = place(name) {
        super::audit::reading(name.py(), |session| session.read(Path::new(&file), Caller::SourceReader));
    }
    Ok(())
}

fn loaded(file: File, name: Option<String>, Snapshot { raw, text }: Snapshot) {
    observe(Event::Loaded(Module { file, name, raw, text }));
}

fn library_loading(py: Python, place: &Place) -> PyResult<()> {
    match place {
        Place::Installed(package, stem) => {
            if stem.starts_with("popen_loky") {
                session(|session| session.expect_worker());
            }
            if &**stem != "__init__" {
                native::package_loading(py, &package.1)?;
            }
            remote::package_loading(py, &package.1)?;
            package_loaded(package)
        }
        Place::Standard(name) if name.starts_with("multiprocessing.popen_") => {
            session(|session| session.expect_worker());
            Ok(())
        }
        _ => Ok(()),
    }
}

fn package_loaded(package: &Arc<(PathBuf, String)>) -> PyResult<()> {
    let (site, top) = &**package;
    // Those are start-up hooks of installers, and private parts of a package that is tracked under its own name.
    if !top.starts_with('_') && session(|session| session.is_news((site.as_os_str(), top))) {
        observe(Event::Package { site: site.clone(), top: top.clone() });
    }
    Ok(())
}

/// An extension module, or a shared library, is about to be loaded.
pub fn extension(file: &Path) -> PyResult<()> {
    if let Place::Installed(package, _) = frames::place_of(file) {
        return package_loaded(&package);
    }
    session(|session| session.while_importing(true, |session| session.read(file, Caller::Anyone)));
    Ok(())
}

fn imported_name(py: Python) -> Option<String> {
    let loader = Frame::stack(py).take(2).find(|frame| frame.name() == "exec_module")?;
    loader.local("module").and_then(|module| module.getattr("__name__")?.extract()).ok()
}

/// Whether the interpreter, `python -m` or a spawned worker is about to run the program's own file.
fn is_starting_main(py: Python) -> bool {
    Frame::stack(py)
        .all(|frame| frame.place().is_any(&["runpy", "multiprocessing"]) || matches!(frame.place(), Place::Generated))
        || Frame::stack(py).any(|frame| frame.name().starts_with("_fixup_main_from"))
}

pub fn modules(py: Python) -> PyResult<Bound<PyDict>> {
    Ok(py.import("sys")?.getattr("modules")?.cast_into()?)
}

/// Read from its dictionary, since an attribute could wake a lazy module.
pub fn file_of<'py>(module: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    module
        .cast::<PyModule>()
        .ok()?
        .dict()
        .get_item(pyo3::intern!(module.py(), "__file__"))
        .ok()?
        .filter(|file| !file.is_none())
}

pub fn main_file(py: Python) -> PyResult<Option<PathBuf>> {
    let file =
        modules(py)?.get_item("__main__")?.as_ref().and_then(file_of).and_then(|file| file.extract::<PathBuf>().ok());
    Ok(file.and_then(|file| std::path::absolute(file).ok()).filter(|file| file.is_file()))
}

/// `inspect.findsource` has been called, in this frame. For a class or a module it reads no code object.
pub fn finding_source(frame: &Frame) -> PyResult<()> {
    let (py, object) = (frame.0.py(), frame.local("object")?);
    let module = match object.cast::<PyType>() {
        Ok(class) => class.module().ok().and_then(|name| modules(py).ok()?.get_item(name).ok()?),
        Err(_) => Some(object.clone()),
    };
    let Some(Ok(Place::FirstParty(file))) = module.as_ref().and_then(file_of).map(|file| place(&file)) else {
        return Ok(());
    };
    match frames::caller(py).0.package() {
        Some(package) => observe(Event::Whole(Some(file), format!("its text was read by {package}"))),
        None => session(|session| session.read(Path::new(&file), Caller::Anyone)),
    }
    Ok(())
}

/// Accounts for all that happened before `import unstale`.
pub fn already_loaded(py: Python) -> PyResult<()> {
    note_search_path(py)?;
    let running: Vec<(File, Frame)> = Frame::stack(py)
        .filter_map(|frame| if let Place::FirstParty(file) = frame.place() { Some((file, frame)) } else { None })
        .filter(|(file, _)| !notebook::is_cells(file))
        .collect();
    let mut files: Vec<(File, Option<String>)> = Vec::new();
    for (name, module) in modules(py)?.copy()? {
        let (Some(file), Ok(name)) = (file_of(&module), name.extract::<String>()) else { continue };
        match place(&file) {
            Ok(Place::FirstParty(file)) => {
                files.push((file, Some(name).filter(|name| !matches!(&**name, "__main__" | "__mp_main__"))))
            }
            Ok(Place::Installed(package, _)) => package_loaded(&package).and(remote::package_loading(py, &name))?,
            Ok(Place::Generated) => file.extract::<PathBuf>().map_or(Ok(()), |file| extension(&file))?,
            Ok(Place::Standard(_))
                if name == "multiprocessing.process" && module.call_method0("active_children")?.is_truthy()? =>
            {
                observe(journal::lost("workers were started before unstale was imported"));
            }
            _ => {}
        }
    }
    let unlisted: Vec<_> = running
        .iter()
        .filter(|(file, _)| files.iter().all(|(known, _)| known != file))
        .map(|(file, _)| (file.clone(), None))
        .collect();
    files.extend(unlisted);
    files.sort_by_key(|(_, name)| name.is_some());
    for (file, name) in files {
        let text = Text::from(fs::read(Path::new(&file)).unwrap_or_default());
        let frames: Vec<&Frame> = running.iter().filter(|(at, _)| *at == file).map(|(_, frame)| frame).collect();
        let why = match frames[..] {
            [] => Some("it was imported before unstale"),
            [frame] if frame.name() == "<module>" => {
                bytecode::check(&file, &text, &frame.code(), None)?;
                let early = frame.line() > 1
                    && Summary::of(&text).is_ok_and(|summary| summary.runs_own_code_before(frame.line()));
                early.then_some("it could have called its own code before it imported unstale")
            }
            _ => Some("unstale was imported inside a function"),
        };
        if frames.is_empty() {
            bytecode::check_loaded(py, &file, &text, name.as_deref())?;
        }
        let unseen_until = if why.is_some() { u32::MAX } else { frames[0].line() };
        session(|session| {
            session.assume_read(&text, unseen_until, Path::new(&file).parent().unwrap_or(Path::new(".")))
        });
        why.into_iter().for_each(|why| observe(Event::Whole(Some(file.clone()), why.into())));
        loaded(file, name, Snapshot::new(text));
    }
    Ok(())
}
