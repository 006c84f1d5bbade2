//! The source that each loaded function and module came from, even if the file has changed since.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use rustc_hash::FxHashMap;
use unstale_engine::Hash;
use unstale_engine::recording::trace::Text;
use unstale_engine::store::parallel::lock;
use unstale_engine::syntax::reach::{self, Code, Function, Outline, Reference, Root, Usage};

use super::origins::{self, Owner};
use super::{Dict, Object, id};
use crate::tracer;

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
    text: Text,
    outline: Arc<Outline>,
}

#[derive(Default)]
struct Known {
    codes: FxHashMap<usize, Arc<Compiled>>,
    /// Oldest first.
    versions: FxHashMap<PathBuf, Vec<Arc<Version>>>,
    /// By the address of the module's spec, which a reload replaces.
    modules: FxHashMap<usize, (Py<PyAny>, Arc<Outline>)>,
}

/// Never held while Python code runs.
fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    lock(&KNOWN)
}

fn version(path: &Path, text: Text) -> Option<Arc<Version>> {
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
            let (mut texts, is_certain) = loaded_texts(path);
            if !is_certain {
                texts.extend(fs::read(path).ok().map(Text::from));
            }
            let mut versions: Vec<_> = texts.into_iter().filter_map(|text| version(path, text)).collect();
            versions.extend(known().versions.get(path).into_iter().flatten().cloned());
            Candidates { is_certain: is_certain && !versions.is_empty(), versions }
        })
    }

    pub fn module(&mut self, globals: &Dict<'_>) -> PyResult<Arc<Outline>> {
        let key = module_key(globals)?;
        if let Some((_, outline)) = known().modules.get(&id(&key)) {
            return Ok(outline.clone());
        }
        let found = python_file(globals).and_then(|file| self.candidates(&file).versions.first().cloned());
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
            let twin = compiled(code.py(), "twin")?.call1((code, PyBytes::new(code.py(), &version.text)))?;
            if !twin.is_none()
                && let Some(body) = find(version, &twin, name)?
            {
                return Ok(body);
            }
        }
        bytecode(code)
    }
}

/// What the tracer saw of a file as it was loaded, newest first; and whether that is surely the source of all its code.
fn loaded_texts(path: &Path) -> (Vec<Text>, bool) {
    tracer::session(|session| {
        let (seen, file) = (session.lasting(), path.as_os_str());
        let mut texts: Vec<_> = seen.loads(file).map(|module| module.text.clone()).collect();
        texts.reverse();
        texts.dedup();
        let unseen = seen.whole.iter().filter_map(|(file, _)| file.as_ref());
        let is_doubtful = unseen.chain(seen.doubts.iter().map(|(file, _)| file)).any(|other| **other == *file);
        let is_certain = texts.len() == 1 && !is_doubtful;
        (texts, is_certain)
    })
}

fn find(version: &Version, code: &Object<'_>, name: &str) -> PyResult<Option<Body>> {
    let line = code.getattr(intern!(code.py(), "co_firstlineno"))?.extract()?;
    let positions = || {
        compiled(code.py(), "positions")
            .and_then(|read| read.call1((code, PyBytes::new(code.py(), &version.text)))?.extract())
            .unwrap_or_default()
    };
    Ok(version.outline.find(name, line, positions).map(|at| Body::Source(version.outline.clone(), at)))
}

fn bytecode(code: &Object<'_>) -> PyResult<Body> {
    let (text, mut names): (String, Vec<String>) = compiled(code.py(), "bytecode")?.call1((code,))?.extract()?;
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

fn compiled<'py>(py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
    py.import("unstale._compiled")?.getattr(name)
}
