//! Data files that an entry reads, and paths, which must hash alike wherever the project is checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use unstale_engine::Hash;
use unstale_engine::store::cache::Cache;
use unstale_engine::store::folder;
use unstale_engine::store::parallel::lock;
use unstale_engine::store::stamp::{Kind, Stamp};
use unstale_engine::syntax::reach::is_file_name;
use unstale_engine::syntax::{units, with_tree};

use super::walk::Walk;
use super::watch::Watch;
use super::{Dict, origins};

const PICKLERS: &[&str] = &["cloudpickle", "dill", "pickle"];
const PROJECT_MARKS: &[&str] = &["unstale.toml", "pyproject.toml", ".git"];

/// Where a module lies.
struct Place {
    folder: PathBuf,
    /// The folder that holds its top-level package.
    import_root: PathBuf,
    project: PathBuf,
}

impl Place {
    fn of(folder: &Path) -> Arc<Self> {
        static KNOWN: LazyLock<Mutex<FxHashMap<PathBuf, Arc<Place>>>> = LazyLock::new(Mutex::default);
        let mut known = lock(&KNOWN);
        let place = known.entry(folder.to_owned()).or_insert_with(|| {
            let import_root = folder.ancestors().find(|at| !at.join("__init__.py").exists()).unwrap_or(folder);
            let project = import_root.ancestors().find(|at| PROJECT_MARKS.iter().any(|mark| at.join(mark).exists()));
            let project = project.unwrap_or(import_root).to_owned();
            Arc::new(Self { folder: folder.to_owned(), import_root: import_root.to_owned(), project })
        });
        place.clone()
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|at| at.starts_with(&self.project))
    }

    /// A path in the project, from the import root.
    fn relative(&self, path: &Path) -> Option<String> {
        let bases =
            self.import_root.ancestors().take_while(|at| at.starts_with(&self.project) && at.parent().is_some());
        let (up, below) = bases.enumerate().find_map(|(up, base)| Some((up, path.strip_prefix(base).ok()?)))?;
        Some("../".repeat(up) + &Vec::from_iter(below.iter().map(|part| part.to_string_lossy())).join("/"))
    }
}

#[derive(Default)]
pub struct Files {
    places: Vec<Arc<Place>>,
    /// Values that could name a file, and folders of the project that values name.
    names: BTreeSet<String>,
    folders: BTreeSet<PathBuf>,
    pub are_written: bool,
    pub hashes: BTreeMap<String, Hash>,
}

impl Files {
    pub fn add_module(&mut self, globals: &Dict<'_>) {
        let Some(file) = origins::file_of(globals) else { return };
        let place = file.parent().map(Place::of);
        self.places.extend(place.filter(|place| !self.places.iter().any(|known| Arc::ptr_eq(known, place))));
    }

    /// Notes a string that the code can see. If it is a path in the project, gives it in portable form.
    pub fn note(&mut self, text: &str) -> Option<String> {
        let relative = Path::new(text).is_absolute().then(|| self.relative(Path::new(text))).flatten();
        if is_file_name(text) && self.names.len() < 1000 {
            self.names.insert(text.to_owned());
        } else if relative.is_some() {
            self.folders.insert(text.into());
        }
        relative
    }

    /// The registry's own module comes first in `places`, and is the last resort: a script may stand anywhere.
    fn relative(&self, path: &Path) -> Option<String> {
        self.places.iter().skip(1).chain(self.places.first()).find_map(|place| place.relative(path))
    }

    /// Every existing path that `name` could mean, whatever the working folder.
    fn meanings(&self, name: &Path) -> BTreeSet<PathBuf> {
        let folders =
            self.places.iter().flat_map(|place| place.folders()).chain(self.folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(name)).filter(|path| path.exists()).collect()
    }
}

impl Walk<'_, '_> {
    /// A file or a folder, by content.
    pub fn file(&mut self, name: &str, path: PathBuf) {
        let project = self.files.places.first().map(|place| place.project.as_path());
        let cache = Cache::new(project.unwrap_or(Path::new("")).join(".unstale/cache"));
        let stamp = Stamp::of(&path);
        crate::tracer::session(|session| session.read_all(&path));
        let hash = stamp.filter(|stamp| stamp.kind != Kind::Special).and_then(|_| folder::content(&cache, &path).ok());
        if hash.is_none() {
            self.fallbacks.insert(format!("the input {name} is absent or cannot be read"));
        }
        self.add_file(name, hash.unwrap_or_default(), path, stamp);
    }

    /// A Python file that is not imported, by its units.
    pub fn source_file(&mut self, name: &str, path: PathBuf) {
        let stamp = Stamp::of(&path);
        let text = fs::read(&path).unwrap_or_default();
        let hash = with_tree(&text, units).map(|units| Hash::chain(units.iter().map(|unit| unit.hash)));
        self.add_file(name, hash.unwrap_or_else(|_| Hash::of(&text)), path, stamp);
    }

    fn add_file(&mut self, name: &str, hash: Hash, path: PathBuf, stamp: Option<Stamp>) {
        let known = self.files.hashes.entry(format!("file {name}"));
        known.and_modify(|known| *known = Hash::chain([*known, hash])).or_insert(hash);
        let can_hide_change = stamp.is_some_and(|stamp| stamp.is_young() || stamp.kind == Kind::Folder);
        self.watches.push(if can_hide_change { Watch::Never } else { Watch::File(path, stamp) });
    }

    /// The files declared as inputs, and those in the project that code which reads files names.
    pub fn inputs(&mut self, declared: &[PathBuf]) {
        let mut paths = BTreeSet::new();
        for name in declared {
            let found = self.files.meanings(name);
            let beside = self.files.places.first().map(|place| place.folder.join(name)).filter(|_| !name.exists());
            paths.extend(found.is_empty().then(|| beside.unwrap_or_else(|| name.clone())).into_iter().chain(found));
        }
        if self.codes.iter().any(|code| code.reads_files) {
            let names = self.codes.iter().flat_map(|code| &code.file_names).chain(&self.files.names);
            let found = names.filter(|_| !self.files.are_written).flat_map(|name| self.files.meanings(Path::new(name)));
            paths.extend(found.filter(|path| path.is_file() && self.files.relative(path).is_some()));
            if paths.is_empty() || declared.is_empty() && self.codes.iter().any(|code| code.finds_files) {
                self.fallbacks.insert("it may read a file that is not covered; declare it with inputs=".into());
            }
            if PICKLERS.iter().any(|name| self.libraries.contains(*name)) {
                self.fallbacks.insert("it may unpickle classes that it does not name; add them to shared=".into());
            }
        }
        for path in paths {
            let name = self.files.relative(&path);
            self.file(&name.unwrap_or_else(|| path.file_name().unwrap_or_default().to_string_lossy().into()), path);
        }
        if self.codes.iter().any(|code| code.mentions("environ") || code.mentions("getenv")) {
            self.fallbacks.insert("it reads environment variables as it runs, which are not covered".into());
        }
    }
}
