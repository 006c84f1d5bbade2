//! Whether the code that Python loaded is the code in the file. Python trusts a `.pyc` by size and whole seconds.

use std::cell::RefCell;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use unstale_engine::Hash;
use unstale_engine::recording::trace::{Event, File, Text};
use unstale_engine::store::cache::Fact;
use unstale_engine::store::stamp::Stamp;

use super::{observe, session};

thread_local! {
    static OPENED: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

pub fn opening(path: PathBuf) {
    OPENED.set(Some(path));
}

/// The bytecode file that this thread last opened, if it is that of `source`.
pub fn last_opened(source: &File) -> Option<PathBuf> {
    OPENED.take().filter(|compiled| compiled.file_prefix() == Path::new(source).file_prefix())
}

/// Compiling again is slow, so it is done only when the source may have changed after `code` was made from it.
pub fn check(file: &File, text: &Text, code: &Bound<PyAny>, compiled: Option<&Path>) -> PyResult<()> {
    compare(code.py(), file, text, compiled, || Ok(code.clone()))
}

/// For a module that was imported before unstale, whose code object is gone.
pub fn check_loaded(py: Python, file: &File, text: &Text, name: Option<&str>) -> PyResult<()> {
    let compiled = || {
        py.import("sys")?
            .getattr("modules")?
            .get_item(name)?
            .getattr("__spec__")?
            .getattr("cached")?
            .extract::<PathBuf>()
    };
    let Some(compiled) = compiled().ok().filter(|compiled| is_trusted(compiled, Path::new(file))) else {
        return Ok(());
    };
    let load = || {
        py.import("marshal")?
            .call_method1("loads", (PyBytes::new(py, fs::read(&compiled)?.get(16..).unwrap_or_default()),))
    };
    compare(py, file, text, Some(&compiled), load)
}

fn header(compiled: &Path) -> Option<[u32; 4]> {
    let mut bytes = [[0; 4]; 4];
    fs::File::open(compiled).ok()?.read_exact(bytes.as_flattened_mut()).ok()?;
    Some(bytes.map(u32::from_le_bytes))
}

/// Flags of 1 mean a hash that Python does not check.
fn is_trusted(compiled: &Path, source: &Path) -> bool {
    header(compiled).zip(Stamp::of(source)).is_some_and(|([_, flags, seconds, size], stamp)| {
        flags == 1 || flags == 0 && seconds == (stamp.modified / 1_000_000_000) as u32 && size == stamp.size as u32
    })
}

fn compare<'py>(
    py: Python<'py>,
    file: &File,
    text: &Text,
    compiled: Option<&Path>,
    code: impl FnOnce() -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<()> {
    let path = Path::new(file);
    let Some(source) = Stamp::of(path) else { return Ok(()) };
    let bytecode = compiled.and_then(Stamp::of);
    let is_suspect =
        bytecode.map_or(source.is_young(), |bytecode| source.changed >= bytecode.modified.min(bytecode.changed));
    let Some(project) = is_suspect.then(|| session(|session| Some(session.project().clone()))).flatten() else {
        return Ok(());
    };
    let (cache, key) = (&project.store.cache, source.key() ^ bytecode.map_or(0, |it| it.key().rotate_left(1)));
    if cache.recall(Fact::Bytecode, path, key).is_some() {
        return Ok(());
    }
    let code = code()?;
    let is_rewritten = super::frames::names_any(&code, |name| name == "@pytest_ar")?;
    if py
        .import("unstale._bytecode")?
        .call_method1("matches", (code, PyBytes::new(py, text), is_rewritten))?
        .is_truthy()?
    {
        if !source.is_young() {
            cache.remember(Fact::Bytecode, path, key, Hash::default());
        }
    } else {
        let why = match compiled {
            Some(_) => "ran from out-of-date bytecode; delete the __pycache__ folder beside it and run again",
            None => "was edited while Python was loading it",
        };
        observe(Event::Doubt(file.clone(), why.into()));
    }
    Ok(())
}
