//! The call stack, and whose code each frame is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use pyo3::{ffi, intern};
use rustc_hash::FxHashMap;
use unstale_engine::origin::{Origin, Origins};
use unstale_engine::recording::trace::{File, Function};

use super::{lock, session};

/// Programs that generate code make up a file name each time. They are not all remembered.
const MOST_PLACES: usize = 100_000;

/// Whose code a file name stands for.
#[derive(Clone)]
pub enum Place {
    FirstParty(File),
    /// The name of the module, such as `importlib._bootstrap`.
    Standard(Arc<str>),
    /// The folder that it is installed in, its top-level package, and the file's own name.
    Installed(Arc<(PathBuf, String)>, Arc<str>),
    /// Compiled from a string.
    Generated,
}

#[derive(Default)]
struct Places {
    origins: Origins,
    standard: Vec<PathBuf>,
    by_name: FxHashMap<Box<[u8]>, Place>,
    packages: FxHashMap<OsString, Arc<(PathBuf, String)>>,
}

static PLACES: LazyLock<Mutex<Places>> = LazyLock::new(Mutex::default);

pub fn set_standard(standard: Vec<PathBuf>) {
    *lock(&PLACES) = Places { origins: Origins::new(standard.clone()), standard, ..Places::default() };
}

pub fn is_first_party_folder(folder: &Path) -> bool {
    let is_site = folder.file_name().is_some_and(unstale_engine::origin::is_site_name);
    !is_site && !lock(&PLACES).standard.iter().any(|standard| folder.starts_with(standard)) && folder.is_dir()
}

pub fn place(name: &Bound<PyAny>) -> PyResult<Place> {
    let known = name
        .cast::<PyString>()
        .ok()
        .and_then(|name| lock(&PLACES).by_name.get(name.to_str().ok()?.as_bytes()).cloned());
    known.map_or_else(|| Ok(place_of(Path::new(&name.extract::<OsString>()?))), Ok)
}

pub fn place_of(name: &Path) -> Place {
    if let Some(cells) = super::notebook::place_of(name) {
        return cells;
    }
    let bytes = name.as_os_str().as_encoded_bytes();
    if let Some(special) = bytes.strip_prefix(b"<") {
        let frozen = special.strip_prefix(b"frozen ").and_then(|rest| rest.strip_suffix(b">"));
        let Some(module) = frozen else { return Place::Generated };
        let place = Place::Standard(String::from_utf8_lossy(module).into());
        lock(&PLACES).by_name.insert(bytes.into(), place.clone());
        return place;
    }
    let file = session(|session| session.absolute(name));
    let mut places = lock(&PLACES);
    let place = places.classify(&file);
    if places.by_name.len() < MOST_PLACES {
        places.by_name.insert(bytes.into(), place.clone());
    }
    place
}

impl Places {
    fn classify(&mut self, file: &Path) -> Place {
        let (folder, stem) = (file.parent().unwrap_or(file), file.file_stem().unwrap_or_default().to_string_lossy());
        if let Some(package) = self.packages.get(folder.as_os_str()) {
            return Place::Installed(package.clone(), stem.into());
        }
        match self.origins.of(file) {
            // Template engines give their generated code the template's name.
            Origin::FirstParty
                if file.extension().is_some_and(|end| end != "py" && end != "pyw") || !file.is_file() =>
            {
                Place::Generated
            }
            Origin::FirstParty => Place::FirstParty(file.as_os_str().into()),
            Origin::Standard => {
                let below = self.standard.iter().find_map(|standard| file.strip_prefix(standard).ok()).unwrap_or(file);
                Place::Standard(below.with_extension("").to_string_lossy().replace(['/', '\\'], ".").into())
            }
            Origin::Installed { site, top } => {
                let package = Arc::new((site, top));
                if folder != package.0 {
                    self.packages.insert(folder.into(), package.clone());
                }
                Place::Installed(package, stem.into())
            }
        }
    }
}

impl Place {
    /// Whether it is one of these standard modules, or inside one.
    pub fn is_any(&self, modules: &[&str]) -> bool {
        let Self::Standard(name) = self else { return false };
        modules
            .iter()
            .any(|module| name.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    pub fn package(&self) -> Option<&str> {
        if let Self::Installed(package, _) = self { package.1.split('.').next() } else { None }
    }
}

pub fn place_of_code(code: &Bound<PyAny>) -> PyResult<Place> {
    place(&code.getattr(intern!(code.py(), "co_filename"))?)
}

pub fn function(file: File, code: &Bound<PyAny>) -> PyResult<Function> {
    let qualified = code.getattr(intern!(code.py(), "co_qualname"))?;
    let line = code.getattr(intern!(code.py(), "co_firstlineno"))?.extract()?;
    Ok(Function { file, qualified: qualified.cast::<PyString>()?.to_string_lossy().into(), line })
}

/// Whether a code object uses any of these global or attribute names.
pub fn names_any(code: &Bound<PyAny>, wanted: impl Fn(&str) -> bool) -> PyResult<bool> {
    let names = code.getattr(intern!(code.py(), "co_names"))?;
    Ok(names.cast::<PyTuple>()?.iter_borrowed().any(|name| name.extract::<&str>().is_ok_and(&wanted)))
}

#[derive(Clone)]
pub struct Frame<'py>(pub Bound<'py, PyAny>);

impl<'py> Frame<'py> {
    pub fn current(py: Python<'py>) -> Option<Self> {
        // SAFETY: attached, and the result is a borrowed reference or null.
        unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()) }.map(Self)
    }

    /// Innermost first.
    pub fn stack(py: Python<'py>) -> impl Iterator<Item = Self> {
        let mut next = Some(None::<Self>);
        // Each frame is fetched only when it is asked for, as fetching one makes Python build it.
        std::iter::from_fn(move || {
            let frame = next.take()?.map_or_else(|| Self::current(py), |inner| inner.back())?;
            next = Some(Some(frame.clone()));
            Some(frame)
        })
    }

    pub fn back(&self) -> Option<Self> {
        self.0.getattr(intern!(self.0.py(), "f_back")).ok().filter(|back| !back.is_none()).map(Self)
    }

    pub fn code(&self) -> Bound<'py, PyAny> {
        // SAFETY: it is a frame, and the result is a new reference that is never null.
        unsafe { Bound::from_owned_ptr(self.0.py(), ffi::PyFrame_GetCode(self.0.as_ptr().cast()).cast()) }
    }

    pub fn line(&self) -> u32 {
        // SAFETY: it is a frame.
        unsafe { ffi::PyFrame_GetLineNumber(self.0.as_ptr().cast()) }.max(0) as u32
    }

    pub fn place(&self) -> Place {
        place_of_code(&self.code()).unwrap_or(Place::Generated)
    }

    pub fn name(&self) -> String {
        self.code().getattr(intern!(self.0.py(), "co_name")).and_then(|name| name.extract()).unwrap_or_default()
    }

    pub fn local(&self, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.0.getattr(intern!(self.0.py(), "f_locals"))?.get_item(name)
    }

    pub fn global(&self, name: &str) -> PyResult<Bound<'py, PyAny>> {
        self.0.getattr(intern!(self.0.py(), "f_globals"))?.get_item(name)
    }

    /// Whether it is the body of a module that is being imported.
    pub fn is_import(&self) -> bool {
        self.name() == "<module>" && self.back().is_some_and(|back| back.place().is_any(&["importlib"]))
    }
}

/// Who is calling through the standard library, and the standard frames in between, innermost first.
pub fn caller(py: Python) -> (Place, Vec<(Place, Frame)>) {
    let mut through = Vec::new();
    for frame in Frame::stack(py) {
        match frame.place() {
            place @ Place::Standard(_) if !place.is_any(&["importlib._bootstrap", "importlib._bootstrap_external"]) => {
                through.push((place, frame))
            }
            place => return (place, through),
        }
    }
    (Place::Standard("".into()), through)
}
