//! Which file an import would load, worked out from folder listings as Python's path finder does.

use rustc_hash::FxHashMap;
use unstale_syntax::summary::Sym;

pub trait Folders {
    fn listing(&self, folder: &str) -> &Listing;
}

/// The importable names in one folder.
#[derive(Debug, Default)]
pub struct Listing(FxHashMap<Sym, Child>);

#[derive(Debug, Default)]
struct Child {
    name: String,
    folder: bool,
    source: bool,
    /// The file name of an extension module.
    native: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    /// `x.py` or `x/__init__.py`.
    Source(String),
    Native(String),
    /// Folders without an `__init__.py`.
    Namespace(Vec<String>),
}

impl Listing {
    pub fn add(&mut self, file_name: &str, is_folder: bool) {
        let (name, ending) = file_name.split_once('.').unwrap_or((file_name, ""));
        let native = !is_folder && (file_name.ends_with(".so") || file_name.ends_with(".pyd"));
        if !(native || ending == if is_folder { "" } else { "py" }) {
            return;
        }
        let child = self.0.entry(Sym::of(name)).or_insert_with(|| Child { name: name.into(), ..Child::default() });
        match native {
            true => child.native = Some(file_name.into()),
            false if is_folder => child.folder = true,
            false => child.source = true,
        }
    }
}

/// `name` inside the portable folder `folder`.
pub fn join(folder: &str, name: &str) -> String {
    if folder == "." { name.to_owned() } else { [folder.trim_end_matches('/'), "/", name].concat() }
}

pub fn parent(path: &str) -> String {
    match path.rsplit_once('/') {
        _ if path == "." => "..".into(),
        _ if path == ".." || path.ends_with("/..") => format!("{path}/.."),
        Some((folder, _)) => folder.into(),
        None => ".".into(),
    }
}

/// Looks for one name in `folders`, in order.
pub fn find(disk: &(impl Folders + ?Sized), folders: &[impl AsRef<str>], name: Sym) -> Option<Found> {
    let mut portions = Vec::new();
    for folder in folders.iter().map(AsRef::as_ref) {
        let Some(child) = disk.listing(folder).0.get(&name) else { continue };
        let path = join(folder, &child.name);
        if child.folder && disk.listing(&path).0.get(&Sym::known("__init__")).is_some_and(|init| init.source) {
            return Some(Found::Source(path + "/__init__.py"));
        }
        match &child.native {
            Some(file) => return Some(Found::Native(join(folder, file))),
            None if child.source => return Some(Found::Source(path + ".py")),
            None if child.folder => portions.push(path),
            None => {}
        }
    }
    (!portions.is_empty()).then_some(Found::Namespace(portions))
}

impl Found {
    /// Where its submodules are looked for.
    pub fn folders(&self) -> Vec<String> {
        match self {
            Self::Source(path) => path.strip_suffix("__init__.py").map(|_| parent(path)).into_iter().collect(),
            Self::Native(_) => Vec::new(),
            Self::Namespace(folders) => folders.clone(),
        }
    }

    pub fn file(&self) -> Option<&str> {
        match self {
            Self::Source(path) | Self::Native(path) => Some(path),
            Self::Namespace(_) => None,
        }
    }
}

/// Follows a dotted name down from the search path.
pub fn find_dotted(disk: &(impl Folders + ?Sized), search: &[String], name: &str) -> Option<Found> {
    let mut parts = name.split('.').map(Sym::of);
    let top = find(disk, search, parts.next()?)?;
    parts.try_fold(top, |found, part| find(disk, &found.folders(), part))
}

/// The name of a file under the deepest folder of the search path that holds it.
pub fn module_name(search: &[String], path: &str) -> Option<String> {
    let below = search.iter().filter_map(|folder| match folder.as_str() {
        "." => Some(path).filter(|path| !path.starts_with(['/', '~']) && !path.starts_with("../")),
        _ => path.strip_prefix(folder.as_str())?.strip_prefix('/'),
    });
    let stem = below.min_by_key(|below| below.len())?.strip_suffix(".py")?;
    Some(stem.strip_suffix("/__init__").unwrap_or(stem).replace('/', "."))
}
