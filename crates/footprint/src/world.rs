//! The first-party modules, and what each import statement finds.

use std::rc::Rc;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use unstale_syntax::Hash;
use unstale_syntax::summary::{Import, Item, Kind, Summary, Sym, Use, is_standard};

use crate::bindings::{Binding, Lineage};
use crate::effects::Callee;
use crate::finder::{self, Found};
use crate::{Sources, text_hash};

pub(crate) type ModuleId = usize;

/// An item of a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct At(pub ModuleId, pub u32);

pub(crate) struct Module<'s> {
    /// Its file; for a namespace package, its first folder.
    pub path: Rc<str>,
    pub path_hash: Hash,
    pub is_file: bool,
    pub main: bool,
    folders: Vec<String>,
    summary: Option<Result<&'s Summary, Hash>>,
}

/// What an import statement loads on the way, and where it ends.
pub(crate) struct Link {
    pub chain: SmallVec<[ModuleId; 4]>,
    pub end: End,
}

pub(crate) enum End {
    Module(ModuleId),
    /// Not first-party source: standard, installed, native or missing. The name is as `Footprint::imports` has it.
    Outside {
        name: String,
        standard: bool,
    },
}

/// Answers that hold for every run with one search path. They are worked out once, when first needed.
pub struct World<'s> {
    sources: &'s dyn Sources,
    search: &'s [String],
    /// Top-level modules that an import hook found off the search path, as with an editable install.
    hooked: FxHashMap<Sym, &'s str>,
    pub(crate) modules: Vec<Module<'s>>,
    ids: FxHashMap<(Rc<str>, bool), ModuleId>,
    children: FxHashMap<(Option<ModuleId>, Sym), Option<ModuleId>>,
    /// By the address of the statement's summary, which lives as long as this does.
    links: FxHashMap<(ModuleId, *const Import), Rc<Link>>,
    pub(crate) bindings: FxHashMap<(ModuleId, Sym), Rc<Binding<'s>>>,
    pub(crate) lineages: FxHashMap<At, Lineage>,
    pub(crate) effects: FxHashMap<At, bool>,
    pub(crate) calls: FxHashMap<Callee, bool>,
    pub(crate) classes: FxHashMap<(At, Use), bool>,
}

impl<'s> World<'s> {
    /// `named` pairs module names with files, for those that the search path does not explain.
    pub fn new(
        sources: &'s dyn Sources,
        search: &'s [String],
        named: impl IntoIterator<Item = (&'s str, &'s str)>,
    ) -> Self {
        Self {
            sources,
            search,
            hooked: named.into_iter().map(|(name, path)| (Sym::of(name), path)).collect(),
            modules: Vec::new(),
            ids: FxHashMap::default(),
            children: FxHashMap::default(),
            links: FxHashMap::default(),
            bindings: FxHashMap::default(),
            lineages: FxHashMap::default(),
            effects: FxHashMap::default(),
            calls: FxHashMap::default(),
            classes: FxHashMap::default(),
        }
    }

    pub(crate) fn file(&mut self, path: &str, main: bool) -> ModuleId {
        self.add(&Found::Source(path.into()), main)
    }

    fn add(&mut self, found: &Found, main: bool) -> ModuleId {
        let folders = found.folders();
        let path: Rc<str> = found.file().or(folders.first().map(String::as_str)).unwrap_or_default().into();
        *self.ids.entry((path.clone(), main)).or_insert_with(|| {
            let is_file = found.file().is_some();
            self.modules.push(Module { path_hash: text_hash(&path), path, is_file, main, folders, summary: None });
            self.modules.len() - 1
        })
    }

    pub(crate) fn parsed(&mut self, module: ModuleId) -> Result<&'s Summary, Hash> {
        let Module { path, is_file, summary, .. } = &mut self.modules[module];
        *summary.get_or_insert_with(|| if *is_file { self.sources.summary(path) } else { Ok(empty()) })
    }

    pub(crate) fn summary(&mut self, module: ModuleId) -> &'s Summary {
        self.parsed(module).unwrap_or(empty())
    }

    pub(crate) fn item(&mut self, At(module, at): At) -> &'s Item {
        self.summary(module).item(at)
    }

    /// The `c` of a module `a.b.c`.
    pub(crate) fn last_name(&self, module: ModuleId) -> Sym {
        let stem = self.modules[module].path.trim_end_matches(".py").trim_end_matches("/__init__");
        Sym::of(stem.rsplit('/').next().unwrap_or(stem))
    }

    /// The module, and all those whose names its star imports bring in.
    pub(crate) fn star_sources(&mut self, module: ModuleId) -> Vec<ModuleId> {
        let (mut sources, mut next) = (vec![module], 0);
        while let Some(&from) = sources.get(next) {
            next += 1;
            let summary = self.summary(from);
            for item in summary.stars.iter().map(|&star| summary.item(star)) {
                if let Kind::Import(import) = &item.kind
                    && self.is_live(from, item)
                    && let End::Module(source) = self.link(from, import).end
                    && !sources.contains(&source)
                {
                    sources.push(source);
                }
            }
        }
        sources
    }

    pub(crate) fn is_inside(&self, module: ModuleId, package: ModuleId) -> bool {
        let path = &self.modules[module].path;
        self.modules[package]
            .folders
            .iter()
            .any(|folder| path.strip_prefix(folder).is_some_and(|it| it.starts_with('/')))
    }

    /// Whether the item can run, given how its module was started.
    pub(crate) fn is_live(&self, module: ModuleId, item: &Item) -> bool {
        !item.main_only || self.modules[module].main
    }

    pub(crate) fn submodule(&mut self, package: ModuleId, name: Sym) -> Option<ModuleId> {
        if self.modules[package].folders.is_empty() { None } else { self.child(Some(package), name) }
    }

    /// The name by which `Footprint::imports` lists a submodule that is not there.
    pub(crate) fn missing_name(&self, package: ModuleId, name: &str) -> Option<String> {
        self.modules[package].folders.first().map(|folder| format!("{folder}/{name}"))
    }

    fn child(&mut self, package: Option<ModuleId>, name: Sym) -> Option<ModuleId> {
        if let Some(&known) = self.children.get(&(package, name)) {
            return known;
        }
        let folders = package.map_or(self.search, |package| &self.modules[package].folders);
        let hooked = self.hooked.get(&name).filter(|_| package.is_none()).map(|path| Found::Source((*path).into()));
        let found = hooked.or_else(|| finder::find(self.sources, folders, name));
        let child = found.filter(|found| !matches!(found, Found::Native(_))).map(|found| self.add(&found, false));
        self.children.insert((package, name), child);
        child
    }

    pub(crate) fn link(&mut self, from: ModuleId, import: &'s Import) -> Rc<Link> {
        let key = (from, std::ptr::from_ref(import));
        if let Some(link) = self.links.get(&key) {
            return link.clone();
        }
        let link = Rc::new(self.follow(from, import));
        self.links.insert(key, link.clone());
        link
    }

    fn follow(&mut self, from: ModuleId, import: &Import) -> Link {
        let mut chain: SmallVec<[ModuleId; 4]> = SmallVec::new();
        if import.level > 0 {
            let folder = (0..import.level).fold(self.modules[from].path.to_string(), |path, _| finder::parent(&path));
            let init = finder::find(self.sources, &[&folder], Sym::known("__init__"));
            chain.push(self.add(&init.unwrap_or(Found::Namespace(vec![folder])), false));
        }
        let standard = import.level == 0 && is_standard(top(&import.module));
        for part in import.module.split('.').filter(|part| !part.is_empty()) {
            let package = chain.last().copied();
            // A bare folder gives way to any real module further along the path.
            match self.child(package, Sym::of(part)).filter(|&child| self.modules[child].is_file || !standard) {
                Some(child) => chain.push(child),
                None => {
                    chain.retain(|module| self.modules[*module].is_file);
                    let inside = package.filter(|_| import.level > 0 || !chain.is_empty());
                    let name = inside.and_then(|package| self.missing_name(package, part));
                    return Link {
                        chain,
                        end: End::Outside { name: name.unwrap_or_else(|| import.module.clone()), standard },
                    };
                }
            }
        }
        let end = chain.last().map_or(End::Outside { name: String::new(), standard }, |&module| End::Module(module));
        Link { chain, end }
    }
}

pub(crate) fn top(dotted: &str) -> &str {
    dotted.split('.').next().unwrap_or(dotted)
}

fn empty() -> &'static Summary {
    static EMPTY: LazyLock<Summary> = LazyLock::new(Summary::default);
    &EMPTY
}
