//! The source that each loaded function and module came from, even if the file has changed since.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rustc_hash::FxHashMap;
use unstale_engine::Hash;
use unstale_engine::syntax::reach::{self, Code, Function, Outline, Reference, Root, Usage};

use super::origins::{self, Owner};
use super::{Dict, Object, helper, id};

/// What is known of one code object.
pub struct Compiled {
    /// Held, since its address is its key.
    _code: Py<PyAny>,
    pub qualified_name: String,
    pub free_names: Vec<String>,
    pub body: Body,
}

pub enum Body {
    Source(Arc<Outline>, usize),
    /// First-party code whose source is gone.
    Bytecode(Arc<Code>),
    Foreign(Owner),
}

impl Compiled {
    pub fn source(&self) -> Option<(&Outline, &Function)> {
        if let Body::Source(outline, at) = &self.body { Some((outline, &outline.functions[*at])) } else { None }
    }

    pub fn code(&self) -> Option<&Arc<Code>> {
        if let Body::Bytecode(code) = &self.body { Some(code) } else { self.source().map(|(_, found)| &found.code) }
    }
}

/// One text that a file has had.
struct Version {
    text: Vec<u8>,
    outline: Arc<Outline>,
}

#[derive(Default)]
struct Known {
    codes: FxHashMap<usize, Arc<Compiled>>,
    /// Oldest first.
    versions: FxHashMap<PathBuf, Vec<Arc<Version>>>,
    /// Files that were loaded unseen, as they were when a registry was first made after that, and the module's key.
    early: FxHashMap<PathBuf, (Py<PyAny>, Vec<u8>)>,
    /// By the address of the module's spec, which a reload replaces.
    modules: FxHashMap<usize, (Py<PyAny>, Arc<Outline>)>,
}

/// Never held while Python code runs.
fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn version(path: &Path, text: Vec<u8>) -> Option<Arc<Version>> {
    let mut known = known();
    let versions = known.versions.entry(path.to_owned()).or_default();
    if let Some(same) = versions.iter().find(|version| version.text == text) {
        return Some(same.clone());
    }
    versions.push(Arc::new(Version { outline: Arc::new(Outline::of(&text).ok()?), text }));
    versions.last().cloned()
}

/// Tells one load of a module from another.
fn module_key<'py>(globals: &Dict<'py>) -> PyResult<Object<'py>> {
    let spec = globals.get_item(intern!(globals.py(), "__spec__"))?.filter(|spec| !spec.is_none());
    Ok(spec.unwrap_or_else(|| globals.clone().into_any()))
}

fn python_file(globals: &Dict<'_>) -> Option<PathBuf> {
    origins::file_of(globals).filter(|file| file.extension().is_none_or(|end| end == "py"))
}

/// Reads the first-party files that were loaded unseen, before a deploy can change them.
pub fn read_early(py: Python<'_>) -> PyResult<()> {
    for globals in helper(py, "project_modules")?.call0()?.extract::<Vec<Dict<'_>>>()? {
        let file = python_file(&globals).filter(|file| !known().early.contains_key(file));
        if let Some(file) = file
            && loaded_source(&file).is_none()
            && let Ok(text) = fs::read(&file)
        {
            let key = module_key(&globals)?.unbind();
            known().early.insert(file, (key, text));
        }
    }
    Ok(())
}

/// The texts of a file that code may have come from, likeliest first.
struct Candidates {
    versions: Vec<Arc<Version>>,
    /// Whether the file was seen being loaded and has had no other text.
    is_certain: bool,
}

/// Reads each file once.
#[derive(Default)]
pub struct Sources {
    files: FxHashMap<PathBuf, Candidates>,
}

impl Sources {
    fn candidates(&mut self, path: &Path) -> &Candidates {
        self.files.entry(path.to_owned()).or_insert_with(|| {
            let snapshot = loaded_source(path).and_then(|text| version(path, text));
            let was_seen = snapshot.is_some();
            let on_disk = fs::read(path).ok().and_then(|text| version(path, text));
            let early = known().early.get(path).map(|(_, text)| text.clone());
            early.and_then(|text| version(path, text));
            let earlier = known().versions.get(path).cloned().unwrap_or_default();
            let is_certain = was_seen && earlier.len() == 1;
            Candidates { versions: snapshot.into_iter().chain(on_disk).chain(earlier).collect(), is_certain }
        })
    }

    pub fn module(&mut self, globals: &Dict<'_>) -> PyResult<Arc<Outline>> {
        let key = module_key(globals)?;
        if let Some((_, outline)) = known().modules.get(&id(&key)) {
            return Ok(outline.clone());
        }
        let found = python_file(globals).and_then(|file| {
            let early = known().early.get(&file).filter(|(read, _)| key.is(read)).map(|(_, text)| text.clone());
            early.and_then(|text| version(&file, text)).or_else(|| self.candidates(&file).versions.first().cloned())
        });
        let outline = found.map(|version| version.outline.clone()).unwrap_or_default();
        Ok(known().modules.entry(id(&key)).or_insert_with(|| (key.unbind(), outline)).1.clone())
    }

    pub fn compiled(&mut self, code: &Object<'_>) -> PyResult<Arc<Compiled>> {
        if let Some(compiled) = known().codes.get(&id(code)) {
            return Ok(compiled.clone());
        }
        let py = code.py();
        let qualified_name: String = code.getattr(intern!(py, "co_qualname"))?.extract()?;
        let free_names = code.getattr(intern!(py, "co_freevars"))?.extract()?;
        let body = self.body(code, &qualified_name)?;
        let compiled = Arc::new(Compiled { _code: code.clone().unbind(), qualified_name, free_names, body });
        Ok(known().codes.entry(id(code)).or_insert(compiled).clone())
    }

    fn body(&mut self, code: &Object<'_>, name: &str) -> PyResult<Body> {
        let file: PathBuf = code.getattr(intern!(code.py(), "co_filename"))?.extract()?;
        let owner = match file.as_os_str().as_encoded_bytes() {
            name if name.starts_with(b"<frozen ") => Owner::Standard,
            [] | [b'<', ..] => return bytecode(code),
            _ => origins::of_file(code.py(), &file)?,
        };
        if owner != Owner::FirstParty {
            return Ok(Body::Foreign(owner));
        }
        let Candidates { versions, is_certain } = self.candidates(&std::path::absolute(file)?);
        if *is_certain && let Some(body) = find(&versions[0], code, name)? {
            return Ok(body);
        }
        for version in versions {
            let twin = helper(code.py(), "twin")?.call1((code, PyBytes::new(code.py(), &version.text)))?;
            if !twin.is_none()
                && let Some(body) = find(version, &twin, name)?
            {
                return Ok(body);
            }
        }
        bytecode(code)
    }
}

fn loaded_source(_path: &Path) -> Option<Vec<u8>> {
    None
}

fn find(version: &Version, code: &Object<'_>, name: &str) -> PyResult<Option<Body>> {
    let line = code.getattr(intern!(code.py(), "co_firstlineno"))?.extract()?;
    let positions = || {
        helper(code.py(), "positions")
            .and_then(|read| read.call1((code, PyBytes::new(code.py(), &version.text)))?.extract())
            .unwrap_or_default()
    };
    Ok(version.outline.find(name, line, positions).map(|at| Body::Source(version.outline.clone(), at)))
}

fn bytecode(code: &Object<'_>) -> PyResult<Body> {
    let (text, mut names): (String, Vec<String>) = helper(code.py(), "bytecode")?.call1((code,))?.extract()?;
    let path = |name: &String| reach::Path { root: Root::Outer(name.clone()), steps: Vec::new() };
    let references = names.iter().map(|name| Reference { path: path(name), usage: Usage::Whole }).collect();
    names.sort();
    Ok(Body::Bytecode(Arc::new(Code {
        hash: Hash::of(text.as_bytes()),
        references,
        mentions: names,
        ..Code::default()
    })))
}
